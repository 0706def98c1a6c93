/* Bounds on the elements of integer tensors, in terms of sizes. Range(0, n) lies from 0 to n - 1, so `Range(0, n) >= 0`
 * is true everywhere, and `Min(Range(0, n) - n, 0)` is its first operand. An empty tensor keeps to any bounds. */
#include "passes/shape/shape.h"

enum { LONGEST_CONSTANT = 1 << 16 };

typedef struct {
    Dim low, high; /* either may be unknown */
} Bounds;

typedef struct {
    Ctx *cx;
    Map by_value;
} Ranges;

static Bounds unbounded(void) { return (Bounds){dim_unknown(), dim_unknown()}; }

static Bounds either(Ctx *cx, Bounds a, Bounds b) {
    return (Bounds){dim_min(cx, a.low, b.low), dim_max(cx, a.high, b.high)};
}

static Bounds negated(Ctx *cx, Bounds a) {
    return (Bounds){dim_sub(cx, dim_of(0), a.high), dim_sub(cx, dim_of(0), a.low)};
}

static Bounds sum_of(Ctx *cx, Bounds a, Bounds b) {
    return (Bounds){dim_add(cx, a.low, b.low), dim_add(cx, a.high, b.high)};
}

/* One bound from below is enough for a maximum. */
static Bounds larger_of(Ctx *cx, Bounds a, Bounds b) {
    Dim low = dim_is_unknown(a.low) ? b.low : dim_is_unknown(b.low) ? a.low : dim_max(cx, a.low, b.low);
    return (Bounds){low, dim_max(cx, a.high, b.high)};
}

static Bounds bounds_of_contents(Ctx *cx, const Type *t) {
    int length = t->data || t->items ? type_length(t) : 0;
    if (length <= 0 || length > LONGEST_CONSTANT) return unbounded();
    Bounds all = {type_item(t, 0), type_item(t, 0)};
    for (int i = 1; i < length; i++) all = either(cx, all, (Bounds){type_item(t, i), type_item(t, i)});
    return all;
}

static Bounds bounds_of(Ranges *ranges, const Value *v) {
    if (v && v->type.dtype == DT_BOOL) return (Bounds){dim_of(0), dim_of(1)};
    if (!v || !dtype_in(v->type.dtype, INDICES)) return unbounded();
    void **slot = map_slot_by_address(ranges->cx, &ranges->by_value, v);
    if (!*slot) *slot = COPY(ranges->cx, (Bounds[]){bounds_of_contents(ranges->cx, &v->type)}, 1);
    return *(Bounds *)*slot;
}

/* Arithmetic on what has no bound on one side may wrap around. */
static Bounds closed(Bounds a) { return dim_is_unknown(a.low) || dim_is_unknown(a.high) ? unbounded() : a; }

static Bounds bounds_of_result(Ranges *ranges, const Node *n) {
    Ctx *cx = ranges->cx;
    Bounds a = bounds_of(ranges, node_input(n, 0)), b = bounds_of(ranges, node_input(n, 1));
    bool has_two = n->in_count == 2;
    switch (node_opcode(n)) {
    case ONNX_Range:
        return dim_lowest(bounds_of(ranges, n->in[2]).low) > 0 ? (Bounds){a.low, dim_sub(cx, b.high, dim_of(1))}
                                                               : unbounded();
    case ONNX_Add: return closed(sum_of(cx, a, b));
    case ONNX_Sub: return closed(sum_of(cx, a, negated(cx, b)));
    case ONNX_Neg: return closed(negated(cx, a));
    case ONNX_Abs: return closed((Bounds){dim_of(0), larger_of(cx, a, negated(cx, a)).high});
    case ONNX_Mul:
        return dim_lowest(a.low) >= 0 && dim_lowest(b.low) >= 0
                   ? closed((Bounds){dim_mul(cx, a.low, b.low), dim_mul(cx, a.high, b.high)})
                   : unbounded();
    case ONNX_Max: return has_two ? larger_of(cx, a, b) : unbounded();
    case ONNX_Min: return has_two ? negated(cx, larger_of(cx, negated(cx, a), negated(cx, b))) : unbounded();
    case ONNX_Where: return either(cx, b, bounds_of(ranges, n->in[2]));
    case ONNX_Cast: return n->out[0]->type.dtype == DT_INT64 ? a : closed(a);
    case ONNX_Expand:
    case ONNX_Transpose:
    case ONNX_Slice:
    case ONNX_Gather:
    case ONNX_Tile: return a;
    default: return node_has_flag(n, OP_VIEW) ? a : unbounded();
    }
}

