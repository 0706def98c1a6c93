/* While, as a node with two functions or as a frame.
 *
 * TensorFlow tests before each trip and ONNX after, so the test is translated twice: before the loop, and at the end of
 * its body. A test that only counts becomes the Loop's limit instead. */
#include "core/formats/tensorflow/ops.h"

typedef enum {
    CARRIED,
    INVARIANT, /* the body reads it from outside */
    COUNTER,   /* 0, 1, 2, ...; it is carried too unless the loop has a limit */
    COLLECTOR, /* a list that gets one item on each trip, which makes it a scan output */
} Role;

typedef struct {
    Port initial, next;
    TfNode *in_body, *in_test;
    const Tf__Shape *shape; /* that holds on every trip, or NULL */
    Role role;
    Value *start;
} Variable;

typedef struct {
    VEC(Variable) variables;
    Map by_node; /* the Variable for each `in_body` and `in_test` */
    Port condition;
    Ports limits; /* if the test only counts */
    Scope *before, *inside, *after;
    Value *going; /* the body's own condition input */
} Loop;

enum { DEEPEST_LOOK = 16 };

static const Tf__Shape *listed_shape(const TfNode *node, const char *attr, int index) {
    const Tf__List *list = tf_attr(node, attr)->list;
    return list && (size_t)index < list->n_shape ? list->shape[index] : NULL;
}

static void describe_frame(Translator *t, const TfNode *node, Loop *loop) {
    loop->condition = node->frame->condition;
    if (!loop->condition.node) fail(t->cx, E_BAD_MODEL, "the loop '%s' has no LoopCond", node->name);
    EACH(merge, node->frame->variables) {
        const Port *in = (*merge)->in.at;
        PUSH(t->cx, loop->variables,
             (Variable){in[0].node->in.at[0], in[1].node->in.at[0], *merge, *merge,
                        listed_shape(*merge, "_output_shapes", 0)});
    }
}

static void describe_functions(Translator *t, const TfNode *node, Loop *loop) {
    const TfGraph *body = tf_function(t, node, "body", node->in.count),
                  *test = tf_function(t, node, "cond", node->in.count);
    if (!body || !test || !tf_check_function_pure(t, body) || !tf_check_function_pure(t, test)) return;
    if (body->results.count != node->in.count || test->results.count != 1) {
        fail(t->cx, E_BAD_MODEL, "the functions of node '%s' give the wrong number of results", node->name);
        return;
    }
    loop->condition = test->results.at[0];
    for (int i = 0; i < node->in.count; i++)
        PUSH(t->cx, loop->variables,
             (Variable){node->in.at[i], body->results.at[i], body->arguments.at[i], test->arguments.at[i],
                        listed_shape(node, "output_shapes", i)});
}

static Loop *describe(Translator *t, const TfNode *node) {
    Loop *loop = NEW(t->cx, Loop, 1);
    (node->frame ? describe_frame : describe_functions)(t, node, loop);
    EACH(variable, loop->variables) {
        *map_slot_by_address(t->cx, &loop->by_node, variable->in_body) = variable;
        *map_slot_by_address(t->cx, &loop->by_node, variable->in_test) = variable;
        if (tf_origin(variable->next).node == variable->in_body) variable->role = INVARIANT;
    }
    return loop;
}

static bool has_role(const Loop *loop, Port port, Role role) {
    const Variable *variable = map_get_by_address(&loop->by_node, tf_origin(port).node);
    return variable && variable->role == role;
}

static bool counts_up(const Variable *variable) {
    const TfNode *next = tf_origin(variable->next).node;
    const Type *start = &variable->start->type;
    return start->rank == 0 && dtype_in(start->dtype, INDICES) && dim_is(type_item(start, 0), 0) &&
           (tf_is(next, "Add") || tf_is(next, "AddV2")) && next->in.count == 2 &&
           tf_origin(next->in.at[0]).node == variable->in_body && tf_is_integer(tf_origin(next->in.at[1]).node, 1);
}

/* Within the loop, and through the nodes that only pass a value on. */
static int reader_count(const TfNode *node, int depth) {
    int count = node->result_uses;
    for (int i = 0; i < node->users.count && count < 2; i++) {
        const TfNode *user = node->users.at[i];
        count += !tf_passes_on(user) ? !tf_is(user, "Exit") : depth < DEEPEST_LOOK ? reader_count(user, depth + 1) : 2;
    }
    return count;
}

