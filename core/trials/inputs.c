#include "core/trials/inputs.h"

#include <inttypes.h>

#include "core/trials/fill.h"
#include "core/trials/operands.h"
#include "core/types/convert.h"

enum { SEQUENCE_ITEMS = 3, MOST_OVERRIDDEN_BYTES = 128 << 20 };

static const double not_finite[] = {NAN, INFINITY, -INFINITY};

#define WHOLE(from, up_to) \
    { SPREAD_WHOLE, (up_to) - (from), from }
#define PADDED \
    { SPREAD_PADDED }

static const struct {
    const char *name;
    Filling floats, integers, masks;
} styles[] = {
    [STYLE_NORMAL] = {"N(0,1)", {SPREAD_NORMAL}, PADDED, PADDED},
    [STYLE_UNIFORM] = {"U[0,1)", {SPREAD_UNIFORM}, WHOLE(0, 2), PADDED},
    [STYLE_LARGE] = {"30 N(0,1)", {SPREAD_NORMAL, 30}, WHOLE(-30, 31), WHOLE(1, 2)},
    [STYLE_SMALL] = {"0.03 N(0,1)", {SPREAD_NORMAL, 0.03}, WHOLE(1, 4), WHOLE(0, 2)},
    [STYLE_STRETCHES] = {"constant stretches", {SPREAD_STRETCHES}, WHOLE(1, 2), {SPREAD_LEFT_PADDED}},
    [STYLE_LARGE_UNIFORM] = {"U[0,30)", {SPREAD_UNIFORM, 30}, WHOLE(1, 100), WHOLE(0, 2)},
    [STYLE_NEGATIVE] = {"U(-1,0]", {SPREAD_UNIFORM, -1}, WHOLE(-3, 0), WHOLE(0, 1)},
    [STYLE_PIXELS] = {"pixels from 0 to 255", WHOLE(0, 256), WHOLE(0, 256), PADDED},
    [STYLE_SOUND] = {"16-bit sound", WHOLE(-32768, 32768), WHOLE(-32768, 32768), PADDED},
    [STYLE_NOT_FINITE] = {"NaN and infinities", {.probes = {not_finite, 3}, 0.4}, WHOLE(0, 2), PADDED},
    [STYLE_GENTLE] = {"U[0.25,0.75)", {SPREAD_UNIFORM, 0.5, 0.25}, WHOLE(1, 2), WHOLE(1, 2)},
};

static int64_t first_length(const Recipe *recipe) {
    for (int i = 0; i < recipe->shapes->symbols.count; i++)
        if (!recipe->shapes->symbols.at[i].is_batch) return recipe->sizes[i];
    return 3;
}

static Filling with_probes(Filling filling, const Role *role, double share) {
    filling.probes = (Reals){role->probes.at, role->probes.count};
    filling.probe_share = share;
    return filling;
}

static Filling integer_filling(const Recipe *recipe, const Role *role, DType dtype) {
    bool gentle = recipe->gentle_integers || recipe->style == STYLE_GENTLE;
    Style style = gentle ? STYLE_GENTLE : recipe->style;
    if (role->table_size) {
        Filling ids = {SPREAD_WHOLE, (double)(gentle ? (role->table_size + 3) / 4 : role->table_size)};
        EACH(probe, role->probes)
            if (gentle || *probe < 0 || *probe >= ids.scale) return ids;
        return with_probes(ids, role, 0.15);
    }
    if (role->is_mask || dtype == DT_BOOL) return styles[style].masks;
    if (role->is_length) {
        double full = (double)first_length(recipe), shorter = gentle || style == STYLE_NORMAL ? 0 : floor(full / 2);
        return (Filling)WHOLE(full - shorter, full + 1);
    }
    if (role->steers_sizes) return gentle ? styles[style].integers : (Filling)WHOLE(1, 4);
    if (dtype_size(dtype) == 1 && !gentle && style != STYLE_UNIFORM)
        return (Filling)WHOLE(dtypes[dtype].lowest, dtypes[dtype].highest + 1);
    Filling filling = styles[style].integers;
    if (dtypes[dtype].lowest == 0 && filling.offset < 0) filling.offset = 0;
    return gentle ? filling : with_probes(filling, role, role->probes.count > 8 ? 0.95 : 0.5);
}

static Filling float_filling(const Recipe *recipe, const Role *role) {
    Style style = recipe->style;
    if (role->table_size) return integer_filling(recipe, role, DT_INT64);
    if (role->steers_sizes) return style == STYLE_GENTLE ? (Filling)WHOLE(1, 2) : (Filling){SPREAD_UNIFORM, 0.5, 0.75};
    if (role->is_mask && style <= STYLE_LARGE) return styles[style].masks;
    bool marks = style == STYLE_STRETCHES || style == STYLE_LARGE_UNIFORM;
    return marks ? with_probes(styles[style].floats, role, 0.5) : styles[style].floats;
}

/* Stays near the default and keeps its sign, since it may be a variance or a scale. */
static bool override(Ctx *cx, const Tensor *usual, Random *random, Tensor *t) {
    if (!fill_tensor(cx, t, usual->dtype, tensor_dims(usual), &(Filling){SPREAD_UNIFORM}, random)) return false;
    enum { CHUNK = 512 };
    double old[CHUNK], drawn[CHUNK];
    for (int64_t done = 0, count = tensor_count(t); done < count; done += CHUNK) {
        int64_t taken = count - done < CHUNK ? count - done : CHUNK;
        convert(old, DT_DOUBLE, tensor_at(usual, done), t->dtype, taken);
        convert(drawn, DT_DOUBLE, tensor_at(t, done), t->dtype, taken);
        for (int64_t i = 0; i < taken; i++)
            if (dtype_is_float(t->dtype))
                drawn[i] = old[i] ? old[i] * (0.5 + drawn[i]) : drawn[i] / 8;
            else
                drawn[i] = t->dtype == DT_BOOL ? !old[i] : old[i] > 0 ? old[i] - 1 : old[i] + 1;
        convert(tensor_at(t, done), t->dtype, drawn, DT_DOUBLE, taken);
    }
    return true;
}

