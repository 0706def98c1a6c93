/* A row of features meets one leaf of each tree, so ordinary trials see little of a forest. Where two differ, each
 * branch is either proved to ask what it asked before, or gets rows that reach it and lie on each side of its
 * threshold. */
#include "core/base/bounds.h"
#include "core/ops/ml/columns.h"
#include "core/verify/verifier.h"

enum { DEEPEST = 256, MOST_TRIALS = 256, ROWS_AT_ONCE = 4096, ELEMENTS_AT_ONCE = 1 << 22, MOST_WALKS = 50000000 };

typedef struct {
    Step *step;
    bool in_result;
    Forest forest;
    Column *columns;    /* for each feature */
    int *parents;       /* twice the parent's place plus the answer that leads here; or ROOT, or ORPHAN */
    double (*edges)[2]; /* of each branch, once it is needed; else zeros */
} Trees;

enum { ROOT = -1, ORPHAN = -2 };

/* The rows of one trial, as they are being filled in. */
typedef struct {
    Verifier *verifier;
    Tensor *inputs; /* or NULL between trials */
    int64_t room, filled, walks;
    int trials;
    int64_t unreached;
} Rows;

static bool trees_read(Ctx *cx, Step *step, bool in_result, Trees *t) {
    *t = (Trees){step, in_result};
    const Forest *f = &t->forest;
    if (!forest_read(cx, step->node, &t->forest)) return false;
    if (f->feature_count > ELEMENTS_AT_ONCE) return fail(cx, E_UNSUPPORTED, "its trees read too many features");
    t->columns = TEMP(cx, Column, f->feature_count);
    t->parents = TEMP(cx, int, f->node_count);
    t->edges = (double(*)[2])TEMP(cx, double, 2 * f->node_count);
    for (int at = 0; at < f->node_count; at++) t->parents[at] = ORPHAN;
    for (int at = 0; at < f->node_count; at++) {
        const TreeNode *node = &f->nodes[at];
        if (node->test == LEAF) continue;
        for (int answer = 0; answer < 2; answer++) t->parents[node->next[answer]] = 2 * at + answer;
        if (!t->columns[node->feature].source)
            t->columns[node->feature] = column_traced(cx, step->node->in[0], node->feature, false);
    }
    for (int tree = 0; tree < f->tree_count; tree++) t->parents[f->roots[tree]] = ROOT;
    return true;
}

static Question question_at(const Trees *t, int at) {
    return (Question){&t->forest, &t->forest.nodes[at], &t->columns[t->forest.nodes[at].feature]};
}

static bool is_same_column(const Column *a, const Column *b) {
    return a->column == b->column && a->source->type.dtype == b->source->type.dtype &&
           column_count(a->source) == column_count(b->source) && a->source->name && b->source->name &&
           same(a->source->name, b->source->name);
}

/* The original's input that holds the column, or -1. */
static int input_of(const Rows *rows, const Trees *t, const Column *c) {
    const Verifier *verifier = rows->verifier;
    Values inputs = (t->in_result ? verifier->result : verifier->original)->graph->inputs;
    for (int i = 0; i < inputs.count && c->column < column_count(c->source); i++)
        if (inputs.at[i] == c->source && !c->source->weight)
            return t->in_result ? verifier->interface.input_sources[i] : i;
    return -1;
}

static void release_rows(Rows *rows) {
    for (int i = 0; rows->inputs && i < rows->verifier->original->graph->inputs.count; i++)
        tensor_release(&rows->inputs[i]);
    rows->inputs = NULL;
    rows->filled = 0;
}

/* Ordinary rows, as many as the model takes. */
static bool begin_rows(Rows *rows) {
    Verifier *verifier = rows->verifier;
    Ctx *cx = verifier->cx;
    Values inputs = verifier->original->graph->inputs;
    if (!verifier->trials.accepted.count || rows->trials == MOST_TRIALS) return false;
    Recipe recipe = verifier->trials.accepted.at[0];
    int64_t width = 1;
    EACH(input, inputs) width += clamped(column_count(*input), 1, ELEMENTS_AT_ONCE);
    Sizes sizes = COPY(cx, recipe.sizes, recipe.shapes->symbols.count);
    for (int i = 0; i < recipe.shapes->symbols.count; i++)
        if (recipe.shapes->symbols.at[i].is_batch && recipe.shapes->symbols.at[i].pinned < 0)
            sizes[i] = clamped(ELEMENTS_AT_ONCE / width, 1, ROWS_AT_ONCE);
    recipe.sizes = sizes;
    recipe.seed = hash_mix(verifier->options->seed, verifier->trials.number);
    rows->trials++;
    rows->inputs = NEW(cx, Tensor, inputs.count);
    rows->room = ROWS_AT_ONCE;
    if (inputs_make(cx, &recipe, rows->inputs)) return true;
    release_rows(rows);
    forgive(cx);
    return false;
}

