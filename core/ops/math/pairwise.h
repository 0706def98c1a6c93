/* Functions of two elements, applied with broadcasting. Each is one expression in `a` and `b`. */
#pragma once

#include "core/base/simd.h"
#include "core/ops/math/schemas.h"

/* A step is 1, or 0 for an operand that repeats. `out` may be `a`. */
typedef void PairLoop(void *out, const void *a, int64_t a_step, const void *b, int64_t b_step, int64_t count);

/* By the operands' element type. */
typedef struct {
    PairLoop *floats, *doubles, *signed_integers, *unsigned_integers, *bools, *strings;
} PairLoops;

#define PAIR_STEPS(In, Out, expression, a_index, b_index)                       \
    for (int64_t i = 0; i < count; i++) {                                       \
        In a = ((const In *)first)[a_index], b = ((const In *)second)[b_index]; \
        ((Out *)out)[i] = expression;                                           \
    }
#define PAIR_SIGNATURE(name) \
    static void name(void *out, const void *first, int64_t a_step, const void *second, int64_t b_step, int64_t count)

#define PAIR_LOOP(name, In, Out, expression) \
    PAIR_SIGNATURE(name) { PAIR_STEPS(In, Out, expression, i *a_step, i *b_step) }

#define VECTOR_PAIR_LOOP(name, In, Out, expression)    \
    VECTORISED PAIR_SIGNATURE(name) {                  \
        if (a_step && b_step) {                        \
            SIMD PAIR_STEPS(In, Out, expression, i, i) \
        } else if (a_step) {                           \
            SIMD PAIR_STEPS(In, Out, expression, i, 0) \
        } else if (b_step) {                           \
            SIMD PAIR_STEPS(In, Out, expression, 0, i) \
        } else {                                       \
            PAIR_STEPS(In, Out, expression, 0, 0)      \
        }                                              \
    }

/* `a` and `b` have one element type, and broadcast to the shape of `out`. */
void pairwise_apply(const PairLoops *loops, const Tensor *a, const Tensor *b, Tensor *out);
/* The kernel of an operator whose `detail` is its PairLoops. It folds any number of operands from the left. */
bool pairwise_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]);

/* Before opset 7, only the second operand broadcasts, and `axis` says where in the first its own axes begin. */
Tensor aligned_operand(const Node *n, const Tensor in[]);
/* How many axes of size 1 go after the second operand's own; negative if `axis` leaves no room for it. */
int64_t trailing_axes(const Node *n, int a_rank, int b_rank);
bool aligned_shape(Ctx *cx, const Node *n, const Type in[], Type out[]);

#define TWO_OPERANDS .operands = OPERANDS({"A"}, {"B"})
#define BEFORE_BROADCASTING \
    .until = 7, TWO_OPERANDS, .attrs = ATTR_DEFS(OPTIONAL_ATTR("axis", INT), INT_ATTR("broadcast", 0)), .flags = WIDENED
