#include "core/ops/ml/columns.h"

#include "core/base/bounds.h"
#include "core/ops/tensor/common.h"

int64_t column_count(const Value *v) {
    const Type *t = &v->type;
    if (t->kind != KIND_TENSOR || t->rank < 1) return -1;
    int64_t count = 1;
    for (int axis = 1; axis < t->rank; axis++)
        if (!dim_is_number(t->dims[axis]) || __builtin_mul_overflow(count, t->dims[axis].number, &count)) return -1;
    return count;
}

static bool is_classical(const Node *n, const char *op_type) {
    return same(n->domain, CLASSICAL_ML) && same(n->op_type, op_type);
}

static float entry_for(Floats list, int64_t column) {
    return list.count == 1 ? list.at[0] : column < list.count ? list.at[column] : NAN;
}

static bool add_step(Column *c, ColumnStep step) {
    if (c->step_count == MOST_COLUMN_STEPS || !isfinite(step.offset) || !isfinite(step.scale)) return false;
    c->steps[c->step_count++] = step;
    return true;
}

static bool passes_arithmetic(const Node *n, Column *c, bool loosely) {
    bool is_float = n->in[0]->type.dtype == DT_FLOAT;
    if (is_classical(n, "Scaler")) {
        ColumnStep step = {entry_for(attr_floats(n, "offset"), c->column),
                           entry_for(attr_floats(n, "scale"), c->column)};
        return (is_float || loosely) && step.scale != 0 && add_step(c, step);
    }
    if (!is_float || !isnan(attr_float(n, "replaced_value_float"))) return loosely;
    return add_step(c, (ColumnStep){entry_for(attr_floats(n, "imputed_value_floats"), c->column)});
}

static bool is_column_axis(const Node *n) { return attr_int(n, "axis") == 1 || attr_int(n, "axis") == -1; }

/* The column of its first input, a matrix, that a node puts in this place; or -1. */
static int64_t picked_column(Ctx *cx, const Node *n, int64_t place) {
    int64_t width = column_count(n->in[0]);
    if (is_classical(n, "ArrayFeatureExtractor") || (node_is(n, ONNX_Gather) && is_column_axis(n))) {
        Dim index = place < INT32_MAX ? type_item(&n->in[1]->type, (int)place) : dim_unknown();
        if (!dim_is_number(index) || width < 0 || index.number >= width) return -1;
        return index.number < 0 && node_is(n, ONNX_Gather) ? index.number + width : index.number;
    }
    if (!node_is(n, ONNX_Slice)) return -1;
    SliceRange ranges[2];
    Arena mark = temp_mark(cx);
    bool is_known = slice_ranges(cx, operand_types(cx, n), ranges) || !forgive(cx);
    temp_release(cx, mark);
    bool keeps_rows = ok(cx) && is_known && ranges[0].step == 1 && dim_same(ranges[0].count, n->in[0]->type.dims[0]);
    return keeps_rows && ranges[1].step && dim_is_number(ranges[1].first)
               ? ranges[1].first.number + place * ranges[1].step
               : -1;
}

static bool passes_join(const Node *n, Column *c) {
    Ints stated = attr_ints(n, "inputdimensions");
    int64_t column = c->column;
    for (int i = 0; i < n->in_count; i++) {
        int64_t width = column_count(n->in[i]);
        if (width < 0 || n->in[i]->type.rank != 2 || (i < stated.count && stated.at[i] != width)) return false;
        if (column < width) {
            c->source = n->in[i];
            c->column = column;
            return true;
        }
        column -= width;
    }
    return false;
}

static bool move_back(Ctx *cx, const Node *n, Column *c, bool loosely) {
    if (is_classical(n, "FeatureVectorizer") || (node_is(n, ONNX_Concat) && is_column_axis(n)))
        return passes_join(n, c);
    int64_t width = column_count(c->source);
    c->source = n->in[0];
    if (node_has_flag(n, OP_VIEW) || node_is(n, ONNX_Cast)) return width > 0 && width == column_count(n->in[0]);
    if (n->in[0]->type.rank != 2) return false;
    if (is_classical(n, "Scaler") || is_classical(n, "Imputer")) return passes_arithmetic(n, c, loosely);
    c->column = picked_column(cx, n, c->column);
    return c->column >= 0;
}

bool column_step_back(Ctx *cx, Column *c, bool loosely) {
    const Node *n = c->source->producer;
    Column earlier = *c;
    if (!n || !n->op || !node_input(n, 0) || node_refers_to_caller(n) || !move_back(cx, n, &earlier, loosely))
        return false;
    if (!loosely && earlier.source->type.dtype != c->source->type.dtype) return false;
    *c = earlier;
    return true;
}

