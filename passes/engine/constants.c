/* From what a rule computed to tensors and to values of the graph. */
#include <math.h>

#include "core/types/convert.h"
#include "passes/engine/evaluate.h"

typedef struct Owned {
    Tensor tensor;
    struct Owned *earlier;
} Owned;

static const Tensor *own(Evaluation *ev, Tensor t) {
    Owned *owned = TEMP(ev->cx, Owned, 1);
    *owned = (Owned){t, ev->owned};
    ev->owned = owned;
    return &owned->tensor;
}

void evaluation_close(Evaluation *ev) {
    for (; ev->owned; ev->owned = ev->owned->earlier) tensor_release(&ev->owned->tensor);
}

Datum constant_owning(Evaluation *ev, Tensor t, DType dtype) {
    return datum_constant(formula_leaf(ev->cx, own(ev, t), dtype));
}

DType natural_dtype(Datum d) {
    return d.kind == D_VALUE ? d.value->type.dtype : d.kind == D_CONSTANT ? d.constant->dtype : DT_UNDEFINED;
}

static const Tensor *elements_of(Evaluation *ev, Datum d, DType dtype, bool lasting) {
    const Formula *f = datum_formula(ev->cx, d);
    const Tensor *ready = f && f->operation == F_LEAF ? &f->tensor : datum_tensor(d);
    /* Borrowed data may be TEMP memory, which a weight must outlive. */
    if (ready && ready->dtype == dtype && (!lasting || ready->buffer)) return ready;
    Tensor t;
    if (ready && ready->dtype == dtype) {
        if (!tensor_alloc_lasting(ev->cx, &t, dtype, tensor_dims(ready))) return NULL;
        memcpy(t.data, ready->data, tensor_bytes(&t));
        return own(ev, t);
    }
    if (!f) refuse(ev, "expected a tensor or numbers that are known before the model runs");
    return f && formula_compute(ev->cx, f, dtype, lasting, &t) ? own(ev, t) : NULL;
}

const Tensor *constant_elements(Evaluation *ev, Datum d, DType dtype) { return elements_of(ev, d, dtype, false); }

/* Whether some position along the axis has only numbers that float16 holds with fewer bits than usual. */
static bool has_subnormal_slice(Ctx *cx, const Tensor *t, int axis) {
    int64_t size = t->dims[axis], inner = tensor_span(t, axis + 1, t->rank);
    float *peaks = TEMP(cx, float, size);
    const float *element = t->data;
    for (int64_t run = 0, runs = tensor_span(t, 0, axis + 1); run < runs; run++)
        for (int64_t i = 0; i < inner; i++) peaks[run % size] = fmaxf(peaks[run % size], fabsf(*element++));
    for (int64_t i = 0; i < size; i++)
        if (peaks[i] < smallest_normal(DT_FLOAT16) && round_to(DT_FLOAT16, peaks[i]) != peaks[i]) return true;
    return false;
}

/* A tiny weight here and there does no harm. A whole channel of them is there to scale down large inputs: 1e-7 times
 * 1e4 matters, and float16 holds 1e-7 only to within 20%. */
static bool channels_keep_precision(Evaluation *ev, Datum d, DType dtype) {
    if (d.kind != D_CONSTANT || (datum_tensor(d) && datum_tensor(d)->dtype == dtype)) return true;
    int rank = d.constant->tensor.rank;
    bool narrows_later = dtype == DT_FLOAT && rank > 1 && ev->run && ev->run->policy->precision == DT_FLOAT16;
    const Tensor *t = dtype == DT_FLOAT16 || narrows_later ? constant_elements(ev, d, DT_FLOAT) : NULL;
    for (int axis = 0; t && axis < rank && axis < 2; axis++)
        if (has_subnormal_slice(ev->cx, t, axis)) refuse(ev, "a channel of the constant underflows float16");
    return ok(ev->cx);
}

Value *value_from(Evaluation *ev, Datum d, DType dtype) {
    if (!ok(ev->cx) || d.kind == D_NONE) return NULL;
    if (d.kind == D_VALUE) return d.value;
    if (!dtype) dtype = natural_dtype(d) ? natural_dtype(d) : datum_is_integral(d) ? DT_INT64 : DT_FLOAT;
    int64_t count = d.kind == D_CONSTANT ? tensor_count(&d.constant->tensor) : d.kind == D_LIST ? d.list.count : 1;
    bool large = count > MAX_ITEMS;
    if (large && (ev->room -= count * (int64_t)dtype_size(dtype)) < 0)
        refuse(ev, "its constants would make the model grow by more than fold_limit");
    const Tensor *t = ok(ev->cx) && channels_keep_precision(ev, d, dtype) ? elements_of(ev, d, dtype, large) : NULL;
    if (!t) return NULL;
    if (large) return build_constant(ev->b, t);
    return constant_new(ev->cx, ev->b->graph->model, tensor_small(ev->cx, dtype, tensor_dims(t), t->data, dtype));
}
