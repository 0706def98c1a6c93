/* Puts a node of any version into the one form that mappings read, and holds their results to the file's own types. */
#include "core/formats/mindir/mindir.h"

static const Ms__Primitive *primitive_of(const Reader *r, const Ms__Node *node) {
    return starts_with(node->op_type, "REF::") ? map_get(&r->primitives, node->op_type + strlen("REF::")) : NULL;
}

const char *ms_operator_type(const Reader *r, const Ms__Node *node) {
    const Ms__Primitive *primitive = primitive_of(r, node);
    if (!primitive && starts_with(node->op_type, "REF::")) return NULL;
    return ms_modern_type(primitive ? primitive->op_type : node->op_type);
}

const char *ms_node_name(const Ms__Node *node) { return *node->scoped_name ? node->scoped_name : node->outputs[0]; }

/* Attributes */

static Attr numbers_attr(Ctx *cx, const char *name, Items leaves) {
    int64_t *integers = NEW(cx, int64_t, leaves.count);
    float *reals = NEW(cx, float, leaves.count);
    bool whole = true;
    for (int i = 0; i < leaves.count; i++) {
        if (leaves.at[i]->kind != ITEM_NUMBER) return (Attr){name, ATTR_OTHER};
        integers[i] = leaves.at[i]->integer;
        reals[i] = (float)leaves.at[i]->real;
        whole &= !dtype_is_float(leaves.at[i]->dtype);
    }
    return whole ? ints_attr(name, (Ints){integers, leaves.count}) : floats_attr(name, (Floats){reals, leaves.count});
}

static Attr tensor_as_attr(Ctx *cx, const char *name, const Tensor *t) {
    if (!t || !dtype_in(t->dtype, NUMBERS | ONLY(BOOL)) || tensor_count(t) > MAX_ITEMS) return (Attr){name, ATTR_OTHER};
    if (dtype_is_float(t->dtype))
        return t->rank ? (Attr){name, ATTR_OTHER} : float_attr(name, (float)tensor_real(t, 0));
    Ints ints = tensor_ints(cx, t);
    return t->rank ? ints_attr(name, (Ints){COPY(cx, ints.at, ints.count), ints.count}) : int_attr(name, ints.at[0]);
}

static Attr item_as_attr(Reader *r, const char *name, const Item *item) {
    switch (item->kind) {
    case ITEM_NUMBER:
        return dtype_is_float(item->dtype) ? float_attr(name, (float)item->real) : int_attr(name, item->integer);
    case ITEM_TEXT: return string_attr(name, item->text);
    case ITEM_TUPLE: return numbers_attr(r->cx, name, ms_leaves(r, item));
    case ITEM_VALUE: return tensor_as_attr(r->cx, name, item->value->type.data);
    default: return (Attr){name, ATTR_OTHER};
    }
}

/* Of two with one name, the first counts. */
static void add_attr(Reader *r, AttrList *attrs, const char *name, const Item *item) {
    if (attrs->count >= MAX_ATTRIBUTES) fail(r->cx, E_LIMIT, "it is past the limit of %d attributes", MAX_ATTRIBUTES);
    if (item->kind == ITEM_NONE || !ms_spend(r, attrs->count / 16)) return;
    Attr attr = ms_modern_attr(r->cx, item_as_attr(r, name, item));
    if (!attrs_find((Attrs){attrs->at, attrs->count}, attr.name)) PUSH(r->cx, *attrs, attr);
}

/* BroadcastTo has an attribute of its own that is called "shape" too. */
static bool is_recorded_type(const Ms__Node *node, const Ms__Attribute *a) {
    if (*a->form) return starts_with(a->form, "shape:");
    bool holds_tensors = a->n_tensors || (a->n_values && a->values[0]->n_tensors);
    return same(a->name, "shape") && (holds_tensors || starts_with(node->op_type, "REF::"));
}

static void add_file_attr(Reader *r, AttrList *attrs, const Ms__Attribute *a) {
    if (!same(a->name, "input_names") && !same(a->name, "output_names") && ok(r->cx))
        add_attr(r, attrs, a->name, ms_item_of_attribute(r, a, a->name));
}

/* Operands */

static void add_operands(MindirSource *step, SourceOp *op, const Mapping *mapping, AttrList *attrs) {
    Reader *r = step->reader;
    const char *names = ms_signature(op->type);
    bool takes_tuple = *names == '*';
    names += takes_tuple + (takes_tuple && names[1]);
    for (int i = 0; i < step->operands.count && ok(r->cx); i++) {
        const Item *item = step->operands.at[i];
        if (i < mapping->inputs) {
            if (takes_tuple && item->parts.count) item = item->parts.at[0];
            PUSH(r->cx, op->in, ms_value_of(r, item));
            continue;
        }
        Str name = {names, strcspn(names, " ")};
        names += name.size + (names[name.size] == ' ');
        if (!name.size)
            fail(r->cx, E_UNSUPPORTED, "its operand number %d is not supported", i + 1);
        else if (*name.data == '?')
            PUSH(r->cx, op->in, ms_value_of(r, item));
        else
            add_attr(r, attrs, str_copy(r->cx, name), item);
    }
}