static bool collects(const Translator *t, const Loop *loop, const Variable *variable) {
    const TfNode *write = tf_origin(variable->next).node;
    const Meaning *start = tf_meaning(t, variable->start);
    int list = tf_is(write, "TensorListSetItem") ? 0 : tf_is(write, "TensorArrayWriteV3") ? 3 : -1;
    if (list < 0 || write->in.count != (list ? 4 : 3) || !start || start->kind != FRESH_LIST) return false;
    return tf_origin(write->in.at[list]).node == variable->in_body && has_role(loop, write->in.at[1], COUNTER) &&
           reader_count(variable->in_body, 0) == 1 && reader_count(write, 0) == 1 &&
           (variable->in_test == variable->in_body || reader_count(variable->in_test, 0) == 0);
}

/* Whether the test is "a counter is below a fixed number", once or several times over. */
static bool find_limits(Ctx *cx, Loop *loop, Port port, int depth) {
    const TfNode *test = tf_origin(port).node;
    if (test->in.count != 2 || depth > 2) return false;
    if (tf_is(test, "LogicalAnd"))
        return find_limits(cx, loop, test->in.at[0], depth + 1) && find_limits(cx, loop, test->in.at[1], depth + 1);
    const TfNode *limit = tf_origin(test->in.at[1]).node;
    PUSH(cx, loop->limits, test->in.at[1]);
    return tf_is(test, "Less") && has_role(loop, test->in.at[0], COUNTER) &&
           (tf_is(limit, "Const") || tf_is(limit, "Enter") || has_role(loop, test->in.at[1], INVARIANT));
}

static Scope *loop_scope(Translator *t, const Slot *slot, Graph *target) {
    return tf_scope(t, slot->scope, slot->node->frame ? slot->node : NULL, target);
}

static void assign_roles(Translator *t, const Slot *slot, Loop *loop) {
    EACH(variable, loop->variables)
        if (variable->role == CARRIED && counts_up(variable)) variable->role = COUNTER;
    EACH(variable, loop->variables)
        if (variable->role == CARRIED && collects(t, loop, variable)) variable->role = COLLECTOR;
    if (!find_limits(t->cx, loop, loop->condition, 0)) loop->limits.count = 0;
    loop->before = loop_scope(t, slot, slot->scope->target);
    EACH(variable, loop->variables) {
        if (variable->role == COUNTER && !loop->limits.count) variable->role = CARRIED;
        tf_bind(t, loop->before, (Port){variable->in_test}, (Result){.alias = {slot->scope, variable->initial}});
    }
}

/* Only the sizes that TensorFlow vouches for may be built into the body. */
static Value *carried_input(Translator *t, const Variable *variable) {
    const Type *start = &variable->start->type;
    Ints dims = tf_dims(t->cx, variable->shape);
    int64_t open[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++) open[axis] = -1;
    if (!variable->shape) dims = (Ints){open, start->rank};
    if (start->kind == KIND_SEQUENCE) dims.count = RANK_UNKNOWN;
    Value *input = import_input(t->import, NULL, start->dtype, dims, NULL);
    if (!input) return NULL;
    input->type.kind = start->kind;
    input->declared = NULL;
    return tf_succeeds(t, input, variable->start);
}

static void open_body(Translator *t, const Slot *slot, Loop *loop) {
    Graph *body = graph_new(t->cx, t->import->model, slot->scope->target, "body");
    tf_builder(t, slot->scope->target);
    EACH(variable, loop->variables)
        if (variable->role == CARRIED) variable->start = tf_as_sequence(t, variable->start);
    Builder *b = tf_builder(t, body);
    Value *trip = import_input(t->import, NULL, DT_INT64, NO_INTS, NULL);
    loop->going = import_input(t->import, NULL, DT_BOOL, NO_INTS, NULL);
    loop->inside = loop_scope(t, slot, body);
    loop->after = loop_scope(t, slot, body);
    for (int i = 0; i < loop->variables.count && ok(t->cx); i++) {
        const Variable *variable = &loop->variables.at[i];
        Result current = {.alias = {slot->scope, variable->initial}};
        if (variable->role == CARRIED) current.value = carried_input(t, variable);
        if (variable->role == COUNTER) current.value = build_cast(b, trip, variable->start->type.dtype);
        tf_bind(t, loop->inside, (Port){variable->in_body}, current);
        tf_bind(t, loop->after, (Port){variable->in_test}, (Result){.alias = {loop->inside, variable->next}});
    }
}

/* The outputs of the body; none if some are not made yet. */
static Values body_results(Translator *t, const Loop *loop) {
    Values results = {0};
    PUSH(t->cx, results, loop->limits.count ? loop->going : tf_need(t, (Ref){loop->after, loop->condition}));
    EACH(variable, loop->variables)
        if (variable->role == CARRIED) PUSH(t->cx, results, tf_need(t, (Ref){loop->inside, variable->next}));
    EACH(variable, loop->variables)
        if (variable->role == COLLECTOR)
            PUSH(t->cx, results, tf_need(t, (Ref){loop->inside, tf_origin(variable->next).node->in.at[2]}));
    EACH(v, results)
        if (!*v) return (Values){0};
    return results;
}

