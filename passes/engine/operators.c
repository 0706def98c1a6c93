/* An operator in an expression: arithmetic if it can be, else a kernel run on constants, else a new node. */
#include "passes/engine/evaluate.h"

/* Up to this many elements, a kernel works on constants in double. */
enum { MOST_WIDENED_ELEMENTS = 1 << 16 };

typedef struct {
    const OperatorName *name;
    const OpDef *op; /* in the graph's opset if it is there, else the newest; NULL if we do not know it */
    int opset;
    Datums operands;
    Attr *attrs;
    int attr_count;
    bool carries_attrs;
} Call;

bool opset_has(int opset, const char *op_type) {
    const OpDef *op = op_find("", op_type, opset);
    return op && !(op->flags & OP_NONSTANDARD);
}

static const OperatorName *chosen_operator(const Evaluation *ev, const Expr *e) {
    EACH(name, e->operators)
        if (e->slot == NO_SLOT || ev->slots[e->slot].text == name->name) return name;
    return NULL;
}

static AttrKind likely_attr_kind(Datum d) {
    Datum first = d.kind == D_LIST && d.list.count ? d.list.at[0] : d;
    if (first.kind == D_TEXT) return d.kind == D_LIST ? ATTR_STRINGS : ATTR_STRING;
    if (datum_is_integral(d) || d.kind == D_TRUTH) return d.kind == D_LIST ? ATTR_INTS : ATTR_INT;
    int rank = datum_type(d).rank;
    return rank == 0 ? ATTR_FLOAT : rank == 1 ? ATTR_FLOATS : ATTR_TENSOR;
}

static Attr strings_attr_from(Evaluation *ev, const char *name, Datum d) {
    Datums items = list_from(ev, d);
    Str *strings = NEW(ev->cx, Str, items.count);
    for (int i = 0; i < items.count; i++) {
        if (items.at[i].kind != D_TEXT) refuse(ev, "'%s' takes texts", name);
        strings[i] = str_of(items.at[i].kind == D_TEXT ? items.at[i].text : "");
    }
    return (Attr){name, ATTR_STRINGS, .strings = {strings, items.count}};
}

static Attr attr_from(Evaluation *ev, const char *name, AttrKind kind, Datum d) {
    if (kind == ATTR_STRINGS) return strings_attr_from(ev, name, d);
    if (kind == ATTR_STRING && d.kind == D_TEXT) return string_attr(name, d.text);
    if (kind == ATTR_INT && d.kind == D_TRUTH && d.truth.holds != UNSURE) return int_attr(name, d.truth.holds == YES);
    DType dtype = kind == ATTR_INT || kind == ATTR_INTS ? DT_INT64 : DT_FLOAT;
    if (kind == ATTR_TENSOR) dtype = natural_dtype(d) ? natural_dtype(d) : datum_is_integral(d) ? DT_INT64 : DT_FLOAT;
    const Tensor *t = datum_is_constant(d) ? constant_elements(ev, d, dtype) : NULL;
    if (t) t = tensor_small(ev->cx, dtype, tensor_dims(t), t->data, dtype);
    int count = t ? (int)tensor_count(t) : 0;
    if (count == 1 && kind == ATTR_INT) return int_attr(name, tensor_int(t, 0));
    if (count == 1 && kind == ATTR_FLOAT) return float_attr(name, (float)tensor_real(t, 0));
    if (t && kind == ATTR_INTS) return ints_attr(name, (Ints){t->data, count});
    if (t && kind == ATTR_FLOATS) return floats_attr(name, (Floats){t->data, count});
    if (t && kind == ATTR_TENSOR) return tensor_attr(name, t);
    refuse(ev, "'%s' takes a known value of type %s", name, attr_kind_name(kind));
    return (Attr){name};
}

/* A later one takes the place of an earlier one of its name; with `removes`, that one only goes. */
static void set_attr(Call *call, Attr attr, bool removes) {
    int kept = 0;
    for (int i = 0; i < call->attr_count; i++)
        if (!same(call->attrs[i].name, attr.name)) call->attrs[kept++] = call->attrs[i];
    if (!removes) call->attrs[kept++] = attr;
    call->attr_count = kept;
}

static bool is_carried(const Call *call, const Node *owner, const Attr *attr) {
    if (!owner->op) return true;
    if (operand_once_called(owner->op, attr->name)) return false;
    const AttrDef *own = op_attr(owner->op, attr->name, owner->opset);
    bool is_default = own && own->presence == HAS_DEFAULT && attr_equal(attr, &own->attr);
    return !is_default || !call->op || op_attr(call->op, attr->name, call->opset);
}

