#include "core/infer/caches.h"

#include "core/infer/infer.h"
#include "core/ops/op.h"
#include "core/types/poly.h"

enum { FURTHEST_INPUT = 16 };

static uintptr_t cache_axes(const Value *input) {
    return (uintptr_t)map_get_by_address(&input->graph->model->cache_axes, input);
}

bool is_cache_length(const Value *input, int axis) { return cache_axes(input) >> axis & 1; }

bool is_promised_nonempty(const Value *input, int axis) {
    const Model *model = input->graph->model;
    return model->assumes.nonempty && input->graph == model->graph && !is_cache_length(input, axis);
}

/* The input of the model whose elements `v` holds, perhaps moved or cast; or NULL. */
static const Value *input_behind(const Value *v) {
    for (int step = 0; v && v->producer && step < FURTHEST_INPUT; step++) {
        const Node *n = v->producer;
        bool hands_on = node_has_flag(n, OP_VIEW) || node_only_moves(n) || node_has_trait(n, TRAIT_CASTS);
        v = hands_on ? node_input(n, 0) : NULL;
    }
    return v && v->is_input && v->graph == v->graph->model->graph ? v : NULL;
}

/* Where it is not known which of the input's axes gives this one, any may but the batch. */
static void mark_length(Ctx *cx, const Value *v, int64_t axis) {
    const Value *input = input_behind(v);
    if (!input) return;
    if (axis < 0) axis += v->type.rank;
    Dim length = axis >= 0 && axis < v->type.rank ? v->type.dims[axis] : dim_unknown();
    if (dim_is_number(length)) return;
    Symbols symbols = {0};
    dim_list_symbols(length, &symbols);
    uintptr_t axes = 0;
    for (int own = 0; own < input->type.rank; own++)
        EACH(symbol, symbols) axes |= (uintptr_t)(dim_atom(input->type.dims[own], ATOM_SYMBOL) == *symbol) << own;
    axes = cache_axes(input) | (axes ? axes : ~(uintptr_t)1);
    *map_slot_by_address(cx, &input->graph->model->cache_axes, input) = (void *)axes;
}

/* Exporters also join a tensor to one that is always empty. */
static bool joins_more(const Node *n, int position) {
    for (int i = 0; i < n->in_count; i++) {
        const Type *other = i != position && n->in[i] ? &n->in[i]->type : NULL;
        if (other && type_length(other) != 0) return true;
    }
    return false;
}

static void mark_operands(Ctx *cx, const Node *n) {
    for (int i = 0; i < n->in_count; i++) {
        const Value *v = n->in[i];
        if (!v) continue;
        if (node_is(n, ONNX_Concat) && joins_more(n, i))
            mark_length(cx, v, attr_int(n, "axis"));
        else if (!n->op || node_has_flag(n, OP_CONTROL)) /* a body may append to it */
            mark_length(cx, v, MAX_RANK);
        else if (starts_with(operand_def(n->op, i)->name, "past"))
            mark_length(cx, v, -2);
    }
}

bool assume_nonempty(Ctx *cx, Model *model) {
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        EACH_NODE(n, *g) mark_operands(cx, n);
    model->assumes.nonempty = true;
    model->sizes_by_name = (Map){0}; /* those may be 0 */
    return infer_model(cx, model);
}
