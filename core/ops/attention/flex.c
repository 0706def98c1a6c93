#include "core/ops/attention/flex.h"

#include <math.h>

#include "core/ops/delegate.h"
#include "core/ops/expect.h"
#include "core/ops/math/matmul.h"
#include "core/ops/vec.h"

static bool is_modifier(const Attr *attr) {
    const Graph *g = attr_subgraph(attr);
    return g && (same(attr->name, "score_mod") || same(attr->name, "prob_mod")) && g->inputs.count == 1 &&
           g->exit->in_count == 1;
}

bool node_is_staged_attention(const Node *n) {
    if (n->op || !same(n->op_type, "FlexAttention") || !op_find(n->domain, n->op_type, n->opset)) return false;
    EACH(attr, n->attrs) {
        const AttrDef *def = op_attr(&flex_scores_op, attr->name, n->opset);
        if (def ? def->attr.kind != attr->kind : !is_modifier(attr)) return false;
    }
    return n->in_count == 3 && n->in[0] && n->in[1] && n->in[2] && n->out_count == 1;
}

/* `rows` is [batch, heads, queries, _], and `shared` has a head for each run of those. */
static bool heads_fit(Ctx *cx, const Type *rows, const Type *shared, int meeting_axis) {
    Dim group;
    return expect_rank(cx, rows, 4, "each operand") &&
           expect_shape(cx, shared, SHAPE(size_at(rows, 0), ANY_SIZE, ANY_SIZE, ANY_SIZE), "each operand") &&
           expect_multiple(cx, size_at(rows, 1), size_at(shared, 1), &group, "the head count") &&
           expect_size(cx, size_at(shared, meeting_axis), size_at(rows, 3), "the size that is summed over");
}

static void multiply_by_heads(Tensor rows, const Tensor *shared, Tensor result) {
    rows.dims[2] = result.dims[2] = rows.dims[1] / shared->dims[1] * rows.dims[2];
    rows.dims[1] = result.dims[1] = shared->dims[1];
    matmul(&rows, shared, &result);
}

static bool scores_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    DType usual = in[0].dtype == DT_DOUBLE ? DT_DOUBLE : DT_FLOAT;
    out[0] = type_shaped(usual, SHAPE(size_at(&in[0], 0), size_at(&in[0], 1), size_at(&in[0], 2), size_at(&in[1], 2)));
    return heads_fit(cx, &in[0], &in[1], 3) && attr_dtype(cx, n, "softmax_precision", FLOATS, usual, &out[0].dtype);
}

static bool scores_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor keys = {0};
    if (!DELEGATE(cx, n, "Transpose", ATTRS(ints_attr("perm", INTS(0, 1, 3, 2))), &keys, in[1])) return false;
    multiply_by_heads(in[0], &keys, out[0]);
    vec_scale(vec_whole(out), attr_of(n, "scale") ? attr_float(n, "scale") : 1 / sqrt((double)in[0].dims[3]));
    tensor_release(&keys);
    return true;
}

static bool shares_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    return DELEGATE(cx, n, "Softmax", NO_ATTRS, out, in[0]);
}

static bool mix_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] =
        type_shaped(in[2].dtype, SHAPE(size_at(&in[0], 0), size_at(&in[0], 1), size_at(&in[0], 2), size_at(&in[1], 3)));
    return heads_fit(cx, &in[0], &in[1], 2);
}

static bool mix_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    multiply_by_heads(in[0], &in[1], out[0]);
    return true;
}

#define STAGE                                                                                                    \
    .types = FLOATS, .attrs = ATTR_DEFS(OPTIONAL_ATTR("scale", FLOAT), OPTIONAL_ATTR("softmax_precision", INT)), \
    .flags = OP_FLOATS_AS_DOUBLE

const OpDef flex_scores_op = {"FlexAttention", STAGE, .operands = OPERANDS({"Q"}, {"K"}), .shape = scores_shape,
                              .eval = scores_eval};
const OpDef flex_shares_op = {"FlexAttention", STAGE, .shape = shape_of_first, .eval = shares_eval};
const OpDef flex_mix_op = {"FlexAttention", STAGE, .operands = OPERANDS({"shares", FLOATS}, {"V"}, {"Q"}),
                           .shape = mix_shape, .eval = mix_eval};
