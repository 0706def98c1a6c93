#include "core/graph/history.h"

static Value *value_new(Ctx *cx, Model *model, Graph *g) {
    Value *v = NEW(cx, Value, 1);
    v->id = model->value_count++;
    v->graph = g;
    v->type = type_tensor(DT_UNDEFINED, RANK_UNKNOWN);
    return v;
}

static Node *node_new(Ctx *cx, Graph *g, const char *domain, const char *op_type) {
    Node *n = NEW(cx, Node, 1);
    *n = (Node){.name = "", .domain = domain, .op_type = op_type, .overload = "", .graph = g, .stale = true};
    n->id = n->lineage = g->model->node_count++;
    return n;
}

Graph *graph_new(Ctx *cx, Model *model, const Graph *outer, const char *name) {
    Graph *g = NEW(cx, Graph, 1);
    *g = (Graph){.name = name, .model = model, .function = outer ? outer->function : NULL};
    g->exit = node_new(cx, g, "", "exit");
    g->exit->order = INT64_MAX;
    return g;
}

Value *graph_add_input(Ctx *cx, Graph *g, const char *name) {
    Value *v = value_new(cx, g->model, g);
    v->is_input = true;
    value_set_name(cx, v, name);
    PUSH(cx, g->inputs, v);
    return v;
}

static const Tensor *hold(Ctx *cx, const Tensor *t) {
    Tensor *held = NEW(cx, Tensor, 1);
    *held = tensor_share(t);
    return held;
}

Value *constant_new(Ctx *cx, Model *model, const Tensor *t) {
    Value *v = value_new(cx, model, NULL);
    v->weight = hold(cx, t);
    v->type = type_of_tensor(v->weight);
    return v;
}

static void adopt(Ctx *cx, Graph *g, Value *weight) {
    weight->graph = g;
    PUSH(cx, g->weights, weight);
}

Value *graph_add_weight(Ctx *cx, Graph *g, const char *name, const Tensor *t) {
    Value *v = constant_new(cx, g->model, t);
    adopt(cx, g, v);
    value_set_name(cx, v, name);
    return v;
}

void graph_set_default(Ctx *cx, Value *input, const Tensor *t) {
    input->weight = hold(cx, t);
    adopt(cx, input->graph, input);
}

void graph_set_outputs(Ctx *cx, Graph *g, Values outputs) { node_set_inputs(cx, g->exit, outputs); }

/* A node with subgraphs is stale when anything in them is. */
static void mark_stale(Node *n) {
    for (; n; n = n->graph->parent) n->stale = true;
}

/* Drops the inputs whose `is_input` has been cleared. */
static void compact_inputs(Graph *g) {
    int before = g->inputs.count;
    g->inputs.count = 0;
    for (int i = 0; i < before; i++) {
        Value *v = g->inputs.at[i];
        if (v->is_input) g->inputs.at[g->inputs.count++] = v;
        if (v->is_input || !v->weight) continue;
        v->type = type_of_tensor(v->weight);
        EACH_USE(use, v) mark_stale(use->node);
    }
}

void graph_remove_input(Graph *g, Value *input) {
    input->is_input = false;
    compact_inputs(g);
}

void graph_freeze_defaults(Graph *g) {
    EACH(weight, g->weights) (*weight)->is_input = false;
    compact_inputs(g);
}

/* Inference hands small contents on from value to value, so those must stay readable. */
static void discard_weight(Value *v) {
    if (tensor_count(v->weight) > MAX_ITEMS) {
        buffer_release(v->weight->buffer);
        v->weight = v->type.data = NULL;
    }
    v->graph = NULL;
}

int graph_sweep_weights(Graph *g) {
    int before = g->weights.count;
    g->weights.count = 0;
    for (int i = 0; i < before; i++) {
        Value *v = g->weights.at[i];
        if (value_is_needed(v) || v->is_input)
            g->weights.at[g->weights.count++] = v;
        else
            discard_weight(v);
    }
    return before - g->weights.count;
}

/* Finds an order number for a node that was just linked, renumbering as few of the later nodes as it can. */
static void number(Node *n) {
    const int64_t spacing_at_end = 1 << 20;
    int64_t base = n->previous ? n->previous->order : 0, count = 1;
    Node *end = n->next;
    for (; end && end->order - base <= count * count; end = end->next) count++;
    int64_t step = end ? (end->order - base) / (count + 1) : spacing_at_end;
    for (; n != end; n = n->next) n->order = base += step;
}

