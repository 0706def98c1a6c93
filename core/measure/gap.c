#include "core/measure/gap.h"

#include <inttypes.h>

#include "core/base/bounds.h"
#include "core/base/simd.h"
#include "core/types/convert.h"

enum { CHUNK = 1024 };

static const Tensor *item_of(const Tensor *sequence, int64_t index) { return (const Tensor *)sequence->data + index; }

static bool same_form(const Tensor *a, const Tensor *b) {
    if (a->kind != b->kind || !ints_equal(tensor_dims(a), tensor_dims(b))) return false;
    return a->dtype == b->dtype || a->kind != KIND_TENSOR;
}

/* Adds a run of floats to the gap, unless one of them is NaN or infinite. */
VECTORISED static bool add_finite_floats(Gap *gap, const float *a, const float *b, int64_t count, float ceiling) {
    int largest = 0, worst = 0, highest = 0; /* magnitudes order like their bits, with NaN above all */
    union {
        float value;
        int bits;
    } limit = {ceiling}, result;
#pragma omp simd reduction(max : largest, worst, highest)
    for (int64_t i = 0; i < count; i++) {
        float size = fabsf(a[i]), difference = fabsf(a[i] - b[i]);
        int size_bits, difference_bits;
        memcpy(&size_bits, &size, sizeof size);
        memcpy(&difference_bits, &difference, sizeof difference);
        highest = difference_bits > highest ? difference_bits : highest;
        int kept = -(size_bits < limit.bits);
        size_bits &= kept;
        difference_bits &= kept;
        largest = size_bits > largest ? size_bits : largest;
        worst = difference_bits > worst ? difference_bits : worst;
    }
    result.bits = highest;
    if (!isfinite(result.value)) return false;
    result.bits = largest;
    gap->largest = fmax(gap->largest, result.value);
    result.bits = worst;
    gap->worst = fmax(gap->worst, result.value);
    return true;
}

static void add_element(Gap *gap, double a, double b, Gauge gauge) {
    if (isfinite(a) != isfinite(b))
        gap->lost++;
    else if (!isfinite(a))
        gap->swapped += a != b && !(isnan(a) && isnan(b));
    else if (!gauge.ceiling || fabs(a) < gauge.ceiling) {
        double difference = fabs(a - b) - gauge.relative * fabs(a);
        if (fabs(a) > gap->largest) gap->largest = fabs(a);
        if (difference > gap->worst) gap->worst = difference;
    }
}

static void add_floats(Gap *gap, const char *a, const char *b, DType dtype, int64_t count, Gauge gauge) {
    if (dtype != DT_DOUBLE && !gauge.relative) {
        float narrow_a[CHUNK], narrow_b[CHUNK];
        bool in_place = dtype == DT_FLOAT && ((uintptr_t)a | (uintptr_t)b) % sizeof(float) == 0;
        if (!in_place) {
            convert(narrow_a, DT_FLOAT, a, dtype, count);
            convert(narrow_b, DT_FLOAT, b, dtype, count);
        }
        if (add_finite_floats(gap, in_place ? (const float *)a : narrow_a, in_place ? (const float *)b : narrow_b,
                              count, gauge.ceiling ? (float)gauge.ceiling : INFINITY))
            return;
    }
    double wide_a[CHUNK], wide_b[CHUNK];
    convert(wide_a, DT_DOUBLE, a, dtype, count);
    convert(wide_b, DT_DOUBLE, b, dtype, count);
    for (int64_t i = 0; i < count; i++) add_element(gap, wide_a[i], wide_b[i], gauge);
}

static void add_integers(Gap *gap, const char *a, const char *b, DType dtype, int64_t count) {
    int64_t wide_a[CHUNK], wide_b[CHUNK];
    convert(wide_a, DT_INT64, a, dtype, count);
    convert(wide_b, DT_INT64, b, dtype, count);
    for (int64_t i = 0; i < count; i++) {
        if (fabs((double)wide_a[i]) > gap->largest) gap->largest = fabs((double)wide_a[i]);
        if (wide_a[i] == wide_b[i]) continue;
        gap->moved++;
        gap->worst = fmax(gap->worst, fmax(1, fabs((double)wide_a[i] - (double)wide_b[i])));
    }
}

static bool is_in(const Channels *channels, const Tensor *t, int64_t element) {
    return !channels ||
           channels->are_in[element / tensor_span(t, channels->axis + 1, t->rank) % t->dims[channels->axis]];
}

