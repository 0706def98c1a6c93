#include "passes/packing/live.h"
#include "passes/packing/packing.h"

/* Copying an element takes as long as about 12 multiply-adds. With this many for each, a batch without any padding
 * spends under 5% more on the packed nodes. */
enum { LEAST_WORK_FOR_A_COPY = 256 };
enum { DEEPEST_HOIST = 32 };

typedef struct {
    bool was_deferred;
} Packing;

/* What becomes of a value. */
typedef struct {
    bool is_of_step, is_made_packed;
    bool is_changed;   /* in its dead rows */
    bool is_converted; /* to the form that it is not made in */
    Value *packed, *padded;
} Forms;

typedef enum {
    RUNS_PADDED,
    RUNS_PACKED,
    PROJECTS_PACKED, /* ONNX Runtime's Attention becomes a packed MatMul and a MultiHeadAttention */
} StepKind;

typedef struct {
    Node *node;
    StepKind kind;
} Step;

typedef struct {
    Rows rows;
    Forms *forms; /* by value */
    VEC(Step) steps;
    Selections selections;
    Node *first_end;      /* the first step whose results keep their contents */
    int64_t work, copies; /* multiply-adds and elements, for one row */
    int products;
} Plan;

static Forms *forms_of(const Plan *plan, const Value *v) { return &plan->forms[v->id]; }

static bool select_alike(const Selection *a, const Selection *b) {
    if (a->mask || b->mask) return a->mask == b->mask;
    bool is_alike = node_same_operator(a->node, b->node) && a->node->in_count == b->node->in_count;
    for (int i = 1; is_alike && i < a->node->in_count; i++) is_alike = a->node->in[i] == b->node->in[i];
    return is_alike;
}

static void add_selection(Plan *plan, Selection selection) {
    if (selection.kind == SELECTS_NOTHING) return;
    EACH(earlier, plan->selections)
        if (select_alike(earlier, &selection)) return;
    PUSH(plan->rows.cx, plan->selections, selection);
}

static void count_copy(Plan *plan, const Value *v, bool wants_packed) {
    Forms *forms = forms_of(plan, v);
    if (!has_rows(&plan->rows, v) || forms->is_made_packed == wants_packed || forms->is_converted) return;
    forms->is_converted = true;
    plan->copies += width_of(v);
}

static void add_step(Plan *plan, Node *n, StepKind kind) {
    const Rows *rows = &plan->rows;
    bool is_end = !has_sparse_results(rows, n);
    PUSH(rows->cx, plan->steps, {n, kind});
    if (is_end && !plan->first_end) plan->first_end = n;
    for (int i = 0; i < n->in_count; i++) {
        if (!n->in[i]) continue;
        count_copy(plan, n->in[i], kind != RUNS_PADDED);
        if (kind == PROJECTS_PACKED || forms_of(plan, n->in[i])->is_changed)
            add_selection(plan, selection_by(rows, n, i));
    }
    for (int i = 0; i < n->out_count; i++) *forms_of(plan, n->out[i]) = (Forms){true, kind == RUNS_PACKED, !is_end};
    if (kind == RUNS_PADDED || !node_has_trait(n, TRAIT_CONTRACTS)) return;
    int64_t columns = kind == PROJECTS_PACKED ? 3 * width_of(n->out[0]) : width_of(n->out[0]);
    plan->work += width_of(n->in[0]) * columns;
    plan->copies += kind == PROJECTS_PACKED ? columns : 0;
    plan->products++;
}

static bool has_plain_projections(const Rows *rows, const Node *n) {
    return node_is(n, MS_Attention) && has_rows(rows, n->in[0]) && selection_by(rows, n, 0).kind == SELECTS_KEYS &&
           dim_is(n->in[1]->type.dims[1], 3 * width_of(n->out[0]));
}

/* Packing starts at a product, and goes on for as long as the nodes allow. */
static Plan plan_packing(Rows rows, const Graph *g) {
    Plan plan = {rows, NEW(rows.cx, Forms, g->model->value_count)};
    EACH_NODE(n, g) {
        bool reads_changed = false, reads_packed = false, may_change = !n->exempt && has_sparse_results(&rows, n);
        for (int i = 0; i < n->in_count; i++) {
            reads_changed |= n->in[i] && forms_of(&plan, n->in[i])->is_changed;
            reads_packed |= n->in[i] && forms_of(&plan, n->in[i])->is_made_packed;
        }
        bool is_worth_packing = node_is(n, ONNX_MatMul) || reads_packed || (reads_changed && !tolerates_padding(n));
        if (may_change && is_worth_packing && can_be_packed(&rows, n))
            add_step(&plan, n, RUNS_PACKED);
        else if (may_change && has_plain_projections(&rows, n))
            add_step(&plan, n, PROJECTS_PACKED);
        else if (reads_changed)
            add_step(&plan, n, RUNS_PADDED);
    }
    return plan;
}

static bool pays(const Plan *plan) {
    bool hides_keys = false;
    EACH(selection, plan->selections) hides_keys |= selection->kind == SELECTS_KEYS;
    return hides_keys && plan->first_end && plan->work >= plan->copies * LEAST_WORK_FOR_A_COPY;
}

static Value *build_input(Builder *b, const Plan *plan, RowIndices indices, Value *v, bool wants_packed) {
    if (!v || !has_rows(&plan->rows, v)) return v;
    Forms *forms = forms_of(plan, v);
    if (!forms->is_changed) forms->padded = v;
    if (wants_packed && !forms->packed) forms->packed = BUILD(b, ONNX_GatherND, forms->padded, indices.packing);
    if (!wants_packed && !forms->padded) forms->padded = BUILD(b, ONNX_GatherND, forms->packed, indices.unpacking);
    return wants_packed ? forms->packed : forms->padded;
}