static void link_node(Graph *g, Node *n, Node *before) {
    n->graph = g;
    n->next = before == g->exit ? NULL : before;
    n->previous = n->next ? n->next->previous : g->last;
    *(n->previous ? &n->previous->next : &g->first) = n;
    *(n->next ? &n->next->previous : &g->last) = n;
    number(n);
    mark_stale(n);
}

/* The node keeps its `next`, so that a walk which stands on it can go on. */
static void unlink_node(Node *n) {
    *(n->previous ? &n->previous->next : &n->graph->first) = n->next;
    *(n->next ? &n->next->previous : &n->graph->last) = n->previous;
}

static void resize_inputs(Ctx *cx, Node *n, int count) {
    n->in_count = count;
    n->in = NEW(cx, Value *, count);
    n->uses = NEW(cx, Use, count);
}

Node *graph_add_node(Ctx *cx, Graph *g, Node *before, const char *domain, const char *op_type, int in_count,
                     int out_count) {
    Node *n = node_new(cx, g, same(domain, "ai.onnx") ? "" : domain, op_type);
    resize_inputs(cx, n, in_count);
    n->out_count = out_count;
    n->out = NEW(cx, Value *, out_count);
    for (int i = 0; i < out_count; i++) {
        n->out[i] = value_new(cx, g->model, g);
        n->out[i]->producer = n;
        n->out[i]->index = i;
    }
    link_node(g, n, before);
    if (g->model->history) history_note_new(cx, n);
    node_resolve(n);
    return n;
}

void node_resolve(Node *n) {
    const Model *model = n->graph->model;
    n->opset = opset_version(*graph_opsets(n->graph), n->domain);
    n->function = model_function(model, n->domain, n->op_type, n->overload);
    n->op = n->function ? NULL : model->find_op(n->domain, n->op_type, n->opset);
    mark_stale(n);
}

static void unlink_use(Node *n, int index) {
    Value *v = n->in[index];
    if (!v) return;
    Use *use = &n->uses[index];
    *(use->previous ? &use->previous->next : &v->uses) = use->next;
    if (use->next) use->next->previous = use->previous;
    v->use_count--;
    v->exit_count -= n == n->graph->exit;
}

void node_set_input(Ctx *cx, Node *n, int index, Value *v) {
    unlink_use(n, index);
    n->in[index] = v;
    mark_stale(n);
    if (!v) return;
    if (!v->graph) adopt(cx, n->graph, v);
    Use *use = &n->uses[index];
    *use = (Use){.node = n, .index = index, .next = v->uses};
    if (v->uses) v->uses->previous = use;
    v->uses = use;
    v->use_count++;
    v->exit_count += n == n->graph->exit;
}

static bool has_inputs(const Node *n, Values inputs) {
    for (int i = 0; i < n->in_count && n->in_count == inputs.count; i++)
        if (n->in[i] != inputs.at[i]) return false;
    return n->in_count == inputs.count;
}

void node_set_inputs(Ctx *cx, Node *n, Values inputs) {
    if (n->history && !has_inputs(n, inputs)) history_note_changed(cx, n);
    for (int i = 0; i < n->in_count; i++) unlink_use(n, i);
    resize_inputs(cx, n, inputs.count);
    for (int i = 0; i < inputs.count; i++) node_set_input(cx, n, i, inputs.at[i]);
    mark_stale(n);
}

static void own_attr(Ctx *cx, Node *n, Attr *attr) {
    if (attr->reference) return;
    if (attr->kind == ATTR_GRAPH) attr->graph->parent = n;
    if (attr->source) return;
    if (attr->kind == ATTR_STRING) attr->s.data = str_copy(cx, attr->s);
    if (attr->kind == ATTR_INTS) attr->ints.at = COPY(cx, attr->ints.at, attr->ints.count);
    if (attr->kind == ATTR_FLOATS) attr->floats.at = COPY(cx, attr->floats.at, attr->floats.count);
}

static bool has_attrs(const Node *n, Attrs attrs) {
    for (int i = 0; i < attrs.count && n->attrs.count == attrs.count; i++)
        if (!same(n->attrs.at[i].name, attrs.at[i].name) || !attr_equal(&n->attrs.at[i], &attrs.at[i])) return false;
    return n->attrs.count == attrs.count;
}

