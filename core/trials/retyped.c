#include "core/trials/retyped.h"

#include "core/types/convert.h"

/* Returns whether every element survived. */
static bool retype(Ctx *cx, Values values, NamedTensor *item) {
    const Value *v = values_find(values, item->name);
    Tensor before = item->tensor, back;
    if (!v || !v->declared || before.kind != KIND_TENSOR || before.dtype != v->declared->earlier_dtype) return true;
    item->tensor = *tensor_small(cx, v->declared->dtype, tensor_dims(&before), before.data, before.dtype);
    if (!tensor_cast(cx, &item->tensor, before.dtype, &back)) return true;
    bool survived = tensor_equal(&before, &back);
    tensor_release(&back);
    return survived;
}

bool sample_retype(Ctx *cx, const Graph *g, NamedTensors *feed, NamedTensors *expected) {
    EACH(item, *feed) {
        bool was_whole = dtype_is_integer(item->tensor.dtype);
        if (retype(cx, g->inputs, item)) continue;
        if (was_whole)
            return fail(cx, E_BAD_DATA, "'%s' holds numbers that %s cannot; give it another type in input_types",
                        item->name, dtype_name(item->tensor.dtype));
        if (expected->count)
            note(cx, "The samples' outputs were not compared, since input_types rounds their input '%s'.", item->name);
        expected->count = 0;
    }
    EACH(item, *expected) retype(cx, graph_outputs(g), item);
    return ok(cx);
}
