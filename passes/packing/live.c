#include "passes/packing/live.h"

#include <float.h>

#include "passes/attention/heads.h"

/* Each kind of selection gives floats that broadcast to [batch, length], and are positive for the rows that it needs.
 */

static Value *build_any(Builder *b, Value *truths, Ints axes) {
    return build(b, ONNX_ReduceMax, VALUES(build_cast(b, truths, DT_FLOAT), build_ints(b, axes)),
                 ATTRS(int_attr("keepdims", 0)));
}

static Value *build_bias_of(Builder *b, Value *mask) {
    if (mask->type.dtype == DT_FLOAT) return mask;
    Value *shown = mask->type.dtype == DT_BOOL ? mask : BUILD(b, ONNX_Greater, mask, build_scalar(b, DT_INT32, 0));
    return BUILD(b, ONNX_Where, shown, build_scalar(b, DT_FLOAT, 0), build_scalar(b, DT_FLOAT, -FLT_MAX));
}

/* A query whose keys are all hidden by the lowest float gives them equal shares, so it needs them all. */
static Value *build_shown_keys(Builder *b, Value *mask) {
    int rank = mask->type.rank;
    Value *bias = build_bias_of(b, mask);
    Value *gaps = BUILD(b, ONNX_Sub, BUILD(b, ONNX_ReduceMax, bias, build_ints(b, INTS(rank - 1))), bias);
    Value *shown = BUILD(b, ONNX_Not, BUILD(b, ONNX_Greater, gaps, build_scalar(b, DT_FLOAT, HIDING_GAP)));
    return rank == 2 ? build_cast(b, shown, DT_FLOAT) : build_any(b, shown, rank == 3 ? INTS(1) : INTS(1, 2));
}

/* The node itself says which positions it picks, when it is given their numbers. */
static Value *build_picked_positions(Builder *b, const Node *picker, Value *sizes) {
    Value *length = BUILD(b, ONNX_Gather, sizes, build_int(b, 1));
    Value *positions = BUILD(b, ONNX_Range, build_int(b, 0), length, build_int(b, 1));
    Values inputs = {COPY(b->cx, picker->in, picker->in_count), picker->in_count};
    inputs.at[0] = build_reshape(b, positions, INTS(1, -1, 1));
    Value *picked = build_reshape(b, build_like(b, picker, inputs), INTS(-1, 1));
    return build_any(b, BUILD(b, ONNX_Equal, picked, positions), INTS(0));
}

static Value *build_needed(Builder *b, const Selection *selection, Value *sizes) {
    switch (selection->kind) {
    case SELECTS_KEYS: return build_shown_keys(b, selection->mask);
    case SELECTS_BY_INDEX: return build_picked_positions(b, selection->node, sizes);
    default: return BUILD(b, ONNX_Squeeze, BUILD(b, ONNX_Abs, selection->mask), build_ints(b, INTS(2)));
    }
}

RowIndices build_row_indices(Builder *b, Value *x, Selections selections) {
    Value *sizes = build_sizes(b, x, INTS(0, 1)), *needs = NULL;
    EACH(selection, selections) {
        Value *needed = build_needed(b, selection, sizes);
        needs = needs ? BUILD(b, ONNX_Max, needs, needed) : needed;
    }
    Value *live = BUILD(b, ONNX_Expand, build_cast(b, needs, DT_BOOL), sizes);
    Value *tokens = build_transpose(b, BUILD(b, ONNX_NonZero, live), INTS(1, 0));

    /* A dead row gets the live one before it, or the last of all, by an index of -1. */
    Value *counts = BUILD(b, ONNX_CumSum, build_reshape(b, build_cast(b, live, DT_INT64), INTS(-1)), build_int(b, 0));
    Value *places = BUILD(b, ONNX_Reshape, BUILD(b, ONNX_Sub, counts, build_int(b, 1)),
                          build_concat(b, VALUES(sizes, build_ints(b, INTS(1))), 0));
    return (RowIndices){BUILD(b, ONNX_Unsqueeze, tokens, build_ints(b, INTS(0))),
                        BUILD(b, ONNX_Mul, places, build_ints(b, INTS(0, 1)))};
}
