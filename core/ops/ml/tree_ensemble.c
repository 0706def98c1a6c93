/* The operators that take the votes of trees. */
#include <inttypes.h>

#include "core/ops/ml/forest.h"
#include "core/ops/ml/scores.h"
#include "core/types/convert.h"

typedef enum { AVERAGE, SUM, MINIMUM, MAXIMUM } Aggregate;

/* The votes for one row of features. */
typedef struct {
    Forest forest;
    const Tensor *x;
    Aggregate aggregate;
    double *features;
    Vec totals; /* summed in the precision of the features, as runtimes do: a label can hang on the last bit */
    bool *has_votes;
    Tensor base; /* added to the totals; may be absent */
} Tally;

static bool tally_begin(Ctx *cx, const Node *n, const Tensor *x, int64_t targets, Aggregate aggregate, Tally *t) {
    *t =
        (Tally){.x = x, .aggregate = aggregate, .base = given_list(n, CHOICES("base_values_as_tensor", "base_values"))};
    if (!forest_read(cx, n, &t->forest)) return false;
    if (t->forest.feature_count > row_width(x))
        return fail(cx, E_BAD_DATA, "its trees read %" PRId64 " features, and its input has %" PRId64,
                    t->forest.feature_count, row_width(x));
    if (t->forest.target_count > targets || list_length(&t->base) > targets ||
        (tensor_present(&t->base) && !dtype_in(t->base.dtype, NUMBERS)))
        return fail(cx, E_BAD_MODEL, "its votes or base values do not fit its %" PRId64 " scores", targets);
    t->features = TEMP(cx, double, t->forest.feature_count);
    t->totals = (Vec){TEMP(cx, double, targets), targets, x->dtype == DT_DOUBLE};
    t->has_votes = TEMP(cx, bool, targets);
    return true;
}

/* NULL if the way goes round in a circle. */
static const TreeNode *find_leaf(const Forest *f, int root, const double *features) {
    const TreeNode *node = &f->nodes[root];
    for (int depth = 0; node->test != LEAF; depth++) {
        if (depth == f->node_count) return NULL;
        node = &f->nodes[node->next[tree_answer(f, node, features[node->feature])]];
    }
    return node;
}

static void count_vote(Tally *t, Vote vote) {
    double before = vec_get(t->totals, vote.target);
    bool picks = t->aggregate >= MINIMUM && t->has_votes[vote.target];
    vec_set(t->totals, vote.target,
            picks ? (t->aggregate == MINIMUM ? fmin : fmax)(before, vote.weight) : before + vote.weight);
    t->has_votes[vote.target] = true;
}

static bool tally_row(Ctx *cx, Tally *t, int64_t row) {
    const Forest *f = &t->forest;
    convert(t->features, DT_DOUBLE, tensor_at(t->x, row * row_width(t->x)), t->x->dtype, f->feature_count);
    for (int64_t i = 0; i < f->feature_count && dtype_is_integer(t->x->dtype); i++)
        t->features[i] = (float)t->features[i];
    vec_fill(t->totals, 0);
    memset(t->has_votes, 0, t->totals.count * sizeof *t->has_votes);
    for (int tree = 0; tree < f->tree_count; tree++) {
        const TreeNode *leaf = find_leaf(f, f->roots[tree], t->features);
        if (!leaf) return fail(cx, E_BAD_MODEL, "one of its trees has a cycle");
        for (int i = 0; i < leaf->count; i++) count_vote(t, f->votes[leaf->first + i]);
    }
    for (int64_t i = 0; i < t->totals.count && t->aggregate == AVERAGE; i++)
        vec_set(t->totals, i, vec_get(t->totals, i) / f->tree_count);
    return in_time(cx);
}

static void add_base(Tally *t) {
    for (int64_t i = 0; i < list_length(&t->base); i++)
        vec_set(t->totals, i, vec_get(t->totals, i) + tensor_real(&t->base, i));
}

