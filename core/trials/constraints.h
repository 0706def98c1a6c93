/* What the graph demands of its inputs' sizes, read off its inferred types. For a decoder that takes one token,
 *
 *     GatherND(mask: [batch, total], indices from Range(0, past + 1))   demands   total >= past + 1
 *     Reshape(samples: [1, t], [-1, 4800])                              demands   t is a multiple of 4800
 *
 * A search that doubled all sizes would meet neither. */
#pragma once

#include "core/trials/sizes.h"

typedef struct {
    enum { MUST_EQUAL, MUST_BROADCAST, MUST_BE_AT_LEAST, MUST_BE_MULTIPLE } kind;
    Dim a, b;
} Constraint;

typedef VEC(Constraint) Constraints;

/* Of the nodes that always run. */
Constraints constraints_of(Ctx *cx, const Graph *g);
/* Changes sizes other than that of `held`, which may be -1, so that they meet as many as it can. */
void constraints_solve(Constraints constraints, const OpenShapes *shapes, Sizes sizes, int held);
