#include "core/infer/infer.h"
#include "passes/convert/convert.h"
#include "passes/convert/spelling.h"

bool node_suits_opset(const Node *n, int opset) {
    if (*n->domain || n->opset == opset) return true;
    if (!n->op || n->op != op_find("", n->op_type, opset)) return false;
    for (const Operand *def = op_operands(n->op); def->name; def++)
        if ((n->opset < def->since) != (opset < def->since)) return false;
    EACH(attr, n->attrs)
        if (!op_attr(n->op, attr->name, opset)) return false;
    return !meaning_changes(node_opcode(n), n->opset, opset);
}

/* That of the ONNX release that brought the opset. */
static int ir_version_of(int opset) {
    static const int first_opsets[] = {[4] = 9, 10, 11, 12, 15, 19, 21, 23, 24, 25, 28};
    int version = COUNT_OF(first_opsets) - 1;
    while (first_opsets[version] > opset) version--;
    return version;
}

/* A node that means the same in both opsets is still written anew, but that counts as no change. */
static bool respell_node(Rewrite *rw, void *unused) {
    Ctx *cx = rw->b.cx;
    Node *n = rw->anchor;
    bool changes = !node_suits_opset(n, rw->run->policy->opset);
    if (!n->op) return fail(cx, E_UNSUPPORTED, "this operator is not known here");
    if (n->graph->function && changes) return fail(cx, E_UNSUPPORTED, "its function could not be inlined");
    if (n->graph->function)
        node_resolve(n);
    else if (node_respell(cx, n))
        infer_node(cx, n);
    return changes;
}

static bool convert_node(PassRun *run, Node *n) {
    Ctx *cx = run->cx;
    if (*n->domain || n->function)
        node_resolve(n);
    else
        rewrite_in_place(run, n, respell_node, NULL);
    return ok(cx) ||
           error_prefix(&cx->error, "%s cannot be converted to opset %d", node_label(cx, n), run->policy->opset);
}

bool convert_opset(PassRun *run) {
    Ctx *cx = run->cx;
    Model *model = run->model;
    int from = opset_version(model->opsets, ""), to = run->target_opset;
    if (!to || to == from) return true;
    if (to < from && model->ir_version > ir_version_of(to)) model->ir_version = ir_version_of(to);
    opset_set(cx, &model->opsets, "", to);
    EACH(function, model->functions)
        if (opset_version((*function)->opsets, "")) opset_set(cx, &(*function)->opsets, "", to);
    Graphs graphs = model_graphs(cx, model);
    for (int i = graphs.count - 1; i >= 0; i--) { /* a node's subgraphs must be ready before it is inferred */
        EACH_NODE(n, graphs.at[i])
            if (!convert_node(run, n)) return false;
        graph_sweep_weights(graphs.at[i]);
    }
    return infer_stale(cx, model);
}

bool check_opset_request(const PassRun *run) {
    int from = opset_version(run->model->opsets, ""), to = run->policy->opset;
    int lowest = !from || from > LOWEST_TARGET_OPSET ? LOWEST_TARGET_OPSET : from < OLDEST_OPSET ? OLDEST_OPSET : from;
    if (!to || to == from) return true;
    if (to < lowest || to > NEWEST_OPSET)
        return fail(run->cx, E_USAGE, "opset must be from %d to %d for this model", lowest, NEWEST_OPSET);
    if (from > NEWEST_OPSET)
        return fail(run->cx, E_UNSUPPORTED, "the model has opset %d, and only those up to %d can be converted", from,
                    NEWEST_OPSET);
    return true;
}
