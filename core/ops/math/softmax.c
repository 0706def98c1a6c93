#include <math.h>

#include "core/ops/math/schemas.h"
#include "core/ops/vec.h"

static void softmax_row(const void *job, int64_t index, Vec to, Vec x) { vec_softmax(to, x); }

/* The largest element adds 1 to the sum, beside which a small rest would be lost. */
static double sum_without_top(Vec x, double top) {
    double sum = 0;
    for (int64_t i = 0; i < x.count; i++)
        if (vec_get(x, i) != top) sum += exp(vec_get(x, i) - top);
    return sum;
}

static void log_softmax_row(const void *job, int64_t index, Vec to, Vec x) {
    double room[256], top = vec_max(x), sum = 0;
    for (int64_t done = 0; done < x.count; done += COUNT_OF(room)) {
        Vec powers = {room, x.count - done < COUNT_OF(room) ? x.count - done : COUNT_OF(room), x.wide};
        vec_exp_below(powers, vec_part(x, done, powers.count), top);
        sum += vec_sum(powers);
    }
    vec_affine(to, x, top, 1, x.wide && sum < 2 ? -log1p(sum_without_top(x, top)) : -log(sum));
}

static void hardmax_row(const void *job, int64_t index, Vec to, Vec x) {
    int64_t best = 0;
    for (int64_t i = 1; i < x.count; i++)
        if (vec_get(x, i) > vec_get(x, best)) best = i;
    vec_fill(to, 0);
    vec_set(to, best, 1);
}

static bool softmax_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    return !type_has_rank(&in[0]) || wrap_axis(cx, attr_int(n, "axis"), in[0].rank, &(int){0});
}

static bool softmax_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int axis;
    if (!wrap_axis(cx, attr_int(n, "axis"), in[0].rank, &axis)) return false;
    int end = n->opset < 13 ? in[0].rank : axis + 1; /* old opsets flatten everything from the axis on */
    return map_rows(cx, &in[0], axis, end, &out[0], *(RowFunction *const *)n->op->detail, NULL);
}

#define BY_ROWS(function)                                                                                              \
    FLOATS_THEN_BFLOAT16(13), .attrs = ATTR_DEFS(INT_ATTR("axis", 1, .until = 13), INT_ATTR("axis", -1, .since = 13)), \
                              .shape = softmax_shape,                                                                  \
                              LAYOUT_RULE(AXES, .fills_padding = true, .likes_last_axis = true), .eval = softmax_eval, \
                              .detail = (RowFunction *const[]) {                                                       \
        function                                                                                                       \
    }

const OpDef softmax_ops[] = {
    {"Softmax", BY_ROWS(softmax_row), .flags = OP_HALF_AS_FLOAT | OP_POSITIVE,
     .traits = TRAIT_COMPOSITE | TRAIT_UNDERFLOWS},
    {"LogSoftmax", BY_ROWS(log_softmax_row), .flags = OP_HALF_AS_FLOAT, .traits = TRAIT_COMPOSITE},
    {"Hardmax", BY_ROWS(hardmax_row), .flags = OP_HALF_AS_FLOAT | OP_EXACT, .jumps = {.ties = FIRST_OPERAND}},
    {0},
};
