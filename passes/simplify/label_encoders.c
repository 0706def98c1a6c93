/* Two LabelEncoders in a row are one, whose values and default are what the second makes of the first one's. */
#include "core/ops/order/lexicon.h"
#include "passes/simplify/simplify.h"

/* The attributes that hold a node's labels, by their type. */
typedef struct {
    const char *keys, *values, *otherwise;
} Spelling;

static const Spelling spellings[] = {
    {"keys_strings", "values_strings", "default_string"},
    {"keys_int64s", "values_int64s", "default_int64"},
    {"keys_floats", "values_floats", "default_float"},
};

static const Spelling *spelling_for(const Value *v) {
    DType dtype = v->type.dtype;
    return dtype == DT_STRING  ? spellings
           : dtype == DT_INT64 ? spellings + 1
           : dtype == DT_FLOAT ? spellings + 2
                               : NULL;
}

/* Runtimes have a kernel for any two of the three types above, but not for every two that a tensor can hold. */
static bool is_plain_encoder(const Node *n) {
    if (!node_is(n, ML_LabelEncoder) || n->opset < 2) return false;
    EACH(attr, n->attrs)
        if (attr->reference || attr->kind == ATTR_TENSOR) return false;
    return spelling_for(n->in[0]) && spelling_for(n->out[0]);
}

/* Versions and runtimes differ on which of two equal keys counts, and on when two floats are equal. */
static bool has_clear_keys(Ctx *cx, const Node *n) {
    Tensor keys = attr_as_tensor(attr_of(n, spelling_for(n->in[0])->keys));
    if (!tensor_present(&keys) || keys.dtype == DT_FLOAT) return false;
    int64_t count = tensor_count(&keys);
    Arena mark = temp_mark(cx);
    const Phrase *sorted = lexicon_of_elements(cx, &keys);
    bool distinct = true;
    for (int64_t i = 0; i < count && distinct; i++)
        distinct = lexicon_find(sorted, count, sorted + i) == sorted[i].number;
    temp_release(cx, mark);
    return distinct;
}

static Attr labels_attr(Ctx *cx, const char *name, const Tensor *labels) {
    int count = (int)tensor_count(labels);
    const Tensor *kept = tensor_small(cx, labels->dtype, tensor_dims(labels), labels->data, labels->dtype);
    if (labels->dtype == DT_INT64)
        return labels->rank ? ints_attr(name, (Ints){kept->data, count}) : int_attr(name, tensor_int(kept, 0));
    if (labels->dtype == DT_FLOAT)
        return labels->rank ? floats_attr(name, (Floats){kept->data, count}) : float_attr(name, *(float *)kept->data);
    const Str *texts = kept->data;
    if (labels->rank) return (Attr){name, ATTR_STRINGS, .strings = {texts, count}};
    return (Attr){name, ATTR_STRING, .s = {str_copy(cx, *texts), texts->size}};
}

static Attr encoded_attr(Ctx *cx, const Node *encoder, const char *name, const Attr *labels) {
    Tensor given = attr_as_tensor(labels), encoded = {0};
    if (!ok(cx) || !node_evaluate_on(cx, encoder, &given, &encoded)) return (Attr){name};
    Attr attr = labels_attr(cx, name, &encoded);
    tensor_release(&encoded);
    return attr;
}

static void merge_pair(PassRun *run, const Node *first, Node *second) {
    Ctx *cx = run->cx;
    const Spelling *middle = spelling_for(first->out[0]), *last = spelling_for(second->out[0]);
    const Attr *keys = attr_of(first, spelling_for(first->in[0])->keys);
    if (!keys || !has_clear_keys(cx, second)) return;
    Rewrite rw = rewrite_at(run, run->pass, second);
    Attr values = encoded_attr(cx, second, last->values, attr_of(first, middle->values));
    Attr otherwise = encoded_attr(cx, second, last->otherwise, attr_of(first, middle->otherwise));
    rewrite_replace(&rw, second->out[0],
                    build(&rw.b, CLASSICAL_ML ".LabelEncoder", VALUES(first->in[0]), ATTRS(*keys, values, otherwise)));
    rewrite_commit(&rw);
}

bool merge_label_encoders(PassRun *run, Graph *g) {
    if (!opset_version(*graph_opsets(g), CLASSICAL_ML)) return true;
    /* From the end, so that each table of a long chain is copied once. */
    for (Node *n = g->last; n; n = n->previous)
        if (ok(run->cx) && is_plain_encoder(n) && is_plain_encoder(n->in[0]->producer) && value_sole_user(n->in[0]))
            merge_pair(run, n->in[0]->producer, n);
    return ok(run->cx);
}
