#include "core/graph/history.h"

typedef struct {
    Ctx *cx;
    bool *is_needed; /* by Value.id */
    bool *is_run;    /* by Node.id */
    Values pending;
} Reach;

static void need(Reach *reach, Value *v) {
    if (!v || reach->is_needed[v->id]) return;
    reach->is_needed[v->id] = true;
    PUSH(reach->cx, reach->pending, v);
}

static void need_inputs(Reach *reach, const Node *n) {
    for (int i = 0; i < n->in_count; i++) need(reach, n->in[i]);
}

/* Each result of an If or a call comes from one output of a graph. A loop's results may depend on one another. */
static void need_producer(Reach *reach, const Value *v) {
    const Node *n = v->producer;
    bool is_first = !reach->is_run[n->id];
    reach->is_run[n->id] = true;
    if (is_first) need_inputs(reach, n);
    if (n->function) need(reach, node_input(n->function->body->exit, v->index));
    EACH(attr, n->attrs) {
        const Graph *inner = attr_subgraph(attr);
        if (inner && !*n->domain && same(n->op_type, "If"))
            need(reach, node_input(inner->exit, v->index));
        else if (inner && is_first)
            need_inputs(reach, inner->exit);
    }
}

/* By Node.id. */
static bool *nodes_that_reach_an_output(Ctx *cx, const Model *model) {
    Reach reach = {cx, NEW(cx, bool, model->value_count), NEW(cx, bool, model->node_count)};
    need_inputs(&reach, model->graph->exit);
    while (reach.pending.count) {
        const Value *v = reach.pending.at[--reach.pending.count];
        if (v->producer) need_producer(&reach, v);
    }
    return reach.is_run;
}

void history_begin(Ctx *cx, Model *model) {
    ModelHistory *history = model->history = NEW(cx, ModelHistory, 1);
    const bool *reaches = nodes_that_reach_an_output(cx, model);
    Nodes nodes = model_counted_nodes(cx, model);
    EACH(n, nodes) {
        history_note_new(cx, *n);
        PUSH(cx, history->originals, {*n, (*n)->domain, (*n)->op_type, reaches[(*n)->id]});
    }
}

Change *history_enter(Ctx *cx, Model *model, Change change) {
    if (!model->history) return NULL;
    Change *outer = model->history->change;
    model->history->change = COPY(cx, &change, 1);
    return outer;
}

void history_resume(Model *model, Change *change) {
    if (model->history) model->history->change = change;
}

RuleList *rule_list_with(Ctx *cx, RuleList *list, const char *rule) {
    for (const RuleList *each = list; each->earlier; each = each->earlier)
        if (same(each->rule, rule)) return list;
    EACH(longer, list->longer)
        if (same((*longer)->rule, rule)) return *longer;
    RuleList *longer = NEW(cx, RuleList, 1);
    *longer = (RuleList){rule, list};
    PUSH(cx, list->longer, longer);
    return longer;
}

/* NULL if nothing is noted of this node. */
static const Change *change_at(const Node *n) { return n->history ? n->graph->model->history->change : NULL; }

void history_note_new(Ctx *cx, Node *n) {
    ModelHistory *history = n->graph->model->history;
    n->history = NEW(cx, NodeHistory, 1);
    *n->history = (NodeHistory){history->change, .rules = &history->no_rules};
    while (history->by_id.count <= n->id) PUSH(cx, history->by_id, NULL);
    history->by_id.at[n->id] = n;
}

void history_note_made(Ctx *cx, Model *model, Nodes made) {
    if (!model->history) return;
    model->history->change->made = made;
    EACH(n, made) (*n)->history->made_by = model->history->change;
}

RuleList *history_rules(Ctx *cx, const Node *n) {
    const NodeHistory *own = n->history;
    return own->rules->earlier || !own->made_by ? own->rules : rule_list_with(cx, own->rules, own->made_by->rule);
}

static void add_rule(Ctx *cx, Node *n) {
    n->history->rules = rule_list_with(cx, history_rules(cx, n), change_at(n)->rule);
}

static void inherit(Ctx *cx, const Node *old, Node *version) {
    PUSH(cx, old->history->next_versions, version);
    version->history->rules = rule_list_with(cx, history_rules(cx, old), change_at(version)->rule);
    version->history->is_changed = old->history->is_changed;
}

void history_note_version(Ctx *cx, const Node *old, Node *version) {
    if (!change_at(old)) return;
    inherit(cx, old, version);
    version->history->is_changed = true;
}

void history_note_changed(Ctx *cx, Node *n) {
    if (!change_at(n) || n->history->made_by == change_at(n)) return;
    n->history->is_changed = true;
    add_rule(cx, n);
}

void history_note_replaced(Ctx *cx, const Value *old, Value *successor) {
    if (old->producer && change_at(old->producer)) PUSH(cx, old->producer->history->successors, successor);
}

void history_note_moved(Ctx *cx, Node *n) {
    if (!change_at(n)) return;
    if (n->history->copy_of && n->history->copy_of->history) inherit(cx, n->history->copy_of, n);
    n->history->copy_of = NULL;
    n->history->is_moved = true;
    add_rule(cx, n);
    EACH(attr, n->attrs)
        if (attr_subgraph(attr))
            EACH_NODE(inner, attr->graph) history_note_moved(cx, inner);
}

void history_note_erased(Node *n) {
    if (!change_at(n)) return;
    n->history->erased_by = change_at(n);
    EACH(attr, n->attrs)
        if (attr_subgraph(attr) && attr->graph->parent == n)
            EACH_NODE(inner, attr->graph) history_note_erased(inner);
}
