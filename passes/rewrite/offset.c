#include "passes/rewrite/offset.h"

#include <math.h>

#include "core/ops/op.h"
#include "passes/rewrite/contraction.h"

enum { LARGEST_PLAIN_TERM = 16, LARGEST_PIXEL = 256, MOST_VISITS = 1024, MOST_NEARBY_VISITS = 32 };

typedef struct {
    Ctx *cx;
    Centred *centred;
    int visits;
} Search;

static bool is_offset(Search *search, const Value *v, bool is_transposed);

static bool is_large_term(const Tensor *t) {
    int64_t count = dtype_is_float(t->dtype) ? tensor_count(t) : 0;
    for (int64_t i = 0; i < count; i++)
        if (!(tensor_real(t, i) * copysign(1, tensor_real(t, 0)) > LARGEST_PLAIN_TERM)) return false;
    return count > 0;
}

static bool has_large_bias(const Node *n) {
    const Value *bias = node_input(n, 2);
    return bias && bias->type.data && is_large_term(bias->type.data);
}

static bool product_is_offset(Search *search, const Node *n, bool is_transposed) {
    for (int i = 0; i < n->in_count; i++)
        if (!n->in[i]->type.data && !is_offset(search, n->in[i], is_transposed)) return false;
    return true;
}

static bool contraction_is_offset(Search *search, const Node *n, bool is_transposed) {
    if (has_large_bias(n)) return true;
    if (has_averaging_weights(n)) return is_offset(search, n->in[n->in[0]->type.data != NULL], is_transposed);
    /* A convolution spreads its result across the channels, and hands an offset on along the other axes. */
    if (NODE_IS_ANY(n, ONNX_Conv, ONNX_ConvTranspose)) return !is_transposed && is_offset(search, n->in[0], false);
    /* Attention's shares are an average too. */
    return made_by(n->in[0], ONNX_Softmax) && node_input(n, 1) && is_offset(search, n->in[1], is_transposed);
}

/* These turn a row of zeros, as silence is, into a row of one other number: Log, Exp, Sigmoid, Softplus. */
static bool moves_zero(const Node *n) {
    return node_has_flag(n, OP_POSITIVE) ||
           NODE_IS_ANY(n, ONNX_Log, ONNX_ReduceLogSum, ONNX_LogSoftmax, ONNX_Reciprocal, ONNX_HardSigmoid);
}

static bool result_is_offset(Search *search, const Node *n, bool is_transposed) {
    if (!n->op || node_has_subgraphs(n) || moves_zero(n)) return true;
    if (node_is_contraction(n)) return contraction_is_offset(search, n, is_transposed);
    if (node_has_trait(n, TRAIT_NORMALISES)) return has_large_bias(n);
    if (node_is(n, ONNX_Sin) || node_is(n, ONNX_Cos)) return false;
    if (node_is(n, ONNX_Cast) && dtype_is_integer(n->in[0]->type.dtype)) return true;
    if (node_is(n, ONNX_Mul)) return product_is_offset(search, n, is_transposed);
    for (int i = 0; i < (node_is(n, ONNX_Div) ? 1 : n->in_count); i++) {
        const Value *v = n->in[i];
        bool holds_floats = v && (!v->type.dtype || dtype_is_float(v->type.dtype));
        if (holds_floats && is_offset(search, v, is_transposed || node_is(n, ONNX_Transpose))) return true;
    }
    return false;
}

static bool is_offset(Search *search, const Value *v, bool is_transposed) {
    if (v->type.data) return is_large_term(v->type.data);
    if (!v->producer) return !v->weight || is_large_term(v->weight);
    if (map_get_by_address(&search->centred->values[is_transposed], v)) return false;
    if (++search->visits > MOST_VISITS || result_is_offset(search, v->producer, is_transposed)) return true;
    *map_slot_by_address(search->cx, &search->centred->values[is_transposed], v) = search;
    return false;
}

bool value_may_be_offset(Ctx *cx, Centred *centred, const Value *v) {
    return is_offset(&(Search){cx, centred}, v, false);
}

static bool hands_large_numbers_on(const Node *n) {
    if (NODE_IS_ANY(n, ONNX_Tanh, ONNX_Sigmoid, ONNX_Sin, ONNX_Cos)) return false;
    return node_has_flag(n, OP_ELEMENTWISE | OP_VIEW) || node_only_moves(n) || has_designed_weights(n);
}

/* Whether the test holds for a node that leads to `v` element by element. `visits` is how many may still be asked. */
static bool comes_from(const Value *v, bool (*test)(const Node *), int *visits) {
    const Node *n = v && !v->type.data ? v->producer : NULL;
    if (!n || !n->op || (*visits)-- <= 0) return false;
    if (test(n)) return true;
    bool hands_on = hands_large_numbers_on(n);
    for (int i = 0; hands_on && i < n->in_count; i++)
        if (input_role(n, i) == OPERAND_DATA && comes_from(n->in[i], test, visits)) return true;
    return false;
}

/* The largest magnitude in a constant input, or NaN. */
static double peak_at(const Node *n, int position) {
    const Value *v = node_input(n, position);
    return v && v->type.data && dtype_is_float(v->type.dtype) ? tensor_peak(v->type.data) : NAN;
}

static bool may_add_mask(const Node *n) {
    if (NODE_IS_ANY(n, ONNX_Add, ONNX_Sub, ONNX_Sum)) return !(fmax(peak_at(n, 0), peak_at(n, 1)) <= LARGEST_PIXEL);
    return NODE_IS_ANY(n, ONNX_Where, ONNX_Min, ONNX_Log);
}

bool value_may_be_masked(const Value *v) {
    int visits = MOST_NEARBY_VISITS;
    return comes_from(v, may_add_mask, &visits) || visits < 0;
}

static bool reads_raw_data(const Node *n) {
    for (int i = 0; i < n->in_count && hands_large_numbers_on(n); i++) {
        const Value *v = n->in[i];
        if (v && v->is_input && !v->weight && input_role(n, i) == OPERAND_DATA) return true;
    }
    return false;
}

/* An input may be of any size, as pixels and 16-bit sound are. Further in, a constant tells of the data that it is
 * meant for: nobody divides ordinary numbers by 86,400. */
static bool works_on_large_numbers(const Node *n) {
    if (reads_raw_data(n)) return true;
    if (node_has_trait(n, TRAIT_CASTS)) return dtype_in(n->in[0]->type.dtype, WIDE_INTEGERS | ONLY(DOUBLE));
    if (node_is(n, ONNX_Mul)) return fmax(peak_at(n, 0), peak_at(n, 1)) < 1.0 / LARGEST_PIXEL;
    if (NODE_IS_ANY(n, ONNX_Div, ONNX_Add, ONNX_Sub)) return peak_at(n, 1) > LARGEST_PIXEL;
    return NODE_IS_ANY(n, ONNX_Range, ONNX_CumSum);
}

bool value_may_be_large(const Value *v) { return comes_from(v, works_on_large_numbers, &(int){MOST_NEARBY_VISITS}); }
