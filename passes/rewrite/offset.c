#include "passes/rewrite/offset.h"

#include <math.h>

#include "core/ops/op.h"
#include "passes/rewrite/sensitivity.h"

enum { LARGEST_PLAIN_TERM = 16, MOST_VISITS = 1024 };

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

static bool result_is_offset(Search *search, const Node *n, bool is_transposed) {
    if (!n->op || node_has_subgraphs(n)) return true;
    /* A convolution spreads its result across the channels, and hands an offset on along the other axes. */
    if (node_is_contraction(n))
        return has_large_bias(n) || (node_is(n, ONNX_Conv) && !is_transposed && is_offset(search, n->in[0], false));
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