void node_set_attrs(Ctx *cx, Node *n, Attrs attrs) {
    if (n->history && !has_attrs(n, attrs)) history_note_changed(cx, n);
    Attr *owned = COPY(cx, attrs.at, attrs.count);
    for (int i = 0; i < attrs.count; i++) own_attr(cx, n, &owned[i]);
    n->attrs = (Attrs){owned, attrs.count};
    mark_stale(n);
}

void node_set_attr(Ctx *cx, Node *n, Attr attr) {
    const Attr *old = attrs_find(n->attrs, attr.name);
    if (!old || !attr_equal(old, &attr)) history_note_changed(cx, n);
    Attr *attrs = NEW(cx, Attr, n->attrs.count + 1);
    for (int i = 0; i < n->attrs.count; i++) attrs[i] = n->attrs.at[i];
    own_attr(cx, n, &attr);
    attrs[old ? old - n->attrs.at : n->attrs.count] = attr;
    n->attrs = (Attrs){attrs, n->attrs.count + !old};
    mark_stale(n);
}

void node_drop_output(Node *n, int index, bool shift) {
    n->out[index]->name = "";
    if (shift) {
        n->out_count--;
        for (int i = index; i < n->out_count; i++) {
            n->out[i] = n->out[i + 1];
            n->out[i]->index = i;
        }
    }
    while (!shift && n->out_count > 1 && value_is_omitted(n->out[n->out_count - 1])) n->out_count--;
}

void graph_move(Ctx *cx, Graph *g, Node *n, Node *before) {
    if (n == before) return;
    if (g != n->graph) history_note_moved(cx, n);
    unlink_node(n);
    link_node(g, n, before);
    for (int i = 0; i < n->out_count; i++) n->out[i]->graph = g;
}

static void rename_if_shared(Ctx *cx, Value *v) {
    if (value_name_is_shared(v)) value_set_name(cx, v, fresh_value_name(cx, v->graph->model, v->name));
}

/* The graphs inside a node that left a function body are no longer in that function. */
static void set_function(Node *n, Function *function) {
    EACH(attr, n->attrs) {
        if (!attr_subgraph(attr) || attr->graph->function == function) continue;
        attr->graph->function = function;
        EACH_NODE(inner, attr->graph) set_function(inner, function);
    }
}

void graph_absorb(Ctx *cx, Graph *g, Graph *inner, Node *before) {
    EACH(weight, inner->weights) {
        if ((*weight)->is_input) continue;
        adopt(cx, g, *weight);
        rename_if_shared(cx, *weight);
    }
    inner->weights.count = 0;
    while (inner->first) {
        Node *n = inner->first;
        graph_move(cx, g, n, before);
        set_function(n, g->function);
        if (node_name_is_shared(n)) node_set_name(cx, n, fresh_node_name(cx, g->model, n->name));
        for (int i = 0; i < n->out_count; i++) rename_if_shared(cx, n->out[i]);
    }
}

/* An erased node keeps its inputs readable, but is no longer among their users. */
static void release_inputs(Node *n) {
    n->erased = true;
    for (int i = 0; i < n->in_count; i++) unlink_use(n, i);
    EACH(attr, n->attrs) {
        Graph *inner = attr_subgraph(attr);
        if (!inner || inner->parent != n) continue; /* a replacement may have taken the graph over */
        for (Node *each = inner->first; each; each = each->next) release_inputs(each);
        release_inputs(inner->exit);
    }
}

void graph_erase(Node *n) {
    if (n->erased) return;
    history_note_erased(n);
    release_inputs(n);
    unlink_node(n);
}

static void push_producers(Ctx *cx, Nodes *pending, Values values) {
    EACH(v, values)
        if (*v && (*v)->producer && !value_is_needed(*v)) PUSH(cx, *pending, (*v)->producer);
}

void graph_erase_if_dead(Ctx *cx, Node *n) {
    for (Nodes pending = {0}; n; n = pending.count ? pending.at[--pending.count] : NULL) {
        if (n->erased || node_is_needed(n)) continue;
        Values captures = node_captures(cx, n);
        graph_erase(n);
        push_producers(cx, &pending, (Values){n->in, n->in_count});
        push_producers(cx, &pending, captures);
    }
}
