#include "core/ops/attention/attend.h"

#include <math.h>

#include "core/base/bounds.h"
#include "core/base/parallel.h"
#include "core/ops/delegate.h"
#include "core/ops/expect.h"
#include "core/ops/matrix.h"
#include "core/types/convert.h"

/* Queries are taken this many at a time, so that their scores stay in the cache. */
enum { BAND = 192 };

typedef struct {
    const Attention *a;
    const Tensor *y;
    Tensor room; /* [workers, BAND, keys] */
    int64_t bands;
} Work;

/* The query that a row of scores belongs to. */
typedef struct {
    int64_t batch, head, query;
} Place;

static Span visible_keys(const Attention *a, Place at) {
    Span keys = {0, a->k.dims[2]};
    if (a->key_counts) keys.end = clamped(a->key_counts[at.batch], 0, keys.end);
    if (!a->first_query_places) return keys;
    int64_t after = a->first_query_places[at.batch] + at.query + 1;
    if (a->lookahead >= 0) keys.end = clamped(after + a->lookahead, 0, keys.end);
    if (a->window > 0) keys.begin = clamped(after - a->window, 0, keys.end);
    return keys;
}

static Vec row_at(const Tensor *t, Place at) {
    int64_t row = (at.batch % t->dims[0] * t->dims[1] + at.head % t->dims[1]) * t->dims[2] + at.query % t->dims[2];
    return vec_of(t, row * t->dims[3], t->dims[3]);
}

static void report_scores(const Attention *a, ScoreStage stage, Place at, Vec row) {
    if (a->stage == stage && a->scores && tensor_present(a->scores))
        convert(row_at(a->scores, at).at, a->scores->dtype, row.at, a->q.dtype, row.count);
}

static void mask_scores(const Attention *a, Place at, Vec row) {
    Span keys = visible_keys(a, at);
    for (const Tensor *bias = a->biases; bias < a->biases + COUNT_OF(a->biases); bias++) {
        if (!tensor_present(bias)) continue;
        vec_add_scaled(vec_part(row, 0, bias->dims[3]), row_at(bias, at), 1);
        if (keys.end > bias->dims[3]) keys.end = bias->dims[3];
    }
    vec_fill(vec_part(row, 0, keys.begin), -INFINITY);
    vec_fill(vec_part(row, keys.end, row.count - keys.end), -INFINITY);
}

/* The masks decide this, whatever the scores are. */
static bool sees_no_key(const Attention *a, Place at) {
    Span keys = visible_keys(a, at);
    if (!tensor_present(&a->biases[0])) return keys.begin == keys.end;
    Vec bias = row_at(&a->biases[0], at);
    for (int64_t key = keys.begin; key < keys.end && key < bias.count; key++)
        if (vec_get(bias, key) != -INFINITY) return false;
    return true;
}

static void weigh_keys(const Attention *a, Place at, Vec row) {
    vec_scale(row, a->scale);
    report_scores(a, SCORES_SCALED, at, row);
    for (int64_t i = 0; i < row.count && a->softcap > 0; i++)
        vec_set(row, i, a->softcap * tanh(vec_get(row, i) / a->softcap));
    report_scores(a, SCORES_CAPPED, at, row);
    mask_scores(a, at, row);
    report_scores(a, SCORES_MASKED, at, row);
    if (a->zeroes_hidden_rows && sees_no_key(a, at)) {
        vec_fill(row, 0);
    } else if (a->sinks) {
        double top = fmax(vec_max(row), a->sinks[at.head]);
        vec_exp_below(row, row, top);
        vec_scale(row, 1 / (vec_sum(row) + exp(a->sinks[at.head] - top)));
    } else {
        vec_softmax(row, row);
    }
    report_scores(a, SCORES_AFTER_SOFTMAX, at, row);
}

static void attend_band(const Work *work, Place first, Vec scores) {
    const Attention *a = work->a;
    int64_t heads = a->q.dims[1], queries = a->q.dims[2], keys = a->k.dims[2], size = a->q.dims[3],
            value_size = a->v.dims[3];
    int64_t rows = clamped(queries - first.query, 0, BAND);
    int64_t kv_head = first.batch * a->k.dims[1] + first.head / (heads / a->k.dims[1]);
    matrix_multiply(&(Product){a->q.dtype, rows, keys, size, .a = {row_at(&a->q, first).at, size},
                               .b = {tensor_at(&a->k, kv_head * keys * size), size, true}, .c = scores.at,
                               .c_stride = keys});
    for (int64_t i = 0; i < rows; i++)
        weigh_keys(a, (Place){first.batch, first.head, first.query + i}, vec_part(scores, i * keys, keys));
    bool packed = work->y->rank == 3;
    int64_t row = packed ? (first.batch * queries + first.query) * heads + first.head
                         : (first.batch * heads + first.head) * queries + first.query;
    matrix_multiply(&(Product){a->q.dtype, rows, value_size, keys, .a = {scores.at, keys},
                               .b = {tensor_at(&a->v, kv_head * keys * value_size), value_size},
                               .c = tensor_at(work->y, row * value_size),
                               .c_stride = (packed ? heads : 1) * value_size});
}