static void store_scores(Vec to, Vec totals, Transform transform) {
    convert(to.at, to.wide ? DT_DOUBLE : DT_FLOAT, totals.at, totals.wide ? DT_DOUBLE : DT_FLOAT, to.count);
    transform_scores(to, transform);
}

/* TreeEnsemble gives these two as numbers, and the older operators by name. */
static bool read_methods(Ctx *cx, const Node *n, Aggregate *aggregate, Transform *transform) {
    if (attr_of(n, "aggregate_function")->kind == ATTR_STRING) {
        *aggregate = attr_choice(cx, n, "aggregate_function", CHOICES("AVERAGE", "SUM", "MIN", "MAX"));
        *transform = transform_of(cx, n);
        return ok(cx);
    }
    int64_t how = attr_int(n, "aggregate_function"), then = attr_int(n, "post_transform");
    *aggregate = (Aggregate)how;
    *transform = (Transform)then;
    return (how >= AVERAGE && how <= MAXIMUM && then >= AS_IS && then <= PROBIT) ||
           fail(cx, E_BAD_MODEL, "it has no such aggregate_function or post_transform");
}

static bool regressor_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim rows, targets = dim_of(attr_int(n, "n_targets"));
    if (!read_methods(cx, n, &(Aggregate){0}, &(Transform){0}) || !rows_of_features(cx, in, &rows)) return false;
    out[0] = type_shaped(same(n->op_type, "TreeEnsemble") ? in[0].dtype : DT_FLOAT, SHAPE(rows, targets));
    return expect_at_least(cx, targets, 1, "n_targets");
}

static bool regressor_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tally t;
    Aggregate aggregate;
    Transform transform;
    int64_t targets = out->dims[1];
    if (!read_methods(cx, n, &aggregate, &transform) || !tally_begin(cx, n, in, targets, aggregate, &t)) return false;
    for (int64_t row = 0; row < out->dims[0] && tally_row(cx, &t, row); row++) {
        if (list_length(&t.base) == targets) add_base(&t);
        store_scores(vec_of(out, row * targets, targets), t.totals, transform);
    }
    return ok(cx);
}

static bool tree_classifier_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Tensor labels = class_labels(n);
    return classifier_shape(cx, n, in, list_length(&labels), out);
}

/* Exporters give two classes one score: the second's share, or its margin if any vote is negative. */
static bool votes_are_shares(const Forest *f) {
    for (int i = 0; i < f->vote_count; i++)
        if (f->votes[i].weight < 0 || f->votes[i].target != f->votes[0].target) return false;
    return true;
}

static int64_t choose_of_two(Tally *t, bool are_shares, Transform transform, Vec scores) {
    bool has_second = t->has_votes[1];
    if (has_second && list_length(&t->base) == 2) {
        vec_set(t->totals, 1, vec_get(t->totals, 0) + tensor_real(&t->base, 1));
        vec_set(t->totals, 0, -vec_get(t->totals, 1));
    } else {
        add_base(t);
    }
    if (has_second || list_length(&t->base) == 2)
        store_scores(scores, t->totals, transform);
    else
        score_two_classes(scores, vec_get(t->totals, 0), are_shares, transform);
    return (has_second || t->has_votes[0]) && vec_get(t->totals, has_second) > (are_shares ? 0.5 : 0);
}

/* A class with neither a vote nor a base value cannot win. */
static int64_t choose_of_many(Tally *t, Transform transform, Vec scores) {
    int64_t best = -1;
    add_base(t);
    for (int64_t i = 0; i < scores.count; i++)
        if ((t->has_votes[i] || i < list_length(&t->base)) &&
            (best < 0 || vec_get(t->totals, i) > vec_get(t->totals, best)))
            best = i;
    store_scores(scores, t->totals, transform);
    return best < 0 ? 0 : best;
}

