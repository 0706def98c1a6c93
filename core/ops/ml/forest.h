/* The trees of a TreeEnsemble, TreeEnsembleClassifier or TreeEnsembleRegressor node, in one form. */
#pragma once

#include <math.h>

#include "core/ops/op.h"

typedef enum { AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL, NOT_EQUAL, MEMBER, LEAF } TreeTest;

typedef struct {
    double threshold;
    int32_t feature;
    int32_t next[2];      /* by the answer */
    int32_t first, count; /* of a leaf's votes, or of the members of a set */
    uint8_t test;
    bool missing_is_true;
} TreeNode;

typedef struct {
    int64_t target;
    double weight;
} Vote;

/* The older operators' nodes keep their places. TreeEnsemble's leaves follow its branches. */
typedef struct {
    TreeNode *nodes;
    int32_t *roots;
    Vote *votes;
    double *members;
    int node_count, tree_count, vote_count;
    int64_t feature_count, target_count; /* the least that it needs of each */
} Forest;

bool node_is_forest(const Node *n);
/* TEMP memory. Every index is checked, but a tree may still have a cycle. */
bool forest_read(Ctx *cx, const Node *n, Forest *f);

static inline bool tree_answer(const Forest *f, const TreeNode *branch, double x) {
    if (branch->missing_is_true && isnan(x)) return true;
    if (branch->test == AT_MOST) return x <= branch->threshold;
    switch (branch->test) {
    case BELOW: return x < branch->threshold;
    case AT_LEAST: return x >= branch->threshold;
    case ABOVE: return x > branch->threshold;
    case EQUAL: return x == branch->threshold;
    case NOT_EQUAL: return x != branch->threshold;
    default:
        for (int i = 0; i < branch->count; i++)
            if (x == f->members[branch->first + i]) return true;
        return false;
    }
}
