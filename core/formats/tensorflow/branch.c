/* If, as a node with two functions or as Switch and Merge. A branch that cannot be taken is never translated, since
 * it often holds the training. */
#include "core/formats/tensorflow/translator.h"

typedef struct {
    Scope *scope;
    Ports results;
} Branch;

static Branch open_branch(Translator *t, const Slot *slot, int side, Graph *target) {
    const Conditional *conditional = slot->node->conditional;
    if (conditional)
        return (Branch){tf_scope(t, slot->scope, &conditional->predicate->sides[side], target),
                        conditional->results[side]};
    const TfGraph *function =
        tf_function(t, slot->node, side ? "then_branch" : "else_branch", slot->node->in.count - 1);
    return function ? (Branch){tf_call(t, slot, function, 1, target), function->results} : (Branch){0};
}

static Values close_branch(Translator *t, const Branch *branch) {
    Values results = {0};
    tf_builder(t, branch->scope->target);
    EACH(port, branch->results) PUSH(t->cx, results, tf_as_sequence(t, tf_need(t, (Ref){branch->scope, *port})));
    import_close_graph(t->import, branch->scope->target, results);
    return results;
}

static void build_if(Translator *t, Slot *slot, Value *condition, const Branch branches[2]) {
    Values results = close_branch(t, &branches[0]);
    close_branch(t, &branches[1]);
    Builder *b = tf_builder(t, slot->scope->target);
    Attrs attrs = ATTRS(graph_attr("then_branch", branches[1].scope->target),
                        graph_attr("else_branch", branches[0].scope->target));
    Node *n = build_node(b, "If", VALUES(build_cast(b, condition, DT_BOOL)), attrs, branches[0].results.count);
    tf_name(t, slot, n);
    for (int i = 0; n && i < results.count; i++)
        PUSH(t->cx, slot->results, (Result){tf_succeeds(t, n->out[i], results.at[i])});
    slot->done = true;
}

void tf_step_if(Translator *t, Slot *slot) {
    Ctx *cx = t->cx;
    const TfNode *node = slot->node;
    if (!node->conditional && !node->in.count) fail(cx, E_BAD_MODEL, "node '%s' has no condition", node->name);
    Value *condition =
        ok(cx) ? tf_need(t, (Ref){slot->scope, node->conditional ? node->conditional->predicate->port : node->in.at[0]})
               : NULL;
    if (!condition) return;
    if (condition->type.rank > 0) fail(cx, E_UNSUPPORTED, "the condition of node '%s' must be a scalar", node->name);
    Dim known = condition->type.rank == 0 ? type_item(&condition->type, 0) : dim_unknown();
    if (dim_is_number(known)) {
        Branch taken = open_branch(t, slot, known.number != 0, slot->scope->target);
        EACH(port, taken.results) PUSH(cx, slot->results, (Result){.alias = {taken.scope, *port}});
        slot->done = true;
        return;
    }
    Branch *branches = slot->progress;
    if (!branches) {
        branches = slot->progress = NEW(cx, Branch, 2);
        for (int side = 0; side < 2; side++)
            branches[side] = open_branch(t, slot, side,
                                         graph_new(cx, t->import->model, slot->scope->target, side ? "then" : "else"));
    }
    bool ready = ok(cx);
    for (int side = 0; side < 2; side++)
        EACH(port, branches[side].results) ready &= tf_need(t, (Ref){branches[side].scope, *port}) != NULL;
    if (ready) build_if(t, slot, condition, branches);
}
