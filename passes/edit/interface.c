#include "passes/edit/interface.h"

void declare_as_inferred(Ctx *cx, Value *v) {
    const Type *t = &v->type;
    Declared *declared = NEW(cx, Declared, 1);
    *declared = (Declared){t->kind, t->optional, t->dtype, t->rank};
    for (int axis = 0; axis < t->rank; axis++) {
        declared->dims[axis].size = dim_is_number(t->dims[axis]) ? t->dims[axis].number : -1;
        declared->dims[axis].name = dim_name(t->dims[axis]);
    }
    v->declared = declared;
}

static bool contradicts(const Declared *declared, const Type *t) {
    if (!t->dtype || t->kind != KIND_TENSOR) return false;
    if (declared->dtype != t->dtype) return true;
    if (declared->rank == RANK_UNKNOWN || !type_has_rank(t)) return false;
    for (int axis = 0; axis < t->rank && declared->rank == t->rank; axis++)
        if (declared->dims[axis].size >= 0 && dim_equal(dim_of(declared->dims[axis].size), t->dims[axis]) == NO)
            return true;
    return declared->rank != t->rank;
}

void refresh_output_types(Ctx *cx, Model *model) {
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        EACH(output, graph_outputs(*g)) {
            Value *v = *output;
            if (!v->declared || !contradicts(v->declared, &v->type)) continue;
            declare_as_inferred(cx, v);
            if (*g == model->graph)
                note(cx, "After the edits, the output '%s' is %s.", v->name, type_text(cx, &v->type));
        }
}
