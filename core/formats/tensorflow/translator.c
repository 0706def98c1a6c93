#include "core/formats/tensorflow/ops.h"

static Slot *slot_of(Translator *t, Scope *scope, TfNode *node) {
    void **slot = map_slot_by_address(t->cx, &scope->slots, node);
    if (*slot) return *slot;
    if (++t->slot_count > MAX_NODES)
        fail(t->cx, E_LIMIT, "with its calls expanded, the model is past the limit of %d nodes", MAX_NODES);
    return *slot = COPY(t->cx, (&(Slot){scope, node}), 1);
}

void tf_bind(Translator *t, Scope *scope, Port port, Result result) {
    Slot *slot = slot_of(t, scope, port.node);
    while (slot->results.count <= port.index) PUSH(t->cx, slot->results, (Result){0});
    slot->results.at[port.index] = result;
    slot->done = true;
}

void tf_replace(Translator *t, Ref ref, Value *input) {
    Slot *slot = slot_of(t, ref.scope, ref.port.node);
    while (slot->fed.count <= ref.port.index) PUSH(t->cx, slot->fed, NULL);
    slot->fed.at[ref.port.index] = input;
    PUSH(t->cx, ref.port.node->fed, ref.port);
}

Scope *tf_scope(Translator *t, Scope *parent, const void *region_key, Graph *target) {
    if (parent->depth >= MAX_GRAPH_DEPTH)
        fail(t->cx, E_LIMIT, "calls and control flow are nested past the limit of %d", MAX_GRAPH_DEPTH);
    return COPY(t->cx, (&(Scope){region_key ? parent : NULL, region_key, target, .depth = parent->depth + 1}), 1);
}

/* The scope in which a node runs. One that was made up runs wherever it is asked for. */
static Scope *home_of(Translator *t, Scope *scope, const TfNode *node) {
    if (node->conditional || node->frame) return scope;
    const void *key = node->region ? node->region->key : NULL;
    while (scope && scope->region_key != key) scope = scope->outer;
    if (!scope) fail(t->cx, E_UNSUPPORTED, "node '%s' is read outside the branch or loop that it runs in", node->name);
    return scope;
}

Value *tf_need(Translator *t, Ref ref) {
    Ctx *cx = t->cx;
    for (Scope *scope; ok(cx) && (scope = home_of(t, ref.scope, ref.port.node));) {
        Slot *slot = slot_of(t, scope, ref.port.node);
        if (ref.port.index < slot->fed.count && slot->fed.at[ref.port.index]) return slot->fed.at[ref.port.index];
        if (!slot->done) {
            if (slot->started)
                fail(cx, E_BAD_MODEL, "the graph has a cycle: node '%s' needs its own result", slot->node->name);
            PUSH(cx, t->stack, slot);
            return NULL;
        }
        Result result = ref.port.index < slot->results.count ? slot->results.at[ref.port.index] : (Result){0};
        if (result.value) return result.value;
        if (!result.alias.scope)
            fail(cx, E_BAD_MODEL, "output port %d of node '%s' (%s) is read, but it has no such port at inference",
                 ref.port.index, slot->node->name, slot->node->op);
        ref = result.alias;
    }
    return NULL;
}

TfGraph *tf_function(Translator *t, const TfNode *node, const char *attr, int arguments) {
    Ctx *cx = t->cx;
    const Tf__FunctionName *named = attr ? tf_attr(node, attr)->func : NULL;
    const char *name = attr ? or_empty(named ? named->name : NULL) : node->op;
    TfGraph *function = map_get(&t->functions, name);
    const Tf__Function *message = map_get(&t->function_messages, name);
    if (!message)
        fail(cx, E_BAD_MODEL, "node '%s' calls the function '%s', which the file does not hold", node->name, name);
    if (!function && ok(cx)) map_put(cx, &t->functions, name, function = tf_graph_of_function(cx, message));
    if (ok(cx) && arguments >= 0 && function->arguments.count != arguments)
        fail(cx, E_BAD_MODEL, "node '%s' gives %d arguments to '%s', which takes %d", node->name, arguments, name,
             function->arguments.count);
    return ok(cx) ? function : NULL;
}

Scope *tf_call(Translator *t, const Slot *slot, const TfGraph *function, int first, Graph *target) {
    Scope *scope = tf_scope(t, slot->scope, NULL, target);
    for (int i = 0; i < function->arguments.count; i++)
        tf_bind(t, scope, (Port){function->arguments.at[i]},
                (Result){.alias = {slot->scope, slot->node->in.at[first + i]}});
    tf_check_function_pure(t, function);
    return scope;
}

Builder *tf_builder(Translator *t, Graph *target) {
    t->import->builder.graph = target;
    return &t->import->builder;
}

void tf_name(Translator *t, const Slot *slot, Node *n) {
    Ctx *cx = t->cx;
    if (!n) {
        error_prefix(&cx->error, "node '%s' (%s)", slot->node->name, slot->node->op);
        return;
    }
    node_set_name(cx, n, fresh_node_name(cx, t->import->model, slot->node->name));
}

const Meaning *tf_meaning(const Translator *t, const Value *v) { return map_get_by_address(&t->meanings, v); }

Value *tf_mean(Translator *t, Value *v, Meaning meaning) {
    meaning.parts.at = COPY(t->cx, meaning.parts.at, meaning.parts.count);
    if (v) *map_slot_by_address(t->cx, &t->meanings, v) = COPY(t->cx, &meaning, 1);
    return v;
}

