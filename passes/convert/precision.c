/* Carries out a plan. A result keeps its name in its new type, so that the verifier compares each node by itself. */
#include "passes/convert/precision.h"

#include <assert.h>

#include "core/graph/module.h"
#include "core/infer/infer.h"
#include "core/types/convert.h"
#include "passes/rewrite/origin.h"

enum { FIRST_OPSET_WITH_BFLOAT16 = 13, MOST_COPIED_BYTES = 64 << 10 };

typedef struct {
    const PrecisionPlan *plan;
    Ctx *cx;
    int planned_nodes, planned_values; /* later ones are ours */
    bool *retyped;                     /* by Value.id */
    Map counterparts;                  /* by Value: the same numbers in the other type */
} Retyping;

static const char *converted_name(const Retyping *c, const Value *v, DType dtype) {
    return fresh_value_name(c->cx, v->graph->model, format(c->cx, "%s_%s", v->name, dtype_name(dtype)));
}

/* It comes straight after the value is made, where all readers can share it. The caller sets its input. */
static Node *add_cast(Retyping *c, const Value *v, DType dtype, Node *cause) {
    assert(cause);
    Ctx *cx = c->cx;
    model_import_standard_operators(cx, v->graph->model);
    Node *cast = graph_add_node(cx, v->graph, v->producer ? v->producer->next : v->graph->first, "",
                                opcode_name(ONNX_Cast), 1, 1);
    node_set_attr(cx, cast, int_attr("to", dtype));
    node_set_name(cx, cast, fresh_node_name(cx, v->graph->model, format(cx, "%s_to_%s", v->name, dtype_name(dtype))));
    cast->lineage = cause->lineage;
    cast->module = cause->module;
    cast->origin = origin_new(cx, c->plan->run->pass, (Nodes){&cause, 1});
    cast->out[0]->type = v->type;
    cast->out[0]->type.dtype = dtype;
    cast->out[0]->type.data = NULL;
    return cast;
}

static bool converts(const Retyping *c, const Node *n) { return n->id < c->planned_nodes && c->plan->converts[n->id]; }

/* A large weight that some reader needs as it is goes through a Cast, or the model would grow. */
static bool is_worth_copying(const Retyping *c, const Value *v) {
    const Tensor *contents = fixed_contents(v);
    if (!contents || tensor_bytes(contents) <= MOST_COPIED_BYTES) return contents != NULL;
    EACH_USE(use, v)
        if (use->node == use->node->graph->exit || !converts(c, use->node)) return false;
    return true;
}

static Value *converted_weight(Retyping *c, const Value *v, DType dtype) {
    const Tensor *old = fixed_contents(v);
    Tensor t;
    if (!tensor_alloc_lasting(c->cx, &t, dtype, tensor_dims(old))) return NULL;
    convert(t.data, dtype, old->data, old->dtype, tensor_count(old));
    Value *weight = graph_add_weight(c->cx, v->graph, converted_name(c, v, dtype), &t);
    tensor_release(&t);
    return weight;
}

static Value *in_type(Retyping *c, Value *v, DType dtype, Node *reader) {
    if (v->type.dtype == dtype) return v;
    void **counterpart = map_slot_by_address(c->cx, &c->counterparts, v);
    if (*counterpart) return *counterpart;
    if (is_worth_copying(c, v)) return *counterpart = converted_weight(c, v, dtype);
    Node *cast = add_cast(c, v, dtype, reader);
    node_set_input(c->cx, cast, 0, v);
    value_set_name(c->cx, cast->out[0], converted_name(c, v, dtype));
    return *counterpart = cast->out[0];
}

/* An output, or a value in `keep`, has its name and its type from a Cast. */
static void restore_interface_type(Retyping *c, Value *v) {
    const char *name = converted_name(c, v, c->plan->to);
    Node *cast = add_cast(c, v, c->plan->from, v->producer);
    Value *restored = cast->out[0];
    restored->source = v->source;
    graph_replace(c->cx, v, restored);
    node_set_input(c->cx, cast, 0, v);
    value_set_name(c->cx, restored->name ? v : restored, name);
    v->source = NULL;
    *map_slot_by_address(c->cx, &c->counterparts, restored) = v;
}

static void retype_attributes(const Retyping *c, Node *n) {
    DType to = c->plan->to;
    if (node_is(n, ONNX_Cast)) node_set_attr(c->cx, n, int_attr("to", to));
    if (!node_is(n, ONNX_ConstantOfShape)) return;
    const Tensor *old = attr_tensor(n, "value");
    double value = old ? tensor_real(old, 0) : 0;
    node_set_attr(c->cx, n, tensor_attr("value", tensor_small(c->cx, to, INTS(1), &value, DT_DOUBLE)));
}

