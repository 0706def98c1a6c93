/* StringConcat and StringSplit. */
#include "core/ops/delegate.h"
#include "core/ops/expect.h"

static bool concat_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor shape = {KIND_TENSOR, DT_INT64, 1, {out[0].rank}, out[0].dims}, left = {0}, right = {0};
    if (DELEGATE(cx, n, "Expand", NO_ATTRS, &left, in[0], shape) &&
        DELEGATE(cx, n, "Expand", NO_ATTRS, &right, in[1], shape))
        for (int64_t i = 0, count = tensor_count(&out[0]); i < count; i++) {
            Str a = ((Str *)left.data)[i], b = ((Str *)right.data)[i];
            char *joined = NEW(cx, char, a.size + b.size + 1);
            if (a.size) memcpy(joined, a.data, a.size);
            if (b.size) memcpy(joined + a.size, b.data, b.size);
            ((Str *)out[0].data)[i] = (Str){joined, a.size + b.size};
        }
    tensor_release(&left);
    tensor_release(&right);
    return ok(cx);
}

static bool split_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[1] = in[0];
    out[1].dtype = DT_INT64;
    if (!type_has_rank(&in[0])) return true;
    if (!set_rank(cx, &out[0], in[0].rank + 1)) return false;
    memcpy(out[0].dims, in[0].dims, in[0].rank * sizeof(Dim));
    return true;
}

static Str after(Str text, size_t count) { return (Str){text.data + count, text.size - count}; }

static Str trimmed(Str text) {
    while (text.size && text.data[0] == ' ') text = after(text, 1);
    while (text.size && text.data[text.size - 1] == ' ') text.size--;
    return text;
}

/* Returns how many parts there are, and stores them unless `parts` is NULL. With no delimiter, spaces separate. */
static int64_t split_text(Str text, Str delimiter, int64_t most_cuts, Str *parts) {
    bool on_spaces = delimiter.size == 0;
    if (on_spaces) {
        delimiter = str_of(" ");
        text = trimmed(text);
    }
    if (text.size == 0) return 0;
    for (int64_t count = 0;; count++) {
        const char *cut = count == most_cuts ? NULL : memmem(text.data, text.size, delimiter.data, delimiter.size);
        if (parts) parts[count] = (Str){text.data, cut ? (size_t)(cut - text.data) : text.size};
        if (!cut) return count + 1;
        text = after(text, cut - text.data + delimiter.size);
        if (on_spaces) text = trimmed(text);
    }
}

static bool split_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Str *texts = in[0].data;
    Str delimiter = attr_of(n, "delimiter") ? attr_of(n, "delimiter")->s : str_of("");
    int64_t most_cuts = attr_of(n, "maxsplit") ? attr_int(n, "maxsplit") : -1, count = tensor_count(&in[0]), widest = 0;
    if (!tensor_alloc(cx, &out[1], DT_INT64, tensor_dims(&in[0]))) return false;
    for (int64_t i = 0, *lengths = out[1].data; i < count; i++) {
        lengths[i] = split_text(texts[i], delimiter, most_cuts, NULL);
        if (lengths[i] > widest) widest = lengths[i];
    }
    Tensor shape = in[0];
    shape.dims[shape.rank++] = widest;
    if (!tensor_alloc(cx, &out[0], DT_STRING, tensor_dims(&shape))) return false;
    for (int64_t i = 0; i < count; i++) split_text(texts[i], delimiter, most_cuts, tensor_at(&out[0], i * widest));
    return true;
}

const OpDef strings_ops[] = {
    {.name = "StringConcat",
     .since = 20,
     .types = ONLY(STRING),
     .operands = OPERANDS({"X"}, {"Y"}),
     .flags = OP_ELEMENTWISE | OP_EXACT,
     .shape = shape_of_broadcast,
     .eval = concat_eval},
    {.name = "StringSplit",
     .since = 20,
     .types = ONLY(STRING),
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("delimiter", STRING), OPTIONAL_ATTR("maxsplit", INT)),
     .outputs = 2,
     .flags = OP_ALLOCATES | OP_EXACT,
     .shape = split_shape,
     .eval = split_eval},
    {0},
};