static void add_tensors(Gap *gap, const Tensor *a, const Tensor *b, Gauge gauge) {
    if (!same_form(a, b) || (a->kind == KIND_TENSOR && a->dtype == DT_STRING && !tensor_equal(a, b)))
        gap->other_form = true;
    if (!gap->other_form && a->kind == KIND_MAP) {
        gap->other_form = !tensor_equal(map_keys(a), map_keys(b));
        add_tensors(gap, map_values(a), map_values(b), gauge);
    }
    if (gap->other_form) return;
    for (int64_t i = 0; a->kind == KIND_SEQUENCE && i < a->dims[0]; i++)
        add_tensors(gap, item_of(a, i), item_of(b, i), gauge);
    if (a->kind != KIND_TENSOR || a->dtype == DT_STRING) return;
    DType dtype = a->dtype == DT_COMPLEX64 ? DT_FLOAT : a->dtype == DT_COMPLEX128 ? DT_DOUBLE : a->dtype;
    int64_t size = (int64_t)dtype_size(dtype), count = (int64_t)tensor_bytes(a) / size;
    int64_t run = gauge.channels ? tensor_span(a, gauge.channels->axis + 1, a->rank) : count;
    for (int64_t done = 0, taken; done < count; done += taken) {
        const char *one = (const char *)a->data + done * size, *other = (const char *)b->data + done * size;
        taken = smaller(CHUNK, run - done % run);
        if (!is_in(gauge.channels, a, done)) continue;
        if (dtype_is_float(dtype))
            add_floats(gap, one, other, dtype, taken, gauge);
        else
            add_integers(gap, one, other, dtype, taken);
    }
}

Gap gap_between(const Tensor *expected, const Tensor *got, Gauge gauge) {
    Gap gap = {0};
    add_tensors(&gap, expected, got, gauge);
    return gap;
}

double mask_ceiling(const Tensor *expected, const Gap *gap) {
    if (gap->other_form || !dtype_in(expected->dtype, FLOATS)) return 0;
    double ceiling = fmin(0.99e9, dtypes[expected->dtype].highest / 2);
    if (gap->largest < ceiling) return 0;
    /* Elements that large cannot differ by little. */
    return gap->worst < ceiling * dtypes[expected->dtype].epsilon / 4 ? ceiling : 0;
}

static const char *form_text(Ctx *cx, const Tensor *t) {
    if (t->kind == KIND_MAP) return "a map";
    if (t->kind == KIND_SEQUENCE) return format(cx, "a sequence of %" PRId64, t->dims[0]);
    return t->kind == KIND_TENSOR ? format(cx, "%s%s", dtype_name(t->dtype), ints_text(cx, tensor_dims(t))) : "nothing";
}

static int64_t worst_element(const Tensor *expected, const Tensor *got, const Channels *channels) {
    int64_t place = 0;
    double worst = 0;
    for (int64_t i = 0, count = tensor_count(expected); i < count; i++) {
        Gap gap = {0};
        if (is_in(channels, expected, i)) add_element(&gap, tensor_real(expected, i), tensor_real(got, i), (Gauge){0});
        if (!gap_is_finite(&gap)) return i;
        if (gap.worst <= worst) continue;
        worst = gap.worst;
        place = i;
    }
    return place;
}

const char *gap_text(Ctx *cx, const Tensor *expected, const Tensor *got) {
    return gap_text_in(cx, expected, got, NULL);
}

const char *gap_text_in(Ctx *cx, const Tensor *expected, const Tensor *got, const Channels *channels) {
    if (!same_form(expected, got))
        return format(cx, "is %s instead of %s", form_text(cx, got), form_text(cx, expected));
    if (expected->kind == KIND_MAP)
        return tensor_equal(map_keys(expected), map_keys(got)) ? gap_text(cx, map_values(expected), map_values(got))
                                                               : "has other keys";
    for (int64_t i = 0; expected->kind == KIND_SEQUENCE && i < expected->dims[0]; i++)
        if (!tensor_equal(item_of(expected, i), item_of(got, i)))
            return format(cx, "has an item %" PRId64 " that %s", i,
                          gap_text(cx, item_of(expected, i), item_of(got, i)));
    if (expected->kind != KIND_TENSOR || !dtype_converts(expected->dtype)) return "holds other elements";
    int64_t place = worst_element(expected, got, channels), index[MAX_RANK], rest = place;
    for (int axis = expected->rank - 1; axis >= 0; rest /= expected->dims[axis--])
        index[axis] = rest % expected->dims[axis];
    return format(cx, "is %.9g instead of %.9g%s%s", tensor_real(got, place), tensor_real(expected, place),
                  expected->rank ? " at " : "", expected->rank ? ints_text(cx, (Ints){index, expected->rank}) : "");
}

bool tensor_is_informative(const Tensor *t) {
    if (!tensor_present(t)) return true;
    if (t->kind == KIND_MAP) return tensor_is_informative(map_values(t));
    for (int64_t i = 0, count = tensor_count(t); i < count; i++)
        if (t->kind == KIND_SEQUENCE ? tensor_is_informative(item_of(t, i))
                                     : !dtype_is_float(t->dtype) || !isnan(tensor_real(t, i)))
            return true;
    return false;
}