static bool retype_results(Rewrite *rw, void *conversion) {
    Retyping *c = conversion;
    Node *n = rw->anchor;
    const PrecisionPlan *plan = c->plan;
    retype_attributes(c, n);
    for (int i = 0; i < n->out_count; i++) c->retyped[n->out[i]->id] = holds_floats_of(n->out[i], plan->from);
    /* Inference knows which results do not follow the inputs. It can fail in a branch that is never taken. */
    bool inferred = infer_node(c->cx, n);
    forgive(c->cx);
    for (int i = 0; i < n->out_count; i++) {
        Value *v = n->out[i];
        if (inferred && v->type.dtype == plan->from) c->retyped[v->id] = false;
        if (!c->retyped[v->id]) continue;
        v->type.dtype = plan->to;
        if (v->kept || value_is_output(v)) restore_interface_type(c, v);
        v->declared = NULL;
    }
    return true;
}

static void convert_graph(Retyping *c, Graph *g) {
    const PrecisionPlan *plan = c->plan;
    EACH_NODE(n, g) {
        if (n->id >= c->planned_nodes || !in_time(c->cx)) continue;
        for (int i = 0; i < n->in_count && !reads_any_float(n); i++) {
            Value *v = n->in[i];
            if (!v || !(v->type.dtype == plan->from || (v->id < c->planned_values && c->retyped[v->id]))) continue;
            Value *wanted = in_type(c, v, converts(c, n) && input_converts(plan, n, i) ? plan->to : plan->from, n);
            if (!wanted) return;
            node_set_input(c->cx, n, i, wanted);
            if (!fixed_contents(v) || !v->producer) continue;
            graph_erase_if_dead(c->cx, v->producer);
        }
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) convert_graph(c, attr->graph);
        if (converts(c, n)) rewrite_in_place(plan->run, n, retype_results, c);
    }
    graph_sweep_weights(g);
}

static void give_account(const PrecisionPlan *plan) {
    PassRun *run = plan->run;
    PrecisionAccount *account = PASS_STATE(run, PrecisionAccount);
    if (plan->to != run->policy->precision) return;
    EACH(each, plan->nodes) {
        Node *n = *each;
        account->converted += plan->converts[n->id];
        if (plan->converts[n->id] || plan->from != DT_FLOAT) continue;
        if (plan->why[n->id])
            PUSH(run->cx, account->holdouts, {node_handle(n), n->op_type, plan->why[n->id], n});
        else
            PUSH(run->cx, account->movers, n);
    }
}

static bool convert_floats(PassRun *run, DType from, DType to) {
    Ctx *cx = run->cx;
    Model *model = run->model;
    PrecisionPlan plan;
    if (run->policy->stops_early && run->log.count >= run->policy->most_rewrites) return true;
    if (!precision_plan(run, from, to, &plan)) return false;
    give_account(&plan);
    Retyping c = {&plan, cx, model->node_count, model->value_count, NEW(cx, bool, model->value_count)};
    int before = run->log.count;
    convert_graph(&c, model->graph);
    return ok(cx) && (run->log.count == before || infer_model(cx, model));
}

bool widen_floats(PassRun *run) {
    static const DType halves[] = {DT_FLOAT16, DT_BFLOAT16};
    for (int i = 0; i < COUNT_OF(halves); i++)
        if (halves[i] != run->policy->precision && !convert_floats(run, halves[i], DT_FLOAT)) return false;
    return true;
}

bool narrow_floats(PassRun *run) {
    if (!convert_floats(run, DT_FLOAT, run->policy->precision)) return false;
    const PrecisionAccount *account = precision_account(run);
    if (account && account->holdouts.count)
        note(run->cx, "Nodes kept in float32: %d. The first is '%s' (%s), because %s.", account->holdouts.count,
             account->holdouts.at[0].node, account->holdouts.at[0].op_type, account->holdouts.at[0].why);
    return true;
}

static bool names_operator(Ctx *cx, const Model *model, const char *name) {
    if (op_named("", name) || op_named(MICROSOFT, name)) return true;
    const char *dot = strrchr(name, '.');
    if (dot && op_named(str_copy(cx, (Str){name, dot - name}), dot + 1)) return true;
    EACH(function, model->functions)
        if (same((*function)->name, name)) return true;
    return false;
}

bool check_precision_request(const PassRun *run) {
    Ctx *cx = run->cx;
    const Policy *policy = run->policy;
    if (policy->keep_fp32.count && !narrows_floats(policy) && !policy->quantize.mode)
        return fail(cx, E_USAGE,
                    "keep_fp32 means nothing without precision=fp16 or bf16, or quantize; give one, or leave it out");
    int opset = policy->opset ? policy->opset : opset_version(run->model->opsets, "");
    if (policy->precision == DT_BFLOAT16 && opset < FIRST_OPSET_WITH_BFLOAT16)
        return fail(cx, E_USAGE, "opset %d has no bfloat16; ask for opset=22, where most operators have it", opset);
    EACH(name, policy->keep_fp32)
        if (!names_operator(cx, run->model, *name) && !module_nodes(cx, run->model, *name).count)
            return fail_no_such_module(cx, run->model, *name) || error_prefix(&cx->error, "keep_fp32");
    return true;
}
