#include "passes/attention/projection.h"

#include "passes/shape/view.h"

/* Where a part of a Split along `axis` starts; -1 if `v` is none. */
static int64_t start_in_split(const Value *v, int axis) {
    const Node *n = made_by(v, ONNX_Split);
    if (!n || node_axis_in(n, &n->in[0]->type) != axis) return -1;
    int64_t start = 0;
    for (int i = 0; i < v->index; i++) {
        if (!type_has_rank(&n->out[i]->type) || !dim_is_number(n->out[i]->type.dims[axis])) return -1;
        start += n->out[i]->type.dims[axis].number;
    }
    return start;
}

static Value *step_back(Projection *p, const Value *v, Value *earlier) {
    p->is_shared |= v->use_count > 1 || v->kept;
    return earlier;
}

static Value *before_factors(Projection *p, Value *v) {
    Value *operand = NULL;
    for (double by; (by = scalar_factor(v->producer, &operand)) != 0; v = step_back(p, v, operand)) p->factor *= by;
    return v;
}

/* The rows that the heads are cut from, or NULL. */
static Value *rows_behind(Heads h, Projection *p) {
    int64_t features = heads_count(h, FEATURE), first_head = start_in_split(h.value, h.axes[HEAD]);
    if (first_head >= 0) {
        p->first = first_head * features;
        h.value = step_back(p, h.value, h.value->producer->in[0]);
        h = heads_source(h, &p->factor);
    }
    const Node *cut = view_behind(h.value);
    const Type *rows = cut ? &cut->in[0]->type : NULL;
    p->is_sequence_first = heads_have_order(h, INTS(1, 2, 0, 3));
    if (!rows || rows->rank != 3 || !(p->is_sequence_first || heads_are_rows(h)) ||
        !dim_same(rows->dims[p->is_sequence_first], heads_size(h, BATCH)) ||
        !dim_same(rows->dims[!p->is_sequence_first], heads_size(h, POSITION)))
        return NULL;
    return step_back(p, h.value, cut->in[0]);
}

bool projection_of(Heads h, Projection *p) {
    *p = (Projection){.width = heads_count(h, HEAD) * heads_count(h, FEATURE), .factor = 1};
    Value *v = h.axes[HEAD] < 0 || !p->width ? NULL : rows_behind(h, p);
    if (!v) return false;
    v = before_factors(p, v);
    int64_t first = start_in_split(v, 2);
    if (first >= 0) {
        p->first += first;
        v = step_back(p, v, v->producer->in[0]);
    }
    const Node *sum = made_by(v, ONNX_Add);
    int position = sum && !sum->in[0]->type.data;
    if (sum && sum->in[position]->type.data) {
        p->bias = sum->in[position];
        v = step_back(p, v, sum->in[!position]);
    }
    const Node *product = made_by(v, ONNX_MatMul);
    const Tensor *weights = product ? product->in[1]->type.data : NULL;
    if (!weights || weights->rank != 2 || product->in[0]->type.rank != 3) return false;
    p->input = step_back(p, v, product->in[0]);
    p->weights = product->in[1];
    return !p->bias || ints_equal(tensor_dims(p->bias->type.data), INTS(weights->dims[1]));
}
