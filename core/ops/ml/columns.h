/* Where a column of a table of features comes from, and what is done to it on the way. A tensor of rank 1 counts as one
 * column, and any other as a row for each place of its first axis. */
#pragma once

#include "core/ops/ml/forest.h"

enum { MOST_COLUMN_STEPS = 6 };

/* A Scaler's `(x - offset) * scale` in float; or with a scale of 0, an Imputer that puts `offset` for NaN. */
typedef struct {
    float offset, scale;
} ColumnStep;

/* No step turns a number into NaN, and each keeps the order of the numbers, or reverses it. */
typedef struct {
    Value *source;
    int64_t column;
    int step_count;
    ColumnStep steps[MOST_COLUMN_STEPS]; /* the last one first */
} Column;

/* -1 if it is not known. */
int64_t column_count(const Value *v);
/* Moves the source back over one node, if it can. `loosely`, it passes Casts and any Imputer too, as if they did
 * nothing. */
bool column_step_back(Ctx *cx, Column *c, bool loosely);
/* Whether that can pass the node, although it is neither OP_EXACT nor OP_VIEW. */
bool node_prepares_columns(const Node *n);
/* As far back as it goes. */
Column column_traced(Ctx *cx, Value *v, int64_t column, bool loosely);
/* What becomes of `x` in the source. */
double column_value(const Column *c, double x);

/* A branch of a tree, as a question about the source of its feature. */
typedef struct {
    const Forest *forest;
    const TreeNode *branch;
    const Column *column;
} Question;

static inline bool answer_to(Question q, double x) {
    return tree_answer(q.forest, q.branch, column_value(q.column, x));
}
/* The two neighbouring numbers of the source's type between which the feature passes the threshold, the lower first. */
void question_edge(Question q, double edge[2]);
/* Whether two questions about one source provably have the same answer for every number, and for NaN. */
bool questions_agree(Question a, Question b);
