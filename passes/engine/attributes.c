/* A node's attributes as patterns see them: the same whether a default is written out or not. */
#include "passes/engine/match.h"

static Datum reversed_axes(Ctx *cx, int rank) {
    int64_t perm[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) perm[axis] = rank - 1 - axis;
    return datum_of_ints(cx, (Ints){perm, rank});
}

Datum attr_seen(Ctx *cx, const Node *n, const char *name) {
    const Attr *attr = attr_of(n, name);
    if (attr || !n->op) return datum_of_attr(cx, attr);
    if (node_is(n, ONNX_Transpose) && type_has_rank(&n->in[0]->type)) return reversed_axes(cx, n->in[0]->type.rank);
    /* An attribute of other opsets has, as its default, the only behaviour that there is in this one. */
    const AttrDef *def = op_attr(n->op, name, n->opset) ? NULL : attr_in_any_opset(n->op, name);
    return datum_of_attr(cx, def && def->presence == HAS_DEFAULT ? &def->attr : NULL);
}

static bool is_named_by(const Expr *pattern, const char *name) {
    EACH(attr, pattern->attrs)
        if ((*attr)->kind == X_PAIR && same((*attr)->name, name)) return true;
    return false;
}

Attrs attrs_unnamed(Ctx *cx, const Node *n, const Expr *pattern) {
    Attr *rest = TEMP(cx, Attr, n->attrs.count);
    int count = 0;
    EACH(attr, n->attrs)
        if (!is_named_by(pattern, attr->name) && !(n->op && operand_once_called(n->op, attr->name)))
            rest[count++] = *attr;
    return (Attrs){rest, count};
}
