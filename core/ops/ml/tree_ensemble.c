#include <math.h>

#include "core/ops/expect.h"
#include "core/ops/vec.h"

enum { AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL, NOT_EQUAL, MEMBER };
enum { AVERAGE, SUM, MINIMUM, MAXIMUM };
enum { AS_IS, SOFTMAX, LOGISTIC };

typedef struct {
    int64_t feature, mode;
    double split;
    int64_t first_member, member_count;
    bool missing_is_true;
    bool ends[2]; /* indexed by the answer: whether `next` is a leaf */
    int64_t next[2];
} Branch;

typedef struct {
    Branch *branches;
    int count;
    Ints roots, targets;
    Tensor weights, members;
} Forest;

static bool ensemble_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int64_t aggregate = attr_int(n, "aggregate_function"), transform = attr_int(n, "post_transform");
    if (aggregate < AVERAGE || aggregate > MAXIMUM || transform < AS_IS || transform > LOGISTIC)
        return fail(cx, E_UNSUPPORTED, "this aggregate_function or post_transform is not implemented");
    out[0] = type_shaped(in[0].dtype, SHAPE(size_at(&in[0], 0), dim_of(attr_int(n, "n_targets"))));
    return expect_rank(cx, &in[0], 2, "X") && expect_at_least(cx, out[0].dims[1], 1, "n_targets");
}

/* A negative length stands for any. */
static bool lists_have_length(const Node *n, const char *const names[], int64_t length) {
    for (; *names; names++) {
        Tensor list = attr_as_tensor(attr_of(n, *names));
        if (tensor_present(&list) && (!dtype_in(list.dtype, NUMBERS) || (length >= 0 && tensor_count(&list) != length)))
            return false;
    }
    return true;
}

static bool is_below(int64_t index, int64_t count) { return index >= 0 && index < count; }

/* The sets of members come in the order of the branches, and each ends with NaN. */
static bool read_branches(const Node *n, int64_t features, Forest *f) {
    Ints missing = attr_ints(n, "nodes_missing_value_tracks_true");
    int64_t member = 0, members = tensor_present(&f->members) ? tensor_count(&f->members) : 0;
    for (int i = 0; i < f->count; i++) {
        Branch *b = &f->branches[i];
        *b = (Branch){.feature = attr_ints(n, "nodes_featureids").at[i],
                      .mode = tensor_int(attr_tensor(n, "nodes_modes"), i),
                      .split = tensor_real(attr_tensor(n, "nodes_splits"), i),
                      .first_member = member,
                      .missing_is_true = missing.count && missing.at[i],
                      .ends = {attr_ints(n, "nodes_falseleafs").at[i], attr_ints(n, "nodes_trueleafs").at[i]},
                      .next = {attr_ints(n, "nodes_falsenodeids").at[i], attr_ints(n, "nodes_truenodeids").at[i]}};
        while (b->mode == MEMBER && member < members && !isnan(tensor_real(&f->members, member))) member++;
        b->member_count = member - b->first_member;
        member += b->mode == MEMBER;
        for (int answer = 0; answer < 2; answer++)
            if (!is_below(b->next[answer], b->ends[answer] ? f->targets.count : f->count)) return false;
        if (!is_below(b->feature, features) || !is_below(b->mode, MEMBER + 1)) return false;
    }
    return true;
}

static bool read_forest(Ctx *cx, const Node *n, int64_t features, Forest *f) {
    *f = (Forest){.count = attr_ints(n, "nodes_featureids").count,
                  .roots = attr_ints(n, "tree_roots"),
                  .targets = attr_ints(n, "leaf_targetids"),
                  .weights = attr_as_tensor(attr_of(n, "leaf_weights")),
                  .members = attr_as_tensor(attr_of(n, "membership_values"))};
    f->branches = TEMP(cx, Branch, f->count);
    bool fits = lists_have_length(n,
                                  CHOICES("nodes_modes", "nodes_splits", "nodes_trueleafs", "nodes_falseleafs",
                                          "nodes_truenodeids", "nodes_falsenodeids", "nodes_missing_value_tracks_true"),
                                  f->count) &&
                lists_have_length(n, CHOICES("leaf_weights"), f->targets.count) &&
                lists_have_length(n, CHOICES("membership_values"), -1) && read_branches(n, features, f);
    EACH(root, f->roots) fits &= is_below(*root, f->count);
    EACH(target, f->targets) fits &= is_below(*target, attr_int(n, "n_targets"));
    return fits || fail(cx, E_BAD_MODEL, "its lists of nodes and leaves do not fit each other, or the input");
}

