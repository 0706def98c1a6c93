#include "core/trials/fill.h"

#include "core/base/simd.h"
#include "core/types/convert.h"

enum { CHUNK = 1024, STRETCHES = 4 };

/* The sum of three uniform numbers has variance 1 and is bell-shaped enough. */
VECTORISED static void draw_normal(double *values, int count, uint32_t stream) {
    SIMD for (int i = 0; i < count; i++) {
        uint32_t counter = stream + 3 * i;
        values[i] = (double)noise_signed(counter) + noise_signed(counter + 1) + noise_signed(counter + 2);
    }
}

VECTORISED static void draw_uniform(double *values, int count, uint32_t stream) {
    SIMD for (int i = 0; i < count; i++) values[i] = (double)(int32_t)(noise_bits(stream + i) >> 1) * 0x1p-31;
}

static void draw_stretches(double *values, int count, const Tensor *t, int64_t first, uint32_t stream) {
    int64_t length = t->rank ? t->dims[t->rank - 1] : 1;
    for (int i = 0; i < count;) {
        uint32_t cell = stream;
        int64_t rest = first + i, column = rest % length;
        for (int axis = t->rank - 1; axis >= 0; rest /= t->dims[axis--])
            cell = noise_bits(cell + (uint32_t)(rest % t->dims[axis] * STRETCHES / t->dims[axis]));
        int64_t end = ((column * STRETCHES / length + 1) * length + STRETCHES - 1) / STRETCHES;
        for (double value = cell & 1 ? 2 * noise_signed(cell) : 0; column < end && i < count; column++)
            values[i++] = value;
    }
}

static void draw_padded(double *values, int count, const Tensor *t, int64_t first, Spread spread, uint32_t stream) {
    int64_t length = t->rank ? t->dims[t->rank - 1] : 1;
    for (int i = 0; i < count; i++) {
        int64_t row = (first + i) / length, padding = length < 2 ? 0 : 1 + noise_bits(stream + row) % (length / 2);
        int64_t column = (first + i) % length;
        values[i] = spread == SPREAD_PADDED ? column < length - padding : column >= padding;
    }
}

static void draw_wide(double *values, int count, uint32_t stream) {
    for (int i = 0; i < count; i++) {
        double noise = noise_signed(stream + i);
        values[i] = copysign(pow(10, 9 * fabs(noise) - 3), noise);
    }
}

static void draw(double *values, int count, const Tensor *t, int64_t first, Spread spread, uint32_t stream) {
    switch (spread) {
    case SPREAD_NORMAL: draw_normal(values, count, stream + 3 * first); break;
    case SPREAD_STRETCHES: draw_stretches(values, count, t, first, stream); break;
    case SPREAD_PADDED:
    case SPREAD_LEFT_PADDED: draw_padded(values, count, t, first, spread, stream); break;
    case SPREAD_WIDE: draw_wide(values, count, stream + first); break;
    default: draw_uniform(values, count, stream + first);
    }
}

static void fill_numbers(Tensor *t, const Filling *filling, Random *random) {
    DType dtype = t->dtype == DT_COMPLEX64 ? DT_FLOAT : t->dtype == DT_COMPLEX128 ? DT_DOUBLE : t->dtype;
    bool binary = !dtype_is_float(dtype) && filling->spread == SPREAD_NORMAL && !filling->scale;
    Spread spread = binary ? SPREAD_WHOLE : filling->spread;
    double scale = binary ? 2 : filling->scale ? filling->scale : 1, values[CHUNK];
    uint32_t stream = (uint32_t)random_bits(random);
    for (int64_t done = 0, count = (int64_t)(tensor_bytes(t) / dtype_size(dtype)); done < count; done += CHUNK) {
        int taken = (int)(count - done < CHUNK ? count - done : CHUNK);
        draw(values, taken, t, done, spread, stream);
        SIMD for (int i = 0; i < taken; i++) values[i] = values[i] * scale + filling->offset;
        for (int i = 0; spread == SPREAD_WHOLE && i < taken; i++) values[i] = floor(values[i]);
        for (int i = 0; filling->probes.count && i < taken; i++)
            if (random_uniform(random) < filling->probe_share)
                values[i] = filling->probes.at[random_below(random, filling->probes.count)];
        convert((char *)t->data + done * dtype_size(dtype), dtype, values, DT_DOUBLE, taken);
    }
}

