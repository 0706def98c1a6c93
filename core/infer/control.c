/* Inference through subgraphs and calls. */
#include <inttypes.h>

#include "core/infer/inference.h"

/* Past these, loops and calls get less exact types, so that nesting cannot make the work explode. */
enum { MOST_GUESSES = 3, DEEPEST_GUESS = 3, MOST_INNER_NODES = 500000 };

static bool graph_fits(Ctx *cx, const Node *n, const char *name, int inputs, int outputs) {
    const Graph *g = attr_graph(n, name);
    if (!g || (g->inputs.count == inputs && g->exit->in_count == outputs)) return true;
    return fail(cx, E_BAD_MODEL, "its %s has %d inputs and %d outputs, and must have %d and %d", name, g->inputs.count,
                g->exit->in_count, inputs, outputs);
}

static int loop_carried(const Node *n) { return n->in_count > 2 ? n->in_count - 2 : 0; }
static int scan_first_operand(const Node *n) { return n->opset < 9; }

bool subgraphs_fit(Ctx *cx, const Node *n) {
    if (node_is(n, ONNX_If))
        return graph_fits(cx, n, "then_branch", 0, n->out_count) && graph_fits(cx, n, "else_branch", 0, n->out_count);
    if (node_is(n, ONNX_Loop)) {
        if (n->out_count < loop_carried(n)) return fail(cx, E_BAD_MODEL, "it needs an output for each carried value");
        return graph_fits(cx, n, "body", 2 + loop_carried(n), 1 + n->out_count);
    }
    if (!node_is(n, ONNX_Scan)) return graph_fits(cx, n, "body", n->in_count, n->out_count);
    int operands = n->in_count - scan_first_operand(n);
    int64_t scanned = attr_int(n, "num_scan_inputs");
    if (attr_of(n, "num_scan_inputs") && (scanned < 1 || scanned > operands || operands - scanned > n->out_count))
        return fail(cx, E_BAD_MODEL, "its num_scan_inputs, %" PRId64 ", does not fit its inputs and outputs", scanned);
    return graph_fits(cx, n, "body", operands, n->out_count);
}

static Type without_contents(Type type) {
    type.data = NULL;
    type.items = NULL;
    return type;
}

static Type result_of(const Graph *g, int index) {
    const Value *v = index < g->exit->in_count ? g->exit->in[index] : NULL;
    if (!v) return type_unknown();
    int length = type_length(&v->type);
    return length >= 0 && length <= MAX_ITEMS ? v->type : without_contents(v->type);
}

/* What holds for a value that has either type. ONNX gives the two one kind and one element type. */
static Type either(const Type *a, const Type *b) {
    Type type = without_contents(a->dtype ? *a : *b);
    type.optional = a->optional || b->optional;
    if (a->rank != b->rank) type.rank = RANK_UNKNOWN;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axis >= type.rank || !dim_same(a->dims[axis], b->dims[axis])) type.dims[axis] = dim_unknown();
    return type;
}

static bool infer_if(Inference *inference, const Node *n, Type out[]) {
    Graph *then = attr_graph(n, "then_branch"), *otherwise = attr_graph(n, "else_branch");
    if (!infer_subgraph(inference, then) || !infer_subgraph(inference, otherwise)) return false;
    Dim condition = type_length(&n->in[0]->type) == 1 ? type_item(&n->in[0]->type, 0) : dim_unknown();
    for (int i = 0; i < n->out_count; i++) {
        Type a = result_of(then, i), b = result_of(otherwise, i);
        out[i] = !dim_is_number(condition) ? either(&a, &b) : condition.number ? a : b;
        out[i].optional = a.optional || b.optional;
    }
    return true;
}

/* The values that one trip of a loop hands to the next. */
typedef struct {
    Graph *body;
    int count, first_input, first_output;
    Type *types; /* at first those of the initial values; in the end what holds for every trip */
} Carried;

/* Makes `type` hold for `next` too, and says whether it did already. */
static bool widen(Type *type, const Type *next) {
    Type wider = either(type, next);
    bool held = wider.rank == type->rank && wider.optional == type->optional;
    for (int axis = 0; axis < wider.rank; axis++)
        held &= dim_is_unknown(wider.dims[axis]) == dim_is_unknown(type->dims[axis]);
    *type = wider;
    return held;
}

typedef enum { TYPES_HELD, TYPES_WIDENED, TRIP_FAILED } TripOutcome;

static TripOutcome infer_trip(Inference *inference, Carried *carried) {
    for (int i = 0; i < carried->count && !inference->incremental; i++)
        infer_set_type(inference, carried->body->inputs.at[carried->first_input + i], carried->types[i]);
    if (!infer_subgraph(inference, carried->body)) return TRIP_FAILED;
    bool held = true;
    for (int i = 0; i < carried->count; i++) {
        Type next = result_of(carried->body, carried->first_output + i);
        held &= widen(&carried->types[i], &next);
    }
    return held ? TYPES_HELD : TYPES_WIDENED;
}

