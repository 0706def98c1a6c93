#include "passes/convert/convert.h"

enum { MOST_OPERATORS_NAMED = 12 };

bool operator_is_composite(const char *domain, const char *op_type) {
    const OpDef *op = op_named(domain, op_type);
    return op && (op->traits & TRAIT_COMPOSITE);
}

bool opset_lacks(int opset, const char *domain, const char *op_type) {
    const OpDef *newest = *domain ? NULL : op_named("", op_type), *then = op_find("", op_type, opset);
    return newest && !(newest->flags & OP_NONSTANDARD) && (!then || then->flags & OP_NONSTANDARD);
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
