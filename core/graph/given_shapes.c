#include "core/graph/given_shapes.h"

/* Those that the entry could be meant for. */
static Names candidates_for(Ctx *cx, const Graph *g, const GivenShape *entry) {
    Names names = {0};
    EACH(input, g->inputs) {
        const Declared *declared = (*input)->declared;
        if (!declared || declared->kind != KIND_TENSOR) continue;
        bool fits = declared->rank == entry->dims.count || declared->rank == RANK_UNKNOWN;
        if (!entry->is_dimension && (fits || same((*input)->name, entry->name))) PUSH(cx, names, (*input)->name);
        for (int axis = 0; entry->is_dimension && axis < declared->rank; axis++)
            if (declared->dims[axis].name) PUSH(cx, names, declared->dims[axis].name);
    }
    return names;
}

GivenShapes given_shapes_spelt_out(Ctx *cx, const Graph *g, GivenShapes given) {
    GivenShapes spelt = {0};
    Map taken[2] = {0}; /* of inputs, and of dimensions */
    EACH(entry, given) map_put(cx, &taken[entry->is_dimension], entry->name, entry);
    for (int i = given.count - 1; i >= 0; i--) {
        GivenShape entry = given.at[i];
        Names names = is_glob(entry.name) ? candidates_for(cx, g, &entry) : (Names){0};
        bool matched = false;
        if (names_have(names, entry.name)) names.count = 0;
        EACH(name, names) {
            if (!glob_matches(entry.name, *name)) continue;
            matched = true;
            if (!map_get(&taken[entry.is_dimension], *name)) PUSH(cx, spelt, {*name, entry.is_dimension, entry.dims});
            map_put(cx, &taken[entry.is_dimension], *name, *name);
        }
        if (!matched) PUSH(cx, spelt, entry);
    }
    GivenShapes in_order = {0};
    for (int i = spelt.count - 1; i >= 0; i--) PUSH(cx, in_order, spelt.at[i]);
    return in_order;
}
