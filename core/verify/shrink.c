#include "core/verify/shrink.h"

#include <inttypes.h>
#include <math.h>

#include "core/base/bounds.h"
#include "core/infer/infer.h"
#include "core/trials/work.h"
#include "core/verify/bounds.h"

enum { LEAST_SIZE = 24, LEAST_OUTPUTS = 4, MOST_SIZES_TRIED = 8 };

/* An input with its declaration, or an operand with its value, as they were. */
typedef struct {
    Value *value;
    const Declared *declared;
    Node *reader;
    int position;
} Change;

struct Shrinking {
    Ctx *cx;
    Model *models[2];
    int64_t least;  /* that a size may shrink to */
    int64_t stride; /* a multiple of the product of the strides along any path */
    VEC(Change) changes;
    Names done;
};

static int64_t largest_of(Ints numbers) {
    int64_t largest = 1;
    EACH(number, numbers) largest = larger(largest, *number);
    return smaller(largest, INT32_MAX);
}

static int64_t window_of(const Node *n) {
    if (!op_attr(n->op, "kernel_shape", n->opset)) return 1;
    int64_t kernel = largest_of(attr_ints(n, "kernel_shape"));
    const Type *weight = node_has_trait(n, TRAIT_CONTRACTS) ? &n->in[1]->type : NULL;
    for (int axis = 2; weight && axis < weight->rank; axis++)
        kernel = clamped(weight->dims[axis].number, kernel, INT32_MAX);
    return smaller(kernel * largest_of(attr_ints(n, "dilations")), INT32_MAX);
}