static void alias(Translator *t, Slot *slot, Scope *scope, Port port) {
    PUSH(t->cx, slot->results, (Result){.alias = {scope, port}});
    slot->done = true;
}

static void step_call(Translator *t, Slot *slot, const char *attr) {
    const TfGraph *function = tf_function(t, slot->node, attr, slot->node->in.count);
    if (!function) return;
    Scope *scope = slot->called = tf_call(t, slot, function, 0, slot->scope->target);
    EACH(result, function->results) alias(t, slot, scope, *result);
    slot->done = true;
}

static void step_flow(Translator *t, Slot *slot, Flow flow) {
    const TfNode *node = slot->node;
    if (flow == FLOW_CALL) {
        step_call(t, slot, "f");
    } else if (flow == FLOW_IF) {
        tf_step_if(t, slot);
    } else if (flow == FLOW_WHILE) {
        tf_step_while(t, slot);
    } else if (node->stands_for.node) {
        alias(t, slot, slot->scope, node->stands_for);
    } else if (node->in.count && (flow == FLOW_PASS || (tf_is(node, "Merge") && node->in.count == 1))) {
        for (int i = 0; i <= tf_is(node, "Switch"); i++) alias(t, slot, slot->scope, node->in.at[0]);
    } else {
        fail(t->cx, E_UNSUPPORTED,
             "node '%s' (%s) is not part of a tf.cond or a tf.while_loop as TensorFlow writes them", node->name,
             node->op);
    }
}

static void refuse_spectra(Translator *t, const SourceOp *op, const Mapping *mapping) {
    EACH(v, op->in) {
        const Meaning *meaning = tf_meaning(t, *v);
        if (meaning && meaning->kind == SPECTRUM && !tf_takes_spectrum(mapping))
            fail(t->cx, E_UNSUPPORTED, "node '%s' (%s) on complex numbers is not supported", op->name, op->type);
    }
}

static void step_operator(Translator *t, Slot *slot, const Mapping *mapping) {
    Ctx *cx = t->cx;
    const TfNode *node = slot->node;
    TfSource step = {t, slot->node};
    SourceOp op = {node->name, node->op, .reader = &step};
    bool ready = true;
    EACH(input, node->in) ready &= tf_need(t, (Ref){slot->scope, *input}) != NULL;
    if (!ready) return;
    EACH(input, node->in) PUSH(cx, op.in, tf_need(t, (Ref){slot->scope, *input}));
    op.attrs = tf_attrs(cx, node);
    refuse_spectra(t, &op, mapping);
    tf_builder(t, slot->scope->target);
    if (!ok(cx) || !import_op(t->import, &op)) return;
    EACH(v, op.out) PUSH(cx, slot->results, (Result){*v});
    slot->done = true;
}

static void step(Translator *t, Slot *slot) {
    TfNode *node = slot->node;
    const Mapping *mapping = import_mapping(t->import, node->op);
    if (!slot->started)
        EACH(control, node->controls) tf_check_pure(t, *control);
    slot->started = true;
    if (mapping && mapping->translate)
        step_operator(t, slot, mapping);
    else if (mapping)
        step_flow(t, slot, mapping->variant);
    else if (map_get(&t->function_messages, node->op))
        step_call(t, slot, NULL);
    else
        t->met_unknown = !fail(t->cx, E_UNSUPPORTED, "node '%s' (%s) is not supported", node->name, node->op);
}

/* Opens the calls that the ports depend on, which builds nothing. */
static Ref find_in_calls(Translator *t, Scope *scope, Ports from, const char *name, Names *known) {
    Ctx *cx = t->cx;
    Map seen = {0};
    Ports pending = {COPY(cx, from.at, from.count), from.count, from.count};
    for (int next = 0; next < pending.count && in_time(cx); next++) {
        TfNode *node = pending.at[next].node;
        if (map_get_by_address(&seen, node)) continue;
        *map_slot_by_address(cx, &seen, node) = node;
        PUSH(cx, *known, node->name);
        EACH(input, node->in) PUSH(cx, pending, *input);
        if (!is_listed(node->op, "PartitionedCall StatefulPartitionedCall") || node->region) continue;
        Slot *slot = slot_of(t, scope, node);
        if (!slot->done) step(t, slot);
        const TfGraph *function = slot->called ? tf_function(t, node, "f", -1) : NULL;
        if (!function) break;
        Ref ref = {slot->called, tf_port_named(cx, function, name)};
        if (!ref.port.node) ref = find_in_calls(t, slot->called, function->results, name, known);
        if (ref.port.node) return ref;
    }
    return (Ref){0};
}

Ref tf_find(Translator *t, const char *name, Ports from, Names *known) {
    Ref ref = {t->root, tf_port_named(t->cx, t->graph, name)};
    return ref.port.node ? ref : find_in_calls(t, t->root, from, name, known);
}

Value *tf_evaluate(Translator *t, Ref ref) {
    Value *v;
    while (!(v = tf_need(t, ref)) && ok(t->cx)) {
        while (t->stack.count && in_time(t->cx)) {
            Slot *slot = t->stack.at[t->stack.count - 1];
            if (slot->done)
                t->stack.count--;
            else
                step(t, slot);
        }
    }
    return ok(t->cx) ? v : NULL;
}
