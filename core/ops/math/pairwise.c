#include "core/ops/math/pairwise.h"
#include "core/ops/strided.h"

#include "core/base/parallel.h"
#include "core/ops/broadcast.h"

typedef struct {
    PairLoop *loop;
    const Tensor *a, *b, *out;
    Broadcast plan;
} Pairs;

static PairLoop *loop_for(const PairLoops *loops, DType dtype) {
    switch (dtype) {
    case DT_FLOAT: return loops->floats;
    case DT_DOUBLE: return loops->doubles;
    case DT_INT64: return loops->signed_integers;
    case DT_UINT64: return loops->unsigned_integers;
    case DT_BOOL: return loops->bools;
    default: return loops->strings;
    }
}

static void apply_to_part(const void *job, int64_t begin, int64_t end) {
    const Pairs *pairs = job;
    for (BroadcastRun run = broadcast_runs(&pairs->plan, begin, end); broadcast_next(&run);)
        pairs->loop(tensor_at(pairs->out, run.at), tensor_at(pairs->a, run.offset[0]), run.step[0],
                    tensor_at(pairs->b, run.offset[1]), run.step[1], run.count);
}

void pairwise_apply(const PairLoops *loops, const Tensor *a, const Tensor *b, Tensor *out) {
    Pairs pairs = {loop_for(loops, a->dtype), a, b, out,
                   broadcast_plan(tensor_dims(out), 2, (Ints[]){tensor_dims(a), tensor_dims(b)})};
    parallel_for(pairs.plan.count, 2, apply_to_part, &pairs);
}

int64_t trailing_axes(const Node *n, int a_rank, int b_rank) {
    if (n->opset >= 7) return 0;
    if (node_is(n, ONNX_PRelu)) return b_rank == 1 && a_rank > 2 ? a_rank - 2 : 0; /* one slope for each channel */
    if (!attr_of(n, "axis")) return 0;
    int64_t axis = attr_int(n, "axis");
    return axis < -a_rank ? -1 : a_rank - b_rank - (axis < 0 ? axis + a_rank : axis);
}

Tensor aligned_operand(const Node *n, const Tensor in[]) {
    Tensor b = in[1];
    for (int64_t left = trailing_axes(n, in[0].rank, b.rank); left > 0; left--) b.dims[b.rank++] = 1;
    return b;
}

bool aligned_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    if (!type_has_rank(&in[0]) || !type_has_rank(&in[1])) return set_rank(cx, &out[0], RANK_UNKNOWN);
    Type b = in[1];
    int64_t trailing = trailing_axes(n, in[0].rank, b.rank);
    if (trailing < 0) return fail(cx, E_BAD_MODEL, "'axis' leaves no room for %s", type_text(cx, &b));
    while (trailing-- > 0) b.dims[b.rank++] = dim_of(1);
    return broadcast_with(cx, &out[0], &b);
}

bool pairwise_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int count = operand_count(n);
    if (count == 1) {
        tensor_copy_broadcast(&out[0], &in[0]);
        return true;
    }
    Tensor second = aligned_operand(n, in);
    pairwise_apply(n->op->detail, &in[0], &second, &out[0]);
    for (int i = 2; i < count; i++) pairwise_apply(n->op->detail, &out[0], &in[i], &out[0]);
    return true;
}