bool node_prepares_columns(const Node *n) {
    return is_classical(n, "Scaler") || is_classical(n, "FeatureVectorizer") || node_is(n, ONNX_Cast);
}

Column column_traced(Ctx *cx, Value *v, int64_t column, bool loosely) {
    enum { MOST_NODES = 32 };
    Column c = {v, column};
    for (int passed = 0; passed < MOST_NODES && column_step_back(cx, &c, loosely);) passed++;
    return c;
}

double column_value(const Column *c, double x) {
    for (int i = c->step_count - 1; i >= 0; i--) {
        ColumnStep step = c->steps[i];
        if (step.scale != 0)
            x = ((float)x - step.offset) * step.scale;
        else if (isnan(x))
            x = step.offset;
    }
    return x;
}

/* Numbers the values of a type in their order, with 0 for zero. */
static int64_t rank_of(DType dtype, double x) {
    if (dtype_is_integer(dtype)) return (int64_t)fmax(-0x1p31, fmin(x, 0x1p31 - 1));
    union {
        double wide;
        float narrow;
        int64_t bits;
    } magnitude = {.bits = 0};
    if (dtype == DT_DOUBLE)
        magnitude.wide = fmin(fabs(x), INFINITY);
    else
        magnitude.narrow = (float)fmin(fabs(x), INFINITY);
    return x < 0 ? -magnitude.bits : magnitude.bits;
}

static double ranked(DType dtype, int64_t rank) {
    if (dtype_is_integer(dtype)) return (double)rank;
    union {
        int64_t bits;
        double wide;
        float narrow;
    } magnitude = {rank < 0 ? -rank : rank};
    return (dtype == DT_DOUBLE ? magnitude.wide : magnitude.narrow) * (rank < 0 ? -1 : 1);
}

static double threshold_of(Question q) {
    return q.branch->test == MEMBER && q.branch->count ? q.forest->members[q.branch->first] : q.branch->threshold;
}

static bool falls_short(Question q, double x) {
    double value = column_value(q.column, x);
    return q.branch->test == AT_MOST || q.branch->test == ABOVE ? value <= q.branch->threshold
                                                                : value < threshold_of(q);
}

void question_edge(Question q, double edge[2]) {
    DType dtype = q.column->source->type.dtype;
    int64_t low = rank_of(dtype, -INFINITY), high = rank_of(dtype, INFINITY);
    if (!q.column->step_count) {
        low = larger(low, rank_of(dtype, threshold_of(q)) - 2);
        high = smaller(high, low + 4);
    }
    bool at_low = falls_short(q, ranked(dtype, low));
    while ((uint64_t)high - (uint64_t)low > 1) {
        int64_t middle = low + (int64_t)(((uint64_t)high - (uint64_t)low) / 2);
        *(falls_short(q, ranked(dtype, middle)) == at_low ? &low : &high) = middle;
    }
    edge[0] = ranked(dtype, low);
    edge[1] = ranked(dtype, high);
}

static bool scale_alike(const Column *a, const Column *b) {
    for (int i = 0, j = 0;; i++, j++) {
        while (i < a->step_count && a->steps[i].scale == 0) i++;
        while (j < b->step_count && b->steps[j].scale == 0) j++;
        if (i == a->step_count || j == b->step_count) return i == a->step_count && j == b->step_count;
        if (a->steps[i].offset != b->steps[j].offset || a->steps[i].scale != b->steps[j].scale) return false;
    }
}

static bool ask_alike(Question a, Question b) {
    const TreeNode *one = a.branch, *other = b.branch;
    if (one->test != other->test || !scale_alike(a.column, b.column)) return false;
    if (one->test != MEMBER) return one->threshold == other->threshold;
    return one->count == other->count &&
           !memcmp(a.forest->members + one->first, b.forest->members + other->first, one->count * sizeof(double));
}

/* The answer to a comparison changes once at most as the number grows. So two agree everywhere if they do at both ends,
 * and on both sides of where one of them changes. */
bool questions_agree(Question a, Question b) {
    if (answer_to(a, NAN) != answer_to(b, NAN)) return false;
    if (ask_alike(a, b)) return true;
    if (a.branch->test > ABOVE || b.branch->test > ABOVE ||
        !dtype_in(b.column->source->type.dtype, ONLY(FLOAT) | ONLY(DOUBLE)))
        return false;
    double probes[] = {0, 0, -INFINITY, INFINITY};
    question_edge(b, probes);
    for (int i = 0; i < COUNT_OF(probes); i++)
        if (answer_to(a, probes[i]) != answer_to(b, probes[i])) return false;
    return true;
}
