/* Runs a changed region of both models by itself, on values made up from the original's inferred types. Values that
 * belong together in the model may not fit when they are made up apart, so a region that fails is tried again from
 * further back. */
#include "core/ops/op.h"
#include "core/verify/fill.h"
#include "core/verify/verifier.h"

enum { MOST_DEPTH = 5, DRAWS = 4, MOST_LOOKED_BACK = 64, SEQUENCE_ITEMS = 3, MOST_ELEMENTS = 1 << 24 };

/* What every open dimension is set to, and what an unknown rank is taken for. */
typedef struct {
    int size, rank;
    bool zero_indices; /* every integer is 0, which indexes even an axis of size 1 */
    bool unrelated;    /* an open dimension has the size itself, and not what its expression makes of it */
} Guess;

typedef struct {
    Verifier *verifier;
    int *computed;    /* by the original's Slot.id: the number of the last cut for which it is not to be made up */
    bool *is_made_up; /* likewise, while `join_relatives` looks */
    int cut_number, runs;
    Slot *cut;
    Region result;
    Slots targets; /* the cut's partner, then those of the result's inputs that must be computed */
    Slots made_up;
} Solo;

static bool has_unknown_items(const Type *type) {
    for (int i = 0; type->items && i < type_length(type); i++)
        if (dim_is_unknown(type->items[i])) return true;
    return false;
}

static bool is_given(const void *context, const Slot *slot) {
    const Solo *solo = context;
    if (slot->constant) return slot->ready;
    if (!slot->producer || slot->block != solo->targets.at[0]->block) return true;
    if (slot_is_token(slot) || solo->computed[slot->id] == solo->cut_number) return false;
    return slot_is_shared(&solo->verifier->pairing, slot) && slot->value && slot->value->type.dtype &&
           !has_unknown_items(&slot->value->type);
}

static Region region_of(Solo *solo, Slots targets) {
    return region_behind(solo->verifier->cx, &solo->verifier->original_marks, targets, is_given, solo);
}

/* Fails if the result reads a value for which the original has no partner. */
static bool plan(Solo *solo, Region *original) {
    Ctx *cx = solo->verifier->cx;
    const Pairing *pairing = &solo->verifier->pairing;
    solo->targets = solo->made_up = (Slots){0};
    PUSH(cx, solo->targets, partner_of(pairing, solo->cut));
    solo->computed[solo->targets.at[0]->id] = solo->cut_number;
    EACH(slot, solo->result.inputs) {
        Slot *partner = partner_of(pairing, *slot);
        if (slot_is_token(*slot)) continue;
        if (!partner) return false;
        if (!is_given(solo, partner))
            PUSH(cx, solo->targets, partner);
        else if (!partner->constant)
            PUSH(cx, solo->made_up, partner);
    }
    *original = region_of(solo, solo->targets);
    EACH(slot, original->inputs)
        if (!slot_is_token(*slot)) PUSH(cx, solo->made_up, *slot);
    return true;
}

static bool make_up_tensor(Ctx *cx, Type type, Guess guess, double scale, Random *random, Tensor *t) {
    if (!type_has_rank(&type)) type = type_tensor(type.dtype, guess.rank);
    int64_t dims[MAX_RANK];
    double elements = 1;
    for (int axis = 0; axis < type.rank; axis++) {
        Dim dim = type.dims[axis];
        bool is_free = dim_is_unknown(dim) || (guess.unrelated && !dim_is_number(dim));
        double size = is_free ? guess.size : dim_estimate(dim, guess.size);
        if (!(size >= 0 && size <= MOST_ELEMENTS && (elements *= size) <= MOST_ELEMENTS)) return false;
        dims[axis] = (int64_t)size;
    }
    DType dtype = type.dtype ? type.dtype : DT_FLOAT;
    if (!fill_tensor(cx, t, dtype, (Ints){dims, type.rank}, &(Filling){.scale = dtype_is_float(dtype) ? scale : 0},
                     random))
        return false;
    if (guess.zero_indices && dtype_in(dtype, INDICES)) memset(t->data, 0, tensor_bytes(t));
    for (int i = 0; type.items && i < type_length(&type); i++)
        tensor_set_real(t, i, dim_estimate(type.items[i], guess.size));
    return true;
}

