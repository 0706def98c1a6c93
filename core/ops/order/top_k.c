#include <stdlib.h>

#include "core/ops/expect.h"
#include "core/ops/order/keys.h"

static bool top_k_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int axis;
    Dim k = type_item(&in[1], 0);
    if (!expect_single(cx, &in[1], "K") || !expect_at_least(cx, k, 0, "K")) return false;
    if (type_has_rank(&in[0])) {
        if (!wrap_axis(cx, attr_int(n, "axis"), in[0].rank, &axis)) return false;
        if (dim_at_most(cx, k, in[0].dims[axis]) == NO)
            return fail(cx, E_BAD_MODEL, "K is %s, but the axis holds only %s", dim_text(cx, k),
                        dim_text(cx, in[0].dims[axis]));
        out[0] = in[0];
        out[0].dims[axis] = k;
    }
    out[1] = out[0];
    out[1].dtype = DT_INT64;
    return true;
}

/* The heap's root is the entry that ranks last. */
static void sift_down(Ranked *heap, int64_t count, int64_t at) {
    Ranked moving = heap[at];
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && by_falling_key(&heap[child + 1], &heap[child]) > 0) child++;
        if (by_falling_key(&heap[child], &moving) < 0) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static void rank_line(const Tensor *x, int64_t first, int64_t stride, int64_t size, uint64_t flip, Ranked *best,
                      int64_t k) {
    for (int64_t i = 0; i < k; i++) best[i] = (Ranked){element_key(x, first + i * stride) ^ flip, i};
    for (int64_t i = k / 2 - 1; i >= 0; i--) sift_down(best, k, i);
    for (int64_t i = k; i < size; i++) {
        uint64_t key = element_key(x, first + i * stride) ^ flip;
        if (key <= best[0].key) continue;
        best[0] = (Ranked){key, i};
        sift_down(best, k, 0);
    }
    qsort(best, k, sizeof *best, by_falling_key);
}

/* `sorted=0` allows any order, so the sorted one will do. */
static bool top_k_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Tensor *x = &in[0];
    int axis;
    if (!wrap_axis(cx, attr_int(n, "axis"), x->rank, &axis)) return false;
    int64_t size = x->dims[axis], k = out[0].dims[axis], inner = tensor_span(x, axis + 1, x->rank);
    uint64_t flip = n->opset < 11 || attr_int(n, "largest") ? 0 : UINT64_MAX;
    Ranked *best = TEMP(cx, Ranked, k);
    for (int64_t line = 0, lines = tensor_count(x) / size; line < lines; line++) {
        int64_t from = line / inner * size * inner + line % inner, to = line / inner * k * inner + line % inner;
        rank_line(x, from, inner, size, flip, best, k);
        for (int64_t i = 0; i < k; i++) {
            memcpy(tensor_at(&out[0], to + i * inner), tensor_at(x, from + best[i].index * inner),
                   dtype_size(x->dtype));
            if (tensor_present(&out[1])) ((int64_t *)out[1].data)[to + i * inner] = best[i].index;
        }
    }
    return true;
}

const OpDef top_k_ops[] = {
    {.name = "TopK",
     .types = IEEE_FLOATS,
     .more_types = {{11, INTEGERS}, {24, ONLY(BFLOAT16)}},
     .operands = OPERANDS({"X"}, {"K", ONLY(INT64), .since = 10, .was = "k"}),
     .attrs = ATTR_DEFS(INT_ATTR("axis", -1), REQUIRED_ATTR("k", INT, .until = 10), INT_ATTR("largest", 1, .since = 11),
                        INT_ATTR("sorted", 1, .since = 11)),
     .outputs = 2,
     .flags = OP_EXACT,
     .jumps = {.ties = FIRST_OPERAND},
     .shape = top_k_shape,
     .eval = top_k_eval},
    {0},
};