/* Also where a float is cast to an integer first. */
static void avoid_zeros(Tensor *t) {
    for (int64_t i = 0, count = dtype_in(t->dtype, NUMBERS) ? tensor_count(t) : 0; i < count; i++) {
        double x = tensor_real(t, i);
        if (fabs(x) < 1) tensor_set_real(t, i, copysign(1 + 4 * fabs(x), x));
    }
}

static bool takes_entries(const Role *role, DType dtype, const Tensor *entries) {
    if (dtype == DT_STRING || entries->dtype == DT_STRING) return dtype == entries->dtype;
    for (int64_t i = 0; role->table_size && i < tensor_count(entries); i++)
        if (tensor_int(entries, i) >= role->table_size) return false;
    return role->table_size || (takes_any_number(role, dtype) && (role->table->columns || dtype_is_integer(dtype)));
}

static bool make_tensor(Ctx *cx, const Recipe *recipe, int input, Random *random, Tensor *t) {
    const Value *v = recipe->shapes->graph->inputs.at[input];
    DType dtype = v->type.dtype ? v->type.dtype : DT_FLOAT;
    const Role *role = &recipe->roles[input];
    Filling filling = dtype_in(dtype, FLOATS | TINY_FLOATS | COMPLEX) ? float_filling(recipe, role)
                                                                      : integer_filling(recipe, role, dtype);
    filling.table = role->table;
    if (v->type.kind == KIND_MAP) return fill_map(cx, t, v->declared->key_dtype, dtype, &filling, random);
    double near[PROBES_AT_A_BOUND];
    if (recipe->aim.bound && takes_any_number(role, dtype)) filling = filling_around(recipe->aim.bound, dtype, near);
    int64_t dims[MAX_RANK];
    if (!fill_tensor(cx, t, dtype, input_dims(recipe->shapes, input, recipe->sizes, dims), &filling, random))
        return false;
    if (role->reader) operand_fit(recipe->shapes, recipe->sizes, role->reader, role->position, random, t);
    if (role->is_divisor) avoid_zeros(t);
    if (recipe->aim.entries && takes_entries(role, dtype, recipe->aim.entries)) fill_in_turn(t, recipe->aim.entries);
    return true;
}

static bool make_input(Ctx *cx, const Recipe *recipe, int input, Random *random, Tensor *t) {
    const Type *type = &recipe->shapes->graph->inputs.at[input]->type;
    if (type->kind == KIND_OTHER || (type->optional && recipe->empty_optionals)) return true;
    if (tensor_present(&recipe->settings[input])) {
        *t = tensor_share(&recipe->settings[input]);
        return true;
    }
    if (type->kind != KIND_SEQUENCE) return make_tensor(cx, recipe, input, random, t);
    if (!sequence_alloc(cx, t, type->dtype ? type->dtype : DT_FLOAT, SEQUENCE_ITEMS)) return false;
    for (int i = 0; i < SEQUENCE_ITEMS && ok(cx); i++) make_tensor(cx, recipe, input, random, (Tensor *)t->data + i);
    return ok(cx);
}

bool inputs_make(Ctx *cx, const Recipe *recipe, Tensor inputs[]) {
    Values declared = recipe->shapes->graph->inputs;
    Random random = {recipe->seed};
    DTypeSet overridden = (DTypeSet[]){0, FLOATS, NUMBERS | ONLY(BOOL)}[recipe->overrides];
    size_t room = MOST_OVERRIDDEN_BYTES;
    for (int i = 0; i < declared.count && ok(cx); i++) {
        const Tensor *usual = declared.at[i]->weight;
        if (!usual) {
            make_input(cx, recipe, i, &random, &inputs[i]);
        } else if (recipe->overridable[i] && dtype_in(usual->dtype, overridden) && tensor_bytes(usual) <= room) {
            room -= tensor_bytes(usual);
            override(cx, usual, &random, &inputs[i]);
        } else {
            inputs[i] = tensor_share(usual);
        }
    }
    return ok(cx);
}

const char *recipe_text(Ctx *cx, const Recipe *recipe) {
    Text text = {0};
    text_printf(cx, &text, "%s", styles[recipe->style].name);
    if (recipe->shapes->symbols.count) text_printf(cx, &text, "; %s", sizes_text(cx, recipe->shapes, recipe->sizes));
    Values inputs = recipe->shapes->graph->inputs;
    for (int i = 0; i < inputs.count; i++)
        if (tensor_present(&recipe->settings[i]))
            text_printf(cx, &text, "; %s=%" PRId64, inputs.at[i]->name, tensor_int(&recipe->settings[i], 0));
    if (recipe->aim.bound) text_printf(cx, &text, "; numbers around %g", recipe->aim.bound);
    if (recipe->aim.entries) text_printf(cx, &text, "; entries that differ");
    if (recipe->overrides) text_printf(cx, &text, "; defaults overridden");
    if (recipe->empty_optionals) text_printf(cx, &text, "; optionals empty");
    return text_string(&text);
}
