#include "core/ops/ml/forest.h"

#include <stdlib.h>

#include "core/base/bounds.h"
#include "core/ops/ml/scores.h"
#include "core/types/convert.h"

bool node_is_forest(const Node *n) {
    return n && n->op && same(n->domain, CLASSICAL_ML) && starts_with(n->op_type, "TreeEnsemble");
}

static bool is_below(int64_t index, int64_t count) { return index >= 0 && index < count; }

/* The first of the lists that is given, as TEMP memory; NULL unless it has so many numbers. */
static double *reals_of(Ctx *cx, const Node *n, const char *const names[], int64_t count) {
    Tensor list = given_list(n, names);
    if (list_length(&list) != count || (count && !dtype_in(list.dtype, NUMBERS))) return NULL;
    double *reals = TEMP(cx, double, count + 1);
    convert(reals, DT_DOUBLE, list.data, list.dtype, count);
    return reals;
}

static bool lists_have_length(const Node *n, const char *const names[], int count) {
    for (; *names; names++)
        if (attr_ints(n, *names).count != count) return false;
    return true;
}

/* What both forms list alike. */
static bool read_branches(const Node *n, const double *thresholds, int count, Forest *f) {
    Ints features = attr_ints(n, "nodes_featureids"), missing = attr_ints(n, "nodes_missing_value_tracks_true");
    for (int i = 0; i < count; i++) {
        TreeNode *node = &f->nodes[i];
        if (node->test == LEAF) continue;
        if (!is_below(features.at[i], INT32_MAX)) return false;
        node->feature = (int32_t)features.at[i];
        node->threshold = thresholds[i];
        node->missing_is_true = i < missing.count && missing.at[i] == 1;
        f->feature_count = larger(f->feature_count, node->feature + 1);
    }
    return true;
}

static bool set_vote(Forest *f, int place, int64_t target, double weight) {
    if (!is_below(target, INT32_MAX)) return false;
    f->votes[place] = (Vote){target, weight};
    f->target_count = larger(f->target_count, target + 1);
    return true;
}

/* The sets of members come in the order of the branches, and each ends with NaN. */
static bool read_newer_form(Ctx *cx, const Node *n, Forest *f) {
    Ints roots = attr_ints(n, "tree_roots"), targets = attr_ints(n, "leaf_targetids");
    Ints next[] = {attr_ints(n, "nodes_falsenodeids"), attr_ints(n, "nodes_truenodeids")};
    Ints ends[] = {attr_ints(n, "nodes_falseleafs"), attr_ints(n, "nodes_trueleafs")};
    Tensor members = attr_as_tensor(attr_of(n, "membership_values"));
    int branches = attr_ints(n, "nodes_featureids").count, member = 0;
    *f = (Forest){TEMP(cx, TreeNode, branches + targets.count),
                  TEMP(cx, int32_t, roots.count),
                  TEMP(cx, Vote, targets.count),
                  reals_of(cx, n, CHOICES("membership_values"), list_length(&members)),
                  branches + targets.count,
                  roots.count,
                  targets.count};
    const double *tests = reals_of(cx, n, CHOICES("nodes_modes"), branches),
                 *thresholds = reals_of(cx, n, CHOICES("nodes_splits"), branches),
                 *weights = reals_of(cx, n, CHOICES("leaf_weights"), targets.count);
    if (!tests || !thresholds || !weights || !f->members ||
        !lists_have_length(n, CHOICES("nodes_trueleafs", "nodes_falseleafs", "nodes_truenodeids", "nodes_falsenodeids"),
                           branches))
        return false;
    for (int i = 0; i < branches; i++) {
        if (!(tests[i] >= AT_MOST && tests[i] <= MEMBER)) return false;
        TreeNode *node = &f->nodes[i];
        *node = (TreeNode){.test = (uint8_t)tests[i], .first = member};
        while (node->test == MEMBER && member < list_length(&members) && !isnan(f->members[member++])) node->count++;
        for (int answer = 0; answer < 2; answer++) {
            if (!is_below(next[answer].at[i], ends[answer].at[i] ? targets.count : branches)) return false;
            node->next[answer] = (int32_t)next[answer].at[i] + (ends[answer].at[i] ? branches : 0);
        }
    }
    for (int i = 0; i < targets.count; i++) {
        f->nodes[branches + i] = (TreeNode){.test = LEAF, .first = i, .count = 1};
        if (!set_vote(f, i, targets.at[i], weights[i])) return false;
    }
    for (int i = 0; i < roots.count; i++) {
        if (!is_below(roots.at[i], branches)) return false;
        f->roots[i] = (int32_t)roots.at[i];
    }
    return read_branches(n, thresholds, branches, f);
}

/* The older form names a node by the number of its tree, and its own number there. */
typedef struct {
    int64_t tree, id;
    int place;
} NodeName;

typedef struct {
    Ctx *cx;
    Ints trees, ids;
    NodeName *sorted; /* made when first needed */
} Directory;

static int by_name(const void *one, const void *other) {
    const NodeName *a = one, *b = other;
    return a->tree != b->tree ? (a->tree > b->tree) - (a->tree < b->tree) : (a->id > b->id) - (a->id < b->id);
}

