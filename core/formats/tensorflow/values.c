#include <inttypes.h>

#include "core/formats/tensorflow/graph.h"

enum { REFERENCE_OFFSET = 100 };

const Tf__AttrValue *tf_attr(const TfNode *node, const char *name) {
    static const Tf__AttrValue empty;
    for (size_t i = 0; node->def && i < node->def->n_attr; i++)
        if (node->def->attr[i]->value && same(or_empty(node->def->attr[i]->key), name))
            return node->def->attr[i]->value;
    return &empty;
}

static Attr attr_from(const char *name, const Tf__AttrValue *value) {
    if (value->has_s) return (Attr){name, ATTR_STRING, .s = proto_str(value->s)};
    if (value->has_i) return int_attr(name, value->i);
    if (value->has_f) return float_attr(name, value->f);
    if (value->has_b) return int_attr(name, value->b != 0);
    if (value->has_type) return int_attr(name, value->type);
    const Tf__List *list = value->list;
    if (!list || list->n_type || list->n_shape || list->base.n_unknown_fields) return (Attr){name, ATTR_OTHER};
    return ints_attr(name, (Ints){list->i, (int)list->n_i});
}

Attrs tf_attrs(Ctx *cx, const TfNode *node) {
    AttrList attrs = {0};
    PROTO_EACH(entry, node->def, attr)
        if ((*entry)->value) PUSH(cx, attrs, attr_from(or_empty((*entry)->key), (*entry)->value));
    return (Attrs){attrs.at, attrs.count};
}

DType tf_dtype(Ctx *cx, int64_t number) {
    static const DType dtypes_by_number[] = {
        [TF__DATA_TYPE__DT_FLOAT] = DT_FLOAT,   [TF__DATA_TYPE__DT_DOUBLE] = DT_DOUBLE,
        [TF__DATA_TYPE__DT_HALF] = DT_FLOAT16,  [TF__DATA_TYPE__DT_BFLOAT16] = DT_BFLOAT16,
        [TF__DATA_TYPE__DT_INT8] = DT_INT8,     [TF__DATA_TYPE__DT_UINT8] = DT_UINT8,
        [TF__DATA_TYPE__DT_INT16] = DT_INT16,   [TF__DATA_TYPE__DT_UINT16] = DT_UINT16,
        [TF__DATA_TYPE__DT_INT32] = DT_INT32,   [TF__DATA_TYPE__DT_UINT32] = DT_UINT32,
        [TF__DATA_TYPE__DT_INT64] = DT_INT64,   [TF__DATA_TYPE__DT_UINT64] = DT_UINT64,
        [TF__DATA_TYPE__DT_STRING] = DT_STRING, [TF__DATA_TYPE__DT_BOOL] = DT_BOOL,
        [TF__DATA_TYPE__DT_QINT8] = DT_INT8,    [TF__DATA_TYPE__DT_QUINT8] = DT_UINT8,
        [TF__DATA_TYPE__DT_QINT16] = DT_INT16,  [TF__DATA_TYPE__DT_QUINT16] = DT_UINT16,
        [TF__DATA_TYPE__DT_QINT32] = DT_INT32,
    };
    if (number > REFERENCE_OFFSET) number -= REFERENCE_OFFSET;
    if (number > 0 && number < COUNT_OF(dtypes_by_number) && dtypes_by_number[number]) return dtypes_by_number[number];
    const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value(&tf__data_type__descriptor, (int)number);
    fail(cx, E_UNSUPPORTED, "the type %s is not supported",
         known ? known->name : format(cx, "number %" PRId64, number));
    return DT_FLOAT;
}

Ints tf_dims(Ctx *cx, const Tf__Shape *shape) {
    if (!shape || shape->unknown_rank) return (Ints){NULL, RANK_UNKNOWN};
    int64_t *dims = NEW(cx, int64_t, shape->n_dim);
    for (size_t axis = 0; axis < shape->n_dim; axis++) dims[axis] = shape->dim[axis]->size;
    return (Ints){dims, (int)shape->n_dim};
}