static bool make_up(Ctx *cx, Slot *slot, Guess guess, double scale, Random *random) {
    Type type = slot->value ? slot->value->type : type_tensor(DT_FLOAT, RANK_UNKNOWN);
    if (type.data) return slot_fill(slot, tensor_share(type.data)), true;
    Tensor t;
    if (type.kind == KIND_TENSOR)
        return make_up_tensor(cx, type, guess, scale, random, &t) && (slot_fill(slot, t), true);
    if (type.kind != KIND_SEQUENCE || !sequence_alloc(cx, &t, type.dtype ? type.dtype : DT_FLOAT, SEQUENCE_ITEMS))
        return false;
    slot_fill(slot, t);
    for (int i = 0; i < SEQUENCE_ITEMS; i++)
        if (!make_up_tensor(cx, type, guess, scale, random, (Tensor *)t.data + i)) return false;
    return true;
}

static Truth run_result(Solo *solo, const Judge *judge, const Tensor expected[]) {
    Verifier *verifier = solo->verifier;
    Ctx *cx = verifier->cx;
    int computed = 1;
    EACH(slot, solo->result.inputs) {
        if (slot_is_token(*slot)) continue;
        const Slot *partner = partner_of(&verifier->pairing, *slot);
        slot_fill(*slot, tensor_share(is_given(solo, partner) ? &partner->tensor : &expected[computed++]));
    }
    Witness witness = witness_new(verifier, judge->runner);
    Tensor got;
    Comparison comparison = {&expected[0], &got, .agrees = NO};
    if (region_run(&witness.runner, &solo->result, &got) && !compare_at_sight(judge, &comparison)) {
        Region region = region_of(solo, (Slots){solo->targets.at, 1});
        compare_under_jitter(judge, &region, &comparison);
    }
    if (comparison.agrees == YES) record_agreement(verifier, solo->cut, &comparison);
    if (comparison.agrees == NO) {
        const char *why =
            format(cx, "no input reaches it, and on inputs of its own '%s' %s", slot_label(solo->cut),
                   ok(cx) ? comparison_text(cx, &comparison) : format(cx, "fails: %s", cx->error.message));
        EACH(step, solo->result.steps) verifier->evidence[(*step)->id].why_not = why;
    }
    tensor_release(&got);
    EACH(slot, solo->result.inputs) slot_clear(*slot);
    return comparison.agrees;
}

static Truth run_once(Solo *solo, const Region *original, Guess guess, double scale) {
    Verifier *verifier = solo->verifier;
    Ctx *cx = verifier->cx;
    Arena mark = temp_mark(cx);
    Random random = {hash_mix(verifier->options->seed, solo->runs++)};
    Judge judge = trial_judge(verifier, &(Trial){.seed = random.state});
    Runner runner = judge.runner;
    Tensor *expected = TEMP(cx, Tensor, solo->targets.count);
    bool ready = true;
    EACH(slot, solo->made_up) ready = ready && make_up(cx, *slot, guess, scale, &random);
    Truth agrees = UNSURE;
    if (ready && region_run(&runner, original, expected) && tensor_present(&expected[0]) &&
        tensor_is_informative(&expected[0]))
        agrees = run_result(solo, &judge, expected);
    for (int i = 0; i < solo->targets.count; i++) tensor_release(&expected[i]);
    EACH(slot, solo->made_up) slot_clear(*slot);
    temp_release(cx, mark);
    forgive(cx);
    return agrees;
}

static Truth try_guess(Solo *solo, const Region *original, Guess guess) {
    solo->verifier->trial_number++;
    Truth agrees = run_once(solo, original, guess, 1);
    /* A handful of elements may agree by chance, as Abs and Relu do where all are positive. */
    for (int draw = 1; draw < DRAWS && agrees == YES; draw++)
        if (run_once(solo, original, guess, draw % 2 ? 30 : 1) == NO) agrees = NO;
    credit_steps(solo->verifier, solo->result.steps, agrees == YES);
    if (agrees == YES) count_evidence(solo->verifier, solo->result.steps);
    return agrees;
}

