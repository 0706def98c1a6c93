#include <inttypes.h>

#include "core/base/random.h"
#include "core/ops/tensor/common.h"
#include "core/types/poly.h"
#include "tests/unit/unit.h"

enum { SYMBOLS = 3, SIZES = 5, POINTS = SIZES * SIZES * SIZES };

static const int64_t sizes[SIZES] = {0, 1, 2, 3, 8};
static const char *const names[SYMBOLS] = {"a", "b", "c"};

/* An expression, beside what plain integers make of it at each choice of sizes where that does not fail. */
typedef struct {
    Dim dim;
    int64_t values[POINTS];
    bool fails[POINTS];
} Sample;

typedef enum { ADD, SUB, MUL, DIV, FLOOR, CEIL, MOD, MIN, MAX, BROADCAST, NONZERO_OR, OPERATIONS } Operation;

static Dim (*const operations[OPERATIONS])(Ctx *, Dim, Dim) = {dim_add,       dim_sub,       dim_mul,       dim_div,
                                                               dim_floor_div, dim_ceil_div,  dim_mod,       dim_min,
                                                               dim_max,       dim_broadcast, dim_nonzero_or};

static int64_t size_at(int point, int symbol) {
    return sizes[(symbol == 0 ? point : symbol == 1 ? point / SIZES : point / SIZES / SIZES) % SIZES];
}

static bool plain_fails(Operation operation, int64_t a, int64_t b) {
    if (operation == BROADCAST) return a < 0 || b < 0 || (a != b && a != 1 && b != 1);
    return operation >= DIV && operation <= MOD && b == 0;
}

static int64_t plain(Operation operation, int64_t a, int64_t b) {
    switch (operation) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return a / b;
    case FLOOR: return (int64_t)floor((double)a / (double)b);
    case CEIL: return (int64_t)ceil((double)a / (double)b);
    case MOD: return a - b * plain(FLOOR, a, b);
    case MIN: return a < b ? a : b;
    case MAX: return a > b ? a : b;
    case BROADCAST: return a == 1 ? b : a;
    default: return a ? a : b;
    }
}

static Sample random_sample(Random *random, int depth) {
    Sample sample = {0};
    if (depth == 0 || random_below(random, 5) == 0) {
        int symbol = (int)random_below(random, SYMBOLS + 2);
        int64_t number = random_below(random, 9) - 2;
        sample.dim = symbol < SYMBOLS ? dim_named(cx, names[symbol]) : dim_of(number);
        for (int i = 0; i < POINTS; i++) sample.values[i] = symbol < SYMBOLS ? size_at(i, symbol) : number;
        return sample;
    }
    Operation operation = (Operation)random_below(random, OPERATIONS);
    Sample a = random_sample(random, depth - 1), b = random_sample(random, depth - 1);
    sample.dim = operations[operation](cx, a.dim, b.dim);
    for (int i = 0; i < POINTS; i++) {
        sample.fails[i] = a.fails[i] || b.fails[i] || plain_fails(operation, a.values[i], b.values[i]);
        if (!sample.fails[i]) sample.values[i] = plain(operation, a.values[i], b.values[i]);
    }
    return sample;
}

static Dim at_point(Dim d, int point) {
    for (int symbol = 0; symbol < SYMBOLS; symbol++)
        d = dim_substitute(cx, d, dim_atom(dim_named(cx, names[symbol]), ATOM_SYMBOL), dim_of(size_at(point, symbol)));
    return d;
}

static bool agrees(Truth truth, bool fact) { return truth == UNSURE || (truth == YES) == fact; }

START_TEST(expressions_agree_with_plain_integers) {
    Random random = {1};
    int checked = 0;
    for (int trial = 0; trial < 4000; trial++) {
        Sample a = random_sample(&random, 3), b = random_sample(&random, 2);
        Truth equal = dim_equal(a.dim, b.dim), at_most = dim_at_most(cx, a.dim, b.dim);
        for (int i = 0; i < POINTS && !dim_is_unknown(a.dim); i++) {
            if (a.fails[i]) continue;
            int64_t value = a.values[i];
            bool holds = dim_may_be(a.dim, value) && (i % 7 != trial % 7 || dim_is(at_point(a.dim, i), value)) &&
                         (b.fails[i] || (agrees(equal, value == b.values[i]) && agrees(at_most, value <= b.values[i])));
            if (!holds)
                ck_abort_msg("%s is %" PRId64 " at point %d, beside %s", dim_text(cx, a.dim), value, i,
                             dim_text(cx, b.dim));
            checked++;
        }
    }
    ck_assert_int_gt(checked, 100000);
}
END_TEST