static const Node *build_projections_apart(Rewrite *rw, const Node *n, Values inputs, RowIndices indices) {
    Builder *b = &rw->b;
    int64_t width = width_of(n->out[0]);
    Value *product = BUILD(b, ONNX_MatMul, inputs.at[0], n->in[1]), *parts[3];
    const Node *split = build_node(b, ONNX_Split, VALUES(product, build_ints(b, INTS(width, width, width))),
                                   ATTRS(int_attr("axis", 2)), 3);
    for (int i = 0; i < 3; i++) parts[i] = split ? BUILD(b, ONNX_GatherND, split->out[i], indices.unpacking) : NULL;
    AttrList attrs = {0};
    EACH(attr, n->attrs)
        if (op_attr(op_named(MICROSOFT, "MultiHeadAttention"), attr->name, 1)) PUSH(b->cx, attrs, *attr);
    rw->is_exact = false; /* the runtime now adds the bias last */
    return build_node(b, MS_MultiHeadAttention,
                      VALUES(parts[0], parts[1], parts[2], node_input(n, 2), node_input(n, 3), node_input(n, 5)),
                      ((Attrs){attrs.at, attrs.count}), 1);
}

static void build_step(Rewrite *rw, const Plan *plan, RowIndices indices, Step step) {
    const Node *n = step.node;
    Values inputs = {NEW(rw->b.cx, Value *, n->in_count), n->in_count};
    for (int i = 0; i < (step.kind == PROJECTS_PACKED ? 1 : n->in_count); i++)
        inputs.at[i] = build_input(&rw->b, plan, indices, n->in[i], step.kind != RUNS_PADDED);
    const Node *version = step.kind == PROJECTS_PACKED ? build_projections_apart(rw, n, inputs, indices)
                                                       : build_node_like(&rw->b, n, inputs);
    rewrite_attribute(rw, step.node);
    for (int i = 0; version && i < n->out_count; i++) {
        Forms *forms = forms_of(plan, n->out[i]);
        *(step.kind == RUNS_PACKED ? &forms->packed : &forms->padded) = version->out[i];
        if (!forms->is_changed && value_is_needed(n->out[i])) rewrite_replace(rw, n->out[i], version->out[i]);
    }
}

/* Computes `v` before the first end, unless it depends on a step. A mask for pooling comes only just before its use. */
static bool hoist(const Plan *plan, const Value *v, int depth) {
    if (!v || value_is_ready_at(v, plan->first_end)) return true;
    Node *n = v->producer;
    if (!depth || forms_of(plan, v)->is_of_step || node_has_subgraphs(n)) return false;
    for (int i = 0; i < n->in_count; i++)
        if (!hoist(plan, n->in[i], depth - 1)) return false;
    graph_move(plan->rows.cx, n->graph, n, plan->first_end);
    return true;
}

static bool hoist_selections(const Plan *plan) {
    EACH(selection, plan->selections) {
        if (!hoist(plan, selection->mask, DEEPEST_HOIST)) return false;
        for (int i = 1; selection->kind == SELECTS_BY_INDEX && i < selection->node->in_count; i++)
            if (!hoist(plan, selection->node->in[i], DEEPEST_HOIST)) return false;
    }
    return true;
}

/* The steps before the first end move down to it, where all the selections are known. */
static void pack(PassRun *run, const Plan *plan) {
    Rewrite rw = rewrite_at(run, run->pass, plan->first_end);
    RowIndices indices = build_row_indices(&rw.b, plan->steps.at->node->in[0], plan->selections);
    rewrite_attribute(&rw, plan->steps.at->node);
    EACH(step, plan->steps) {
        if (step->node->order > rw.b.before->order) rw.b.before = step->node;
        if (ok(run->cx)) build_step(&rw, plan, indices, *step);
    }
    rewrite_commit(&rw);
}

static void pack_if_allowed(PassRun *run, const Plan *plan) {
    const Assumptions *assumes = &run->model->assumes;
    bool may_be_empty = dim_lowest(plan->rows.of.batch) < 1 || dim_lowest(plan->rows.of.length) < 1;
    if (!rule_may_fire(run, run->pass, plan->first_end) || (may_be_empty && assumes->nonempty)) return;
    /* A NaN in the padding spoils the original's results, in spite of its share of 0. */
    if (!assumes->finite || may_be_empty)
        note(run->cx,
             "If no input is empty, NaN or infinite and nothing overflows, set assume=finite,nonempty: %d matrix "
             "products could then skip the padding of a batch.",
             plan->products);
    else if (run->policy->defers_packing)
        PASS_STATE(run, Packing)->was_deferred = true;
    else if (hoist_selections(plan))
        pack(run, plan);
}

/* A fixed batch is a single text, or was fixed for a runtime that cannot have sizes which depend on the data. */
bool skip_padding(PassRun *run, Graph *g) {
    Ctx *cx = run->cx;
    SequencesList all = g == run->model->graph ? padded_sequences(cx, g) : (SequencesList){0};
    EACH(sequences, all) {
        if (dim_is_number(sequences->batch) || !ok(cx)) continue;
        Plan plan = plan_packing(rows_find(cx, g, *sequences), g);
        if (pays(&plan)) pack_if_allowed(run, &plan);
    }
    return ok(cx);
}

bool packing_was_deferred(const PassRun *run) {
    const Packing *packing = PASS_STATE_IF_ANY(run, Packing);
    return packing && packing->was_deferred;
}