static bool has_starved_step(const Solo *solo) {
    EACH(step, solo->result.steps)
        if (solo->verifier->evidence[(*step)->id].was_empty && step_is_unchecked(solo->verifier, *step)) return true;
    return false;
}

/* A step that no sizes of the model's give an element may get some from sizes that the model never has. */
static bool agrees_at_some_size(Solo *solo, const Region *original) {
    static const Guess guesses[] = {
        {5, 2}, {3, 1}, {16, 3}, {33, 4}, {5, 2, true}, {5, 2, .unrelated = true}, {2, 2, .unrelated = true},
    };
    bool agreed = false;
    for (int i = 0; i < COUNT_OF(guesses) && in_time(solo->verifier->cx); i++) {
        Truth agrees = try_guess(solo, original, guesses[i]);
        agreed |= agrees == YES;
        if (agrees == NO || (agreed && !has_starved_step(solo))) break;
    }
    return agreed;
}

static bool may_be_computed(const Solo *solo, const Slot *slot) {
    return slot->producer && !is_boundary(&solo->verifier->boundaries, slot->producer->node);
}

/* If the value follows from a made-up one, all on the way from there is to be computed. */
static bool link_to_ancestor(Solo *solo, const Slot *slot, int *looks_left) {
    if (!may_be_computed(solo, slot) || slot->constant || slot_is_token(slot)) return false;
    bool linked = false;
    EACH(read, slot->producer->reads)
        if (*read && (*looks_left)-- > 0)
            linked |= solo->is_made_up[(*read)->id] || link_to_ancestor(solo, *read, looks_left);
    if (linked) solo->computed[slot->id] = solo->cut_number;
    return linked;
}

/* One model may read a value, and the other its transpose. Returns whether there was such a pair. */
static bool join_relatives(Solo *solo) {
    bool joined = false;
    EACH(slot, solo->made_up) solo->is_made_up[(*slot)->id] = true;
    EACH(slot, solo->made_up) joined |= link_to_ancestor(solo, *slot, &(int){MOST_LOOKED_BACK});
    EACH(slot, solo->made_up) solo->is_made_up[(*slot)->id] = false;
    return joined;
}

static void run_cut(Solo *solo) {
    Verifier *verifier = solo->verifier;
    solo->cut_number++;
    solo->result = result_region(verifier, solo->cut);
    Region original;
    for (int depth = 0; depth < MOST_DEPTH && ok(verifier->cx) && plan(solo, &original); depth++) {
        bool agrees = agrees_at_some_size(solo, &original);
        verifier->verdict->regions_run_alone += agrees;
        if (agrees) return;
        if (depth == 0 && join_relatives(solo)) continue;
        EACH(slot, solo->made_up)
            if (may_be_computed(solo, *slot)) solo->computed[(*slot)->id] = solo->cut_number;
    }
}

bool run_regions_alone(Verifier *verifier) {
    Ctx *cx = verifier->cx;
    const Pairing *pairing = &verifier->pairing;
    if (!verifier->informed && !verifier->boundaries.nodes.count) return true; /* it could not help the verdict */
    Solo solo = {verifier, NEW(cx, int, pairing->original.slots.count), NEW(cx, bool, pairing->original.slots.count)};
    bool *waiting = NEW(cx, bool, pairing->result.slots.count); /* it comes of an unchecked step, with no cut since */
    for (int b = pairing->result.blocks.count - 1; b >= 0; b--)
        EACH(each, pairing->result.blocks.at[b]->steps) {
            const Step *step = *each;
            bool unchecked = step_is_unchecked(verifier, step);
            EACH(slot, step->reads) unchecked |= *slot && waiting[(*slot)->id];
            EACH(slot, step->writes) {
                const Slot *partner = partner_of(pairing, solo.cut = *slot);
                if (!partner) waiting[solo.cut->id] = unchecked;
                if (unchecked && partner && partner->producer && !step->folded) run_cut(&solo);
            }
        }
    return ok(cx);
}
