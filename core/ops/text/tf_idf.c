/* TfIdfVectorizer counts the n-grams of a fixed pool in each row of tokens. */
#include "core/ops/expect.h"
#include "core/ops/order/lexicon.h"

typedef enum { TF, IDF, TF_IDF } Mode;

static Mode read_mode(Ctx *cx, const Node *n) { return attr_choice(cx, n, "mode", CHOICES("TF", "IDF", "TFIDF")); }

static bool tf_idf_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Ints columns = attr_ints(n, "ngram_indexes");
    int64_t width = 0, shortest = attr_int(n, "min_gram_length");
    EACH(column, columns) {
        if (!expect_at_least(cx, dim_of(*column), 0, "an n-gram index")) return false;
        if (*column >= width) width = *column + 1;
    }
    if (attr_of(n, "weights") && attr_floats(n, "weights").count < width)
        return fail(cx, E_BAD_MODEL, "it needs a weight for each column of its result");
    out[0] = in[0];
    out[0].dtype = DT_FLOAT;
    if (in[0].rank > 0) out[0].dims[in[0].rank - 1] = dim_of(width);
    read_mode(cx, n);
    return ok(cx) && (in[0].rank == 1 || expect_rank(cx, &in[0], 2, "the input")) &&
           expect_at_least(cx, dim_of(shortest), 1, "min_gram_length") &&
           expect_at_least(cx, dim_of(attr_int(n, "max_gram_length")), shortest, "max_gram_length") &&
           expect_at_least(cx, dim_of(attr_int(n, "max_skip_count")), 0, "max_skip_count");
}

typedef struct {
    Tensor tokens;
    Phrase *grams; /* numbered by their columns */
    int count, longest;
} Pool;

static bool read_pool(Ctx *cx, const Node *n, DType dtype, Pool *pool) {
    Ints starts = attr_ints(n, "ngram_counts"), columns = attr_ints(n, "ngram_indexes");
    pool->tokens = attr_as_tensor(attr_of(n, dtype == DT_STRING ? "pool_strings" : "pool_int64s"));
    pool->grams = TEMP(cx, Phrase, columns.count);
    pool->longest = starts.count;
    if (!tensor_present(&pool->tokens)) return fail(cx, E_BAD_MODEL, "it has no pool of its input's type");
    for (int length = 1; length <= starts.count; length++) {
        int64_t begin = starts.at[length - 1], end = length < starts.count ? starts.at[length] : pool->tokens.dims[0];
        if (begin < 0 || end < begin || end > pool->tokens.dims[0] || (end - begin) % length != 0 ||
            (end - begin) / length > columns.count - pool->count)
            return fail(cx, E_BAD_MODEL, "ngram_counts does not fit the pool and ngram_indexes");
        for (int64_t first = begin; first < end; first += length, pool->count++)
            pool->grams[pool->count] = (Phrase){&pool->tokens, first, 1, length, columns.at[pool->count]};
    }
    lexicon_sort(pool->grams, pool->count);
    return true;
}

static bool count_grams(Ctx *cx, const Node *n, const Pool *pool, const Tensor *x, int64_t row, float *counts) {
    int64_t size = x->dims[x->rank - 1], longest = attr_int(n, "max_gram_length");
    for (int64_t length = attr_int(n, "min_gram_length"); length <= longest && length <= pool->longest; length++) {
        int64_t widest = length == 1 ? 1 : attr_int(n, "max_skip_count") + 1;
        for (int64_t stride = 1; stride <= widest && (length - 1) * stride < size && in_time(cx); stride++)
            for (int64_t first = 0; first + (length - 1) * stride < size; first++) {
                int64_t column =
                    lexicon_find(pool->grams, pool->count, &(Phrase){x, row * size + first, stride, length});
                if (column >= 0) counts[column]++;
            }
    }
    return ok(cx);
}

static bool tf_idf_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Pool pool = {0};
    Mode mode = read_mode(cx, n);
    Floats weights = attr_floats(n, "weights");
    if (!read_pool(cx, n, in[0].dtype, &pool)) return false;
    int64_t width = out[0].dims[out[0].rank - 1];
    memset(out[0].data, 0, tensor_bytes(&out[0]));
    for (int64_t row = 0; row < tensor_count(&out[0]) / width; row++) {
        float *counts = tensor_at(&out[0], row * width);
        if (!count_grams(cx, n, &pool, &in[0], row, counts)) return false;
        for (int64_t i = 0; i < width && mode != TF; i++)
            counts[i] = (mode == IDF && counts[i] > 1 ? 1 : counts[i]) * (weights.count ? weights.at[i] : 1);
    }
    return true;
}

const OpDef tf_idf_ops[] = {
    {.name = "TfIdfVectorizer",
     .since = 9,
     .types = INDICES | ONLY(STRING),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("mode", STRING), REQUIRED_ATTR("min_gram_length", INT),
                        REQUIRED_ATTR("max_gram_length", INT), REQUIRED_ATTR("max_skip_count", INT),
                        REQUIRED_ATTR("ngram_counts", INTS), REQUIRED_ATTR("ngram_indexes", INTS),
                        OPTIONAL_ATTR("pool_int64s", INTS), OPTIONAL_ATTR("pool_strings", STRINGS),
                        OPTIONAL_ATTR("weights", FLOATS)),
     .shape = tf_idf_shape,
     .eval = tf_idf_eval},
    {0},
};
