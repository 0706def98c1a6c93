/* A random graph that fits a pattern.
 *
 * Nearly every axis has one and the same size. Most operators then accept what they are given, and a rule that takes
 * one axis for another gets no help from the shapes. */
#pragma once

#include "core/base/random.h"
#include "passes/engine/evaluate.h"

typedef struct {
    Evaluation ev; /* its slots hold what has been chosen for each name */
    Random random;
    DType dtype;
    int rank, size;
    bool has_open_batch;
    int slot_count;
    Datum *shapes;        /* by slot: the list of shapes that `given` suggests */
    OperatorNames makers; /* those that guards compare `maker()` with */
} Example;

/* The node for which something is being guessed. */
typedef struct {
    const OpDef *op;     /* or NULL */
    const Type *like;    /* an operand that it has already, or NULL */
    Datum result_shape;  /* if `given` suggests one */
    int length, outputs; /* of its lists of axes and the like, and how many outputs it has */
} Site;

static inline int pick(Example *x, int bound) { return bound > 0 ? (int)random_below(&x->random, bound) : 0; }
static inline bool one_in(Example *x, int odds) { return pick(x, odds) == 0; }

/* example.c */

/* Validated and inferred. NULL, with an error that is not fatal, if this seed's choices do not fit together. */
Model *example_for(Ctx *cx, const Rule *rule, uint64_t seed);

/* guess.c */

/* A new input of the graph, or a constant. */
Datum guess_tensor(Example *x, DType dtype, Ints dims, bool constant);
Datum guess_operand(Example *x, const Site *site, int index, bool constant);
/* None leaves it to its default. */
Datum guess_attr(Example *x, const Site *site, const AttrDef *def);
