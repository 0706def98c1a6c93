/* What the operator table can tell about a rule before it meets a model. */
#include "passes/engine/syntax.h"

OperatorName operator_named(Ctx *cx, const Source *source, const Expr *e) {
    const char *dot = strrchr(e->name, '.');
    OperatorName name = {e->name, dot ? str_copy(cx, (Str){e->name, dot - e->name}) : "", dot ? dot + 1 : e->name};
    if (same(name.domain, "ai.onnx")) name = (OperatorName){name.type, "", name.type};
    name.op = op_named(name.domain, name.type);
    if (name.op || *name.domain) return name;
    int count;
    const OpDef *const *all = op_list(&count);
    Names known = {0};
    for (int i = 0; i < count; i++)
        PUSH(cx, known, all[i]->domain ? format(cx, "%s.%s", all[i]->domain, all[i]->name) : all[i]->name);
    source_fail(cx, source, e->begin, "there is no operator '%s'%s", e->name, did_you_mean(cx, e->name, known));
    return name;
}

static const char *operands_text(Ctx *cx, const OpDef *op) {
    Names names = {0};
    for (const Operand *operand = op_operands(op); operand->name; operand++)
        PUSH(cx, names,
             format(cx, "%s%s%s", operand->arity == VARIADIC ? ".." : "", operand->name,
                    operand->arity == OPTIONAL ? "?" : ""));
    return format(cx, "%s(%s)", op->name, names_join(cx, names, ", "));
}

static bool check_inputs(Ctx *cx, const Source *source, const Expr *e, const OpDef *op) {
    int given = 0, least = 0, most = 0;
    bool spreads = false, variadic = false;
    EACH(arg, e->args) {
        spreads |= (*arg)->kind == X_SPREAD;
        bool is_text = (*arg)->kind == X_LITERAL && (*arg)->literal.kind == D_TEXT;
        if (is_text && !dtype_in(DT_STRING, op_types(op, NEWEST_OPSET)))
            return source_fail(cx, source, (*arg)->begin, "%s takes tensors and numbers, and this is neither",
                               op->name);
        given += (*arg)->kind != X_SPREAD;
    }
    for (const Operand *operand = op_operands(op); operand->name; operand++) {
        most++;
        if (operand->arity == REQUIRED) least = most;
        variadic |= operand->arity == VARIADIC;
    }
    bool has_older_entry = op->since > 1 && op_find(op->domain ? op->domain : "", op->name, op->since - 1);
    if (((given >= least || spreads) && (given <= most || variadic)) || has_older_entry) return true;
    return source_fail(cx, source, e->begin, "%d inputs do not fit %s", given, operands_text(cx, op));
}

static bool literal_fits(const Expr *e, AttrKind kind) {
    if (e->kind == X_LIST) return kind >= ATTR_INTS || kind == ATTR_TENSOR;
    if (e->kind != X_LITERAL || e->literal.kind == D_NONE) return true;
    if (e->literal.kind == D_TEXT) return kind == ATTR_STRING;
    return kind == ATTR_FLOAT || kind == ATTR_TENSOR || (kind == ATTR_INT && e->literal.kind == D_INTEGER);
}

static bool check_attribute(Ctx *cx, const Source *source, const Expr *attr, const OpDef *op) {
    if (operand_once_called(op, attr->name))
        return source_fail(cx, source, attr->begin, "rules give '%s' as an input in every opset: %s", attr->name,
                           operands_text(cx, op));
    const AttrDef *def = attr_in_any_opset(op, attr->name);
    if (def)
        return literal_fits(attr->args.at[0], def->attr.kind) ||
               source_fail(cx, source, attr->args.at[0]->begin, "'%s' is of type %s", attr->name,
                           attr_kind_name(def->attr.kind));
    Names known = {0};
    for (def = op->attrs; def && def->attr.name; def++) PUSH(cx, known, def->attr.name);
    return source_fail(cx, source, attr->begin, "%s has no attribute '%s'%s", op->name, attr->name,
                       did_you_mean(cx, attr->name, known));
}

bool check_operator(Ctx *cx, const Source *source, const Expr *e) {
    for (int i = 0; i < e->attrs.count; i++)
        for (int j = 0; j < i; j++)
            if (e->attrs.at[i]->name && e->attrs.at[j]->name && same(e->attrs.at[i]->name, e->attrs.at[j]->name))
                return source_fail(cx, source, e->attrs.at[i]->begin, "'%s' is given twice", e->attrs.at[i]->name);
    EACH(name, e->operators) {
        if (!name->op) continue;
        check_inputs(cx, source, e, name->op);
        EACH(attr, e->attrs)
            if ((*attr)->kind == X_PAIR) check_attribute(cx, source, *attr, name->op);
    }
    return ok(cx);
}