static void run_rows(Rows *rows) {
    Verifier *verifier = rows->verifier;
    Trial trial = {"rows aimed at the trees' branches",
                   rows->inputs,
                   verifier->options->seed,
                   .runs_freely = true,
                   .is_unusual = true,
                   .is_aimed = true};
    if (rows->filled && !verifier_is_done(verifier) && !trial_run(&verifier->trials, &trial))
        rows->unreached += rows->filled;
    release_rows(rows);
}

/* The answers that lead to a node, the last first. A *turn* is twice a branch's place, plus the answer: 7 is "true" at
 * node 3. */
typedef struct {
    int turns[DEEPEST], count;
} Way;

static bool takes_way(const Trees *t, const Way *way, const Column *column, double x) {
    for (int i = 0; i < way->count; i++) {
        Question q = question_at(t, way->turns[i] / 2);
        if (q.column->source == column->source && q.column->column == column->column &&
            answer_to(q, x) != way->turns[i] % 2)
            return false;
    }
    return true;
}

/* A number for the column that takes the way, as near to the last threshold on it as can be. If any does, one at some
 * threshold's edge does, or NaN. Only a set of members may have others. */
static Truth choose_number(const Trees *t, const Way *way, const Column *column, bool must_be_nan, double *x) {
    Truth otherwise = NO;
    for (int i = 0; i < way->count && !must_be_nan; i++) {
        Question q = question_at(t, way->turns[i] / 2);
        double *edge = t->edges[way->turns[i] / 2];
        if (q.column->source != column->source || q.column->column != column->column) continue;
        if (edge[0] == edge[1]) question_edge(q, edge);
        if (q.branch->test >= EQUAL) otherwise = UNSURE;
        for (int side = 0; side < 2; side++)
            if (takes_way(t, way, column, *x = edge[side])) return YES;
    }
    return dtype_is_float(column->source->type.dtype) && takes_way(t, way, column, *x = NAN) ? YES : otherwise;
}

/* Adds a row that ends with this turn. NO if no row can. */
static Truth add_row(Rows *rows, const Trees *t, int turn, bool by_nan) {
    Way way = {0};
    for (; turn >= 0 && way.count < DEEPEST; turn = t->parents[turn / 2]) way.turns[way.count++] = turn;
    if (turn == ORPHAN) return NO;
    if (turn != ROOT || rows->walks > MOST_WALKS || (!rows->inputs && !begin_rows(rows))) return UNSURE;
    for (int i = way.count - 1; i >= 0; i--) {
        const Column *column = question_at(t, way.turns[i] / 2).column;
        int input = input_of(rows, t, column);
        double x;
        Truth found = input < 0 ? UNSURE : choose_number(t, &way, column, by_nan && i == 0, &x);
        if (found != YES) return found;
        Tensor *table = &rows->inputs[input];
        if (table->kind != KIND_TENSOR || table->rank == 0 ||
            tensor_span(table, 1, table->rank) != column_count(column->source) || rows->filled >= table->dims[0])
            return UNSURE;
        rows->room = smaller(rows->room, table->dims[0]);
        tensor_set_real(table, rows->filled * column_count(column->source) + column->column, x);
    }
    rows->walks += t->forest.tree_count;
    if (++rows->filled == rows->room) run_rows(rows);
    return YES;
}

static void aim_at(Rows *rows, const Trees *t, int at) {
    if (verifier_is_done(rows->verifier) || !in_time(rows->verifier->cx)) return;
    if (t->forest.nodes[at].test == LEAF) {
        rows->unreached += t->parents[at] != ROOT && add_row(rows, t, t->parents[at], false) == UNSURE;
        return;
    }
    bool missed = t->forest.nodes[at].test == MEMBER && t->forest.nodes[at].count > 1;
    for (int answer = 0; answer < 2; answer++) missed |= add_row(rows, t, 2 * at + answer, false) == UNSURE;
    rows->unreached += missed | (add_row(rows, t, 2 * at + answer_to(question_at(t, at), NAN), true) == UNSURE);
}

static bool have_same_labels(const Node *a, const Node *b) {
    EACH(attr, a->attrs) {
        const Attr *theirs = attrs_find(b->attrs, attr->name);
        if (starts_with(attr->name, "classlabels") && !(theirs && attr_equal(attr, theirs))) return false;
    }
    return true;
}

static bool have_same_form(const Trees *one, const Trees *other) {
    const Forest *a = &one->forest, *b = &other->forest;
    if (a->node_count != b->node_count || !have_same_labels(one->step->node, other->step->node)) return false;
    for (int at = 0; at < a->node_count; at++)
        if (one->parents[at] != other->parents[at] || (a->nodes[at].test == LEAF) != (b->nodes[at].test == LEAF) ||
            memcmp(a->nodes[at].next, b->nodes[at].next, sizeof a->nodes->next) != 0)
            return false;
    return true;
}

/* Rewrites further upstream may have given a feature another source. The trials compare values of one name, so the
 * proof can begin at the last that both models have on the feature's way. */