/* -1 if there is none. Most exporters number the nodes in order, so that one nearby tells the place. */
static int place_of(Directory *d, int64_t tree, int64_t id, int nearby) {
    int64_t guess = (int64_t)((uint64_t)nearby + (uint64_t)id - (uint64_t)d->ids.at[nearby]);
    if (is_below(guess, d->ids.count) && d->trees.at[guess] == tree && d->ids.at[guess] == id) return (int)guess;
    if (!d->sorted) {
        d->sorted = TEMP(d->cx, NodeName, d->ids.count);
        for (int i = 0; i < d->ids.count; i++) d->sorted[i] = (NodeName){d->trees.at[i], d->ids.at[i], i};
        qsort(d->sorted, d->ids.count, sizeof *d->sorted, by_name);
    }
    const NodeName *found = bsearch(&(NodeName){tree, id}, d->sorted, d->ids.count, sizeof *d->sorted, by_name);
    return found ? found->place : -1;
}

static bool read_test(Str mode, uint8_t *test) {
    static const Str names[] = {{"BRANCH_LEQ", 10}, {"BRANCH_LT", 9},   {"BRANCH_GTE", 10},  {"BRANCH_GT", 9},
                                {"BRANCH_EQ", 9},   {"BRANCH_NEQ", 10}, [LEAF] = {"LEAF", 4}};
    for (*test = 0; *test < COUNT_OF(names); ++*test)
        if (names[*test].size == mode.size && mode.size && !memcmp(names[*test].data, mode.data, mode.size))
            return true;
    return false;
}

/* Puts the votes in the order of their leaves. One for a branch counts for nothing. */
static bool read_older_votes(Ctx *cx, const Node *n, Directory *directory, Forest *f) {
    bool classifies = op_attr(n->op, "class_ids", n->opset);
    Ints targets = attr_ints(n, classifies ? "class_ids" : "target_ids"),
         trees = attr_ints(n, classifies ? "class_treeids" : "target_treeids"),
         ids = attr_ints(n, classifies ? "class_nodeids" : "target_nodeids");
    const double *weights = reals_of(
        cx, n, CHOICES("class_weights_as_tensor", "class_weights", "target_weights_as_tensor", "target_weights"),
        targets.count);
    if (!weights || trees.count != targets.count || ids.count != targets.count) return false;
    int *leaves = TEMP(cx, int, targets.count);
    for (int i = 0, root = 0; i < targets.count; i++) {
        if (root + 1 < f->tree_count && directory->trees.at[f->roots[root]] != trees.at[i]) root++;
        leaves[i] = place_of(directory, trees.at[i], ids.at[i], f->roots[root]);
        if (leaves[i] < 0) return false;
        f->nodes[leaves[i]].count++;
    }
    for (TreeNode *node = f->nodes; node < f->nodes + f->node_count; node++) {
        node->first = f->vote_count;
        f->vote_count += node->count;
        node->count = 0;
    }
    f->votes = TEMP(cx, Vote, f->vote_count);
    for (int i = 0; i < targets.count; i++) {
        TreeNode *leaf = &f->nodes[leaves[i]];
        if (!set_vote(f, leaf->first + leaf->count++, targets.at[i], weights[i])) return false;
    }
    return true;
}

/* A tree's first node is its root. */
static bool read_older_form(Ctx *cx, const Node *n, Forest *f) {
    Directory directory = {cx, attr_ints(n, "nodes_treeids"), attr_ints(n, "nodes_nodeids")};
    Ints next[] = {attr_ints(n, "nodes_falsenodeids"), attr_ints(n, "nodes_truenodeids")};
    Strs modes = attr_strings(n, "nodes_modes");
    int count = modes.count;
    const double *thresholds = reals_of(cx, n, CHOICES("nodes_values_as_tensor", "nodes_values"), count);
    *f = (Forest){TEMP(cx, TreeNode, count), TEMP(cx, int32_t, count), .node_count = count};
    if (!count || !thresholds ||
        !lists_have_length(
            n, CHOICES("nodes_treeids", "nodes_nodeids", "nodes_featureids", "nodes_truenodeids", "nodes_falsenodeids"),
            count))
        return false;
    for (int i = 0; i < count; i++) {
        TreeNode *node = &f->nodes[i];
        if (!read_test(modes.at[i], &node->test)) return false;
        if (i == 0 || directory.trees.at[i] != directory.trees.at[i - 1]) f->roots[f->tree_count++] = i;
        for (int answer = 0; answer < 2 && node->test != LEAF; answer++) {
            node->next[answer] = place_of(&directory, directory.trees.at[i], next[answer].at[i], i);
            if (node->next[answer] < 0) return false;
        }
    }
    return read_branches(n, thresholds, count, f) && read_older_votes(cx, n, &directory, f);
}

bool forest_read(Ctx *cx, const Node *n, Forest *f) {
    return (same(n->op_type, "TreeEnsemble") ? read_newer_form : read_older_form)(cx, n, f) ||
           fail(cx, E_BAD_MODEL, "its lists of nodes and leaves do not fit each other");
}