/* Each number holds an element in its low bytes. */
typedef struct {
    const void *at;
    size_t count, width;
} Listed;

#define LISTED(message, field) ((Listed){(message)->field, (message)->n_##field, sizeof *(message)->field})

static Listed listed_elements(Ctx *cx, const Tf__Tensor *message, DType dtype) {
    switch (dtype) {
    case DT_FLOAT: return LISTED(message, float_val);
    case DT_DOUBLE: return LISTED(message, double_val);
    case DT_FLOAT16:
    case DT_BFLOAT16: return LISTED(message, half_val);
    case DT_INT64: return LISTED(message, int64_val);
    case DT_UINT32: return LISTED(message, uint32_val);
    case DT_UINT64: return LISTED(message, uint64_val);
    case DT_BOOL: return LISTED(message, bool_val);
    case DT_STRING: {
        Str *strings = NEW(cx, Str, message->n_string_val);
        for (size_t i = 0; i < message->n_string_val; i++) strings[i] = proto_str(message->string_val[i]);
        return (Listed){strings, message->n_string_val, sizeof *strings};
    }
    default: return LISTED(message, int_val);
    }
}

/* The last element that is listed fills the rest; with none, all are zero. */
Value *tf_constant(Import *import, const char *name, const Tf__Tensor *message) {
    Ctx *cx = import->cx;
    DType dtype = tf_dtype(cx, message->dtype);
    Ints dims = tf_dims(cx, message->tensor_shape);
    if (dims.count == RANK_UNKNOWN) dims = NO_INTS;
    if (message->tensor_content.len)
        return import_weight_bytes(import, name, dtype, dims, proto_str(message->tensor_content));
    Listed listed = listed_elements(cx, message, dtype);
    Tensor t;
    if (!ok(cx) || !tensor_describe(cx, &t, dtype, dims)) return NULL;
    size_t count = tensor_count(&t), size = dtype_size(dtype);
    if (listed.count > count)
        fail(cx, E_BAD_MODEL, "it lists %zu values for the shape %s", listed.count, ints_text(cx, dims));
    if (count && listed.count == count && listed.width == size) {
        t.data = (void *)listed.at;
        return import_weight(import, name, &t);
    }
    if (!import_expand(import, &t, dtype, dims)) return NULL;
    if (!listed.count && dtype != DT_STRING) memset(t.data, 0, tensor_bytes(&t));
    for (size_t i = 0; listed.count && i < count; i++)
        memcpy(tensor_at(&t, (int64_t)i),
               (const char *)listed.at + (i < listed.count ? i : listed.count - 1) * listed.width, size);
    Value *weight = import_weight(import, name, &t);
    tensor_release(&t);
    return weight;
}

Ints tf_integers(Ctx *cx, Port port) {
    const TfNode *node = tf_origin(port).node;
    const Tf__Tensor *t = tf_is(node, "Const") ? tf_attr(node, "value")->tensor : NULL;
    if (!t || (t->dtype != TF__DATA_TYPE__DT_INT32 && t->dtype != TF__DATA_TYPE__DT_INT64)) return NO_INTS;
    DType dtype = tf_dtype(cx, t->dtype);
    Listed listed = t->tensor_content.len ? (Listed){t->tensor_content.data, t->tensor_content.len / dtype_size(dtype)}
                                          : listed_elements(cx, t, dtype);
    if (!listed.count || listed.count > MAX_RANK) return NO_INTS;
    return (Ints){tensor_small(cx, DT_INT64, INTS(listed.count), listed.at, dtype)->data, (int)listed.count};
}

bool tf_is_integer(const TfNode *node, int64_t value) {
    const Tf__Tensor *t = tf_is(node, "Const") ? tf_attr(node, "value")->tensor : NULL;
    if (!t || (t->tensor_shape && t->tensor_shape->n_dim)) return false;
    return (t->n_int_val == 1 && *t->int_val == value) || (t->n_int64_val == 1 && *t->int64_val == value);
}