#define ASSERT_DIM(d, text) ck_assert_str_eq(dim_text(cx, d), text)

START_TEST(equal_expressions_have_one_spelling) {
    Dim batch = dim_named(cx, "batch"), seq = dim_named(cx, "seq"), one = dim_of(1), two = dim_of(2);
    Dim row = dim_mul(cx, batch, dim_of(768)), longer = dim_add(cx, seq, one), both = dim_broadcast(cx, batch, seq);
    ASSERT_DIM(dim_div(cx, dim_mul(cx, seq, row), row), "seq");
    ASSERT_DIM(dim_div(cx, dim_mul(cx, longer, row), longer), "768*batch");
    ASSERT_DIM(dim_floor_div(cx, dim_floor_div(cx, seq, two), two), "floordiv(seq, 4)");
    ASSERT_DIM(dim_broadcast(cx, seq, both), "broadcast(batch, seq)");
    ASSERT_DIM(dim_broadcast(cx, dim_min(cx, seq, dim_of(512)), seq), "seq");
    ASSERT_DIM(dim_min(cx, dim_floor_div(cx, seq, two), seq), "floordiv(seq, 2)");
    ASSERT_DIM(dim_sub(cx, dim_mul(cx, two, batch), longer), "2*batch - seq - 1");
}
END_TEST

START_TEST(what_outgrows_the_limits_is_unknown) {
    Dim n = dim_named(cx, "n"), power = n, nest = n, sum = n;
    for (int i = 0; i < 200; i++) {
        power = dim_mul(cx, power, n);
        nest = dim_mod(cx, dim_add(cx, nest, n), dim_add(cx, nest, dim_of(2)));
        sum = dim_add(cx, sum, dim_fresh(cx));
    }
    ck_assert(dim_is_unknown(power) && dim_is_unknown(nest) && dim_is_unknown(sum));
    ck_assert(dim_is_unknown(dim_mul(cx, dim_mul(cx, n, dim_of(INT64_MAX)), dim_of(2))));
    ck_assert(dim_is_unknown(dim_div(cx, dim_of(INT64_MIN), dim_of(-1))));
    ck_assert(dim_is_unknown(dim_mod(cx, n, dim_of(0))));
    ck_assert(!dim_same(dim_unknown(), dim_unknown()));
}
END_TEST

static int64_t clamp(int64_t value, int64_t lowest, int64_t highest) {
    value = value < lowest ? lowest : value;
    return value > highest ? highest : value;
}

/* The specification's own steps. */
static int64_t plain_slice_count(int64_t size, int64_t start, int64_t end, int64_t step) {
    int64_t count = 0, last = step > 0 ? size : size - 1;
    end = clamp(end < 0 ? end + size : end, step > 0 ? 0 : -1, last);
    for (int64_t i = clamp(start < 0 ? start + size : start, 0, last); step > 0 ? i < end : i > end; i += step) count++;
    return count;
}

START_TEST(a_symbolic_slice_has_the_size_of_a_plain_one) {
    static const int64_t bounds[] = {INT64_MIN, -9, -3, -1, 0, 1, 2, 9, INT64_MAX - 1}, steps[] = {-2, -1, 1, 3};
    Dim n = dim_named(cx, names[0]);
    for (int i = 0; i < COUNT_OF(bounds) * COUNT_OF(bounds) * COUNT_OF(steps); i++) {
        int64_t step = steps[i % COUNT_OF(steps)], start = bounds[i / COUNT_OF(steps) % COUNT_OF(bounds)];
        int64_t end = bounds[i / COUNT_OF(steps) / COUNT_OF(bounds)];
        Dim count = slice_range(cx, n, dim_of(start), dim_of(end), step).count;
        for (int point = 0; point < SIZES; point++) {
            int64_t wanted = plain_slice_count(sizes[point], start, end, step);
            Dim plain_count = slice_range(cx, dim_of(sizes[point]), dim_of(start), dim_of(end), step).count;
            if (!dim_is(at_point(count, point), wanted) || !dim_is(plain_count, wanted))
                ck_abort_msg("%" PRId64 ":%" PRId64 ":%" PRId64 " of %" PRId64 " is %s", start, end, step, sizes[point],
                             dim_text(cx, count));
        }
    }
}
END_TEST

SUITE(dim, expressions_agree_with_plain_integers, equal_expressions_have_one_spelling,
      what_outgrows_the_limits_is_unknown, a_symbolic_slice_has_the_size_of_a_plain_one)