/* Guesses that the carried values keep their shapes, and gives up the part of the guess that the body contradicts. If a
 * [1, 8] goes in and a [2, 8] comes out, the next guess is [?, 8], and that holds. */
static bool infer_body(Inference *inference, Carried *carried) {
    TripOutcome outcome = TYPES_WIDENED;
    inference->loop_depth++;
    bool guesses = inference->loop_depth <= DEEPEST_GUESS && inference->inner_nodes < MOST_INNER_NODES;
    for (int guess = 0; outcome == TYPES_WIDENED; guess++) {
        bool last = !inference->incremental && (guess == MOST_GUESSES || !guesses);
        for (int i = 0; i < carried->count && last; i++) carried->types[i].rank = RANK_UNKNOWN;
        outcome = infer_trip(inference, carried);
        if (last || inference->incremental || inference->first_trips) break;
    }
    inference->loop_depth--;
    return outcome != TRIP_FAILED;
}

static void set_body_input(Inference *inference, Graph *body, int index, Type type) {
    if (!inference->incremental) infer_set_type(inference, body->inputs.at[index], without_contents(type));
}

/* A symbol that the body made may stand for another size on each trip, so only those from outside may leave it. */
static Type seen_from_outside(const Node *n, Type type) {
    for (int axis = 0; axis < type.rank; axis++) {
        bool outer = dim_is_number(type.dims[axis]);
        for (int i = 0; i < n->in_count && i < MAX_ITEMS && !outer; i++)
            for (int own = 0; n->in[i] && own < n->in[i]->type.rank; own++)
                outer |= dim_same(n->in[i]->type.dims[own], type.dims[axis]);
        if (!outer) type.dims[axis] = dim_unknown();
    }
    return without_contents(type);
}

/* The results of `trips` trips, stacked. With none, runtimes have no result to take sizes from, and make them up. */
static bool stack(Ctx *cx, const Node *n, Type item, int64_t given_axis, Dim trips, Type *stacked) {
    int axis;
    *stacked = type_tensor(item.dtype, RANK_UNKNOWN);
    if (!type_has_rank(&item)) return true;
    if (!set_rank(cx, stacked, item.rank + 1) || !wrap_axis(cx, given_axis, stacked->rank, &axis)) return false;
    item = seen_from_outside(n, item);
    for (int own = 0; own < item.rank; own++)
        if (dim_lowest(trips) > 0 || dim_is_number(item.dims[own])) stacked->dims[own + (own >= axis)] = item.dims[own];
    stacked->dims[axis] = trips;
    return true;
}

static Dim loop_trips(Ctx *cx, const Node *n, const Graph *body) {
    const Value *limit = node_input(n, 0), *start = node_input(n, 1), *next = body->exit->in[0];
    while (made_by(next, ONNX_Identity)) next = next->producer->in[0];
    bool starts = !start || dim_is(type_item(&start->type, 0), 1);
    bool goes_on = next && (next == body->inputs.at[1] || dim_is(type_item(&next->type, 0), 1));
    return limit && starts && goes_on ? dim_max(cx, type_item(&limit->type, 0), dim_of(0)) : dim_unknown();
}

/* Some exporters declare the trip number and the condition as lists of one, and runtimes follow them. */
static Type loop_scalar(const Value *input, DType dtype) {
    return type_tensor(dtype, type_declared(input).rank > 0 ? RANK_UNKNOWN : 0);
}

static bool infer_loop(Inference *inference, const Node *n, Type out[]) {
    Graph *body = attr_graph(n, "body");
    Carried carried = {body, loop_carried(n), 2, 1, out};
    Type condition = loop_scalar(body->inputs.at[1], DT_BOOL);
    if (type_declared(body->inputs.at[1]).rank != 0) condition.rank = RANK_UNKNOWN;
    set_body_input(inference, body, 0, loop_scalar(body->inputs.at[0], DT_INT64));
    set_body_input(inference, body, 1, condition);
    for (int i = 0; i < carried.count; i++) {
        out[i] = without_contents(n->in[2 + i]->type);
        out[i].optional |= type_declared(body->inputs.at[2 + i]).optional;
    }
    if (!infer_body(inference, &carried)) return false;
    for (int i = 0; i < carried.count; i++) out[i].optional = result_of(body, 1 + i).optional;
    Dim trips = loop_trips(inference->cx, n, body);
    for (int i = carried.count; i < n->out_count; i++)
        if (!stack(inference->cx, n, result_of(body, 1 + i), 0, trips, &out[i])) return false;
    return true;
}