static bool answer_of(const Forest *f, const Branch *b, double x) {
    if (isnan(x) && b->missing_is_true) return true;
    switch (b->mode) {
    case AT_MOST: return x <= b->split;
    case BELOW: return x < b->split;
    case AT_LEAST: return x >= b->split;
    case ABOVE: return x > b->split;
    case EQUAL: return x == b->split;
    case NOT_EQUAL: return x != b->split;
    default:
        for (int64_t i = 0; i < b->member_count; i++)
            if (x == tensor_real(&f->members, b->first_member + i)) return true;
        return false;
    }
}

/* -1 if the way goes round in a circle. */
static int64_t find_leaf(const Forest *f, int64_t at, const double *features) {
    for (int depth = 0; depth < f->count; depth++) {
        const Branch *b = &f->branches[at];
        bool answer = answer_of(f, b, features[b->feature]);
        at = b->next[answer];
        if (b->ends[answer]) return at;
    }
    return -1;
}

static bool ensemble_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Forest f;
    if (!read_forest(cx, n, in[0].dims[1], &f)) return false;
    int64_t aggregate = attr_int(n, "aggregate_function"), transform = attr_int(n, "post_transform"),
            width = out[0].dims[1];
    bool *reached = TEMP(cx, bool, width);
    for (int64_t row = 0; row < out[0].dims[0] && in_time(cx); row++) {
        Vec scores = vec_of(&out[0], row * width, width);
        vec_fill(scores, 0);
        memset(reached, 0, width * sizeof *reached);
        EACH(root, f.roots) {
            int64_t leaf = find_leaf(&f, *root, tensor_at(&in[0], row * in[0].dims[1]));
            if (leaf < 0) return fail(cx, E_BAD_MODEL, "one of its trees has a cycle");
            int64_t target = f.targets.at[leaf];
            double weight = tensor_real(&f.weights, leaf), before = vec_get(scores, target);
            bool picks = aggregate >= MINIMUM && reached[target];
            vec_set(scores, target, picks ? (aggregate == MINIMUM ? fmin : fmax)(before, weight) : before + weight);
            reached[target] = true;
        }
        if (aggregate == AVERAGE) vec_scale(scores, 1.0 / f.roots.count);
        if (transform == SOFTMAX) vec_softmax(scores, scores);
        for (int64_t i = 0; i < width && transform == LOGISTIC; i++)
            vec_set(scores, i, 1 / (1 + exp(-vec_get(scores, i))));
    }
    return ok(cx);
}

const OpDef tree_ensemble_ops[] = {
    {.name = "TreeEnsemble",
     .domain = CLASSICAL_ML,
     .since = 5,
     .types = IEEE_FLOATS,
     .attrs =
         ATTR_DEFS(INT_ATTR("aggregate_function", SUM), INT_ATTR("post_transform", AS_IS),
                   OPTIONAL_ATTR("n_targets", INT), REQUIRED_ATTR("tree_roots", INTS),
                   REQUIRED_ATTR("nodes_featureids", INTS), REQUIRED_ATTR("nodes_modes", TENSOR),
                   REQUIRED_ATTR("nodes_splits", TENSOR), REQUIRED_ATTR("nodes_trueleafs", INTS),
                   REQUIRED_ATTR("nodes_truenodeids", INTS), REQUIRED_ATTR("nodes_falseleafs", INTS),
                   REQUIRED_ATTR("nodes_falsenodeids", INTS), OPTIONAL_ATTR("nodes_missing_value_tracks_true", INTS),
                   OPTIONAL_ATTR("nodes_hitrates", TENSOR), OPTIONAL_ATTR("membership_values", TENSOR),
                   REQUIRED_ATTR("leaf_targetids", INTS), REQUIRED_ATTR("leaf_weights", TENSOR)),
     .flags = OP_FLOATS_AS_DOUBLE,
     .shape = ensemble_shape,
     .eval = ensemble_eval},
    {0},
};
