#include "core/infer/infer.h"
#include "passes/layout/functions.h"
#include "passes/layout/plan.h"
#include "passes/simplify/simplify.h"

bool wants_layouts(const Policy *policy) {
    return policy->layout.count || policy->kernel_layout.count || policy->input_layouts.count ||
           policy->output_layouts.count;
}

static bool parse_given(Ctx *cx, const char *text, Layout *layout) {
    if (!layout_parse(cx, text, layout)) return false;
    for (int axis = 0; axis < layout->rank; axis++)
        if (layout->axes[axis].block == 1) return fail(cx, E_USAGE, "'%s' has a block of 1; leave that out", text);
    return true;
}

/* `leading` is NC or OI. */
static bool read_requested(Ctx *cx, Names given, const char *leading, LayoutList *layouts) {
    EACH(text, given) {
        Layout layout;
        bool fits = false;
        if (!parse_given(cx, *text, &layout)) return false;
        for (const char *spatial = "DHW"; *spatial; spatial++) {
            Layout plain = layout_of_letters(format(cx, "%s%s", leading, spatial));
            fits |= layout_same_letters(&layout, &plain);
        }
        if (!fits)
            return fail(cx, E_USAGE, "'%s' must have the axes %c and %c, with W, HW or DHW", *text, leading[0],
                        leading[1]);
        if (requested_like(*layouts, &layout))
            return fail(cx, E_USAGE, "'%s' is the second layout for its rank", *text);
        PUSH(cx, *layouts, layout);
    }
    return true;
}

/* An option that is not given stays as an earlier job set it. */
static bool read_option(Ctx *cx, Model *model, const char *option, Names given, const char *leading,
                        LayoutList *layouts) {
    const char *key = format(cx, OWN_DOMAIN ".%s", option), *stored = property_get(model->metadata, key);
    for (const char *at = given.count || !stored ? "" : stored; *at; at += *at == ',') {
        PUSH(cx, given, str_copy(cx, (Str){at, strcspn(at, ",")}));
        at += strcspn(at, ",");
    }
    if (given.count) property_set(cx, &model->metadata, key, names_join(cx, given, ","));
    return read_requested(cx, given, leading, layouts) || error_prefix(&cx->error, "%s", option);
}

static Value *interface_value(Ctx *cx, Values values, const char *name) {
    Value *v = values_find(values, name);
    if (!v) fail(cx, E_USAGE, "the model has no '%s' there%s", name, did_you_mean(cx, name, values_names(cx, values)));
    return v;
}

/* A layout that is stated again keeps the unpadded sizes that were recorded with it. */
static bool declare(Ctx *cx, const Value *v, const char *text) {
    Layout layout, recorded;
    if (!parse_given(cx, text, &layout)) return false;
    if (layout_declared(cx, v, &recorded) && layout_equal(&layout, &recorded) && !strchr(text, ' ')) return true;
    Layout fitted = layout;
    if (!layout_fit(&fitted, &v->type) || !layout_equal(&fitted, &layout))
        return fail(cx, E_USAGE, "%s does not fit '%s', which is %s: it needs rank %d%s", text, v->name,
                    type_text(cx, &v->type), layout.rank,
                    layout_is_blocked(&layout) ? ", and its blocks in the shape" : "");
    layout_declare(cx, v, &fitted);
    return true;
}

typedef struct {
    const char *option;
    Value *value;
    Conversion conversion;
} LayoutRequest;

typedef VEC(LayoutRequest) LayoutRequests;

/* Each item is NAME:NEW or NAME:OLD->NEW. */
static bool read_requests(Ctx *cx, const char *option, Names items, Values values, LayoutRequests *requests) {
    EACH(item, items) {
        const char *colon = strrchr(*item, ':'), *arrow = colon ? strstr(colon, "->") : NULL;
        if (!colon) return fail(cx, E_USAGE, "%s: write '%s' as NAME:LAYOUT or NAME:OLD->NEW", option, *item);
        LayoutRequest request = {option, interface_value(cx, values, str_copy(cx, (Str){*item, colon - *item}))};
        EACH(earlier, *requests)
            if (request.value && earlier->value == request.value)
                fail(cx, E_USAGE, "'%s' is given a layout twice", request.value->name);
        if (!ok(cx) || (arrow && !declare(cx, request.value, str_copy(cx, (Str){colon + 1, arrow - colon - 1}))) ||
            !parse_given(cx, arrow ? arrow + 2 : colon + 1, &request.conversion.to))
            return error_prefix(&cx->error, "%s", option);
        PUSH(cx, *requests, request);
    }
    return true;
}