Values ms_parts(SourceOp *op) {
    const MindirSource *step = step_of(op);
    const Item *tuple = step->operands.at[0];
    Values parts = {0};
    if (tuple->kind != ITEM_TUPLE) unsupported(op, "a first operand that is not a tuple of fixed length");
    if (ms_spend(step->reader, tuple->size))
        EACH(part, tuple->parts) PUSH(op->cx, parts, ms_value_of(step->reader, *part));
    return parts;
}

/* Results */

void ms_give_part(SourceOp *op, Value *v) {
    step_of(op)->gives_tuple = true;
    give(op, v);
}

static const Ms__Tensor *recorded_tensor(const MindirSource *step, size_t index) {
    const Ms__Attribute *a = step->recorded;
    if (a && index < a->n_values) return a->values[index]->n_tensors ? a->values[index]->tensors[0] : NULL;
    return a && index < a->n_tensors ? a->tensors[index] : NULL;
}

const Ms__Tensor *ms_recorded_tensor(const Ms__Node *node) {
    PROTO_EACH(attribute, node, attributes)
        if (is_recorded_type(node, *attribute) && (*attribute)->n_tensors == 1) return (*attribute)->tensors[0];
    return NULL;
}

DType ms_result_dtype(SourceOp *op) {
    const Ms__Tensor *recorded = recorded_tensor(step_of(op), 0);
    if (recorded) return ms_dtype(op->cx, recorded->data_type);
    fail(op->cx, E_BAD_MODEL, "the file does not give the type of its result");
    return DT_UNDEFINED;
}

/* A scalar may be recorded with one axis, and a negative size is open. */
static bool shape_may_be(const Type *type, const Ms__Tensor *recorded) {
    if (!type_has_rank(type) || !recorded->n_dims || recorded->dims[0] < -1) return true;
    if ((size_t)type->rank != recorded->n_dims) return !type->rank && recorded->n_dims == 1 && recorded->dims[0] <= 1;
    for (int axis = 0; axis < type->rank; axis++)
        if (recorded->dims[axis] >= 0 && dim_equal(type->dims[axis], dim_of(recorded->dims[axis])) == NO) return false;
    return true;
}

/* Operators have changed between MindSpore's versions. A shape other than the recorded one shows that this one has. */
static const Item *held_to_record(SourceOp *op, int index) {
    const MindirSource *step = step_of(op);
    const Ms__Tensor *recorded = recorded_tensor(step, index);
    Value *v = op->out.at[index];
    if (!v || !recorded) return ms_item_of_value(step->reader, v);
    if (!shape_may_be(&v->type, recorded) && !same(op->type, "Shape"))
        fail(op->cx, E_UNSUPPORTED, "it gives %s here, where the file records the shape %s",
             type_text(op->cx, &v->type), ints_text(op->cx, (Ints){recorded->dims, (int)recorded->n_dims}));
    return ms_item_of_value(step->reader, build_cast(op->b, v, ms_dtype(op->cx, recorded->data_type)));
}

static const Item *result_of(SourceOp *op) {
    const MindirSource *step = step_of(op);
    if (step->result) return step->result;
    if (!step->gives_tuple) return held_to_record(op, 0);
    Items parts = {0};
    for (int i = 0; i < op->out.count; i++) PUSH(op->cx, parts, held_to_record(op, i));
    return ms_compound(step->reader, ITEM_TUPLE, parts);
}

const Item *ms_apply(Reader *r, const Ms__Node *node, Items operands) {
    Ctx *cx = r->cx;
    MindirSource step = {r};
    SourceOp op = {ms_node_name(node), ms_operator_type(r, node), .reader = &step};
    const Mapping *mapping = import_mapping(r->import, op.type);
    const Ms__Primitive *primitive = primitive_of(r, node);
    if (!ok(cx)) return ms_item(r, (Item){ITEM_OPAQUE});
    EACH(operand, operands)
        if (!mapping->inputs || (*operand)->kind != ITEM_STATE) PUSH(cx, step.operands, *operand);
    AttrList attrs = {0};
    Arena mark = temp_mark(cx);
    if (mapping->inputs) add_operands(&step, &op, mapping, &attrs);
    PROTO_EACH(attribute, node, attributes) {
        if (is_recorded_type(node, *attribute))
            step.recorded = *attribute;
        else
            add_file_attr(r, &attrs, *attribute);
    }
    if (primitive)
        PROTO_EACH(attribute, primitive, attributes) add_file_attr(r, &attrs, *attribute);
    temp_release(cx, mark);
    op.attrs = (Attrs){attrs.at, attrs.count};
    if (ok(cx) && !import_op(r->import, &op)) return ms_item(r, (Item){ITEM_OPAQUE});
    const Item *result = ok(cx) ? result_of(&op) : ms_item(r, (Item){ITEM_OPAQUE});
    if (!ok(cx)) error_prefix(&cx->error, "node '%s' (%s)", op.name, op.type);
    return result;
}
