/* Elementwise nodes broadcast by themselves, so those after an Expand can work on its smaller input. The Expand then
 * goes, or moves to the one place that needs the full shape. A ConstantOfShape is an Expand of one number, and a view
 * that adds leading axes of size 1 is an Expand that repeats nothing. */
#include "passes/shape/order.h"
#include "passes/shape/shape.h"
#include "passes/shape/view.h"

enum { LARGEST_REGION = 256 };

typedef struct {
    Rewrite rw;
    Node *expand;
    Map smaller;   /* by value: one that gives it when it is expanded */
    Values shrunk; /* the keys of that map */
    Nodes waiting; /* their elementwise readers */
} Region;

static bool broadcasts_input(const Node *n, int index) {
    if (!n->op || *n->domain || n->opset < OLDEST_OPSET || n->out_count != 1) return false;
    if (node_is(n, ONNX_Expand)) return index == 0;
    /* The others broadcast only towards their first operand, or not at all. */
    bool one_way = NODE_IS_ANY(n, ONNX_PRelu, ONNX_Clip, ONNX_CastLike) ||
                   (n->opset < 8 && n->op->operands && n->op->operands->arity == VARIADIC);
    return node_has_flag(n, OP_ELEMENTWISE) && node_is_pure(n) && (!one_way || (index == 0 && node_is(n, ONNX_Clip)));
}

static bool can_join(const Region *region, const Use *use) {
    return use->node->graph == region->expand->graph && broadcasts_input(use->node, use->index);
}

static void shrink(Region *region, Value *v, Value *smaller) {
    Ctx *cx = region->rw.b.cx;
    *map_slot_by_address(cx, &region->smaller, v) = smaller;
    PUSH(cx, region->shrunk, v);
    EACH_USE(use, v)
        if (can_join(region, use) && region->waiting.count <= LARGEST_REGION) PUSH(cx, region->waiting, use->node);
}

/* The earliest, so that its inputs have been shrunk already. */
static Node *take_waiting(Region *region) {
    Node *first = NULL;
    EACH(n, region->waiting)
        if (!first || (*n)->order < first->order) first = *n;
    int kept = 0;
    EACH(n, region->waiting)
        if (*n != first) region->waiting.at[kept++] = *n;
    region->waiting.count = kept;
    return first;
}

static void rebuild(Region *region, Node *n) {
    Builder *b = &region->rw.b;
    Value **inputs = COPY(b->cx, n->in, n->in_count);
    for (int i = 0; i < n->in_count; i++) {
        Value *smaller = inputs[i] && broadcasts_input(n, i) ? map_get_by_address(&region->smaller, inputs[i]) : NULL;
        if (smaller) inputs[i] = smaller;
    }
    b->before = n;
    const Node *copy = build_node_like(b, n, (Values){inputs, n->in_count});
    if (copy && type_same_shape(&copy->out[0]->type, &n->out[0]->type))
        rewrite_replace(&region->rw, n->out[0], copy->out[0]);
    else if (copy)
        shrink(region, n->out[0], copy->out[0]);
}

static bool needs_full_shape(const Region *region, const Value *v) {
    EACH_USE(use, v)
        if (!can_join(region, use)) return true;
    return v->kept;
}

static Value *unexpanded(Builder *b, const Node *n) {
    if (!node_is(n, ONNX_ConstantOfShape)) return n->in[0];
    const Tensor *value = attr_tensor(n, "value");
    if (!value) return build_scalar(b, DT_FLOAT, 0);
    return constant_new(b->cx, b->graph->model, tensor_small(b->cx, value->dtype, NO_INTS, value->data, value->dtype));
}

static void remove_expand(PassRun *run, Node *n) {
    Region region = {rewrite_at(run, run->pass, n), n};
    Builder *b = &region.rw.b;
    b->folds = false; /* that is for the pass that minds the size of the file */
    shrink(&region, n->out[0], unexpanded(b, n));
    for (int taken = 0; region.waiting.count && ok(b->cx); taken++) {
        if (taken + region.waiting.count > LARGEST_REGION) fail(b->cx, E_LIMIT, "the region is too large");
        rebuild(&region, take_waiting(&region));
    }
    int expands = 0;
    EACH(v, region.shrunk) {
        if (!needs_full_shape(&region, *v)) continue;
        expands++;
        if (*v == n->out[0] || node_is_view(n)) continue;
        b->before = (*v)->producer;
        Value *shape = n->in[node_is(n, ONNX_Expand)];
        rewrite_replace(&region.rw, *v, BUILD(b, ONNX_Expand, map_get_by_address(&region.smaller, *v), shape));
    }
    if (expands > !node_is_view(n) || !region.rw.replacements.count)
        rewrite_abandon(&region.rw);
    else
        rewrite_commit_if_cheaper(&region.rw);
}

/* OpenVINO finds a rotary embedding only if its tables have the four axes of the heads. */
static bool lines_up_rotation_table(const Node *view) {
    return view->out[0]->type.rank == 4 && NODE_IS_ANY(view->in[0]->producer, ONNX_Cos, ONNX_Sin);
}

static bool only_broadcasts(const Node *n) {
    if (node_is_view(n))
        return !lines_up_rotation_table(n) && adds_only_leading_axes(&n->in[0]->type, &n->out[0]->type);
    return node_is(n, ONNX_Expand) || (node_is(n, ONNX_ConstantOfShape) && n->out[0]->type.dtype);
}

bool remove_expands(PassRun *run, Graph *g) {
    EACH_NODE(n, g)
        if (only_broadcasts(n) && ok(run->cx)) remove_expand(run, n);
    return ok(run->cx);
}