static void close_body(Translator *t, const Slot *slot, const Loop *loop, Values results) {
    Graph *body = loop->inside->target;
    results.at[0] = build_cast(tf_builder(t, body), results.at[0], DT_BOOL);
    for (int i = 2; i < body->inputs.count && ok(t->cx); i++) {
        const Type *now = &body->inputs.at[i]->type;
        const Value *next = results.at[i - 1] = tf_as_sequence(t, results.at[i - 1]);
        if (next && type_has_rank(now) && type_has_rank(&next->type) && now->rank != next->type.rank)
            fail(t->cx, E_UNSUPPORTED, "a variable of the loop '%s' changes its rank, which is not supported",
                 slot->node->name);
    }
    import_close_graph(t->import, body, results);
}

/* Items that the loop did not reach are zeros. */
static Value *collected(Translator *t, Builder *b, const Variable *variable, Value *stacked) {
    Value *length = tf_meaning(t, variable->start)->parts.at[0];
    bool full = stacked->type.rank > 0 && dim_same(stacked->type.dims[0], type_item(&length->type, 0));
    if (!full) {
        Value *zero = build_ints(b, INTS(0)),
              *missing = BUILD(b, "Sub", tf_index_list(b, length), tf_size(b, stacked, 0));
        Value *pads = build_concat(b, VALUES(zero, BUILD(b, "Max", missing, zero)), 0);
        stacked = BUILD(b, "Pad", stacked, pads, NULL, zero);
    }
    return tf_mean(t, stacked, (Meaning){STACKED_LIST});
}

/* `entry` is the limits, or the first result of the test. */
static void build_loop(Translator *t, Slot *slot, const Loop *loop, Values entry, int outputs) {
    Ctx *cx = t->cx;
    Builder *b = tf_builder(t, slot->scope->target);
    Value *limit = NULL;
    if (loop->limits.count) {
        limit = build_cast(b, entry.count > 1 ? build(b, "Min", entry, NO_ATTRS) : entry.at[0], DT_INT64);
        if (limit && limit->type.rank != 0) limit = build_reshape(b, limit, NO_INTS);
    }
    Values inputs = {0};
    PUSH(cx, inputs, limit);
    PUSH(cx, inputs, limit ? build_scalar(b, DT_BOOL, 1) : build_cast(b, entry.at[0], DT_BOOL));
    EACH(variable, loop->variables)
        if (variable->role == CARRIED) PUSH(cx, inputs, variable->start);
    Node *n = outputs ? build_node(b, "Loop", inputs, ATTRS(graph_attr("body", loop->inside->target)), outputs) : NULL;
    if (outputs) tf_name(t, slot, n);
    int carried = 0, scanned = inputs.count - 2;
    for (int i = 0; i < loop->variables.count && ok(cx); i++) {
        const Variable *variable = &loop->variables.at[i];
        Result last = {.alias = {slot->scope, variable->initial}};
        if (variable->role == CARRIED) last.value = tf_succeeds(t, n->out[carried++], variable->start);
        if (variable->role == COLLECTOR) last.value = collected(t, b, variable, n->out[scanned++]);
        if (variable->role == COUNTER)
            last.value = build_cast(b, BUILD(b, "Max", limit, build_int(b, 0)), variable->start->type.dtype);
        PUSH(cx, slot->results, last);
    }
    slot->done = true;
}

/* A loop that only counts needs no node, and its body must not stay among the readers of outer values. */
static void discard_body(Graph *body) {
    EACH_NODE(n, body) graph_erase(n);
}

void tf_step_while(Translator *t, Slot *slot) {
    Ctx *cx = t->cx;
    if (!slot->progress) slot->progress = describe(t, slot->node);
    Loop *loop = slot->progress;
    bool ready = ok(cx);
    EACH(variable, loop->variables)
        if (variable->role != INVARIANT && !variable->start)
            ready &= (variable->start = tf_need(t, (Ref){slot->scope, variable->initial})) != NULL;
    if (!ready) return;

    if (!loop->before) assign_roles(t, slot, loop);
    Values entry = {0};
    Ports asked = loop->limits.count ? loop->limits : (Ports){&loop->condition, 1};
    EACH(port, asked) PUSH(cx, entry, tf_need(t, (Ref){loop->before, *port}));
    EACH(v, entry)
        if (!*v) return;

    if (!loop->inside) open_body(t, slot, loop);
    Values results = ok(cx) ? body_results(t, loop) : (Values){0};
    if (!results.count) return;
    if (results.count > 1)
        close_body(t, slot, loop, results);
    else
        discard_body(loop->inside->target);
    if (ok(cx)) build_loop(t, slot, loop, entry, results.count - 1);
}
