#include "passes/convert/convert.h"
#include "passes/rewrite/forms.h"
#include "passes/simplify/inline.h"
#include "passes/simplify/simplify.h"

typedef struct {
    PassRun *run;
    Map verdicts; /* by Function */
} FunctionScan;

enum { STAYS = 1, MUST_CHANGE };

static bool graph_must_change(FunctionScan *scan, const Graph *g);

static bool function_must_change(FunctionScan *scan, const Function *function) {
    intptr_t verdict = (intptr_t)map_get_by_address(&scan->verdicts, function);
    if (!verdict) verdict = graph_must_change(scan, function->body) ? MUST_CHANGE : STAYS;
    *map_slot_by_address(scan->run->cx, &scan->verdicts, function) = (void *)verdict;
    return verdict == MUST_CHANGE;
}

static bool node_must_change(FunctionScan *scan, const Node *n) {
    const Policy *policy = scan->run->policy;
    int opset = policy->opset;
    /* Only types show most forms. A function that is kept changes precision as a whole, if it can. */
    if (n->function && (policy->precision || restricts_forms(policy)) && policy->functions != FUNCTIONS_KEEP &&
        !function_is_marked(n->function))
        return true;
    if (!operator_is_allowed(scan->run, n->domain, n->op_type) && !node_is(n, ONNX_Constant)) return true;
    return n->function ? function_must_change(scan, n->function) : opset && !node_suits_opset(n, opset);
}

static bool graph_must_change(FunctionScan *scan, const Graph *g) {
    EACH_NODE(n, g) {
        if (node_must_change(scan, n)) return true;
        EACH(attr, n->attrs)
            if (attr_subgraph(attr) && graph_must_change(scan, attr->graph)) return true;
    }
    return false;
}

static bool inline_layer(FunctionScan *scan) {
    PassRun *run = scan->run;
    Graphs graphs = model_graphs(run->cx, run->model);
    int before = run->log.count;
    EACH(g, graphs)
        EACH_NODE(n, *g) {
            if ((*g)->function || !n->function || !node_must_change(scan, n) || !in_time(run->cx)) continue;
            if (run->policy->functions == FUNCTIONS_KEEP)
                return fail(run->cx, E_USAGE,
                            "the function %s must be inlined to be converted; leave out functions=keep", n->op_type);
            if (may_inline(run, n)) rewrite_inlining_call(run, n);
        }
    return run->log.count > before;
}

bool inline_for_conversion(PassRun *run) {
    FunctionScan scan = {run};
    while (run->model->functions.count && inline_layer(&scan)) remove_unused_definitions(run->cx, run->model);
    return ok(run->cx);
}
