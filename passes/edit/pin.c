#include "passes/edit/pin.h"

#include <inttypes.h>

#include "core/graph/given_shapes.h"

static Declared *own_declaration(Ctx *cx, Value *v) {
    Declared *copy = COPY(cx, v->declared, 1);
    v->declared = copy;
    return copy;
}

/* Returns how many axes had that name. */
static int pin_in_values(Ctx *cx, Values values, const char *name, int64_t size) {
    int pinned = 0;
    EACH(v, values)
        for (int axis = 0; (*v)->declared && axis < (*v)->declared->rank; axis++) {
            const char *own = (*v)->declared->dims[axis].name;
            if (!own || !same(own, name)) continue;
            Declared *declared = own_declaration(cx, *v);
            declared->dims[axis].size = size;
            declared->dims[axis].name = NULL;
            pinned++;
        }
    return pinned;
}

static Names dimension_names(Ctx *cx, const Graph *g) {
    Names names = {0};
    EACH(input, g->inputs)
        for (int axis = 0; (*input)->declared && axis < (*input)->declared->rank; axis++)
            if ((*input)->declared->dims[axis].name) PUSH(cx, names, (*input)->declared->dims[axis].name);
    return names;
}

static bool pin_dimension(Ctx *cx, Graph *g, const char *name, int64_t size) {
    if (!pin_in_values(cx, g->inputs, name, size))
        return fail(cx, E_USAGE, "shapes: no input has a dimension '%s'%s", name,
                    did_you_mean(cx, name, dimension_names(cx, g)));
    pin_in_values(cx, graph_outputs(g), name, size);
    return true;
}

static bool pin_input(Ctx *cx, Value *input, Ints sizes) {
    if (!input->declared || input->declared->kind != KIND_TENSOR)
        return fail(cx, E_USAGE, "shapes: the input '%s' is not a tensor", input->name);
    if (sizes.count > MAX_RANK || (input->declared->rank != RANK_UNKNOWN && input->declared->rank != sizes.count))
        return fail(cx, E_USAGE, "shapes: the input '%s' has rank %d, not %d", input->name, input->declared->rank,
                    sizes.count);
    Declared *declared = own_declaration(cx, input);
    for (int axis = 0; axis < sizes.count && declared->rank == RANK_UNKNOWN; axis++) declared->dims[axis].size = -1;
    declared->rank = sizes.count;
    for (int axis = 0; axis < sizes.count; axis++) {
        int64_t size = sizes.at[axis], fixed = input->declared->dims[axis].size;
        const char *name = input->declared->dims[axis].name;
        if (size < 0) continue;
        if (fixed >= 0 && fixed != size)
            return fail(cx, E_USAGE, "shapes: axis %d of '%s' is fixed at %" PRId64 ", so it cannot be %" PRId64, axis,
                        input->name, fixed, size);
        if (name && dim_name(input->type.dims[axis])) pin_dimension(cx, input->graph, name, size);
        declared = own_declaration(cx, input);
        declared->dims[axis].size = size;
        declared->dims[axis].name = NULL;
    }
    return true;
}

static Value *find_input(Ctx *cx, const Graph *g, const char *name) {
    Value *input = values_find(g->inputs, name);
    if (!input && is_glob(name))
        fail(cx, E_USAGE, "shapes: no input of that rank matches '%s'", name);
    else if (!input)
        fail(cx, E_USAGE, "shapes: the model has no input '%s'%s", name,
             did_you_mean(cx, name, values_names(cx, g->inputs)));
    return input;
}

bool pin_shapes(Ctx *cx, Model *model, GivenShapes shapes) {
    shapes = given_shapes_spelt_out(cx, model->graph, shapes);
    EACH(shape, shapes) {
        Value *input = shape->is_dimension ? NULL : find_input(cx, model->graph, shape->name);
        if (input)
            pin_input(cx, input, shape->dims);
        else if (shape->is_dimension)
            pin_dimension(cx, model->graph, shape->name, shape->dims.at[0]);
        if (!ok(cx)) return false;
    }
    return true;
}