static bool tree_classifier_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor labels = class_labels(n);
    Tally t;
    int64_t classes = labels.dims[0];
    if (!tally_begin(cx, n, in, classes, SUM, &t)) return false;
    bool are_shares = votes_are_shares(&t.forest);
    Transform transform = transform_of(cx, n);
    Vec spare = {0};
    for (int64_t row = 0; row < row_count(in) && tally_row(cx, &t, row); row++) {
        Vec scores = scores_row(cx, &out[SCORES], row, classes, &spare);
        copy_label(&out[LABELS], row, &labels,
                   classes == 2 ? choose_of_two(&t, are_shares, transform, scores)
                                : choose_of_many(&t, transform, scores));
    }
    return ok(cx);
}

#define REALS_ATTRS(name) OPTIONAL_ATTR(name, FLOATS), OPTIONAL_ATTR(name "_as_tensor", TENSOR, .since = 3)
#define OLDER_TREE_ATTRS(voting)                                                                                       \
    OPTIONAL_ATTR("nodes_treeids", INTS), OPTIONAL_ATTR("nodes_nodeids", INTS),                                        \
        OPTIONAL_ATTR("nodes_featureids", INTS), OPTIONAL_ATTR("nodes_modes", STRINGS),                                \
        OPTIONAL_ATTR("nodes_truenodeids", INTS), OPTIONAL_ATTR("nodes_falsenodeids", INTS),                           \
        OPTIONAL_ATTR("nodes_missing_value_tracks_true", INTS), REALS_ATTRS("nodes_values"),                           \
        REALS_ATTRS("nodes_hitrates"), OPTIONAL_ATTR(voting "_treeids", INTS), OPTIONAL_ATTR(voting "_nodeids", INTS), \
        OPTIONAL_ATTR(voting "_ids", INTS), REALS_ATTRS(voting "_weights"), REALS_ATTRS("base_values"), TRANSFORM_ATTR

const OpDef tree_ensemble_ops[] = {
    {"TreeEnsembleRegressor", .domain = CLASSICAL_ML, .types = FEATURES,
     .attrs = ATTR_DEFS(OLDER_TREE_ATTRS("target"), OPTIONAL_ATTR("n_targets", INT),
                        STRING_ATTR("aggregate_function", "SUM")),
     .shape = regressor_shape, .eval = regressor_eval, .jumps = {.steps = FIRST_OPERAND}},
    {"TreeEnsembleClassifier", .domain = CLASSICAL_ML, .types = FEATURES,
     .attrs = ATTR_DEFS(OLDER_TREE_ATTRS("class"), OPTIONAL_ATTR("classlabels_int64s", INTS),
                        OPTIONAL_ATTR("classlabels_strings", STRINGS)),
     .outputs = 2, .shape = tree_classifier_shape, .eval = tree_classifier_eval, .jumps = {.steps = FIRST_OPERAND}},
    {"TreeEnsemble", .domain = CLASSICAL_ML, .since = 5, .types = IEEE_FLOATS,
     .attrs =
         ATTR_DEFS(INT_ATTR("aggregate_function", SUM), INT_ATTR("post_transform", AS_IS),
                   OPTIONAL_ATTR("n_targets", INT), REQUIRED_ATTR("tree_roots", INTS),
                   REQUIRED_ATTR("nodes_featureids", INTS), REQUIRED_ATTR("nodes_modes", TENSOR),
                   REQUIRED_ATTR("nodes_splits", TENSOR), REQUIRED_ATTR("nodes_trueleafs", INTS),
                   REQUIRED_ATTR("nodes_truenodeids", INTS), REQUIRED_ATTR("nodes_falseleafs", INTS),
                   REQUIRED_ATTR("nodes_falsenodeids", INTS), OPTIONAL_ATTR("nodes_missing_value_tracks_true", INTS),
                   OPTIONAL_ATTR("nodes_hitrates", TENSOR), OPTIONAL_ATTR("membership_values", TENSOR),
                   REQUIRED_ATTR("leaf_targetids", INTS), REQUIRED_ATTR("leaf_weights", TENSOR)),
     .flags = OP_HALF_AS_FLOAT, .shape = regressor_shape, .eval = regressor_eval, .jumps = {.steps = FIRST_OPERAND}},
    {0},
};
