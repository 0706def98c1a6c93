#include "core/trials/tables.h"

#include "core/base/bounds.h"
#include "core/ops/ml/categories.h"
#include "core/ops/ml/columns.h"
#include "core/ops/ml/scores.h"

enum { WIDEST_TABLE = 1 << 16, MOST_THRESHOLDS = 256, BRANCHES_SAMPLED = 16384, MOST_TEXTS = 512 };

typedef struct {
    Ctx *cx;
    const Graph *graph;
    Table *tables;
    Map by_input;
} Reading;

/* NULL unless the column is one of an input. */
static TableColumn *column_in_table(Reading *r, const Column *c) {
    Table *table = map_get_by_address(&r->by_input, c->source);
    int64_t width = column_count(c->source);
    if (!table || c->column >= width || width > WIDEST_TABLE) return NULL;
    if (!table->columns) table->columns = NEW(r->cx, TableColumn, table->width = width);
    return &table->columns[c->column];
}

static void read_thresholds(Reading *r, const Node *n) {
    Ctx *cx = r->cx;
    Forest f;
    if (!forest_read(cx, n, &f) || f.feature_count > WIDEST_TABLE) return;
    Column *columns = TEMP(cx, Column, f.feature_count);
    Random random = {0};
    for (int at = 0, gap = 1 + 2 * f.node_count / BRANCHES_SAMPLED; at < f.node_count;
         at += 1 + (int)random_below(&random, gap)) {
        const TreeNode *branch = &f.nodes[at];
        if (branch->test == LEAF) continue;
        Column *column = &columns[branch->feature];
        if (!column->source) *column = column_traced(cx, n->in[0], branch->feature, true);
        TableColumn *wanted = column_in_table(r, column);
        if (!wanted || !dtype_in(column->source->type.dtype, NUMBERS) || wanted->thresholds.count >= MOST_THRESHOLDS)
            continue;
        double edge[2];
        question_edge((Question){&f, branch, column}, edge);
        wanted->may_be_missing |= branch->missing_is_true || !isnan(column_value(column, NAN));
        for (int side = 0; side < 2; side++)
            if (fabs(edge[side]) < 1e30) PUSH(cx, wanted->thresholds, edge[side]);
    }
}

/* Where nodes disagree about a column, one that refuses other categories than its own decides. */
static void read_categories(Reading *r, const Node *n, Tensor known) {
    bool is_closed = attr_of(n, "zeros") && !attr_int(n, "zeros");
    for (int64_t i = 0, width = smaller(column_count(n->in[0]), WIDEST_TABLE); i < width; i++) {
        Column column = column_traced(r->cx, n->in[0], i, true);
        TableColumn *wanted = column_in_table(r, &column);
        if (!wanted || wanted->is_closed || (known.dtype == DT_STRING) != (column.source->type.dtype == DT_STRING))
            continue;
        wanted->categories = COPY(r->cx, &known, 1);
        wanted->is_closed = is_closed;
    }
}

/* Single words, and runs of them as a text has them. */
static const Tensor *texts_from(Ctx *cx, Strs words) {
    Str *texts = NEW(cx, Str, MOST_TEXTS);
    Random random = {0};
    for (int i = 0; i < MOST_TEXTS; i++) {
        Text text = {0};
        for (int64_t left = i % 2 ? 1 : 2 + i % 11, at = 0; left > 0; left--) {
            at = left % 2 && text.size ? (at + 1) % words.count : random_below(&random, words.count);
            text_printf(cx, &text, "%s%.*s", text.size ? " " : "", (int)smaller((int64_t)words.at[at].size, 256),
                        words.at[at].data);
        }
        texts[i] = (Str){text_string(&text), text.size};
    }
    return COPY(cx, (&(Tensor){KIND_TENSOR, DT_STRING, 1, {MOST_TEXTS}, texts}), 1);
}

static void read_words(Reading *r, Strs words) {
    const Tensor *texts = NULL;
    for (int i = 0; i < r->graph->inputs.count; i++) {
        if (r->graph->inputs.at[i]->type.dtype != DT_STRING || r->tables[i].texts) continue;
        r->tables[i].texts = texts = texts ? texts : texts_from(r->cx, words);
    }
}

static void read_node(Reading *r, const Node *n) {
    Tensor known = categories_of(n, n->in[0]->type.dtype),
           keys = given_list(n, CHOICES("string_vocabulary", "int64_vocabulary"));
    Table *own = map_get_by_address(&r->by_input, n->in[0]);
    if (node_is_forest(n)) read_thresholds(r, n);
    if (list_length(&known)) read_categories(r, n, known);
    if (attr_strings(n, "pool_strings").count) read_words(r, attr_strings(n, "pool_strings"));
    if (own && tensor_present(&keys)) own->keys = COPY(r->cx, &keys, 1);
}

Table *input_tables(Ctx *cx, const Graph *g) {
    Reading r = {cx, g, NEW(cx, Table, g->inputs.count)};
    for (int i = 0; i < g->inputs.count; i++) *map_slot_by_address(cx, &r.by_input, g->inputs.at[i]) = &r.tables[i];
    EACH_NODE(n, g) {
        if (!n->op || !(same(n->domain, CLASSICAL_ML) || node_is(n, ONNX_TfIdfVectorizer))) continue;
        Arena mark = temp_mark(cx);
        read_node(&r, n);
        temp_release(cx, mark);
        if (!forgive(cx)) break;
    }
    return r.tables;
}
