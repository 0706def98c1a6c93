#include "core/ops/op.h"

const Operand *op_operands(const OpDef *op) {
    static const Operand one_input[] = {{"input"}, {0}};
    return op->operands ? op->operands : one_input;
}

DTypeSet op_types(const OpDef *op, int opset) {
    DTypeSet types = op->types;
    for (int i = 0; i < COUNT_OF(op->more_types); i++)
        if (opset >= op->more_types[i].since) types |= op->more_types[i].types;
    return types;
}

DTypeSet operand_dtypes(const OpDef *op, const Operand *operand, int opset) {
    if (!operand->types) return op_types(op, opset);
    return operand->types | (opset >= operand->more_types.since ? operand->more_types.types : 0);
}

static bool exists_at(const AttrDef *def, int opset) {
    return opset >= def->since && (!def->until || opset < def->until);
}

const AttrDef *op_attr(const OpDef *op, const char *name, int opset) {
    for (const AttrDef *def = op->attrs; def && def->attr.name; def++)
        if (exists_at(def, opset) && same(def->attr.name, name)) return def;
    return NULL;
}

const AttrDef *attr_in_any_opset(const OpDef *op, const char *name) {
    const AttrDef *def = op_attr(op, name, NEWEST_OPSET);
    for (int opset = NEWEST_OPSET - 1; opset > 0 && !def; opset--) {
        const OpDef *then = op_find(op->domain ? op->domain : "", op->name, opset);
        if (then) def = op_attr(then, name, opset);
    }
    return def;
}

const Operand *operand_once_called(const OpDef *op, const char *name) {
    for (const Operand *operand = op_operands(op); operand->name; operand++)
        if (operand->was && same(operand->was, name)) return operand;
    return NULL;
}

/* ONNX Runtime's operators gain inputs and outputs from release to release, and all stay at version 1. */
static ErrorCode surplus_code(const Node *n) { return same(n->domain, MICROSOFT) ? E_UNSUPPORTED : E_BAD_MODEL; }

static bool inputs_fit(Ctx *cx, const Node *n) {
    int position = 0;
    for (const Operand *operand = op_operands(n->op); operand->name; operand++) {
        if (n->opset < operand->since) continue;
        if (operand->arity == REQUIRED && !node_input(n, position))
            return fail(cx, E_BAD_MODEL, "its input '%s' is missing", operand->name);
        if (operand->arity != VARIADIC) {
            position++;
            continue;
        }
        if (n->in_count == 0) return fail(cx, E_BAD_MODEL, "it needs at least one input");
        for (; position < n->in_count; position++)
            if (!n->in[position]) return fail(cx, E_BAD_MODEL, "its input %d is missing", position);
    }
    for (int extra = position; extra < n->in_count; extra++)
        if (n->in[extra])
            return fail(cx, surplus_code(n), "it has %d inputs, and opset %d allows %d", n->in_count, n->opset,
                        position);
    return true;
}

static bool attrs_fit(Ctx *cx, const Node *n) {
    EACH(attr, n->attrs) {
        const AttrDef *def = op_attr(n->op, attr->name, n->opset);
        if (!def) return fail(cx, E_UNSUPPORTED, "opset %d gives it no attribute '%s'", n->opset, attr->name);
        if (attr->kind != def->attr.kind)
            return fail(cx, E_BAD_MODEL, "its attribute '%s' must be of type %s, not %s", attr->name,
                        attr_kind_name(def->attr.kind), attr_kind_name(attr->kind));
    }
    for (const AttrDef *def = n->op->attrs; def && def->attr.name; def++)
        if (def->presence == MUST_BE_GIVEN && exists_at(def, n->opset) && !attrs_find(n->attrs, def->attr.name))
            return fail(cx, E_BAD_MODEL, "its attribute '%s' is missing", def->attr.name);
    return true;
}

bool node_fits_schema(Ctx *cx, const Node *n) {
    int most = n->op->outputs ? n->op->outputs : 1;
    if (n->out_count == 0) return fail(cx, E_BAD_MODEL, "it has no output");
    if (most != ANY_OUTPUTS && n->out_count > most)
        return fail(cx, surplus_code(n), "it has %d outputs, and may have %d", n->out_count, most);
    return inputs_fit(cx, n) && attrs_fit(cx, n);
}

bool operands_fit_schema(Ctx *cx, const Node *n, const Type in[], int opset) {
    DType shared = DT_UNDEFINED;
    for (int i = 0, count = operand_count(n); i < count; i++) {
        const Operand *operand = operand_def(n->op, i);
        if (!type_present(&in[i]) || in[i].dtype == DT_UNDEFINED) continue;
        if (operand->kind != KIND_OTHER && in[i].kind != (operand->kind ? operand->kind : KIND_TENSOR))
            return fail(cx, E_BAD_MODEL, "its input '%s' must be a %s", operand->name,
                        operand->kind == KIND_MAP ? "map"
                        : operand->kind           ? "sequence"
                                                  : "tensor");
        if (!dtype_in(in[i].dtype, operand_dtypes(n->op, operand, opset)))
            return fail(cx, E_UNSUPPORTED, "its input '%s' cannot be %s", operand->name, dtype_name(in[i].dtype));
        if (operand->types) continue;
        if (shared && in[i].dtype != shared)
            return fail(cx, E_BAD_MODEL, "its inputs must have one type, but are %s and %s", dtype_name(shared),
                        dtype_name(in[i].dtype));
        shared = in[i].dtype;
    }
    return true;
}