static void fill_strings(Tensor *t, Random *random) {
    static const char *const words[] = {"a", "the", "Graph", "lathe", "turns wood", "7", "-1.5", "na\u00efve", ""};
    for (int64_t i = tensor_count(t) - 1; i >= 0; i--)
        ((Str *)t->data)[i] = str_of(words[random_below(random, COUNT_OF(words))]);
}

static void draw_from(Tensor *t, int64_t at, const Tensor *choices, Random *random) {
    convert(tensor_at(t, at), t->dtype, tensor_at(choices, random_below(random, tensor_count(choices))), choices->dtype,
            1);
}

static double draw_near_thresholds(const TableColumn *column, double share_at_them, bool takes_nan, Random *random) {
    double one = column->thresholds.at[random_below(random, column->thresholds.count)];
    double other = column->thresholds.at[random_below(random, column->thresholds.count)];
    if (random_uniform(random) >= share_at_them) return one + (other - one) * (1.2 * random_uniform(random) - 0.1);
    return takes_nan && column->may_be_missing && random_below(random, 4) == 0 ? NAN : one;
}

/* Some elements stay as they are, to be what the model does not expect. */
static void fill_from_table(Tensor *t, const Filling *filling, Random *random) {
    const Table *table = filling->table;
    for (int64_t i = 0, count = table->columns || table->texts ? tensor_count(t) : 0; i < count; i++) {
        const TableColumn *column = table->columns ? &table->columns[i % table->width] : &(TableColumn){0};
        if (!column->is_closed && random_below(random, 8) == 0) continue;
        if (column->categories || table->texts)
            draw_from(t, i, column->categories ? column->categories : table->texts, random);
        else if (column->thresholds.count)
            tensor_set_real(t, i, draw_near_thresholds(column, filling->probe_share, dtype_is_float(t->dtype), random));
    }
}

bool fill_tensor(Ctx *cx, Tensor *t, DType dtype, Ints dims, const Filling *filling, Random *random) {
    if (!tensor_alloc(cx, t, dtype, dims)) return false;
    if (dtype == DT_STRING)
        fill_strings(t, random);
    else
        fill_numbers(t, filling, random);
    if (filling->table) fill_from_table(t, filling, random);
    return true;
}

/* Most of the keys that the model looks for, or else a few that count up. */
bool fill_map(Ctx *cx, Tensor *t, DType key_dtype, DType dtype, const Filling *filling, Random *random) {
    static const Str digits[] = {{"0", 1}, {"1", 1}, {"2", 1}, {"3", 1}, {"4", 1}};
    const Tensor *known = filling->table ? filling->table->keys : NULL;
    if (known && known->dtype != key_dtype) known = NULL;
    Tensor keys = {0}, values = {0};
    int64_t offered = known ? known->dims[0] : COUNT_OF(digits), count = 0;
    if (!tensor_alloc(cx, &keys, key_dtype, INTS(offered))) return false;
    for (int64_t i = 0; i < offered; i++) {
        const void *key = known ? tensor_at(known, i) : key_dtype == DT_STRING ? (const void *)&digits[i] : &i;
        if (!count || random_below(random, 4)) memcpy(tensor_at(&keys, count++), key, dtype_size(key_dtype));
    }
    keys.dims[0] = count;
    if (fill_tensor(cx, &values, dtype, INTS(count), filling, random)) {
        for (int64_t i = 0; i < count && dtype == DT_STRING && !known; i++) /* CastMap reads numbers */
            ((Str *)values.data)[i] = digits[random_below(random, COUNT_OF(digits))];
        tensor_of_map(cx, t, &keys, &values);
    }
    tensor_release(&keys);
    tensor_release(&values);
    return ok(cx);
}

Filling filling_around(double bound, DType dtype, double room[PROBES_AT_A_BOUND]) {
    double step = dtype_is_float(dtype) ? fabs(bound) / 64 : 1, reach = 2 * fabs(bound) + 2 * step;
    for (int i = 0, middle = PROBES_AT_A_BOUND / 2; i < PROBES_AT_A_BOUND; i++) room[i] = bound + (i - middle) * step;
    bool is_signed = dtype_is_float(dtype) || dtypes[dtype].lowest < 0;
    return (Filling){
        SPREAD_UNIFORM, is_signed ? 2 * reach : reach, is_signed ? -reach : 0, {room, PROBES_AT_A_BOUND}, 0.5};
}

void fill_in_turn(Tensor *t, const Tensor *entries) {
    for (int64_t done = 0, count = tensor_count(t), each = tensor_count(entries); done < count; done += each)
        convert(tensor_at(t, done), t->dtype, entries->data, entries->dtype, count - done < each ? count - done : each);
}
