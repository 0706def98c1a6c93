#include "core/trials/samples.h"

#include <math.h>

#include "core/interp/interp.h"
#include "core/trials/retyped.h"

enum { MOST_INPUTS_SHOWN = 4 };

bool sample_bind(Ctx *cx, const Graph *g, NamedTensors sample, Tensor inputs[], NamedTensors *expected) {
    NamedTensors feed = {0};
    EACH(item, sample) {
        if (values_find(graph_outputs(g), item->name) && !values_find(g->inputs, item->name))
            PUSH(cx, *expected, *item);
        else
            PUSH(cx, feed, *item);
    }
    return sample_retype(cx, g, &feed, expected) && interp_bind(cx, g, feed, inputs);
}

/* A folder is read in the order of its names, where 10.npz comes before 2.npz, so a number alone would mislead. */
static const char *sample_label(Ctx *cx, Samples samples, int index) {
    const char *file = samples.at[index].count ? samples.at[index].at[0].file : NULL;
    return file ? file : format(cx, "sample %d", index + 1);
}

bool samples_bind(Ctx *cx, const Graph *g, Samples samples, Feeds *feeds) {
    EACH(sample, samples) {
        PUSH(cx, *feeds, NEW(cx, Tensor, g->inputs.count));
        if (!sample_bind(cx, g, *sample, feeds->at[feeds->count - 1], &(NamedTensors){0}))
            return error_prefix(&cx->error, "%s", sample_label(cx, samples, feeds->count - 1));
    }
    return true;
}

static bool refuse(Ctx *cx, const Graph *g, const char *purpose, const char *cause) {
    Names arrays = {0};
    EACH(input, g->inputs)
        if (!(*input)->weight && arrays.count <= MOST_INPUTS_SHOWN)
            PUSH(cx, arrays,
                 arrays.count < MOST_INPUTS_SHOWN
                     ? format(cx, "\"%s\": %s", (*input)->name, type_text(cx, &(*input)->type))
                     : "...");
    return fail(
        cx, E_BAD_DATA,
        "%s needs real samples, but %s%s Save 32 or more different inputs, prepared as in production, each with "
        "numpy.savez(f\"samples/{i}.npz\", **{%s}), and give that folder as `samples`",
        purpose, cause, cause[strlen(cause) - 1] == '?' ? "" : ".", names_join(cx, arrays, ", "));
}

typedef struct {
    const Tensor *inputs;
    int count;
} Feed;

static bool feeds_equal(const void *a, const void *b) {
    const Feed *one = a, *other = b;
    for (int i = 0; i < one->count; i++)
        if (one->inputs[i].kind != other->inputs[i].kind ||
            (tensor_present(&one->inputs[i]) && !tensor_equal(&one->inputs[i], &other->inputs[i])))
            return false;
    return true;
}

static bool is_new(Ctx *cx, Map *seen, const Tensor inputs[], int count) {
    uint64_t hash = 0;
    for (int i = 0; i < count; i++) hash = hash_mix(hash, inputs[i].kind == KIND_TENSOR ? tensor_hash(&inputs[i]) : 0);
    Feed *feed = COPY(cx, (&(Feed){inputs, count}), 1);
    void **slot = map_slot_hashed(cx, seen, feed, hash, feeds_equal);
    if (*slot) return false;
    *slot = feed;
    return true;
}

static bool are_nearly_equal(const Tensor *a, const Tensor *b) {
    if (a->kind != b->kind || !ints_equal(tensor_dims(a), tensor_dims(b))) return false;
    if (a->kind != KIND_TENSOR || !dtype_is_float(a->dtype)) return !tensor_present(a) || tensor_equal(a, b);
    double allowed = 1e-4 * tensor_peak(a);
    for (int64_t i = 0, count = tensor_count(a); i < count; i++)
        if (fabs(tensor_real(a, i) - tensor_real(b, i)) > allowed) return false;
    return true;
}

static bool are_all_alike(Feeds feeds, int inputs) {
    EACH(feed, feeds)
        for (int i = 0; i < inputs; i++)
            if (!are_nearly_equal(&feeds.at[0][i], &(*feed)[i])) return false;
    return true;
}

bool samples_vet(Ctx *cx, const Graph *g, Samples *samples, int least, const char *purpose) {
    Feeds feeds = {0};
    Samples distinct = {0};
    Map seen = {0};
    if (!samples_bind(cx, g, *samples, &feeds)) {
        const char *cause = format(cx, "these do not fit: %s", cx->error.message);
        return forgive(cx) && refuse(cx, g, purpose, cause);
    }
    for (int s = 0; s < feeds.count; s++) {
        for (int i = 0; i < g->inputs.count; i++) {
            const Tensor *t = &feeds.at[s][i];
            if (t->kind == KIND_TENSOR && dtype_is_float(t->dtype) && !tensor_is_finite(t))
                return refuse(cx, g, purpose,
                              format(cx, "'%s' of %s holds NaN or infinity", g->inputs.at[i]->name,
                                     sample_label(cx, *samples, s)));
        }
        if (is_new(cx, &seen, feeds.at[s], g->inputs.count)) PUSH(cx, distinct, samples->at[s]);
    }
    if (!feeds.count) return refuse(cx, g, purpose, "there are none");
    if (feeds.count > 1 && are_all_alike(feeds, g->inputs.count)) return refuse(cx, g, purpose, "these are all alike");
    if (distinct.count < least)
        return refuse(
            cx, g, purpose,
            format(cx, "it needs %d different ones and has only %d; a file is one sample, whatever its batch size",
                   least, distinct.count));
    if (distinct.count < feeds.count)
        note(cx, "%d samples were repeats, and count once.", feeds.count - distinct.count);
    *samples = distinct;
    return true;
}

Samples samples_take(Ctx *cx, Samples *samples, int step) {
    Samples taken = {0}, left = {0};
    for (int i = 0; i < samples->count; i++) {
        Samples *into = i % step == step - 1 ? &taken : &left;
        PUSH(cx, *into, samples->at[i]);
    }
    *samples = left;
    return taken;
}
