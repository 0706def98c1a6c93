/* ONNX Runtime shares a buffer between tensors whose sizes have equal names. Where a file leaves a size nameless it
 * infers one, and for some operators (Slice at opset 10) it wrongly takes the input's. A name of our own prevents
 * that, and lets it share wherever we have proved two sizes equal. */
#include "core/formats/onnx/onnx.h"

static void reserve(Ctx *cx, SizeNames *names, Values values) {
    EACH(v, values)
        for (int axis = 0; (*v)->declared && axis < (*v)->declared->rank; axis++)
            if ((*v)->declared->dims[axis].name) map_put(cx, &names->taken, (*v)->declared->dims[axis].name, *v);
}

SizeNames size_names_for(Ctx *cx, const Model *model) {
    SizeNames names = {0};
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs) {
        reserve(cx, &names, (*g)->inputs);
        reserve(cx, &names, graph_outputs(*g));
        EACH_NODE(n, *g)
            if (!n->op) reserve(cx, &names, (Values){n->out, n->out_count});
    }
    return names;
}

static bool same_size(const void *a, const void *b) { return dim_same(*(const Dim *)a, *(const Dim *)b); }

const char *size_name(Ctx *cx, SizeNames *names, const Dim *size) {
    void **name = map_slot_hashed(cx, &names->given, size, hash_bytes(size, sizeof *size), same_size);
    const char *label = *name ? NULL : dim_name(*size);
    if (label && !map_get(&names->claimed, label)) map_put(cx, &names->claimed, label, *name = (void *)label);
    while (!*name) {
        char *next = format(cx, "size_%d", ++names->count);
        if (!map_get(&names->taken, next)) *name = next;
    }
    return *name;
}
