/* Items, and those that a file's attributes and tensors stand for. */
#include "core/formats/mindir/mindir.h"

enum { MS_FLOAT64 = 17, MOST_WORK = 4 * MAX_NODES };

bool ms_spend(Reader *r, int64_t work) {
    if ((r->work += work) <= MOST_WORK) return ok(r->cx);
    return fail(r->cx, E_LIMIT, "with its calls and tuples written out, the model is past the limit of %d nodes",
                MAX_NODES);
}

Item *ms_item(Reader *r, Item item) {
    ms_spend(r, 1);
    return COPY(r->cx, &item, 1);
}

Item *ms_compound(Reader *r, ItemKind kind, Items parts) {
    int64_t size = parts.count;
    int depth = 0;
    EACH(part, parts) {
        size += (*part)->size;
        if ((*part)->depth > depth) depth = (*part)->depth;
    }
    if (size > MAX_TUPLE_ITEMS) fail(r->cx, E_LIMIT, "a tuple is past the limit of %d items", MAX_TUPLE_ITEMS);
    if (depth >= MAX_GRAPH_DEPTH) fail(r->cx, E_LIMIT, "tuples are nested past the limit of %d", MAX_GRAPH_DEPTH);
    return ms_item(r, ok(r->cx) ? (Item){kind, (int)size, depth + 1, parts} : (Item){ITEM_OPAQUE});
}

const Item *ms_item_of_value(Reader *r, Value *v) {
    return ms_item(r, (Item){v ? ITEM_VALUE : ITEM_OPAQUE, .value = v});
}

static void add_leaves(Ctx *cx, Items *leaves, const Item *item) {
    if (item->kind != ITEM_TUPLE) {
        PUSH(cx, *leaves, item);
        return;
    }
    EACH(part, item->parts) add_leaves(cx, leaves, *part);
}

Items ms_leaves(Reader *r, const Item *item) {
    Items leaves = {0};
    if (ms_spend(r, item->size)) add_leaves(r->cx, &leaves, item);
    return leaves;
}

/* Files */

DType ms_dtype(Ctx *cx, int32_t number) {
    if (number == MS_FLOAT64) return DT_DOUBLE;
    if (number > DT_UNDEFINED && number <= DT_BFLOAT16 && number != DT_STRING) return (DType)number;
    fail(cx, E_UNSUPPORTED, "MindIR's element type number %d is not supported", number);
    return DT_UNDEFINED;
}

static Str external_bytes(Reader *r, const Ms__Tensor__External *at) {
    const MappedFile *file = bundle_companion(r->cx, r->bundle, at->location, "weights");
    if (!file) return (Str){0};
    size_t size = file->contents.size;
    if ((uint64_t)at->offset <= size && (uint64_t)at->length <= size - at->offset)
        return (Str){file->contents.data + at->offset, at->length};
    fail(r->cx, E_BAD_MODEL, "'%s' is truncated, or belongs to another model", at->location);
    return (Str){0};
}

const Item *ms_item_of_tensor(Reader *r, const Ms__Tensor *tensor, const char *name) {
    if (tensor->compression || tensor->n_quantization)
        fail(r->cx, E_UNSUPPORTED, "the weight '%s' is quantized or compressed; export the float model", name);
    Str bytes = tensor->external ? external_bytes(r, tensor->external) : proto_str(tensor->raw_data);
    Ints dims = {tensor->dims, (int)tensor->n_dims};
    return ms_item_of_value(r, import_weight_bytes(r->import, name, ms_dtype(r->cx, tensor->data_type), dims, bytes));
}

static const Item *integer_item(Reader *r, int32_t kind, int64_t integer) {
    return ms_item(r, (Item){ITEM_NUMBER, .dtype = kind == DT_BOOL ? DT_BOOL : DT_INT64, integer, (double)integer});
}

static const Item *real_item(Reader *r, DType dtype, double real) {
    return ms_item(r, (Item){ITEM_NUMBER, .dtype = dtype, .real = real});
}

static const Item *text_item(Reader *r, ProtobufCBinaryData text) {
    return ms_item(
        r, (Item){ITEM_TEXT, .text = ms_spend(r, (int64_t)text.len / 64) ? str_copy(r->cx, proto_str(text)) : ""});
}

