/* PyTorch exports `squeeze(dim)` as an If whose branches differ in rank, and what follows often works with only one of
 * them. The other is then never taken by a run that succeeds. */
#include "core/infer/infer.h"
#include "passes/shape/shape.h"

enum { FURTHEST_LOOK = 128, LONGEST_PATH = 4096 };

typedef struct {
    Value *value;
    Type type;
} SavedType;

/* Inference under a supposition, which leaves no trace. */
typedef struct {
    Ctx *cx;
    VEC(SavedType) saved;
    Nodes inferred;
} Speculation;

static void save_types(Speculation *speculation, Node *n) {
    PUSH(speculation->cx, speculation->inferred, n);
    for (int i = 0; i < n->out_count; i++)
        PUSH(speculation->cx, speculation->saved, (SavedType){n->out[i], n->out[i]->type});
    EACH(attr, n->attrs) {
        if (!attr_subgraph(attr)) continue;
        EACH(input, attr->graph->inputs) PUSH(speculation->cx, speculation->saved, (SavedType){*input, (*input)->type});
        EACH_NODE(inner, attr->graph) save_types(speculation, inner);
    }
}

/* Whether a path leads from the node to an output of its graph; only then must it run. */
static bool reaches_output(const Node *n) {
    for (int step = 0; step < LONGEST_PATH && n != n->graph->exit; step++) {
        const Node *next = NULL;
        for (int i = 0; i < n->out_count; i++)
            EACH_USE(use, n->out[i]) {
                const Node *user = node_ancestor_in(use->node, n->graph);
                if (user && (!next || user->order > next->order)) next = user;
            }
        if (!next) return false;
        n = next;
    }
    return n == n->graph->exit;
}

static bool fails_after(Ctx *cx, Node *choice, const Graph *branch) {
    Speculation speculation = {cx};
    bool fails = false;
    save_types(&speculation, choice);
    for (int i = 0; i < choice->out_count; i++) choice->out[i]->type = branch->exit->in[i]->type;
    Node *n = choice->next;
    for (int seen = 0; n && seen < FURTHEST_LOOK && !fails && ok(cx); seen++, n = n->next) {
        save_types(&speculation, n);
        fails = !infer_node(cx, n) && cx->error.code == E_BAD_MODEL && node_has_trait(n, TRAIT_STRICT_RANK) &&
                reaches_output(n);
        forgive(cx);
    }
    EACH(each, speculation.saved) each->value->type = each->type;
    EACH(each, speculation.inferred) (*each)->stale = true;
    return fails;
}

static bool branches_differ_in_rank(const Graph *a, const Graph *b) {
    for (int i = 0; i < a->exit->in_count; i++) {
        const Type *one = &a->exit->in[i]->type, *other = &b->exit->in[i]->type;
        if (type_has_rank(one) && type_has_rank(other) && one->rank != other->rank) return true;
    }
    return false;
}

static bool set_condition(Rewrite *rw, void *truth) {
    Ctx *cx = rw->b.cx;
    Model *model = rw->run->model;
    Value *condition = constant_new(cx, model, tensor_of_scalar(cx, DT_BOOL, *(const bool *)truth));
    Node *old = rw->anchor->in[0]->producer;
    node_set_input(cx, rw->anchor, 0, condition);
    value_set_name(cx, condition, fresh_value_name(cx, model, "condition"));
    if (old) graph_erase_if_dead(cx, old);
    return true;
}

bool rule_out_branches(PassRun *run, Graph *g) {
    Ctx *cx = run->cx;
    EACH_NODE(n, g) {
        if (!node_is(n, ONNX_If) || n->in[0]->type.data || !rule_may_fire(run, run->pass, n) || !ok(cx)) continue;
        const Graph *then = attr_graph(n, "then_branch"), *otherwise = attr_graph(n, "else_branch");
        if (!then || !otherwise || !branches_differ_in_rank(then, otherwise)) continue;
        bool then_fails = fails_after(cx, n, then);
        if (then_fails == fails_after(cx, n, otherwise)) continue;
        rewrite_in_place(run, n, set_condition, &(bool){!then_fails});
    }
    return ok(cx);
}