static int64_t common_multiple(int64_t a, int64_t b) {
    int64_t divisor = a;
    for (int64_t rest = b; rest;) {
        int64_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return smaller(a / divisor * b, INT32_MAX);
}

static Bounds bounds_of(Ctx *cx, const Node *n) {
    Arena mark = temp_mark(cx);
    Bounds bounds = {0};
    node_add_bounds(cx, n, operand_types(cx, n), &bounds);
    temp_release(cx, mark);
    return bounds;
}

/* False for a model in which we cannot see every bound. */
static bool read_limits(Shrinking *shrinking, const Model *model) {
    Ctx *cx = shrinking->cx;
    int64_t *strides = NEW(cx, int64_t, model->value_count); /* so far, by Value.id; 0 for 1 */
    EACH_NODE(n, model->graph) {
        if (!n->op || node_has_flag(n, OP_CONTROL)) return false;
        int64_t stride = 1, reach = window_of(n) + LEAST_OUTPUTS;
        for (int i = 0; i < n->in_count; i++)
            if (n->in[i]) stride = common_multiple(stride, larger(1, strides[n->in[i]->id]));
        Bounds bounds = bounds_of(cx, n);
        EACH(bound, bounds)
            if (bound->on_sizes) reach = larger(reach, (int64_t)fabs(bound->value) + 2);
        if (!node_is(n, ONNX_ConvTranspose)) {
            Ints own = attr_ints(n, "strides");
            int64_t step = 1;
            EACH(each, own) step = common_multiple(step, clamped(*each, 1, INT32_MAX));
            stride = smaller(stride * step, INT32_MAX);
        }
        for (int i = 0; i < n->out_count; i++) strides[n->out[i]->id] = stride;
        shrinking->least = larger(shrinking->least, smaller(reach, INT32_MAX) * stride);
        shrinking->stride = common_multiple(shrinking->stride, stride);
    }
    return true;
}

static void shrink_inputs(Shrinking *shrinking, const Graph *g, int64_t from, int64_t to) {
    EACH(each, g->inputs) {
        Value *input = *each;
        if (input->weight || !input->declared) continue;
        Declared *declared = COPY(shrinking->cx, input->declared, 1);
        for (int axis = 0; axis < declared->rank; axis++)
            if (declared->dims[axis].size == from) declared->dims[axis].size = to;
        PUSH(shrinking->cx, shrinking->changes, {input, input->declared});
        input->declared = declared;
    }
}

/* A Reshape to [1, 8192, 128] must follow. */
static void shrink_shapes(Shrinking *shrinking, Model *model, int64_t from, int64_t to) {
    Ctx *cx = shrinking->cx;
    EACH_NODE(n, model->graph) {
        const Tensor *shape = NODE_IS_ANY(n, ONNX_Reshape, ONNX_Expand) && n->in_count > 1 ? n->in[1]->type.data : NULL;
        if (!shape) continue;
        Ints sizes = tensor_ints(cx, shape);
        int64_t *shrunk = COPY(cx, sizes.at, sizes.count);
        for (int i = 0; i < sizes.count; i++) shrunk[i] = sizes.at[i] == from ? to : sizes.at[i];
        if (ints_equal(sizes, (Ints){shrunk, sizes.count})) continue;
        PUSH(cx, shrinking->changes, {n->in[1], NULL, n, 1});
        node_set_input(cx, n, 1, constant_new(cx, model, tensor_of_ints(cx, (Ints){shrunk, sizes.count})));
    }
}

static bool infer_both(Shrinking *shrinking) {
    return infer_model(shrinking->cx, shrinking->models[0]) && infer_model(shrinking->cx, shrinking->models[1]);
}

static bool undo_to(Shrinking *shrinking, int count) {
    while (shrinking->changes.count > count) {
        Change change = shrinking->changes.at[--shrinking->changes.count];
        if (change.reader)
            node_set_input(shrinking->cx, change.reader, change.position, change.value);
        else
            change.value->declared = change.declared;
    }
    return infer_both(shrinking);
}

bool shrinking_undo(Shrinking *shrinking) { return undo_to(shrinking, 0); }

/* A size that shrinks must stay above this, if it was above it. */
typedef struct {
    Dim size;
    int64_t floor;
} Room;

typedef VEC(Room) Rooms;

/* Of each axis of each result, and of each axis that a bound applies to. The list is as long at any size. */
static Rooms list_rooms(const Shrinking *shrinking) {
    Ctx *cx = shrinking->cx;
    Rooms rooms = {0};
    for (int i = 0; i < 2; i++)
        EACH_NODE(n, shrinking->models[i]->graph) {
            for (int axis = 0; n->out_count && axis < n->out[0]->type.rank; axis++)
                PUSH(cx, rooms, {n->out[0]->type.dims[axis], LEAST_OUTPUTS - 1});
            Bounds bounds = bounds_of(cx, n);
            EACH(bound, bounds)
                if (bound->on_sizes) PUSH(cx, rooms, {bound->size, (int64_t)fabs(bound->value)});
        }
    return rooms;
}

/* A Resize to a quarter leaves less room than the strides alone tell. */
static bool keeps_room(Rooms before, Rooms after) {
    for (int i = 0; i < before.count && before.count == after.count; i++) {
        Room was = before.at[i], is = after.at[i];
        if (dim_is_number(was.size) && was.size.number > was.floor && is.size.number <= is.floor) return false;
    }
    return before.count == after.count;
}

/* Inference fails if a weight has the size too, as the channels have. Sizes that differed stay apart. */
static void try_size(Shrinking *shrinking, int64_t from) {
    Ctx *cx = shrinking->cx;
    Rooms rooms = list_rooms(shrinking);
    int before = shrinking->changes.count;
    for (int64_t least = shrinking->least; 2 * least + shrinking->stride <= from; least *= 2) {
        int64_t to = least + (from - least) % shrinking->stride;
        for (int i = 0; i < 2; i++) {
            shrink_inputs(shrinking, shrinking->models[i]->graph, from, to);
            shrink_shapes(shrinking, shrinking->models[i], from, to);
        }
        if (infer_both(shrinking) && keeps_room(rooms, list_rooms(shrinking))) {
            PUSH(cx, shrinking->done, format(cx, "%" PRId64 " to %" PRId64, from, to));
            shrinking->least = to + 1;
            return;
        }
        if (!forgive(cx) || !undo_to(shrinking, before)) return;
    }
}

/* Scales of 0.35 and 0.351 give one size from 24 rows, but not from 2,160. */
static bool namesakes_have_one_shape(Ctx *cx, const Model *original, const Model *result) {
    Map by_name = {0};
    Values offered = model_values(cx, original), own = model_values(cx, result);
    EACH(v, offered) map_put(cx, &by_name, (*v)->name, *v);
    EACH(v, own) {
        const Value *namesake = (*v)->producer ? map_get(&by_name, (*v)->name) : NULL;
        if (namesake && type_is_static(&namesake->type) && !type_same_shape(&namesake->type, &(*v)->type)) return false;
    }
    return true;
}

/* The largest fixed size of an input that is below `limit`, or 0. */
static int64_t largest_size(const Graph *g, int64_t limit) {
    int64_t largest = 0;
    EACH(input, g->inputs)
        for (int axis = 0; !(*input)->weight && axis < (*input)->type.rank; axis++) {
            Dim size = (*input)->type.dims[axis];
            if (dim_is_number(size) && size.number < limit) largest = larger(largest, size.number);
        }
    return largest;
}

Shrinking *shrink_models(Ctx *cx, Model *original, Model *result) {
    if (!work_is_dear(graph_work(cx, original->graph)) || !namesakes_have_one_shape(cx, original, result)) return NULL;
    Shrinking *shrinking = NEW(cx, Shrinking, 1);
    *shrinking = (Shrinking){cx, {original, result}, LEAST_SIZE, 1};
    if (!read_limits(shrinking, original) || !read_limits(shrinking, result)) return NULL;
    int64_t size = INT64_MAX;
    for (int tried = 0; tried < MOST_SIZES_TRIED && ok(cx); tried++) {
        size = largest_size(original->graph, size);
        if (size < 2 * shrinking->least + shrinking->stride) break;
        try_size(shrinking, size);
    }
    return shrinking->done.count ? shrinking : NULL;
}

const char *shrinking_text(const Shrinking *shrinking) { return names_join(shrinking->cx, shrinking->done, ", and "); }
