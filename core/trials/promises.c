#include "core/trials/promises.h"

#include "core/infer/caches.h"

static const char *wrongly_empty(Ctx *cx, Values declared, const Tensor inputs[]) {
    Map empty = {0}, filled = {0}; /* a cache for each name of a length */
    for (int i = 0; i < declared.count; i++) {
        const Value *input = declared.at[i];
        for (int axis = 0; inputs[i].kind == KIND_TENSOR && axis < inputs[i].rank && axis < input->type.rank; axis++) {
            if (dim_is_number(input->type.dims[axis])) continue;
            bool is_empty = inputs[i].dims[axis] == 0;
            if (is_empty && is_promised_nonempty(input, axis))
                return format(cx, "axis %d of '%s' is empty, against assume=nonempty", axis, input->name);
            if (!is_cache_length(input, axis)) continue;
            const char *name = dim_name(input->type.dims[axis]) ? dim_name(input->type.dims[axis]) : "";
            const Value *unlike = map_get(is_empty ? &filled : &empty, name);
            if (unlike)
                return format(cx, "only one of the caches '%s' and '%s' is empty, against assume=nonempty",
                              unlike->name, input->name);
            map_put(cx, is_empty ? &empty : &filled, name, input);
        }
    }
    return NULL;
}

const char *broken_promise(Ctx *cx, const Model *model, const Tensor inputs[]) {
    Values declared = model->graph->inputs;
    for (int i = 0; i < declared.count && model->assumes.finite; i++)
        if (inputs[i].kind == KIND_TENSOR && dtype_is_float(inputs[i].dtype) && !declared.at[i]->weight &&
            !tensor_is_finite(&inputs[i]))
            return format(cx, "'%s' holds NaN or an infinity, against assume=finite", declared.at[i]->name);
    return model->assumes.nonempty ? wrongly_empty(cx, declared, inputs) : NULL;
}