static void run_workers(const void *job, int64_t begin, int64_t end) {
    const Work *work = job;
    int64_t heads = work->a->q.dims[1], tasks = work->a->q.dims[0] * heads * work->bands,
            room = tensor_span(&work->room, 1, 3);
    for (int64_t worker = begin; worker < end; worker++)
        for (int64_t task = worker; task < tasks; task += work->room.dims[0]) {
            Place first = {task / work->bands / heads, task / work->bands % heads, task % work->bands * BAND};
            attend_band(work, first, vec_of(&work->room, worker * room, room));
        }
}

bool attend(Ctx *cx, const Attention *a, const Tensor *y) {
    int64_t queries = a->q.dims[2], keys = a->k.dims[2], workers = parallel_threads();
    if (keys == 0) vec_fill(vec_whole(y), 0);
    if (keys == 0 || tensor_span(&a->q, 0, 3) == 0) return true;
    Work work = {a, y, .bands = (queries + BAND - 1) / BAND};
    if (!tensor_alloc(cx, &work.room, a->q.dtype, INTS(workers, clamped(queries, 0, BAND), keys))) return false;
    double cost = 4.0 * (double)tensor_count(&a->q) * (double)keys / (double)workers;
    parallel_for(workers, (int64_t)fmin(cost, INT32_MAX), run_workers, &work);
    tensor_release(&work.room);
    return true;
}

void attention_release(Attention *a) {
    Tensor *held[] = {&a->q, &a->k, &a->v, &a->biases[0], &a->biases[1]};
    for (int i = 0; i < COUNT_OF(held); i++) tensor_release(held[i]);
}

bool split_heads(Ctx *cx, const Tensor *x, const Tensor *bias, int64_t first, int64_t heads, int64_t size,
                 Tensor *out) {
    if (x->rank == 4) {
        *out = tensor_share(x);
        return true;
    }
    int64_t positions = x->dims[1];
    if (!tensor_alloc(cx, out, x->dtype, INTS(x->dims[0], heads, positions, size))) return false;
    for (int64_t row = 0, rows = size ? tensor_span(out, 0, 3) : 0; row < rows; row++) {
        int64_t column = first + row / positions % heads * size;
        int64_t source_row = row / positions / heads * positions + row % positions;
        memcpy(tensor_at(out, row * size), tensor_at(x, source_row * x->dims[2] + column), size * dtype_size(x->dtype));
        if (bias && tensor_present(bias)) vec_add_scaled(vec_of(out, row * size, size), vec_of(bias, column, size), 1);
    }
    return true;
}

bool prepend_past(Ctx *cx, const Node *n, const Tensor *past, Tensor *t) {
    return !tensor_present(past) || DELEGATE(cx, n, "Concat", ATTRS(int_attr("axis", 2)), t, *past, *t);
}

bool take_bias(Ctx *cx, const Tensor *bias, DType dtype, Tensor *out) {
    if (!tensor_present(bias)) return true;
    if (!tensor_cast(cx, bias, dtype, out)) return false;
    out->rank = 4;
    for (int axis = 0, added = 4 - bias->rank; axis < 4; axis++)
        out->dims[axis] = axis < added ? 1 : bias->dims[axis - added];
    return true;
}

const int64_t *same_for_each(Ctx *cx, int64_t batch, int64_t value) {
    int64_t *list = TEMP(cx, int64_t, batch);
    for (int64_t i = 0; i < batch; i++) list[i] = value;
    return list;
}

void fill_output(const Tensor *output, const Tensor *from) {
    if (tensor_present(output)) convert(output->data, output->dtype, from->data, from->dtype, tensor_count(output));
}

bool attention_sizes_fit(Ctx *cx, const AttentionSizes *sizes, const Type *bias) {
    Dim group;
    if (!expect_at_least(cx, sizes->heads, 1, "the head count") ||
        !expect_at_least(cx, sizes->head_size, 1, "the head size") ||
        !expect_multiple(cx, sizes->heads, sizes->kv_heads, &group, "the head count"))
        return false;
    const Dim wanted[] = {sizes->queries, sizes->heads, sizes->batch};
    bool fits = bias->rank <= 4 && dim_at_most(cx, size_at(bias, -1), sizes->keys) != NO;
    for (int i = 0; i < COUNT_OF(wanted); i++) {
        Dim size = size_at(bias, -2 - i);
        fits &= dim_equal(size, dim_of(1)) != NO || dim_equal(size, wanted[i]) != NO;
    }
    Type scores = type_shaped(bias->dtype, SHAPE(sizes->batch, sizes->heads, sizes->queries, sizes->keys));
    return fits ||
           fail(cx, E_BAD_MODEL, "the mask %s does not fit the scores %s", type_text(cx, bias), type_text(cx, &scores));
}

Dim attention_flop_count(Ctx *cx, const AttentionSizes *sizes) {
    Dim depth = dim_add(cx, sizes->head_size, sizes->value_size);
    Type work = type_shaped(DT_FLOAT, SHAPE(dim_of(2), sizes->batch, sizes->heads, sizes->queries, sizes->keys, depth));
    return type_count(cx, &work);
}
