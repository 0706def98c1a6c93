#include "passes/simplify/permuted.h"

bool perm_of(const Node *n, Perm *perm) {
    if (!node_is(n, "Transpose") || n->out[0]->type.rank <= 0) return false;
    const Attr *given = attrs_find(n->attrs, "perm");
    unsigned seen = 0;
    perm->rank = n->out[0]->type.rank;
    if (given && (given->reference || given->ints.count != perm->rank)) return false;
    for (int axis = 0; axis < perm->rank; axis++) {
        int64_t from = perm->at[axis] = given ? given->ints.at[axis] : perm->rank - 1 - axis;
        if (from >= 0 && from < perm->rank) seen |= 1U << from;
    }
    return seen == (1U << perm->rank) - 1;
}

Perm perm_inverse(const Perm *perm) {
    Perm inverse = {.rank = perm->rank};
    for (int axis = 0; axis < perm->rank; axis++) inverse.at[perm->at[axis]] = axis;
    return inverse;
}

Perm perm_then(const Perm *first, const Perm *second) {
    Perm both = {.rank = first->rank};
    for (int axis = 0; axis < both.rank; axis++) both.at[axis] = first->at[second->at[axis]];
    return both;
}

bool perm_is_identity(const Perm *perm) {
    for (int axis = 0; axis < perm->rank; axis++)
        if (perm->at[axis] != axis) return false;
    return true;
}

enum { NO_OPERAND = -1 };

/* How an operator names the axes that it works on. */
typedef struct {
    const char *op_type;
    int axes_operand;     /* NO_OPERAND if it has an `axis` attribute instead */
    int per_axis_operand; /* lists one entry for each of those axes, by default all; 0 for none */
    bool drops_axes;      /* unless it has `keepdims` set */
} AxisUse;

static const AxisUse axis_uses[] = {
    {"ArgMax", NO_OPERAND, .drops_axes = true},
    {"ArgMin", NO_OPERAND, .drops_axes = true},
    {"Concat", NO_OPERAND},
    {"Gather", NO_OPERAND},
    {"Hardmax", NO_OPERAND},
    {"LogSoftmax", NO_OPERAND},
    {"Softmax", NO_OPERAND},
    {"Split", NO_OPERAND},
    {"Pad", 3, .per_axis_operand = 1},
    {"Tile", 2, .per_axis_operand = 1},
    {"Slice", 3},
    {"Squeeze", 1, .drops_axes = true},
    {"Reduce", 1, .drops_axes = true}, /* every operator whose name begins so */
};

static const AxisUse *axis_use_of(const Node *n) {
    const char *op_type = starts_with(n->op_type, "Reduce") ? "Reduce" : n->op_type;
    for (int i = 0; i < COUNT_OF(axis_uses); i++)
        if (same(axis_uses[i].op_type, op_type)) return &axis_uses[i];
    return NULL;
}

static bool is_elementwise(const Node *n) { return node_has_flag(n, OP_ELEMENTWISE) && !node_is(n, "CastLike"); }

bool input_is_permuted(const Node *n, int index) {
    if (!is_elementwise(n)) return index == 0 || node_is(n, "Concat");
    return n->in[index] && type_length(&n->in[index]->type) != 1;
}

typedef struct {
    int64_t at[MAX_RANK];
    int count;
} Axes;

static bool constant_axes(const Value *v, Axes *axes) {
    axes->count = v && v->type.data ? type_length(&v->type) : -1;
    for (int i = 0; i < axes->count && i < MAX_RANK; i++) axes->at[i] = tensor_int(v->type.data, i);
    return axes->count > 0 && axes->count <= MAX_RANK;
}

/* The axes that the node works on, counted from the start; false if they are not known. */
static bool read_axes(Ctx *cx, const Node *n, const AxisUse *use, int rank, Axes *axes) {
    const Value *given = use->axes_operand == NO_OPERAND ? NULL : node_operand(cx, n, use->axes_operand);
    if (use->axes_operand == NO_OPERAND) {
        *axes = (Axes){{attr_int(n, "axis")}, 1};
    } else if (given) {
        if (!constant_axes(given, axes)) return false;
    } else {
        axes->count = node_is(n, "Slice") ? type_length(&node_operand(cx, n, 1)->type) : rank;
        if (axes->count < 0 || axes->count > rank || node_is(n, "Squeeze") || attr_int(n, "noop_with_empty_axes"))
            return false;
        for (int i = 0; i < axes->count; i++) axes->at[i] = i;
    }
    for (int i = 0; i < axes->count; i++) {
        if (axes->at[i] < -rank || axes->at[i] >= rank) return false;
        if (axes->at[i] < 0) axes->at[i] += rank;
    }
    return true;
}