static bool complete(Ctx *cx, const Layouts *layouts, LayoutRequest *request) {
    const Value *v = request->value;
    const Layout *known = layout_of(layouts, v);
    Layout *to = &request->conversion.to;
    const char *text = layout_text(cx, to);
    if (!known)
        return fail(cx, E_USAGE, "nothing tells the present layout of '%s', which is %s; state it, as in %s:OLD->%s",
                    v->name, type_text(cx, &v->type), v->name, text);
    request->conversion.from = *known;
    if (!layout_same_letters(known, to))
        return fail(cx, E_USAGE, "%s does not fit '%s', which is %s in %s: it must have the same axes", text, v->name,
                    type_text(cx, &v->type), layout_text(cx, known));
    if (!layout_take_sizes(to, known, &v->type))
        return fail(cx, E_USAGE, "%s blocks an axis of '%s' that has no fixed size in %s; fix it with `shapes`", text,
                    v->name, type_text(cx, &v->type));
    if (layout_equal(known, to)) return true;
    if (v->is_input && (v->weight || value_is_output(v)))
        return fail(cx, E_USAGE, "'%s' %s, so its layout cannot change", v->name,
                    v->weight ? "has a default" : "is both an input and an output");
    return !v->kept || fail(cx, E_USAGE, "'%s' cannot both change its layout and be kept", v->name);
}

static bool change_interface(PassRun *run) {
    Ctx *cx = run->cx;
    Graph *g = run->model->graph;
    LayoutRequests requests = {0};
    if (!read_requests(cx, "input_layouts", run->policy->input_layouts, g->inputs, &requests) ||
        !read_requests(cx, "output_layouts", run->policy->output_layouts, graph_outputs(g), &requests))
        return false;
    Layouts layouts = layouts_infer(cx, run->model);
    EACH(request, requests) {
        if (!complete(cx, &layouts, request)) return error_prefix(&cx->error, "%s", request->option);
        Value *v = request->value;
        LayoutChange change = {v->name, v->name, request->conversion};
        layout_declare(cx, v, &request->conversion.to);
        if (layout_equal(&request->conversion.from, &request->conversion.to)) continue;
        (v->is_input ? convert_input : convert_output)(cx, v, &request->conversion);
        if (v->is_input)
            PUSH(cx, PASS_STATE(run, LayoutChanges)->inputs, change);
        else
            PUSH(cx, PASS_STATE(run, LayoutChanges)->outputs, change);
    }
    return true;
}

/* Whether an item only says what a layout is, as x:NCHW->NCHW does. */
static bool only_declares(Names items) {
    EACH(item, items) {
        const char *colon = strrchr(*item, ':'), *arrow = colon ? strstr(colon, "->") : NULL;
        if (!arrow || !str_equal((Str){colon + 1, arrow - colon - 1}, str_of(arrow + 2))) return false;
    }
    return true;
}

static void describe_new_nodes(Rewrite *rw, int first_new_node) {
    PassRun *run = rw->run;
    Values changed = {0};
    Graphs graphs = model_graphs(run->cx, run->model);
    EACH(g, graphs)
        EACH_NODE(n, *g)
            for (int i = 0; i < n->out_count && n->id >= first_new_node && !(*g)->function; i++)
                PUSH(run->cx, changed, n->out[i]);
    rewrite_describe(rw, changed.count ? changed.at[0]->producer : rw->anchor, changed);
}

/* The solver decides for the whole model, so that is one rewrite. */
static bool convert_model(Rewrite *rw, void *request) {
    PassRun *run = rw->run;
    Ctx *cx = run->cx;
    Model *model = run->model;
    Plan *plan = request;
    int first_new_node = model->node_count;
    Converter converter = {cx, model, .changes = PASS_STATE(run, LayoutChanges)};
    if (model->functions.count) unwrap_calls(&converter);
    if (!ok(cx) || !change_interface(run)) return false;
    converter.layouts = layouts_infer(cx, model);
    plan_fill(plan, model, &converter.layouts);
    if (!plan_bind(plan) || !plan_solve(plan) || !plan_carry_out(plan, &converter) || !conversions_settle(&converter))
        return false;
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs) graph_sweep_weights(*g);
    remove_unused_definitions(cx, model);
    if (run->policy->functions != FUNCTIONS_INLINE && opset_version(model->opsets, OWN_DOMAIN))
        note(cx,
             "The new layouts use local functions. A runtime that expands them may be slower for it, and quantisers "
             "and most NPU compilers cannot see into them.");
    model_name_values(cx, model);
    describe_new_nodes(rw, first_new_node);
    return true;
}

bool change_layouts(PassRun *run) {
    Ctx *cx = run->cx;
    Model *model = run->model;
    const Policy *policy = run->policy;
    Plan plan = {cx};
    if (policy->stops_early && !rule_may_fire(run, LAYOUT_PASS, model->graph->exit)) return true;
    *PASS_STATE(run, LayoutChanges) = (LayoutChanges){0};
    if (!read_option(cx, model, "layout", policy->layout, "NC", &plan.data) ||
        !read_option(cx, model, "kernel_layout", policy->kernel_layout, "OI", &plan.kernels))
        return false;
    if (!policy->layout.count && !policy->kernel_layout.count && only_declares(policy->input_layouts) &&
        only_declares(policy->output_layouts))
        return change_interface(run);
    return rewrite_in_place(run, model->graph->exit, convert_model, &plan) && infer_model(cx, model) &&
           (policy->functions != FUNCTIONS_INLINE || inline_functions(run));
}
