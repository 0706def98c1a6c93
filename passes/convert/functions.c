#include "passes/convert/convert.h"
#include "passes/rewrite/forms.h"
#include "passes/simplify/inline.h"
#include "passes/simplify/simplify.h"

typedef struct {
    PassRun *run;
    Map verdicts; /* by Function */
} Survey;

enum { STAYS = 1, MUST_CHANGE };

static bool graph_must_change(Survey *survey, const Graph *g);

static bool function_must_change(Survey *survey, const Function *function) {
    intptr_t verdict = (intptr_t)map_get_by_address(&survey->verdicts, function);
    if (!verdict) verdict = graph_must_change(survey, function->body) ? MUST_CHANGE : STAYS;
    *map_slot_by_address(survey->run->cx, &survey->verdicts, function) = (void *)verdict;
    return verdict == MUST_CHANGE;
}

static bool node_must_change(Survey *survey, const Node *n) {
    const Policy *policy = survey->run->policy;
    int opset = policy->opset;
    /* Only types show most forms. A function that is kept changes precision as a whole, if it can. */
    if (n->function && (policy->precision || restricts_forms(policy)) && policy->functions != FUNCTIONS_KEEP &&
        !function_is_marked(n->function))
        return true;
    if (!operator_is_allowed(survey->run, n->domain, n->op_type) && !node_is(n, ONNX_Constant)) return true;
    return n->function ? function_must_change(survey, n->function) : opset && !node_suits_opset(n, opset);
}

static bool graph_must_change(Survey *survey, const Graph *g) {
    EACH_NODE(n, g) {
        if (node_must_change(survey, n)) return true;
        EACH(attr, n->attrs)
            if (attr_subgraph(attr) && graph_must_change(survey, attr->graph)) return true;
    }
    return false;
}

static bool inline_layer(Survey *survey) {
    PassRun *run = survey->run;
    Graphs graphs = model_graphs(run->cx, run->model);
    int before = run->log.count;
    EACH(g, graphs)
        EACH_NODE(n, *g) {
            if ((*g)->function || !n->function || !node_must_change(survey, n) || !in_time(run->cx)) continue;
            if (run->policy->functions == FUNCTIONS_KEEP)
                return fail(run->cx, E_USAGE,
                            "the function %s must be inlined to be converted; leave out functions=keep", n->op_type);
            if (may_inline(run, n)) rewrite_inlining_call(run, n);
        }
    return run->log.count > before;
}

bool inline_for_conversion(PassRun *run) {
    Survey survey = {run};
    while (run->model->functions.count && inline_layer(&survey)) remove_unused_definitions(run->cx, run->model);
    return ok(run->cx);
}