/* Dropout draws numbers only in training mode. */
static bool draws_numbers(const Node *n) {
    if (!node_is(n, ONNX_Dropout)) return node_has_flag(n, OP_RANDOM);
    const Value *training = node_input(n, 2);
    return training && !dim_is(type_item(&training->type, 0), 0);
}

static bool graph_is_pure(const Graph *g) {
    EACH_NODE(n, g)
        if (!node_is_pure(n)) return false;
    return true;
}

bool node_is_pure(const Node *n) {
    if (n->function ? !graph_is_pure(n->function->body) : !n->op || draws_numbers(n)) return false;
    EACH(attr, n->attrs)
        if (attr_subgraph(attr) && !graph_is_pure(attr->graph)) return false;
    return true;
}

static bool attrs_hold_for(const Node *n, const Node *other) {
    EACH(attr, n->attrs) {
        const Attr *theirs = attrs_find(other->attrs, attr->name);
        if (!theirs) theirs = attr_of(other, attr->name);
        if (!theirs || !attr_equal(attr, theirs)) return false;
    }
    return true;
}

bool node_same_operator(const Node *a, const Node *b) {
    if (a->op != b->op || a->out_count != b->out_count || !same(a->op_type, b->op_type) ||
        !same(a->domain, b->domain) || !same(a->overload, b->overload) || a->opset != b->opset)
        return false;
    for (int i = 0; i < a->out_count; i++)
        if (node_has_output(a, i) != node_has_output(b, i)) return false;
    return attrs_hold_for(a, b) && attrs_hold_for(b, a);
}

/* A sum, so that the order of the attributes does not count. */
uint64_t node_operator_hash(const Node *n) {
    uint64_t hash = hash_bytes(n->op_type, strlen(n->op_type));
    EACH(attr, n->attrs)
        if (!attr_is_default(n, attr)) hash += attr_hash(attr);
    return hash;
}

const Attr *attr_of(const Node *n, const char *name) {
    const Attr *given = attrs_find(n->attrs, name);
    if (given) return given->reference ? NULL : given;
    const AttrDef *def = n->op ? op_attr(n->op, name, n->opset) : NULL;
    return def && def->presence == HAS_DEFAULT ? &def->attr : NULL;
}

static const Attr *attr_or_zero(const Node *n, const char *name, AttrKind kind) {
    static const Attr zero;
    const Attr *attr = attr_of(n, name);
    return attr && attr->kind == kind ? attr : &zero;
}

int64_t attr_int(const Node *n, const char *name) { return attr_or_zero(n, name, ATTR_INT)->i; }
float attr_float(const Node *n, const char *name) { return attr_or_zero(n, name, ATTR_FLOAT)->f; }
Ints attr_ints(const Node *n, const char *name) { return attr_or_zero(n, name, ATTR_INTS)->ints; }
Floats attr_floats(const Node *n, const char *name) { return attr_or_zero(n, name, ATTR_FLOATS)->floats; }
Strs attr_strings(const Node *n, const char *name) { return attr_or_zero(n, name, ATTR_STRINGS)->strings; }
const Tensor *attr_tensor(const Node *n, const char *name) { return attr_or_zero(n, name, ATTR_TENSOR)->tensor; }
Graph *attr_graph(const Node *n, const char *name) { return attr_or_zero(n, name, ATTR_GRAPH)->graph; }

const char *attr_string(const Node *n, const char *name) {
    const char *text = attr_or_zero(n, name, ATTR_STRING)->s.data;
    return text ? text : "";
}

static bool all_are(Ints ints, int64_t value) {
    EACH(each, ints)
        if (*each != value) return false;
    return true;
}

bool attr_is_default(const Node *n, const Attr *attr) {
    const AttrDef *def = n->op ? op_attr(n->op, attr->name, n->opset) : NULL;
    if (!def) return false;
    if (def->presence == HAS_DEFAULT) return attr_equal(attr, &def->attr);
    if (attr->kind != ATTR_INTS) return false;
    if (same(attr->name, "strides") || same(attr->name, "dilations")) return all_are(attr->ints, 1);
    if (same(attr->name, "pads") || same(attr->name, "output_padding")) return all_are(attr->ints, 0);
    return same(attr->name, "kernel_shape") && def->presence == NO_DEFAULT; /* the weight's shape says the same */
}

Dim contraction_flops(Ctx *cx, const Node *n) {
    Arena mark = temp_mark(cx);
    Type *out = TEMP(cx, Type, n->out_count + (n->op->outputs > 0 ? n->op->outputs : 0));
    for (int i = 0; i < n->out_count; i++) out[i] = n->out[i]->type;
    Dim flops = type_has_rank(out) ? n->op->flops(cx, n, operand_types(cx, n), out) : dim_unknown();
    temp_release(cx, mark);
    return flops;
}
