#include "passes/attention/band.h"

#include "passes/shape/order.h"
#include "passes/shape/ramp.h"
#include "passes/shape/view.h"

enum { DEEPEST = 8 };

/* Query i sees key j if j - i lies from `behind` to `ahead`. An unknown one is no bound. */
typedef struct {
    Ctx *cx;
    const Type *scores;
    Dim behind, ahead;
} Diagonals;

static const Value *before_broadcasts(const Value *v) {
    while (made_by(v, ONNX_Expand) || (view_behind(v) && adds_only_leading_axes(&v->producer->in[0]->type, &v->type)))
        v = v->producer->in[0];
    return v;
}

static bool narrow_by_comparison(Diagonals *d, const Node *n, bool holds) {
    Ctx *cx = d->cx;
    bool is_turned = NODE_IS_ANY(n, ONNX_Greater, ONNX_GreaterOrEqual) == holds;
    bool is_strict = NODE_IS_ANY(n, ONNX_Less, ONNX_Greater) == holds;
    Ramp gap, larger;
    if (!ramp_broadcast_to(cx, n->in[is_turned], d->scores, &gap) ||
        !ramp_broadcast_to(cx, n->in[!is_turned], d->scores, &larger))
        return false;
    ramp_add(cx, &gap, &larger, dim_of(-1));
    Dim offset = dim_add(cx, gap.offset, dim_of(is_strict)); /* offset + steps <= 0 */
    int keys = d->scores->rank - 1;
    for (int axis = 0; axis < keys - 1; axis++)
        if (!dim_is(gap.strides[axis], 0)) return false;
    if (dim_is_unknown(offset) || !dim_is(dim_add(cx, gap.strides[keys], gap.strides[keys - 1]), 0)) return false;
    Dim *bound = dim_is(gap.strides[keys], 1) ? &d->ahead : dim_is(gap.strides[keys], -1) ? &d->behind : NULL;
    if (!bound || !dim_is_unknown(*bound)) return false;
    *bound = bound == &d->ahead ? dim_sub(cx, dim_of(0), offset) : offset;
    return true;
}

/* Keys are shown where `v` is `shows`. */
static bool narrow(Diagonals *d, const Value *v, bool shows, int depth) {
    const Node *n = before_broadcasts(v)->producer;
    if (depth++ == DEEPEST) return false;
    if (node_is(n, ONNX_Not)) return narrow(d, n->in[0], !shows, depth);
    if (node_is(n, shows ? ONNX_And : ONNX_Or))
        return narrow(d, n->in[0], shows, depth) && narrow(d, n->in[1], shows, depth);
    return NODE_IS_ANY(n, ONNX_Less, ONNX_LessOrEqual, ONNX_Greater, ONNX_GreaterOrEqual) &&
           narrow_by_comparison(d, n, shows);
}

static bool is_zero(const Value *v) {
    double number;
    return v->type.data && tensor_is_uniform(v->type.data, &number) && number == 0;
}

static bool shows_diagonal(const Diagonals *d, Dim diagonal) {
    return (dim_is_unknown(d->behind) || dim_at_most(d->cx, d->behind, diagonal) == YES) &&
           (dim_is_unknown(d->ahead) || dim_at_most(d->cx, diagonal, d->ahead) == YES);
}

Band band_of(Ctx *cx, const Value *bias) {
    const Node *choice = made_by(before_broadcasts(bias), ONNX_Where);
    const Type *scores = &bias->type;
    if (!choice || scores->rank < 2 || is_zero(choice->in[1]) == is_zero(choice->in[2])) return BAND_NONE;
    Diagonals d = {cx, scores, dim_unknown(), dim_unknown()};
    Dim past = dim_sub(cx, scores->dims[scores->rank - 1], scores->dims[scores->rank - 2]);
    if (!narrow(&d, choice->in[0], is_zero(choice->in[1]), 0) || dim_lowest(past) < 0) return BAND_NONE;
    if (dim_is_unknown(d.behind) && dim_same(d.ahead, past)) return BAND_CAUSAL;
    return shows_diagonal(&d, past) || shows_diagonal(&d, dim_of(0)) ? BAND_WINDOW : BAND_NONE;
}
