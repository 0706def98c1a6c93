/* Arithmetic on constants, in double. A formula is a tree over tensors that is computed a few hundred elements at a
 * time, so scaling a large weight never makes a double copy of it. Formulas are TEMP memory and borrow their tensors.
 */
#pragma once

#include "core/types/tensor.h"

typedef enum {
    F_LEAF,
    F_NEG,
    F_ABS,
    F_SQRT,
    F_RECIPROCAL,
    F_EXP,
    F_LOG,
    F_ADD, /* from here on there are two operands */
    F_SUB,
    F_MUL,
    F_DIV,
    F_MOD,
    F_POW,
    F_MIN,
    F_MAX,
    F_EQUAL,
    F_LESS,
    F_AT_MOST,
} FormulaOp;

typedef struct Formula {
    FormulaOp operation;
    Tensor tensor; /* the shape; a leaf has the data too */
    DType dtype;   /* what the model would hold it in; DT_UNDEFINED for numbers that a rule wrote */
    const struct Formula *left, *right;
    int terms;
} Formula;

typedef struct {
    double lowest, highest; /* leaving out NaN */
    double peak;            /* the largest finite magnitude */
    bool has_nan, has_fraction;
} FormulaSummary;

const Formula *formula_leaf(Ctx *cx, const Tensor *t, DType dtype);
/* `right` is NULL for a operation with one operand. Fails if the shapes do not broadcast. */
const Formula *formula_apply(Ctx *cx, FormulaOp operation, const Formula *left, const Formula *right);
FormulaSummary formula_summary(Ctx *cx, const Formula *f);
/* Rounds once. Fails if `dtype` cannot hold the result, or finite tensors gave one that is not. The caller owns `out`.
 */
bool formula_compute(Ctx *cx, const Formula *f, DType dtype, bool lasting, Tensor *out);
