/* Without VNNI, x86 multiplies unsigned bytes by signed ones and adds each two neighbouring products in 16 bits, which
 * saturate. Our kernels do not, so a budget that they find met may be missed on such a processor. */
#include <stdlib.h>

#include "core/ops/op.h"
#include "core/verify/budget.h"

typedef struct {
    Opcode opcode;
    int weights;    /* the position of that input */
    bool has_pairs; /* it is a float operator, which a runtime fuses with the DequantizeLinears before it */
} Product;

static const Product products[] = {
    {ONNX_MatMulInteger, 1}, {MS_MatMulIntegerToFloat, 1}, {MS_DynamicQuantizeMatMul, 1}, {ONNX_QLinearMatMul, 3},
    {MS_QGemm, 3},           {MS_QAttention, 1},           {MS_DynamicQuantizeLSTM, 1},   {MS_DynamicQuantizeLSTM, 2},
    {ONNX_QLinearConv, 3},   {ONNX_MatMul, 1, true},       {ONNX_Gemm, 1, true},          {ONNX_Conv, 1, true}};

static const Value *before_dequantizing(const Value *v) {
    return v && NODE_IS_ANY(v->producer, ONNX_DequantizeLinear, MS_DequantizeLinear) ? v->producer->in[0] : NULL;
}

static const Tensor *signed_weights(const Node *n, const Product *product) {
    const Value *v = node_input(n, product->weights);
    if (product->has_pairs) v = before_dequantizing(node_input(n, 0)) ? before_dequantizing(v) : NULL;
    const Tensor *t = v ? v->type.data : NULL;
    return t && t->dtype == DT_INT8 && t->rank >= 2 ? t : NULL;
}

static bool pairs_overflow(const Tensor *t, int axis) {
    const int8_t *codes = t->data;
    int64_t depth = t->dims[axis], step = tensor_span(t, axis + 1, t->rank), runs = tensor_span(t, 0, axis);
    for (int64_t run = 0; run < runs; run++)
        for (int64_t k = 0; k + 1 < depth; k += 2)
            for (int64_t first = (run * depth + k) * step, i = first; i < first + step; i++)
                if (abs(codes[i] + codes[i + step]) * UINT8_MAX > INT16_MAX) return true;
    return false;
}

/* With an odd number of channels, a convolution's pairs span its taps, and are not looked at. */
static bool can_overflow(const Node *n, const Product *product) {
    const Tensor *t = signed_weights(n, product);
    if (!t) return false;
    if (NODE_IS_ANY(n, ONNX_Conv, ONNX_QLinearConv)) return t->dims[1] % 2 == 0 && pairs_overflow(t, 1);
    return pairs_overflow(t, attr_of(n, "transB") && attr_int(n, "transB") ? t->rank - 1 : t->rank - 2);
}

void note_overflows(Ctx *cx, const Model *model) {
    int layers = 0;
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        EACH_NODE(n, *g) {
            bool overflows = false;
            for (int i = 0; i < COUNT_OF(products) && !overflows; i++)
                overflows = node_is(n, products[i].opcode) && can_overflow(n, &products[i]);
            layers += overflows;
        }
    if (layers)
        note(cx,
             "On x86 processors without VNNI the error can be much larger, since the weights of %d of the second "
             "model's layers can overflow ONNX Runtime's 16-bit sums. Unsigned weights, or 7 bits (reduce_range), "
             "avoid that.",
             layers);
}