static bool without_axis(Ctx *cx, Type *type, int64_t given_axis, Dim *size) {
    int axis;
    if (!type_has_rank(type)) return true;
    if (!wrap_axis(cx, given_axis, type->rank, &axis)) return false;
    if (dim_is_unknown(*size) || dim_is_number(type->dims[axis])) *size = type->dims[axis];
    memmove(&type->dims[axis], &type->dims[axis + 1], (--type->rank - axis) * sizeof *type->dims);
    return true;
}

static int64_t scan_axis(const Node *n, const char *name, int index) {
    Ints axes = attr_ints(n, name);
    return index < axes.count ? axes.at[index] : 0;
}

static bool infer_scan(Inference *inference, const Node *n, Type out[]) {
    Ctx *cx = inference->cx;
    Graph *body = attr_graph(n, "body");
    bool batched = scan_first_operand(n);
    Carried carried = {body, body->inputs.count - (int)attr_int(n, "num_scan_inputs"), 0, 0, out};
    Dim trips = dim_unknown(), batch = dim_unknown();
    for (int i = 0; i < body->inputs.count; i++) {
        Type type = without_contents(n->in[batched + i]->type);
        if (batched && !without_axis(cx, &type, 0, &batch)) return false;
        if (i < carried.count)
            out[i] = type;
        else if (without_axis(cx, &type, scan_axis(n, "scan_input_axes", i - carried.count), &trips))
            set_body_input(inference, body, i, type);
    }
    if (!ok(cx) || !infer_body(inference, &carried)) return false;
    for (int i = 0; i < n->out_count && ok(cx); i++) {
        if (i >= carried.count)
            stack(cx, n, result_of(body, i), scan_axis(n, "scan_output_axes", i - carried.count), trips, &out[i]);
        if (batched) stack(cx, n, out[i], 0, batch, &out[i]);
    }
    return ok(cx);
}

static bool infer_sequence_map(Inference *inference, const Node *n, Type out[]) {
    Graph *body = attr_graph(n, "body");
    for (int i = 0; i < n->in_count; i++) {
        Type item = n->in[i]->type;
        item.kind = KIND_TENSOR;
        set_body_input(inference, body, i, item);
    }
    if (!infer_subgraph(inference, body)) return false;
    for (int i = 0; i < n->out_count; i++) {
        out[i] = seen_from_outside(n, result_of(body, i));
        out[i].kind = KIND_SEQUENCE;
    }
    return true;
}

/* A body that was copied or built since the last inference has no types yet, and so none to keep. */
static bool has_types(const Graph *body) {
    EACH(input, body->inputs)
        if (!(*input)->type.dtype) return false;
    return true;
}

bool infer_control(Inference *inference, Node *n, Type out[]) {
    if (!subgraphs_fit(inference->cx, n)) return false;
    if (node_is(n, ONNX_If)) return infer_if(inference, n, out);
    bool incremental = inference->incremental;
    inference->incremental &= has_types(attr_graph(n, "body"));
    bool done = (node_is(n, ONNX_Loop)   ? infer_loop
                 : node_is(n, ONNX_Scan) ? infer_scan
                                         : infer_sequence_map)(inference, n, out);
    inference->incremental = incremental;
    return done;
}

static bool may_instantiate(const Inference *inference) {
    return inference->inner_nodes <= MOST_INNER_NODES && inference->depth <= MAX_GRAPH_DEPTH;
}

static bool infer_as_called(Inference *inference, const Node *call, Graph *instance) {
    for (int i = 0; i < instance->inputs.count; i++)
        if (node_input(call, i)) instance->inputs.at[i]->type = call->in[i]->type;
    Inference inner = *inference;
    inner.incremental = false;
    inner.in_instance = true;
    bool done = infer_instance(&inner, instance);
    inference->inner_nodes = inner.inner_nodes + 1;
    return done;
}

/* A graph that came in as an attribute reads the caller's values, and must not stay among their users. */
void instance_close(Graph *instance) {
    EACH_NODE(each, instance) graph_erase(each);
    graph_sweep_weights(instance);
}

Graph *instance_open(Ctx *cx, const Node *call, int64_t *work) {
    Inference inference = {cx, .inner_nodes = *work};
    if (!may_instantiate(&inference) || !ok(cx)) return NULL;
    Graph *instance = function_instance(cx, call);
    bool done = infer_as_called(&inference, call, instance);
    *work = inference.inner_nodes;
    if (done) return instance;
    instance_close(instance);
    forgive(cx);
    return NULL;
}

bool infer_call(Inference *inference, const Node *n, Type out[]) {
    if (!may_instantiate(inference)) return true;
    Graph *instance = function_instance(inference->cx, n);
    bool done = infer_as_called(inference, n, instance);
    for (int i = 0; i < n->out_count; i++) out[i] = result_of(instance, i);
    instance_close(instance);
    return done;
}
