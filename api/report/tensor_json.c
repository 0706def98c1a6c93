#include "api/report/tensor_json.h"

#include <inttypes.h>
#include <math.h>

#include "api/json/escape.h"
#include "core/base/map.h"
#include "core/types/convert.h"

enum { ELEMENTS_SHOWN = 8, ITEMS_SHOWN = 64, BYTES_SHOWN = 1024, BLOCK = 2048 };

typedef struct {
    double lowest, highest, sum, squares;
    int64_t finite, zeros;
    uint64_t hash;
} Statistics;

static Statistics statistics_of(const Tensor *t) {
    Statistics s = {.lowest = INFINITY, .highest = -INFINITY};
    double block[BLOCK];
    for (int64_t start = 0, count = tensor_count(t); start < count; start += BLOCK) {
        int64_t length = count - start < BLOCK ? count - start : BLOCK;
        convert(block, DT_DOUBLE, tensor_at(t, start), t->dtype, length);
        s.hash = hash_mix(s.hash, fingerprint(tensor_at(t, start), length * dtype_size(t->dtype)));
        for (int64_t i = 0; i < length; i++) {
            double x = block[i];
            if (!isfinite(x)) continue;
            s.lowest = x < s.lowest ? x : s.lowest;
            s.highest = x > s.highest ? x : s.highest;
            s.sum += x;
            s.squares += x * x;
            s.zeros += x == 0;
            s.finite++;
        }
    }
    return s;
}

static uint64_t fingerprint_of_strings(const Str strings[], int64_t count) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < count; i++) hash = hash_mix(hash, fingerprint(strings[i].data, strings[i].size));
    return hash;
}

/* Strings and complex numbers have no statistics. */
static uint64_t fingerprint_of_others(const Tensor *t) {
    return t->dtype == DT_STRING ? fingerprint_of_strings(t->data, tensor_count(t))
                                 : fingerprint(t->data, tensor_bytes(t));
}

static json_t *short_string(Str s) { return json_of_bytes((Str){s.data, s.size < BYTES_SHOWN ? s.size : BYTES_SHOWN}); }

static json_t *element_json(const Tensor *t, int64_t index) {
    if (t->dtype == DT_STRING) return short_string(((const Str *)t->data)[index]);
    bool is_real = dtype_is_float(t->dtype) || (t->dtype == DT_UINT64 && tensor_int(t, index) < 0);
    return is_real ? json_of_real(tensor_real(t, index)) : json_integer(tensor_int(t, index));
}

json_t *tensor_json(const Tensor *t) {
    int64_t count = tensor_count(t);
    json_t *first = json_array(), *object = json_pack("{s:I, s:o}", "elements", (json_int_t)count, "first", first);
    if (!object || t->kind != KIND_TENSOR) return object;
    for (int64_t i = 0; i < count && i < ELEMENTS_SHOWN && !dtype_in(t->dtype, COMPLEX); i++)
        json_array_append_new(first, element_json(t, i));

    Statistics s = dtype_converts(t->dtype) ? statistics_of(t) : (Statistics){.hash = fingerprint_of_others(t)};
    json_object_set_new(object, "hash", json_sprintf("%016" PRIx64, s.hash));
    if (count <= ELEMENTS_SHOWN || !s.finite) return object;
    double mean = s.sum / s.finite, variance = fmax(0, s.squares / s.finite - mean * mean);
    json_object_update_new(object, json_pack("{s:o, s:o, s:o, s:o, s:I, s:I}", "min", json_of_real(s.lowest), "max",
                                             json_of_real(s.highest), "mean", json_of_real(mean), "deviation",
                                             json_of_real(sqrt(variance)), "zeros", (json_int_t)s.zeros, "not_finite",
                                             (json_int_t)(count - s.finite)));
    return object;
}

static int list_length(const Attr *attr) {
    if (attr->reference) return 0;
    if (attr->kind == ATTR_INTS) return attr->ints.count;
    if (attr->kind == ATTR_FLOATS) return attr->floats.count;
    return attr->kind == ATTR_STRINGS ? attr->strings.count : 0;
}

static json_t *list_json(const Attr *attr) {
    json_t *list = json_array();
    for (int i = 0; i < list_length(attr) && i < ITEMS_SHOWN; i++)
        json_array_append_new(list, attr->kind == ATTR_INTS     ? json_integer(attr->ints.at[i])
                                    : attr->kind == ATTR_FLOATS ? json_of_real(attr->floats.at[i])
                                                                : short_string(attr->strings.at[i]));
    return list;
}

static json_t *attr_value(const Attr *attr) {
    if (attr->reference) {
        json_t *name = json_of_text(attr->reference), *marked = json_pack("s+", "@", json_string_value(name));
        json_decref(name);
        return marked;
    }
    switch (attr->kind) {
    case ATTR_INT: return json_integer(attr->i);
    case ATTR_FLOAT: return json_of_real(attr->f);
    case ATTR_STRING: return short_string(attr->s);
    case ATTR_TENSOR: return tensor_json(attr->tensor);
    case ATTR_INTS:
    case ATTR_FLOATS:
    case ATTR_STRINGS: return list_json(attr);
    default: return json_null();
    }
}

static uint64_t fingerprint_of_list(const Attr *attr) {
    if (attr->kind == ATTR_INTS) return fingerprint(attr->ints.at, attr->ints.count * sizeof *attr->ints.at);
    if (attr->kind == ATTR_FLOATS) return fingerprint(attr->floats.at, attr->floats.count * sizeof *attr->floats.at);
    return fingerprint_of_strings(attr->strings.at, attr->strings.count);
}

json_t *attr_json(const Attr *attr) {
    json_t *object = json_pack("{s:o, s:s, s:o}", "name", json_of_text(attr->name), "kind", attr_kind_name(attr->kind),
                               "value", attr_value(attr));
    if (list_length(attr) <= ITEMS_SHOWN) return object;
    json_object_set_new(object, "length", json_integer(list_length(attr)));
    json_object_set_new(object, "hash", json_sprintf("%016" PRIx64, fingerprint_of_list(attr)));
    return object;
}
