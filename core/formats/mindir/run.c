/* Runs a graph's nodes on Items. A call is written out in place, and a call of a choice between functions is an If. */
#include "core/formats/mindir/mindir.h"

static const Item *call(Reader *r, const Item *callee, Items arguments);

static const Item *nothing(Reader *r) { return ms_item(r, (Item){ITEM_OPAQUE}); }

static const Item *load(Reader *r, const char *name) {
    const Ms__Node *constant = map_get(&r->constants, name);
    const Ms__Tensor *parameter = map_get(&r->parameters, name);
    const char *past_graph_name = strchr(name, ':');
    if (parameter)
        return ms_item_of_tensor(r, parameter, past_graph_name && past_graph_name[1] ? past_graph_name + 1 : name);
    if (constant && constant->n_attributes) return ms_item_of_attribute(r, constant->attributes[0], name);
    fail(r->cx, E_BAD_MODEL, "'%s' is read, but no earlier node makes it", name);
    return nothing(r);
}

const Item *ms_look_up(Reader *r, const Scope *scope, const char *name) {
    const Item *item = NULL;
    for (const Scope *each = scope; each && !item && ms_spend(r, 1); each = each->outer)
        item = map_get(&each->items, name);
    if (!item) item = map_get(&r->loaded, name);
    if (item) return item;
    const Ms__Graph *function = map_get(&r->functions, name);
    if (function) return ms_item(r, (Item){ITEM_FUNCTION, .function = function, .scope = scope});
    item = load(r, name);
    map_put(r->cx, &r->loaded, name, item);
    return item;
}

static const Item *call_function(Reader *r, const Item *callee, Items arguments) {
    Ctx *cx = r->cx;
    const Ms__Graph *function = callee->function;
    if (map_get_by_address(&r->running, function))
        fail(cx, E_UNSUPPORTED,
             "'%s' is a while loop or a recursion, which we do not translate; export it with a fixed number of steps",
             function->name);
    if ((size_t)arguments.count != function->n_inputs)
        fail(cx, E_BAD_MODEL, "'%s' takes %zu arguments, not %d", function->name, function->n_inputs, arguments.count);
    if (!ok(cx)) return nothing(r);
    Scope *scope = COPY(cx, &(Scope){callee->scope}, 1);
    for (int i = 0; i < arguments.count; i++) map_put(cx, &scope->items, function->inputs[i]->name, arguments.at[i]);
    *map_slot_by_address(cx, &r->running, function) = scope;
    const Item *result = ms_run(r, function, scope);
    *map_slot_by_address(cx, &r->running, function) = NULL;
    return result;
}

static const Item *call_as_branch(Reader *r, Graph *branch, const Item *callee, Items arguments) {
    Builder *b = &r->import->builder;
    Graph *outer = b->graph;
    b->graph = branch;
    const Item *result = call(r, callee, arguments);
    Items leaves = ms_leaves(r, result);
    Values outputs = {0};
    EACH(leaf, leaves)
        if ((*leaf)->kind != ITEM_STATE) PUSH(r->cx, outputs, ms_value_of(r, *leaf));
    import_close_graph(r->import, branch, outputs);
    b->graph = outer;
    return result;
}

/* `model` with the If's outputs, from `*next` on, in the place of its own tensors. */
static const Item *with_outputs(Reader *r, const Item *model, const Node *n, int *next) {
    if (model->kind == ITEM_STATE) return model;
    if (model->kind != ITEM_TUPLE) return ms_item_of_value(r, n->out[(*next)++]);
    Items parts = {0};
    EACH(part, model->parts) PUSH(r->cx, parts, with_outputs(r, *part, n, next));
    return ms_compound(r, ITEM_TUPLE, parts);
}

static const Item *call_choice(Reader *r, const Item *choice, Items arguments) {
    Ctx *cx = r->cx;
    Builder *b = &r->import->builder;
    Value *condition = build_cast(b, ms_value_of(r, choice->parts.at[0]), DT_BOOL);
    Graph *then = graph_new(cx, r->import->model, b->graph, "then");
    Graph *otherwise = graph_new(cx, r->import->model, b->graph, "else");
    if (!ok(cx)) return nothing(r);
    const Item *result = call_as_branch(r, then, choice->parts.at[1], arguments);
    call_as_branch(r, otherwise, choice->parts.at[2], arguments);
    if (ok(cx) && !then->exit->in_count) fail(cx, E_UNSUPPORTED, "a branch that gives no tensor is not supported");
    if (!ok(cx)) return nothing(r);
    Attrs branches = ATTRS(graph_attr("then_branch", then), graph_attr("else_branch", otherwise));
    const Node *n = build_node(b, "If", VALUES(condition), branches, then->exit->in_count);
    return n ? with_outputs(r, result, n, &(int){0}) : nothing(r);
}

static const Item *call(Reader *r, const Item *callee, Items arguments) {
    Ctx *cx = r->cx;
    if (callee->kind != ITEM_FUNCTION && callee->kind != ITEM_CHOICE)
        fail(cx, E_BAD_MODEL, "a node calls what is not a function");
    if (r->depth >= MAX_GRAPH_DEPTH) fail(cx, E_LIMIT, "calls are nested past the limit of %d", MAX_GRAPH_DEPTH);
    if (!ms_spend(r, callee->parts.count + arguments.count)) return nothing(r);
    Items all = {0};
    if (callee->kind == ITEM_FUNCTION)
        EACH(bound, callee->parts) PUSH(cx, all, *bound);
    EACH(argument, arguments) PUSH(cx, all, *argument);
    r->depth++;
    const Item *result = callee->kind == ITEM_CHOICE ? call_choice(r, callee, all) : call_function(r, callee, all);
    r->depth--;
    return result;
}

static const Item *run_node(Reader *r, const Ms__Node *node, const Scope *scope) {
    Items operands = {0};
    PROTO_EACH(input, node, inputs) PUSH(r->cx, operands, ms_look_up(r, scope, *input));
    if (ms_operator_type(r, node)) return ms_apply(r, node, operands);
    return call(r, ms_look_up(r, scope, node->op_type + strlen("REF::")), operands);
}

bool ms_runs(const Reader *r, const Ms__Node *node) {
    return !same(node->op_type, "Constant") && (!r->is_cut || map_get(&r->needed, node->outputs[0]));
}

void ms_run_nodes(Reader *r, const Ms__Graph *graph, Scope *scope) {
    PROTO_EACH(node, graph, nodes) {
        if (!ms_spend(r, 1) || !in_time(r->cx)) break;
        if (ms_runs(r, *node)) map_put(r->cx, &scope->items, (*node)->outputs[0], run_node(r, *node, scope));
    }
}

const Item *ms_run(Reader *r, const Ms__Graph *graph, Scope *scope) {
    if (graph->n_outputs != 1) fail(r->cx, E_BAD_MODEL, "the graph '%s' must have one result", graph->name);
    ms_run_nodes(r, graph, scope);
    return ok(r->cx) ? ms_look_up(r, scope, graph->outputs[0]->name) : nothing(r);
}