/* Whether the bound fits the type at every size. Sizes are below 2^31 wherever the model puts them into 32 bits. */
static bool fits(Dim bound, DType dtype) {
    double at_most = dim_estimate(bound, dtype == DT_INT64 ? 0x1p30 : 0x1p28),
           limit = dtype == DT_INT64 ? 0x1p62 : 0x1p30;
    return dim_is_unknown(bound) || (at_most > -limit && at_most < limit);
}

static void record_result(Ranges *ranges, const Node *n) {
    const Type *t = &n->out[0]->type;
    if (!dtype_in(t->dtype, INDICES) || t->data || t->items) return;
    Bounds bounds = bounds_of_result(ranges, n);
    if (!fits(bounds.low, t->dtype) || !fits(bounds.high, t->dtype)) bounds = unbounded();
    *map_slot_by_address(ranges->cx, &ranges->by_value, n->out[0]) = COPY(ranges->cx, &bounds, 1);
}

static bool never_above(Ctx *cx, Bounds a, Bounds b) { return dim_at_most(cx, a.high, b.low) == YES; }
static bool always_below(Ctx *cx, Bounds a, Bounds b) { return dim_at_most(cx, b.low, a.high) == NO; }

static Truth outcome_of(Ranges *ranges, const Node *n) {
    Ctx *cx = ranges->cx;
    bool is_turned = NODE_IS_ANY(n, ONNX_Greater, ONNX_GreaterOrEqual);
    Bounds a = bounds_of(ranges, n->in[is_turned]), b = bounds_of(ranges, n->in[!is_turned]);
    if (node_is(n, ONNX_Equal)) return always_below(cx, a, b) || always_below(cx, b, a) ? NO : UNSURE;
    if (NODE_IS_ANY(n, ONNX_Less, ONNX_Greater))
        return always_below(cx, a, b) ? YES : never_above(cx, b, a) ? NO : UNSURE;
    return never_above(cx, a, b) ? YES : always_below(cx, b, a) ? NO : UNSURE;
}

/* The result is one truth in the shape of an operand, which the nodes after it can then broadcast by themselves. */
static void settle_comparison(PassRun *run, Ranges *ranges, Node *n) {
    Truth outcome = outcome_of(ranges, n);
    for (int i = 0; i < 2 && outcome != UNSURE; i++) {
        if (!type_same_shape(&n->in[i]->type, &n->out[0]->type)) continue;
        Rewrite rw = rewrite_at(run, run->pass, n);
        rw.b.folds = false;
        Value *truth = build_scalar(&rw.b, DT_BOOL, outcome == YES);
        rewrite_replace(&rw, n->out[0], BUILD(&rw.b, ONNX_Expand, truth, BUILD(&rw.b, ONNX_Shape, n->in[i])));
        rewrite_commit(&rw);
        return;
    }
}

/* The operand that the node always gives, or NULL. */
static Value *unchanged_operand(Ranges *ranges, const Node *n) {
    Ctx *cx = ranges->cx;
    Bounds a = bounds_of(ranges, n->in[0]), b = bounds_of(ranges, node_input(n, 1));
    if (node_is(n, ONNX_Abs)) return dim_lowest(a.low) >= 0 ? n->in[0] : NULL;
    if (n->in_count != 2) return NULL;
    bool takes_larger = node_is(n, ONNX_Max);
    return never_above(cx, a, b) ? n->in[takes_larger] : never_above(cx, b, a) ? n->in[!takes_larger] : NULL;
}

bool settle_by_ranges(PassRun *run, Graph *g) {
    Ranges ranges = {run->cx};
    EACH_NODE(n, g) {
        if (!n->op || *n->domain || n->opset < OLDEST_OPSET || n->out_count != 1 || !ok(run->cx)) continue;
        record_result(&ranges, n);
        const Value *first = node_input(n, 0);
        if (!first || !dtype_in(first->type.dtype, INDICES) || n->out[0]->type.data || !value_is_needed(n->out[0]))
            continue;
        Value *same = NODE_IS_ANY(n, ONNX_Abs, ONNX_Min, ONNX_Max) ? unchanged_operand(&ranges, n) : NULL;
        if (same && type_same_shape(&same->type, &n->out[0]->type))
            rewrite_value(run, run->pass, n->out[0], same);
        else if (node_has_trait(n, TRAIT_COMPARES))
            settle_comparison(run, &ranges, n);
    }
    return ok(run->cx);
}
