/* Which open dimensions of the inputs go together. */
#include <inttypes.h>
#include <math.h>

#include "core/graph/given_shapes.h"
#include "core/infer/caches.h"
#include "core/trials/sizes.h"

typedef struct {
    Ctx *cx;
    OpenShapes *shapes;
    Map by_key; /* one more than a symbol's index */
} Grouping;

static int symbol_for(Grouping *grouping, const char *key, const char *name) {
    void **entry = map_slot(grouping->cx, &grouping->by_key, key);
    if (!*entry) {
        PUSH(grouping->cx, grouping->shapes->symbols, {name, .pinned = -1});
        *entry = (void *)(intptr_t)grouping->shapes->symbols.count;
    }
    return (int)(intptr_t)*entry - 1;
}

static bool leads_with_unnamed(const Value *input) {
    const Type *type = &input->type;
    return !input->weight && type->rank > 0 && !dim_is_number(type->dims[0]) && !dim_name(type->dims[0]);
}

/* Where one input leads with an unnamed dimension, each input's first is taken for a batch. Other unnamed ones go
 * together if they stand alike, as the many tensors of a cache do. A mask may be longer than what it masks. */
static int unnamed_symbol(Grouping *grouping, const Value *input, int rank, int axis, bool is_batch) {
    Ctx *cx = grouping->cx;
    const char *name = format(cx, "%s[%d]", input->name, axis);
    const char *key = format(cx, "\n%d %d %d", rank, axis, strcasestr(input->name, "mask") != NULL);
    return symbol_for(grouping, is_batch ? name : key, name);
}

typedef struct {
    int symbol, input, axis;
} InputAxis;

static bool have_one_symbol(const void *a, const void *b) { return *(const int *)a == *(const int *)b; }

static void index_axes(Ctx *cx, OpenShapes *shapes, int input) {
    const Type *type = &shapes->graph->inputs.at[input]->type;
    for (int axis = 0; axis < type->rank && axis < shapes->inputs[input].rank; axis++) {
        int symbol = dim_symbol_number(type->dims[axis]);
        if (symbol < 0) continue;
        InputAxis *place = COPY(cx, (&(InputAxis){symbol, input, axis}), 1);
        void **first = map_slot_hashed(cx, &shapes->axes, &place->symbol, hash_mix(symbol, 0), have_one_symbol);
        if (!*first) *first = place;
    }
}

static void describe_input(Grouping *grouping, const Value *input, int guessed_rank, bool unnamed_batch,
                           InputShape *shape) {
    const Type *type = &input->type;
    shape->rank = input->weight ? input->weight->rank : type_has_rank(type) ? type->rank : guessed_rank;
    grouping->shapes->guesses_rank |= !input->weight && !type_has_rank(type);
    for (int axis = 0, open = 0; axis < shape->rank; axis++) {
        Dim dim = input->weight         ? dim_of(input->weight->dims[axis])
                  : type_has_rank(type) ? type->dims[axis]
                                        : dim_unknown();
        shape->dims[axis] = dim.number;
        shape->symbols[axis] = -1;
        if (dim_is_number(dim)) continue;
        const char *name = dim_name(dim);
        bool is_batch = axis == 0 || (name ? strcasestr(name, "batch") != NULL : unnamed_batch && open == 0);
        int symbol =
            name ? symbol_for(grouping, name, name) : unnamed_symbol(grouping, input, shape->rank, axis, is_batch);
        grouping->shapes->symbols.at[symbol].is_batch |= is_batch && !is_cache_length(input, axis);
        shape->symbols[axis] = symbol;
        open++;
    }
}

static const GivenShape *given_for(GivenShapes given, const Value *input) {
    EACH(each, given)
        if (!each->is_dimension && same(each->name, input->name)) return each;
    return NULL;
}

static bool pin_input(Grouping *grouping, const GivenShape *given, const Value *input, InputShape *shape) {
    Ctx *cx = grouping->cx;
    bool fits = given->dims.count == shape->rank;
    for (int axis = 0; fits && axis < shape->rank; axis++) {
        int64_t size = given->dims.at[axis];
        if (size < 0) continue;
        if (shape->symbols[axis] < 0) {
            fits = size == shape->dims[axis];
            continue;
        }
        grouping->shapes->symbols.at[shape->symbols[axis]].pinned = shape->dims[axis] = size;
        shape->symbols[axis] = -1;
    }
    return fits || fail(cx, E_USAGE, "test_shapes: %s does not fit the input '%s', which is %s",
                        ints_text(cx, given->dims), input->name, type_text(cx, &input->type));
}

