#include "passes/rewrite/allowed.h"

#include "core/ops/vision/plugin.h"

enum { MOST_OPERATORS_NAMED = 12 };

static bool opset_lacks(int opset, const char *domain, const char *op_type) {
    const OpDef *newest = *domain ? NULL : op_named("", op_type), *then = op_find("", op_type, opset);
    return newest && !(newest->flags & OP_NONSTANDARD) && (!then || then->flags & OP_NONSTANDARD);
}

bool operator_is_allowed(const PassRun *run, const char *domain, const char *op_type) {
    const Policy *policy = run->policy;
    if (policy->opset && opset_lacks(policy->opset, domain, op_type)) return false;
    /* A composite that `allow` names stays, whatever the target. */
    if (target_lacks(policy->target, domain, op_type) && !names_have(policy->allow, op_type)) return false;
    if (!policy->forbid.count && !policy->allow.count) return true;
    if (same(domain, PLUGIN_DOMAIN)) return false;
    const char *qualified = qualified_op_type(run->cx, domain, op_type);
    if (names_have(policy->forbid, op_type) || names_have(policy->forbid, qualified)) return false;
    return !policy->allow.count || map_get(&run->allowed, op_type) || map_get(&run->allowed, qualified);
}

void list_allowed_operators(PassRun *run, const ModelTotals *original) {
    EACH(name, run->policy->allow) map_put(run->cx, &run->allowed, *name, *name);
    if (!names_have(run->policy->allow, "original")) return;
    EACH(each, original->operators) map_put(run->cx, &run->allowed, each->op_type, each->op_type);
}

bool restricts_operators(const Policy *policy) {
    return policy->forbid.count || policy->allow.count || policy->target == TARGET_PRIMITIVE || policy->opset ||
           policy->gather_limit;
}

bool holds_only_allowed_operators(PassRun *run) {
    Ctx *cx = run->cx;
    Graphs graphs = restricts_operators(run->policy) ? model_graphs(cx, run->model) : (Graphs){0};
    const Node *first = NULL;
    Names others = {0};
    EACH(g, graphs)
        EACH_NODE(n, *g) {
            if (node_is(n, ONNX_Constant) || operator_is_allowed(run, n->domain, n->op_type)) continue;
            if (!first) first = n;
            bool is_new = !same(n->op_type, first->op_type) && !names_have(others, n->op_type);
            if (is_new && others.count < MOST_OPERATORS_NAMED) PUSH(cx, others, n->op_type);
        }
    if (!first) return true;
    const Origin *origin = first->origin && first->origin->sources.count ? first->origin : NULL;
    return fail(
        cx, E_UNSUPPORTED, "%s%s cannot be replaced by allowed operators%s%s; change `forbid`, `allow` or `target`",
        node_label(cx, first), origin ? format(cx, ", which stands for part of '%s',", origin->sources.at[0]) : "",
        others.count ? ", nor can " : "", names_join(cx, others, ", "));
}
