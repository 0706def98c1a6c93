#include "passes/rewrite/forms.h"

#include <inttypes.h>

#include "passes/rewrite/cost.h"

/* Those that need no operator before them. */
static const char *general_forms[] = {
    "auto_pad", "pads", "asymmetric_pads", "dilations", "select_last_index", FORM_BROADCAST, FORM_SCALARS,
};
#define GENERAL_FORMS ((Names){general_forms, COUNT_OF(general_forms)})

/* The operator of an entry such as `Conv.pads`; NULL for any other, such as `com.microsoft.Gelu`. */
static const OpDef *operator_before_dot(const char *entry) {
    char op_type[64] = {0};
    size_t length = strcspn(entry, ".");
    if (!entry[length] || length >= sizeof op_type) return NULL;
    return op_named("", memcpy(op_type, entry, length));
}

/* The form that an entry of `forbid` rules out for this operator, or NULL. */
static const char *form_in(const char *entry, const char *op_type) {
    size_t length = strlen(op_type);
    if (strncmp(entry, op_type, length) == 0 && entry[length] == '.') return entry + length + 1;
    return names_have(GENERAL_FORMS, entry) ? entry : NULL;
}

bool restricts_forms(const Policy *policy) {
    EACH(entry, policy->forbid)
        if (names_have(GENERAL_FORMS, *entry) || operator_before_dot(*entry)) return true;
    return policy->gather_limit > 0;
}

static Names forms_of(Ctx *cx, const OpDef *op) {
    Names forms = {0};
    for (const AttrDef *def = op->attrs; def && def->attr.name; def++)
        if (!operand_once_called(op, def->attr.name)) PUSH(cx, forms, def->attr.name);
    if (names_have(forms, "pads")) PUSH(cx, forms, "asymmetric_pads");
    if (op->flags & OP_ELEMENTWISE) PUSH(cx, forms, FORM_BROADCAST);
    for (DType dtype = DT_FLOAT; dtype < DT_COUNT; dtype++) PUSH(cx, forms, dtype_name(dtype));
    return forms;
}

static Names operators_and_forms(Ctx *cx, const Model *model) {
    Names known = {0};
    int count;
    const OpDef *const *all = op_list(&count);
    ModelTotals totals = model_totals(cx, model);
    for (int i = 0; i < count; i++) PUSH(cx, known, all[i]->name);
    EACH(each, totals.operators) PUSH(cx, known, each->op_type);
    EACH(form, GENERAL_FORMS) PUSH(cx, known, *form);
    return known;
}

bool plan_forms(PassRun *run) {
    Ctx *cx = run->cx;
    run->forms = restricts_forms(run->policy) ? FORMS_MAY_NOT_SPREAD : FORMS_FREE;
    Names known = run->policy->forbid.count ? operators_and_forms(cx, run->model) : (Names){0};
    EACH(entry, run->policy->forbid) {
        const OpDef *op = operator_before_dot(*entry);
        const char *form = op ? form_in(*entry, op->name) : NULL;
        if (op && !names_have(forms_of(cx, op), form))
            return fail(cx, E_USAGE, "forbid: %s has no attribute or form '%s'%s", op->name, form,
                        did_you_mean(cx, form, forms_of(cx, op)));
        if (!strchr(*entry, '.') && !names_have(known, *entry) && nearest_name(*entry, known))
            note(cx, "forbid names '%s', which is neither known here nor in the model. The nearest name is '%s'.",
                 *entry, nearest_name(*entry, known));
    }
    return true;
}

bool form_is_forbidden(const PassRun *run, const char *op_type, const char *form) {
    if (run->forms != FORMS_MUST_GO) return false;
    EACH(entry, run->policy->forbid) {
        const char *named = form_in(*entry, op_type);
        if (named && same(named, form)) return true;
    }
    return false;
}

int elementwise_inputs(const Node *n) {
    if (!node_has_flag(n, OP_ELEMENTWISE) || *n->domain) return 0;
    return node_is(n, ONNX_Clip) || node_is(n, ONNX_CastLike) ? 1 : n->in_count;
}

bool broadcasts_operands(const Node *n) {
    int count = node_is(n, ONNX_PRelu) ? 0 : elementwise_inputs(n); /* a slope is a weight for each channel */
    for (int i = 0; i < count && count > 1; i++)
        if (!type_same_shape(&n->in[i]->type, &n->out[0]->type)) return true;
    return false;
}