static bool pin(Grouping *grouping, const GivenShape *given) {
    Ctx *cx = grouping->cx;
    OpenShapes *shapes = grouping->shapes;
    Names known = {0};
    if (given->is_dimension) {
        EACH(symbol, shapes->symbols) {
            if (same(symbol->name, given->name)) {
                symbol->pinned = given->dims.at[0];
                return true;
            }
            PUSH(cx, known, symbol->name);
        }
    } else
        for (int i = 0; i < shapes->graph->inputs.count; i++) {
            const Value *input = shapes->graph->inputs.at[i];
            if (same(input->name, given->name)) return pin_input(grouping, given, input, &shapes->inputs[i]);
            PUSH(cx, known, input->name);
        }
    return fail(cx, E_USAGE, "test_shapes: the model has no %s '%s'%s",
                given->is_dimension ? "open dimension" : "input", given->name, did_you_mean(cx, given->name, known));
}

bool open_shapes_of(Ctx *cx, const Graph *g, GivenShapes given, int guessed_rank, OpenShapes *shapes) {
    *shapes = (OpenShapes){g, .inputs = NEW(cx, InputShape, g->inputs.count)};
    Grouping grouping = {cx, shapes};
    given = given_shapes_spelt_out(cx, g, given);
    bool unnamed_batch = false;
    EACH(input, g->inputs) unnamed_batch |= leads_with_unnamed(*input);
    for (int i = 0; i < g->inputs.count; i++) {
        const GivenShape *own = given_for(given, g->inputs.at[i]);
        int rank = own && own->dims.count <= MAX_RANK ? own->dims.count : guessed_rank;
        describe_input(&grouping, g->inputs.at[i], rank, unnamed_batch, &shapes->inputs[i]);
        index_axes(cx, shapes, i);
    }
    EACH(each, given)
        if (!pin(&grouping, each)) return false;
    return true;
}

static bool are_alike(const OpenShapes *shapes, int one, int other) {
    const InputShape *a = &shapes->inputs[one], *b = &shapes->inputs[other];
    return shapes->graph->inputs.at[one]->type.dtype == shapes->graph->inputs.at[other]->type.dtype &&
           a->rank == b->rank && memcmp(a->symbols, b->symbols, a->rank * sizeof *a->symbols) == 0;
}

OpenShapes *shapes_with_axis_apart(Ctx *cx, const OpenShapes *shapes, int input, int axis, bool alike) {
    int symbol = shapes->inputs[input].symbols[axis], inputs = shapes->graph->inputs.count, moved = 0, left = 0;
    if (symbol < 0 || shapes->symbols.at[symbol].pinned >= 0) return NULL;
    OpenShapes apart = {shapes->graph, .inputs = COPY(cx, shapes->inputs, inputs), .axes = shapes->axes};
    for (int i = 0; i < inputs; i++) {
        bool moves = i == input || (alike && are_alike(shapes, i, input));
        if (moves && i < input) return NULL; /* the first of them stands for all */
        if (moves) apart.inputs[i].symbols[axis] = shapes->symbols.count;
        moved += moves;
        for (int own = 0; own < apart.inputs[i].rank; own++) left += apart.inputs[i].symbols[own] == symbol;
    }
    if (!left || (alike && moved == 1)) return NULL;
    EACH(each, shapes->symbols) PUSH(cx, apart.symbols, *each);
    Symbol own = shapes->symbols.at[symbol];
    own.name = format(cx, "%s[%d]", shapes->graph->inputs.at[input]->name, axis);
    PUSH(cx, apart.symbols, own);
    return COPY(cx, &apart, 1);
}

Ints input_dims(const OpenShapes *shapes, int input, const int64_t *sizes, int64_t dims[MAX_RANK]) {
    const InputShape *shape = &shapes->inputs[input];
    for (int axis = 0; axis < shape->rank; axis++)
        dims[axis] = shape->symbols[axis] < 0 ? shape->dims[axis] : sizes[shape->symbols[axis]];
    return (Ints){dims, shape->rank};
}

typedef struct {
    const OpenShapes *shapes;
    const int64_t *sizes;
} Assignment;

static double assigned_size(const void *context, int symbol, const char *name) {
    const Assignment *assignment = context;
    const InputAxis *place = map_get_hashed(&assignment->shapes->axes, &symbol, hash_mix(symbol, 0), have_one_symbol);
    int64_t dims[MAX_RANK];
    return place ? (double)input_dims(assignment->shapes, place->input, assignment->sizes, dims).at[place->axis] : NAN;
}

double size_in_trial(const OpenShapes *shapes, const int64_t *sizes, Dim size) {
    return dim_evaluate(size, assigned_size, &(Assignment){shapes, sizes});
}

const char *sizes_text(Ctx *cx, const OpenShapes *shapes, const int64_t *sizes) {
    enum { MOST_SHOWN = 8 };
    Text text = {0};
    for (int i = 0; i < shapes->symbols.count && i < MOST_SHOWN; i++)
        text_printf(cx, &text, "%s%s=%" PRId64, i ? ", " : "", shapes->symbols.at[i].name, sizes[i]);
    if (shapes->symbols.count > MOST_SHOWN) text_printf(cx, &text, ", ...");
    return text_string(&text);
}