static bool others_stay_in_order(const Perm *perm, const Axes *dropped) {
    int64_t last = -1;
    for (int axis = 0; axis < perm->rank; axis++) {
        bool stays = true;
        for (int i = 0; i < dropped->count; i++) stays &= dropped->at[i] != axis;
        if (stays && perm->at[axis] < last) return false;
        if (stays) last = perm->at[axis];
    }
    return true;
}

/* Before opset 13 these span every axis from theirs on. Since then, runtimes transpose for any axis but the last. */
static bool softmax_may_move(const Node *n, const Perm *perm, int64_t axis) {
    int last = perm->rank - 1;
    return axis == last ? perm->at[axis] == last : n->opset >= 13;
}

static bool ranks_fit(const Node *n, int rank) {
    for (int i = 0; i < n->in_count; i++) {
        const Type *t = input_is_permuted(n, i) ? &n->in[i]->type : NULL;
        if (t && (!type_has_rank(t) || t->kind != KIND_TENSOR || (t->rank != rank && !is_elementwise(n)))) return false;
    }
    return true;
}

Permutability node_permutability(Ctx *cx, const Node *n, const Perm *perm) {
    if (!n->op || *n->domain || n->opset < OLDEST_OPSET || !node_is_pure(n) || !ranks_fit(n, perm->rank))
        return PERMUTES_NOT;
    EACH(attr, n->attrs)
        if (attr->reference) return PERMUTES_NOT;
    if (is_elementwise(n)) return n->out[0]->type.rank == perm->rank ? PERMUTES_THROUGH : PERMUTES_NOT;
    const AxisUse *use = axis_use_of(n);
    Axes axes;
    if (!use || !read_axes(cx, n, use, perm->rank, &axes)) return PERMUTES_NOT;
    if (use->per_axis_operand && !node_operand(cx, n, use->per_axis_operand)->type.data) return PERMUTES_NOT;
    if (strstr(n->op_type, "max") && !softmax_may_move(n, perm, axes.at[0])) return PERMUTES_NOT;
    bool gathers = node_is(n, "Gather");
    if ((use->drops_axes && !attr_int(n, "keepdims")) || (gathers && n->in[1]->type.rank == 0))
        return others_stay_in_order(perm, &axes) ? PERMUTES_AWAY : PERMUTES_NOT;
    return !gathers || n->in[1]->type.rank == 1 ? PERMUTES_THROUGH : PERMUTES_NOT;
}

/* Pad's list holds two entries for each axis: all the beginnings, and then all the ends. */
static Value *permute_list(Builder *b, const Value *list, const Perm *perm) {
    int count = type_length(&list->type);
    int64_t *moved = NEW(b->cx, int64_t, count);
    for (int i = 0; i < count && count % perm->rank == 0; i++)
        moved[i - i % perm->rank + perm->at[i % perm->rank]] = tensor_int(list->type.data, i);
    return build_ints(b, (Ints){moved, count});
}

Node *build_permuted(Builder *b, const Node *n, const Perm *perm, Values inputs) {
    if (is_elementwise(n)) return build_like(b, n, inputs);
    const AxisUse *use = axis_use_of(n);
    Axes axes;
    read_axes(b->cx, n, use, perm->rank, &axes);
    for (int i = 0; i < axes.count; i++) axes.at[i] = perm->at[axes.at[i]];
    Values operands = {0};
    for (int i = 0, count = operand_count(n); i < count; i++) {
        int position = operand_position(n, i);
        PUSH(b->cx, operands,
             position >= 0 && position < inputs.count ? inputs.at[position] : node_operand(b->cx, n, i));
    }
    VEC(Attr) attrs = {0};
    EACH(attr, n->attrs)
        if (!same(attr->name, "axis")) PUSH(b->cx, attrs, *attr);
    if (use->axes_operand == NO_OPERAND) {
        PUSH(b->cx, attrs, int_attr("axis", axes.at[0]));
    } else if (use->per_axis_operand && (use->axes_operand >= operands.count || !operands.at[use->axes_operand])) {
        operands.at[use->per_axis_operand] = permute_list(b, operands.at[use->per_axis_operand], perm);
    } else {
        DType dtype = node_is(n, "Slice") ? operands.at[1]->type.dtype : DT_INT64;
        operands.at[use->axes_operand] = build_cast(b, build_ints(b, (Ints){axes.at, axes.count}), dtype);
    }
    return build_node(b, n->op_type, operands, (Attrs){attrs.at, attrs.count}, n->out_count);
}
