/* NegativeLogLikelihoodLoss, and SoftmaxCrossEntropyLoss, which is the same after a LogSoftmax. */
#include <inttypes.h>

#include "core/ops/delegate.h"
#include "core/ops/expect.h"

enum { SCORES, LABELS, WEIGHTS };
typedef enum { EACH_LOSS, SUM, MEAN } Reduction;

static Reduction read_reduction(Ctx *cx, const Node *n) {
    return attr_choice(cx, n, "reduction", CHOICES("none", "sum", "mean"));
}

static bool loss_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Type each = in[SCORES];
    if (!expect_least_rank(cx, &each, 2, "the scores")) return false;
    if (type_has_rank(&each)) {
        memmove(each.dims + 1, each.dims + 2, (each.rank-- - 2) * sizeof(Dim));
        if (!expect_shape(cx, &in[LABELS], (Shape){each.dims, each.rank}, "the labels")) return false;
    }
    out[0] = read_reduction(cx, n) == EACH_LOSS ? each : type_tensor(each.dtype, 0);
    if (n->op->outputs == 2) out[1] = in[SCORES];
    return ok(cx) && expect_shape(cx, &in[WEIGHTS], SHAPE(size_at(&in[SCORES], 1)), "the weights");
}

static bool pick_losses(Ctx *cx, const Node *n, const Tensor *scores, const Tensor in[], Tensor *out) {
    Reduction reduction = read_reduction(cx, n);
    const Attr *ignored = attr_of(n, "ignore_index");
    int64_t classes = scores->dims[1], inner = tensor_span(scores, 2, scores->rank);
    double total = 0, total_weight = 0;
    for (int64_t i = 0, count = tensor_count(&in[LABELS]); i < count; i++) {
        int64_t label = tensor_int(&in[LABELS], i);
        double loss = 0;
        if (!ignored || label != ignored->i) {
            if (label < 0 || label >= classes)
                return fail(cx, E_BAD_DATA, "label %" PRId64 " is outside its %" PRId64 " classes", label, classes);
            double weight = tensor_present(&in[WEIGHTS]) ? tensor_real(&in[WEIGHTS], label) : 1;
            loss = -weight * tensor_real(scores, (i / inner * classes + label) * inner + i % inner);
            total_weight += weight;
        }
        total += loss;
        if (reduction == EACH_LOSS) tensor_set_real(out, i, loss);
    }
    if (reduction != EACH_LOSS) tensor_set_real(out, 0, reduction == MEAN ? total / total_weight : total);
    return true;
}

static bool likelihood_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    return pick_losses(cx, n, &in[SCORES], in, &out[0]);
}

static bool cross_entropy_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    return DELEGATE(cx, n, "LogSoftmax", ATTRS(int_attr("axis", 1)), &out[1], in[SCORES]) &&
           pick_losses(cx, n, &out[1], in, &out[0]);
}

#define LOSS                                                                           \
    .since = 12, .types = IEEE_FLOATS, .flags = OP_HALF_AS_FLOAT, .shape = loss_shape, \
    .attrs = ATTR_DEFS(STRING_ATTR("reduction", "mean"), OPTIONAL_ATTR("ignore_index", INT))

const OpDef loss_ops[] = {
    {.name = "NegativeLogLikelihoodLoss",
     LOSS,
     BFLOAT16_SINCE(22),
     .operands = OPERANDS({"input"}, {"target", INDICES}, {"weight", 0, OPTIONAL}),
     .eval = likelihood_eval},
    {.name = "SoftmaxCrossEntropyLoss",
     LOSS,
     BFLOAT16_SINCE(13),
     .operands = OPERANDS({"scores"}, {"labels", INDICES}, {"weights", 0, OPTIONAL}),
     .outputs = 2,
     .eval = cross_entropy_eval},
    {0},
};