static bool agree_from_shared_value(Ctx *cx, const Trees *one, const Trees *other, int at) {
    Question before = question_at(one, at), after = question_at(other, at);
    Column mine = {one->step->node->in[0], before.branch->feature}, theirs;
    before.column = &mine;
    after.column = &theirs;
    int budget = 64;
    do {
        theirs = (Column){other->step->node->in[0], after.branch->feature};
        do {
            if (is_same_column(&mine, &theirs)) return questions_agree(before, after);
        } while (--budget > 0 && column_step_back(cx, &theirs, false));
    } while (budget > 0 && column_step_back(cx, &mine, false));
    return false;
}

static bool nodes_agree(const Verifier *verifier, const Trees *one, const Trees *other, int at) {
    const TreeNode *a = &one->forest.nodes[at], *b = &other->forest.nodes[at];
    if (a->test != LEAF) {
        Question before = question_at(one, at), after = question_at(other, at);
        if (is_same_column(before.column, after.column)) return questions_agree(before, after);
        return verifier->options->names_trusted && in_time(verifier->cx) &&
               agree_from_shared_value(verifier->cx, one, other, at);
    }
    bool agree = a->count == b->count;
    for (int i = 0; agree && i < a->count; i++) {
        Vote mine = one->forest.votes[a->first + i], theirs = other->forest.votes[b->first + i];
        agree = mine.target == theirs.target && mine.weight == theirs.weight;
    }
    return agree;
}

/* Either step may be NULL. Returns how many branches and leaves differ and were not reached. */
static int64_t compare_trees(Verifier *verifier, Step *original, Step *result) {
    Ctx *cx = verifier->cx;
    Arena mark = temp_mark(cx);
    Rows rows = {verifier};
    Trees sides[2] = {0};
    bool are_read = (!original || trees_read(cx, original, false, &sides[0])) &&
                    (!result || trees_read(cx, result, true, &sides[1]));
    bool correspond = are_read && original && result && have_same_form(&sides[0], &sides[1]);
    for (int at = 0; are_read && at < larger(sides[0].forest.node_count, sides[1].forest.node_count); at++) {
        if (correspond && nodes_agree(verifier, &sides[0], &sides[1], at)) continue;
        for (const Trees *t = sides; t < sides + 2; t++)
            if (at < t->forest.node_count && (correspond || t->forest.nodes[at].test != LEAF)) aim_at(&rows, t, at);
    }
    run_rows(&rows);
    temp_release(cx, mark);
    return forgive(cx) ? rows.unreached + !are_read : 0;
}

static void leave_unchecked(Verifier *verifier, const Step *step, int64_t unreached) {
    if (!unreached) return;
    mark_unchecked(verifier, step,
                   format(verifier->cx,
                          "the models' trees differ, and no input reached %lld of the branches and leaves concerned",
                          (long long)unreached));
}

static Steps forests_of(Ctx *cx, const Program *program) {
    Steps forests = {0};
    EACH(block, program->blocks)
        EACH(step, (*block)->steps)
            if ((*step)->kind == STEP_KERNEL && !(*step)->folded && node_is_forest((*step)->node))
                PUSH(cx, forests, *step);
    return forests;
}

/* The original's forest with the same trees, or else the one that gives a value of the same name, or NULL. */
static Step *counterpart_of(const Pairing *pairing, const Step *step, Steps originals) {
    if (pair_of(pairing, step)->unchanged) return pair_of(pairing, step)->twin;
    EACH(slot, step->writes) {
        const Slot *partner = partner_of(pairing, *slot);
        if (partner && partner->producer && node_is_forest(partner->producer->node)) return partner->producer;
    }
    EACH(original, originals)
        if (steps_alike(*original, step)) return *original;
    return NULL;
}

bool run_forest_trials(Verifier *verifier) {
    Ctx *cx = verifier->cx;
    const Pairing *pairing = &verifier->pairing;
    Steps originals = forests_of(cx, &pairing->original), results = forests_of(cx, &pairing->result);
    bool *is_covered = originals.count ? NEW(cx, bool, pairing->original.step_count) : NULL;
    int64_t *unreached = NEW(cx, int64_t, results.count), of_originals = 0;
    for (int i = 0; i < results.count; i++) {
        Step *original = counterpart_of(pairing, results.at[i], originals);
        if (original && is_covered) is_covered[original->id] = true;
        if (!original || !steps_alike(original, results.at[i]))
            unreached[i] = compare_trees(verifier, original, results.at[i]);
    }
    EACH(original, originals)
        if (is_covered && !is_covered[(*original)->id] && !verifier->options->names_trusted)
            of_originals += compare_trees(verifier, *original, NULL);
    for (int i = 0; i < results.count; i++) leave_unchecked(verifier, results.at[i], unreached[i]);
    EACH(step, pairing->result.main->steps)
        if (step_is_changed(pairing, *step)) leave_unchecked(verifier, *step, of_originals);
    return ok(cx);
}
