/* Trees only compare their features with thresholds, so they can take in what prepares those, with no change to any
 * answer. A Scaler moves each threshold to the last float that it maps to the same side, an Imputer says where a
 * missing value goes, and a choice of columns renumbers the features. */
#include "core/ops/ml/columns.h"
#include "passes/simplify/simplify.h"

/* With any other reader, the node that makes `v` would stay. */
static bool only_trees_read(const Value *v) {
    EACH_USE(use, v)
        if (!node_is_forest(use->node)) return false;
    return !v->kept;
}

typedef struct {
    Value *source;
    int64_t *features, *missing;
    float *thresholds;
} Branches;

/* Restates a branch on the column before its Scaler or Imputer: (x - 2) * 4 <= 8 becomes x <= 4. */
static bool restate_branch(const Forest *f, int at, const Column *earlier, Branches *changed) {
    const Column direct = {earlier->source, earlier->column};
    TreeNode branch = f->nodes[at];
    Question before = {f, &f->nodes[at], earlier}, after = {f, &branch, &direct};
    branch.missing_is_true = answer_to(before, NAN);
    if (!questions_agree(before, after)) {
        double edge[2];
        question_edge(before, edge);
        branch.threshold = edge[branch.test == BELOW || branch.test == AT_LEAST];
    }
    changed->features[at] = earlier->column;
    changed->thresholds[at] = (float)branch.threshold;
    changed->missing[at] = branch.missing_is_true;
    return questions_agree(before, after);
}

/* A part of a Concat that a Scaler or an Imputer makes for it alone. */
static bool is_prepared(Ctx *cx, Value *part) {
    Column first = {part};
    return value_sole_user(part) && column_step_back(cx, &first, false) && first.step_count;
}

static bool has_prepared_parts(Ctx *cx, const Node *join) {
    for (int i = 0; node_is(join, ONNX_Concat) && i < join->in_count; i++)
        if (is_prepared(cx, join->in[i])) return true;
    return false;
}

/* Within a Concat a feature keeps its place, and only its part changes. */
static bool find_source_column(Ctx *cx, Value *x, int64_t feature, bool joins, Column *c) {
    *c = (Column){x, feature};
    if (!column_step_back(cx, c, false)) return false;
    if (!joins) return c->source->type.rank == 2;
    if (is_prepared(cx, c->source) && !column_step_back(cx, c, false)) return false;
    c->source = x;
    c->column = feature;
    return true;
}

static Value *join_unprepared(Builder *b, const Node *join) {
    Values parts = {0};
    for (int i = 0; i < join->in_count; i++)
        PUSH(b->cx, parts, is_prepared(b->cx, join->in[i]) ? join->in[i]->producer->in[0] : join->in[i]);
    return build_like(b, join, parts);
}

/* False unless all its features come from one matrix. */
static bool restate_branches(Ctx *cx, const Node *n, bool joins, Branches *changed) {
    Forest f;
    if (!forest_read(cx, n, &f) || f.feature_count > column_count(n->in[0])) return false;
    *changed = (Branches){NULL, TEMP(cx, int64_t, f.node_count), TEMP(cx, int64_t, f.node_count),
                          TEMP(cx, float, f.node_count)};
    Column *columns = TEMP(cx, Column, f.feature_count);
    for (int at = 0; at < f.node_count; at++) {
        if (f.nodes[at].test == LEAF) continue;
        Column *column = &columns[f.nodes[at].feature];
        if (!column->source && !find_source_column(cx, n->in[0], f.nodes[at].feature, joins, column)) return false;
        if (!changed->source) changed->source = column->source;
        if (column->source != changed->source || !restate_branch(&f, at, column, changed)) return false;
    }
    return changed->source;
}

static Attrs with_branches(Ctx *cx, const Node *n, const Branches *changed) {
    int count = attr_floats(n, "nodes_values").count;
    Ints missing = {changed->missing, count};
    bool lists_missing = attr_of(n, "nodes_missing_value_tracks_true");
    EACH(goes_left, missing) lists_missing |= *goes_left != 0;
    AttrList attrs = {0};
    PUSH(cx, attrs, ints_attr("nodes_featureids", (Ints){changed->features, count}));
    PUSH(cx, attrs, floats_attr("nodes_values", (Floats){changed->thresholds, count}));
    if (lists_missing) PUSH(cx, attrs, ints_attr("nodes_missing_value_tracks_true", missing));
    EACH(attr, n->attrs)
        if (!attrs_find((Attrs){attrs.at, attrs.count}, attr->name)) PUSH(cx, attrs, *attr);
    return (Attrs){attrs.at, attrs.count};
}

/* The node that takes its place, or NULL. */
static Node *fold_producer(PassRun *run, Node *n) {
    Ctx *cx = run->cx;
    Value *x = n->in[0];
    if (!x->producer || x->type.dtype != DT_FLOAT || x->type.rank != 2 || !attr_floats(n, "nodes_values").count ||
        attr_of(n, "nodes_values_as_tensor") || node_refers_to_caller(n) || !only_trees_read(x) ||
        !column_step_back(cx, &(Column){x}, false) || !rule_may_fire(run, run->pass, n))
        return NULL;
    Arena mark = temp_mark(cx);
    Branches changed;
    Node *successor = NULL;
    bool joins = has_prepared_parts(cx, x->producer);
    if ((joins || !node_is(x->producer, ONNX_Concat)) && restate_branches(cx, n, joins, &changed)) {
        Rewrite rw = rewrite_at(run, run->pass, n);
        if (joins) changed.source = join_unprepared(&rw.b, x->producer);
        successor = build_node(&rw.b, qualified_op_type(cx, n->domain, n->op_type), VALUES(changed.source),
                               with_branches(cx, n, &changed), n->out_count);
        for (int i = 0; i < n->out_count; i++)
            if (node_has_output(n, i)) rewrite_replace(&rw, n->out[i], successor ? successor->out[i] : NULL);
        if (!rewrite_commit(&rw)) successor = NULL;
    }
    temp_release(cx, mark);
    return forgive(cx) ? successor : NULL;
}

bool fold_into_trees(PassRun *run, Graph *g) {
    if (!opset_version(*graph_opsets(g), CLASSICAL_ML)) return true;
    EACH_NODE(n, g)
        for (Node *forest = n; ok(run->cx) && node_is_forest(forest);) forest = fold_producer(run, forest);
    return ok(run->cx);
}