/* A single value may be in a field of its own or in a list of one. */
static Items scalars_of(Reader *r, const Ms__Attribute *a) {
    Ctx *cx = r->cx;
    Items all = {0};
    if (a->has_i) PUSH(cx, all, integer_item(r, a->kind, a->i));
    if (a->has_f) PUSH(cx, all, real_item(r, DT_FLOAT, a->f));
    if (a->has_d) PUSH(cx, all, real_item(r, DT_DOUBLE, a->d));
    if (a->has_s) PUSH(cx, all, text_item(r, a->s));
    if (a->n_ints + a->n_floats + a->n_doubles + a->n_strings > MAX_TUPLE_ITEMS)
        fail(cx, E_LIMIT, "a tuple is past the limit of %d items", MAX_TUPLE_ITEMS);
    if (!ok(cx)) return all;
    PROTO_EACH(integer, a, ints) PUSH(cx, all, integer_item(r, a->kind, *integer));
    PROTO_EACH(real, a, floats) PUSH(cx, all, real_item(r, DT_FLOAT, *real));
    PROTO_EACH(real, a, doubles) PUSH(cx, all, real_item(r, DT_DOUBLE, *real));
    PROTO_EACH(text, a, strings) PUSH(cx, all, text_item(r, *text));
    return all;
}

/* An older file's nested tuples come out flat, which is how every mapping wants them. */
const Item *ms_item_of_attribute(Reader *r, const Ms__Attribute *attribute, const char *name) {
    const char *form = attribute->form;
    int kind = attribute->kind;
    if (kind == MS_MEMORY_STATE || kind == MS_IO_STATE || starts_with(form, "Monad:"))
        return ms_item(r, (Item){ITEM_STATE});
    if (kind == MS_NONE || starts_with(form, "none")) return ms_item(r, (Item){ITEM_NONE});
    if (kind == MS_TUPLE || kind == MS_LIST) {
        Items parts = {0};
        PROTO_EACH(value, attribute, values)
            if (ok(r->cx)) PUSH(r->cx, parts, ms_item_of_attribute(r, *value, name));
        return ms_compound(r, ITEM_TUPLE, parts);
    }
    if (kind > MS_TENSORS || attribute->n_tensors > 1) return ms_item(r, (Item){ITEM_OPAQUE});
    if (attribute->n_tensors) {
        const Ms__Tensor *tensor = attribute->tensors[0];
        if (tensor->has_raw_data || tensor->external) return ms_item_of_tensor(r, tensor, name);
        return ms_item(r, (Item){ITEM_TEXT, .text = dtype_name(ms_dtype(r->cx, tensor->data_type))});
    }
    Items scalars = scalars_of(r, attribute);
    if (starts_with(form, "scalar:Tuple") || starts_with(form, "scalar:List"))
        return ms_compound(r, ITEM_TUPLE, scalars);
    return scalars.count == 1 ? scalars.at[0] : ms_item(r, (Item){ITEM_OPAQUE});
}

/* Values */

static Value *scalar_of(Builder *b, const Item *item) {
    if (item->kind == ITEM_VALUE) return item->value;
    if (item->kind == ITEM_NUMBER)
        return item->dtype == DT_INT64 ? build_int(b, item->integer) : build_scalar(b, item->dtype, item->real);
    fail(b->cx, E_UNSUPPORTED, "an operand that is neither a tensor nor a number is not supported here");
    return NULL;
}

static Value *list_of(Reader *r, Items leaves) {
    Builder *b = &r->import->builder;
    VEC(int64_t) integers = {0};
    DType dtype = DT_INT64;
    EACH(leaf, leaves) {
        const Item *item = *leaf;
        DType own = item->kind == ITEM_NUMBER ? item->dtype : item->kind == ITEM_VALUE ? item->value->type.dtype : 0;
        if (dtype_is_float(own))
            dtype = own;
        else if (item->kind == ITEM_NUMBER)
            PUSH(r->cx, integers, item->integer);
    }
    if (integers.count == leaves.count) return build_ints(b, (Ints){integers.at, integers.count});
    Values parts = {0};
    EACH(leaf, leaves) PUSH(r->cx, parts, build_reshape(b, build_cast(b, scalar_of(b, *leaf), dtype), INTS(1)));
    return build_concat(b, parts, 0);
}

Value *ms_value_of(Reader *r, const Item *item) {
    if (item->kind == ITEM_NONE) return NULL;
    return item->kind == ITEM_TUPLE ? list_of(r, ms_leaves(r, item)) : scalar_of(&r->import->builder, item);
}