/* A constant that is a setting, such as Clip's bound or Gather's index, has to be a scalar. */
bool handles_scalars(const Node *n) {
    for (int i = 0; i < n->in_count; i++)
        if (is_scalar(n->in[i]) && (!n->in[i]->type.data || i < elementwise_inputs(n))) return true;
    for (int i = 0; i < n->out_count; i++)
        if (node_has_output(n, i) && is_scalar(n->out[i])) return !node_is(n, ONNX_Constant);
    return false;
}

bool gathers_too_many(const PassRun *run, const Node *n) {
    int64_t limit = run->policy->gather_limit;
    return limit > 0 && node_is(n, ONNX_Gather) &&
           dim_at_most(run->cx, type_count(run->cx, &n->in[1]->type), dim_of(limit)) != YES;
}

static bool pads_unevenly(const Node *n) {
    Ints pads = attr_ints(n, "pads");
    for (int i = 0, half = pads.count / 2; i < half; i++)
        if (pads.at[i] != pads.at[half + i]) return true;
    return false;
}

static bool has_form(const Node *n, const char *form) {
    if (same(form, FORM_BROADCAST)) return broadcasts_operands(n);
    if (same(form, FORM_SCALARS)) return handles_scalars(n);
    if (same(form, dtype_name(n->out[0]->type.dtype))) return true;
    bool is_uneven = same(form, "asymmetric_pads");
    const char *name = is_uneven ? "pads" : form;
    if (!op_attr(n->op, name, n->opset) || operand_once_called(n->op, name)) return false;
    if (same(name, "pads") && starts_with(attr_string(n, "auto_pad"), "SAME")) return true;
    const Attr *attr = attrs_find(n->attrs, name);
    return attr && (attr->reference || (is_uneven ? pads_unevenly(n) : !attr_is_default(n, attr)));
}

static bool breaks(const Node *n, const char *entry) {
    const char *form = n->op ? form_in(entry, n->op_type) : NULL;
    return form && has_form(n, form);
}

static const char *entry_against(const PassRun *run, const Node *n) {
    EACH(entry, run->policy->forbid)
        if (breaks(n, *entry)) return *entry;
    return NULL;
}

bool brings_forbidden_form(const PassRun *run, const Node *n, Nodes replaced) {
    EACH(entry, run->policy->forbid) {
        if (!breaks(n, *entry)) continue;
        bool was_there = false;
        EACH(old, replaced) was_there |= breaks(*old, *entry);
        if (!was_there || run->forms == FORMS_MUST_GO) return true;
    }
    return gathers_too_many(run, n);
}

static bool refuse_form(const PassRun *run, const Node *n) {
    Ctx *cx = run->cx;
    const char *entry = entry_against(run, n);
    /* A Reshape only hands on the scalar that another node has to make. */
    const Node *maker = node_is(n, ONNX_Reshape) && is_scalar(n->in[0]) ? n->in[0]->producer : NULL;
    if (entry && maker && breaks(maker, entry)) n = maker;
    if (entry)
        return fail(cx, E_UNSUPPORTED, "%s cannot do without `%s`; take that out of `forbid`%s", node_label(cx, n),
                    entry,
                    n->graph->function ? ", or leave out functions=keep" : ", or post a rule that replaces the node");
    return fail(cx, E_UNSUPPORTED,
                "%s has the indices %s, which cannot be shared out among at most %d nodes of %" PRId64
                " each; fix their sizes with `shapes`, or raise `gather_limit`",
                node_label(cx, n), type_text(cx, &n->in[1]->type), MAX_GATHER_PARTS, run->policy->gather_limit);
}

/* From the end, since a scalar stays for the sake of the node that reads it. A marked function is one operator. */
bool holds_no_forbidden_form(PassRun *run) {
    Graphs graphs = run->forms ? model_graphs(run->cx, run->model) : (Graphs){0};
    EACH(g, graphs) {
        if ((*g)->function && function_is_marked((*g)->function)) continue;
        for (const Node *n = (*g)->last; n; n = n->previous)
            if (entry_against(run, n) || gathers_too_many(run, n)) return refuse_form(run, n);
    }
    return true;
}
