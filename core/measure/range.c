#include "core/measure/range.h"

#include "core/measure/jitter.h"
#include "core/ops/op.h"

static bool holds_floats(const Tensor *t) { return t->kind == KIND_TENSOR && dtype_in(t->dtype, FLOATS); }

static bool any_passes(const Tensor tensors[], int count, double share_of_range, DType range) {
    for (const Tensor *t = tensors; t < tensors + count; t++)
        for (int64_t i = holds_floats(t) ? tensor_count(t) - 1 : -1; i >= 0; i--)
            if (fabs(tensor_real(t, i)) > dtypes[range ? range : t->dtype].highest * share_of_range) return true;
    return false;
}

static bool holds_masks(const Tensor tensors[], int count) { return any_passes(tensors, count, 0.9, DT_UNDEFINED); }

static bool any_vanishes(const Tensor *t) {
    for (int64_t i = holds_floats(t) ? tensor_count(t) - 1 : -1; i >= 0; i--)
        if (fabs(tensor_real(t, i)) < smallest_normal(t->dtype)) return true;
    return false;
}

/* An infinity at a pole is the right answer, unless the zero was an exponential. So is one that comes of masks. */
void range_watch(RangeWatch *watch, const Node *n, const Tensor inputs[], const Tensor outputs[]) {
    if (node_has_trait(n, TRAIT_INFINITE_AT_POLE)) {
        watch->exceeded |= watch->underflowed && any_vanishes(&inputs[node_is(n, ONNX_Div)]);
        return;
    }
    if (node_has_trait(n, TRAIT_UNDERFLOWS)) watch->underflowed |= any_vanishes(outputs) && !holds_masks(inputs, 1);
    bool may_pass = watch->narrower || !tensor_is_finite(outputs);
    watch->exceeded |= may_pass && any_passes(outputs, 1, 1, watch->narrower) && !holds_masks(inputs, n->in_count);
}