static void gather_attrs(Evaluation *ev, const Expr *e, Call *call) {
    Datum *given = TEMP(ev->cx, Datum, e->attrs.count);
    int most = e->attrs.count;
    for (int i = 0; i < e->attrs.count; i++) {
        given[i] = evaluate(ev, e->attrs.at[i]->args.at[0]);
        if (given[i].kind == D_ATTRS) most += given[i].attrs.count;
    }
    call->attrs = TEMP(ev->cx, Attr, most);
    for (int i = 0; i < e->attrs.count; i++) {
        if (e->attrs.at[i]->kind != X_SPREAD || given[i].kind == D_NONE) continue;
        if (given[i].kind != D_ATTRS) refuse(ev, "'..' among attributes takes a name that {..name} has bound");
        if (!ok(ev->cx)) return;
        call->carries_attrs = true;
        EACH(attr, given[i].attrs)
            if (is_carried(call, given[i].owner, attr)) set_attr(call, *attr, false);
    }
    for (int i = 0; i < e->attrs.count && ok(ev->cx); i++) {
        if (e->attrs.at[i]->kind != X_PAIR) continue;
        const char *name = e->attrs.at[i]->name;
        const AttrDef *def = call->op ? attr_in_any_opset(call->op, name) : NULL;
        AttrKind kind = def ? def->attr.kind : likely_attr_kind(given[i]);
        bool removes = given[i].kind == D_NONE;
        set_attr(call, removes ? (Attr){name} : attr_from(ev, name, kind, given[i]), removes);
    }
}

/* Another operand that must have the same type, a value of the graph for choice. */
static DType sibling_dtype(const Call *call, DTypeSet types) {
    DType found = DT_UNDEFINED;
    for (int i = 0; i < call->operands.count; i++) {
        Datum sibling = call->operands.at[i];
        if (operand_def(call->op, i)->types != types || !natural_dtype(sibling)) continue;
        if (sibling.kind == D_VALUE) return natural_dtype(sibling);
        if (!found) found = natural_dtype(sibling);
    }
    return found;
}

/* The type that its use needs; DT_UNDEFINED where any will do. */
static DType operand_dtype(const Call *call, int index) {
    Datum d = call->operands.at[index];
    DType own = natural_dtype(d), first = natural_dtype(call->operands.at[0]);
    if (d.kind == D_VALUE) return own;
    if (!call->op) return own ? own : datum_is_integral(d) || !dtype_is_float(first) ? DT_UNDEFINED : first;
    DTypeSet types = operand_def(call->op, index)->types;
    DType sibling = !types || types == INDICES ? sibling_dtype(call, types) : DT_UNDEFINED;
    if (sibling) return sibling;
    types = operand_dtypes(call->op, operand_def(call->op, index), call->opset);
    if (dtype_in(own, types)) return own;
    if (types & FLOATS && dtype_in(first, types)) return first;
    if (types & ONLY(INT64) && (datum_is_integral(d) || !(types & FLOATS))) return DT_INT64;
    return dtype_in(first, types) ? first : (DType)__builtin_ctz(types);
}

/* An attribute that is carried over means what it did in the graph's opset, so the node is left for that to fold. */
static bool can_fold(const Call *call) {
    const OpDef *op = call->name->op;
    if (!op || call->carries_attrs || op->flags & (OP_RANDOM | OP_CONTROL | OP_ALLOCATES)) return false;
    if (opcode_is_among(op->opcode, OPCODES(ONNX_DequantizeLinear, MS_DequantizeLinear, ONNX_Dropout)) ||
        !call->operands.count)
        return false;
    EACH(operand, call->operands)
        if (operand->kind != D_NONE && !datum_is_constant(*operand)) return false;
    return true;
}

static bool works_in_double(const Call *call) {
    if (!dtype_in(DT_DOUBLE, op_types(call->op, NEWEST_OPSET)) || call->op->domain) return false;
    bool rounds = !(call->op->flags & (OP_EXACT | OP_VIEW));
    EACH(operand, call->operands) {
        Type type = datum_type(*operand);
        if (operand->kind != D_NONE && (unsigned)type_length(&type) > MOST_WIDENED_ELEMENTS) return false;
        rounds |= operand->kind == D_CONSTANT && operand->constant->tensor.dtype == DT_DOUBLE;
    }
    return rounds && !(call->op->traits & TRAIT_CASTS) && call->op->opcode != ONNX_BitCast;
}

/* A node of no graph, in the newest opset, that reads the operands as constants. */
static Node *loose_node(Evaluation *ev, const Call *call, int outputs, DType *narrow) {
    Ctx *cx = ev->cx;
    Node *n = TEMP(cx, Node, 1);
    *n = (Node){call->name->type,
                call->name->domain,
                call->name->type,
                "",
                call->op,
                .opset = call->opset,
                .in_count = call->operands.count,
                .out_count = outputs,
                .attrs = {call->attrs, call->attr_count}};
    n->in = TEMP(cx, Value *, n->in_count);
    n->out = TEMP(cx, Value *, outputs);
    for (int i = 0; i < outputs; i++) n->out[i] = TEMP(cx, Value, 1);
    bool widens = works_in_double(call);
    for (int i = 0; i < n->in_count; i++) {
        Datum operand = call->operands.at[i];
        if (operand.kind == D_NONE) continue;
        DType dtype = operand_dtype(call, i);
        if (widens && !operand_def(call->op, i)->types && dtype_is_float(dtype)) {
            if (natural_dtype(operand)) *narrow = natural_dtype(operand);
            dtype = DT_DOUBLE;
        }
        const Tensor *t = constant_elements(ev, operand, dtype);
        if (!t) return NULL;
        n->in[i] = TEMP(cx, Value, 1);
        n->in[i]->type = type_of_tensor(t);
    }
    return node_fits_schema(cx, n) ? n : NULL;
}

static bool stays_small(Evaluation *ev, const Node *n) {
    const Type *out = op_shape(ev->cx, n, operand_types(ev->cx, n));
    if (!out || out->kind != KIND_TENSOR || out->optional || type_length(out) < 0) return false;
    int64_t growth = type_length(out);
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i]) growth -= tensor_count(n->in[i]->type.data);
    return growth * (int64_t)dtype_size(out->dtype) <= (ev->run ? ev->run->policy->fold_limit : DEFAULT_FOLD_LIMIT) ||
           growth <= MAX_ITEMS;
}

typedef enum { FOLDED, LEFT_TO_A_NODE, FOLDING_FAILED } Folding;

static Folding fold(Evaluation *ev, Call call, Datum results[], int count) {
    if (ev->keeps_nodes || !can_fold(&call)) return LEFT_TO_A_NODE;
    call.op = call.name->op;
    call.opset = call.op->domain ? 1 : call.op->until ? call.op->until - 1 : NEWEST_OPSET;
    DType narrow = DT_DOUBLE;
    const Node *n = loose_node(ev, &call, count, &narrow);
    Tensor *outputs = TEMP(ev->cx, Tensor, count);
    if (!n || !stays_small(ev, n) || !node_evaluate(ev->cx, n, outputs))
        return ok(ev->cx) ? LEFT_TO_A_NODE : FOLDING_FAILED;
    for (int i = 0; i < count; i++)
        results[i] = constant_owning(ev, outputs[i], outputs[i].dtype == DT_DOUBLE ? narrow : outputs[i].dtype);
    return FOLDED;
}

static void make_node(Evaluation *ev, const Call *call, const bool wanted[], Datum results[], int count) {
    const OpDef *newest = call->name->op;
    if (newest && !newest->domain && !opset_has(call->opset, newest->name)) {
        if (newest->since > call->opset) ev->too_new = newest;
        refuse(ev, "opset %d has no %s", call->opset, newest->name);
    }
    Values operands = {TEMP(ev->cx, Value *, call->operands.count), call->operands.count};
    for (int i = 0; i < operands.count; i++)
        operands.at[i] = value_from(ev, call->operands.at[i], operand_dtype(call, i));
    while (wanted && count > 1 && !wanted[count - 1]) count--;
    Node *n = build_node(ev->b, call->name->name, operands, (Attrs){call->attrs, call->attr_count}, count);
    for (int i = 0; i < count && n; i++) {
        bool omitted = wanted && !wanted[i] && i > 0 && n->op && n->op->outputs != ANY_OUTPUTS;
        if (omitted) n->out[i]->name = "";
        results[i] = datum_value(omitted ? NULL : n->out[i]);
    }
}

Datums evaluate_operator(Evaluation *ev, const Expr *e, const bool wanted[], int count) {
    Call call = {chosen_operator(ev, e)};
    Datum *results = new_items(ev, count);
    if (!call.name || !results) {
        refuse(ev, "the pattern has not found which operator '%s' is", e->name);
        return (Datums){0};
    }
    for (int i = 0; i < count; i++) results[i] = datum_none();
    call.operands = evaluate_all(ev, e->args);
    if (ok(ev->cx) && count == 1 && call.name->op && !e->attrs.count && !ev->keeps_nodes) {
        results[0] = arithmetic(ev, call.name->op->opcode, call.operands);
        if (results[0].kind != D_UNBOUND) return (Datums){results, 1};
    }
    call.opset = opset_version(*graph_opsets(ev->b->graph), call.name->domain);
    call.op = op_find(call.name->domain, call.name->type, call.opset);
    if (!call.op) call.op = call.name->op;
    gather_attrs(ev, e, &call);
    if (ok(ev->cx) && fold(ev, call, results, count) == LEFT_TO_A_NODE) make_node(ev, &call, wanted, results, count);
    return (Datums){results, ok(ev->cx) ? count : 0};
}
