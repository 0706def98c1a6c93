#include "core/verify/isolation.h"

#include "core/ops/op.h"
#include "core/verify/unmask.h"

enum { MOST_DEPTH = 4, MOST_LOOKED_BACK = 64, SEQUENCE_ITEMS = 3, MOST_ELEMENTS = 1 << 24 };

Isolation isolation_new(Verifier *verifier) {
    int slots = verifier->pairing.original.slots.count;
    return (Isolation){verifier, .computed = NEW(verifier->cx, int, slots),
                       .is_made_up = NEW(verifier->cx, bool, slots)};
}

static bool has_unknown_items(const Type *type) {
    for (int i = 0; type->items && i < type_length(type); i++)
        if (dim_is_unknown(type->items[i])) return true;
    return false;
}

static bool is_given(const void *context, const Slot *slot) {
    const Isolation *isolation = context;
    if (slot->constant) return slot->contents != NULL;
    if (!slot->producer) return true;
    if (slot_is_token(slot) || isolation->computed[slot->id] == isolation->cut_number) return false;
    return slot_is_shared(&isolation->verifier->pairing, slot) && slot->value && slot->value->type.dtype &&
           !has_unknown_items(&slot->value->type);
}

static Region region_of(Isolation *isolation, Slots targets) {
    Verifier *verifier = isolation->verifier;
    return region_across_blocks(verifier->cx, &verifier->original_marks, targets, is_given, isolation);
}

static bool plan(Isolation *isolation) {
    Ctx *cx = isolation->verifier->cx;
    const Pairing *pairing = &isolation->verifier->pairing;
    isolation->targets = isolation->made_up = (Slots){0};
    PUSH(cx, isolation->targets, partner_of(pairing, isolation->cut));
    isolation->computed[isolation->targets.at[0]->id] = isolation->cut_number;
    EACH(slot, isolation->result.inputs) {
        Slot *partner = partner_of(pairing, *slot);
        if (slot_is_token(*slot)) continue;
        if (!partner) return false;
        if (!is_given(isolation, partner))
            PUSH(cx, isolation->targets, partner);
        else if (!partner->constant)
            PUSH(cx, isolation->made_up, partner);
    }
    isolation->original = region_of(isolation, isolation->targets);
    EACH(slot, isolation->original.inputs)
        if (!slot_is_token(*slot)) PUSH(cx, isolation->made_up, *slot);
    return true;
}

static bool may_be_computed(const Isolation *isolation, const Slot *slot) {
    return slot->producer && !is_opaque(&isolation->verifier->opaque, slot->producer->node);
}

/* If the value follows from a made-up one, all on the way from there is to be computed. */
static bool link_to_ancestor(Isolation *isolation, const Slot *slot, bool selects, int *looks_left) {
    if (!may_be_computed(isolation, slot) || slot->constant || slot_is_token(slot)) return false;
    /* NonZero(mask) follows from a made-up mask. But NonZero(x > 1e9) of a made-up x would be empty again. */
    selects |= node_has_flag(slot->producer->node, OP_ALLOCATES);
    if (selects && node_has_trait(slot->producer->node, TRAIT_COMPARES)) return false;
    bool linked = false;
    EACH(read, slot->producer->reads)
        if (*read && (*looks_left)-- > 0)
            linked |= isolation->is_made_up[(*read)->id] || link_to_ancestor(isolation, *read, selects, looks_left);
    if (linked) isolation->computed[slot->id] = isolation->cut_number;
    return linked;
}

/* Returns whether there were any. */
static bool derive_dependent_inputs(Isolation *isolation) {
    bool joined = false;
    EACH(slot, isolation->made_up) isolation->is_made_up[(*slot)->id] = true;
    EACH(slot, isolation->made_up) joined |= link_to_ancestor(isolation, *slot, false, &(int){MOST_LOOKED_BACK});
    EACH(slot, isolation->made_up) isolation->is_made_up[(*slot)->id] = false;
    return joined;
}

/* A region in a loop's body may read a value from outside that only one model has, such as a Cast of an input. */
bool isolation_begin(Isolation *isolation, Slot *cut) {
    isolation->cut = cut;
    isolation->cut_number++;
    isolation->depth = 0;
    Verifier *verifier = isolation->verifier;
    isolation->result = region_across_blocks(verifier->cx, &verifier->result_marks, (Slots){&cut, 1}, slot_has_partner,
                                             &verifier->pairing);
    return plan(isolation);
}

bool isolation_derive_dependent_inputs(Isolation *isolation) {
    return !derive_dependent_inputs(isolation) || plan(isolation);
}

bool isolation_go_back(Isolation *isolation) {
    if (isolation->depth++ == MOST_DEPTH || !ok(isolation->verifier->cx)) return false;
    if (isolation->depth == 1 && derive_dependent_inputs(isolation)) return plan(isolation);
    EACH(slot, isolation->made_up)
        if (may_be_computed(isolation, *slot)) isolation->computed[(*slot)->id] = isolation->cut_number;
    return plan(isolation);
}

static double size_of_symbol(const void *context, int number, const char *name) {
    const RegionInputs *guess = context;
    bool is_raised = name && guess->enlarged.name ? same(name, guess->enlarged.name) : number == guess->enlarged.number;
    return (double)(is_raised && guess->enlarged_size ? guess->enlarged_size : guess->size);
}

double guessed_size(const RegionInputs *guess, Dim size) {
    bool is_free = dim_is_unknown(size) || (guess->unrelated && !dim_is_number(size));
    return is_free ? (double)guess->size : dim_evaluate(size, size_of_symbol, guess);
}

static Type type_of_slot(const Slot *slot, const RegionInputs *guess) {
    Type type = slot->value ? slot->value->type : type_tensor(DT_FLOAT, RANK_UNKNOWN);
    if (!type.dtype) type.dtype = DT_FLOAT;
    if (type_has_rank(&type)) return type;
    Type guessed = type_tensor(type.dtype, guess->rank);
    guessed.kind = type.kind;
    return guessed;
}

double guessed_elements(const RegionInputs *guess, const Slot *slot) {
    Type type = type_of_slot(slot, guess);
    double elements = 1;
    for (int axis = 0; axis < type.rank; axis++) elements *= guessed_size(guess, type.dims[axis]);
    return elements;
}

/* A value of fixed size is as large in every trial, so it is never too large here. */
static bool any_is_too_large(Slots slots, const RegionInputs *guess) {
    EACH(slot, slots)
        if ((*slot)->value && !type_is_static(&(*slot)->value->type) && guessed_elements(guess, *slot) > MOST_ELEMENTS)
            return true;
    return false;
}

bool guess_is_too_large(const Isolation *isolation, const RegionInputs *guess) {
    bool is = any_is_too_large(isolation->made_up, guess);
    EACH(step, isolation->original.steps) is |= any_is_too_large((*step)->writes, guess);
    EACH(step, isolation->result.steps) is |= any_is_too_large((*step)->writes, guess);
    return is;
}

static Filling filling_of(const Verifier *verifier, const RegionInputs *guess, DType dtype,
                          double room[PROBES_AT_A_BOUND]) {
    bool is_float = dtype_is_float(dtype), is_narrow = dtype_size(rounds_as(dtype, verifier->options->precision)) < 4;
    if (!dtype_in(dtype, NUMBERS) || (!is_float && guess->floats_only)) return (Filling){0};
    if (guess->is_wide) return (Filling){SPREAD_WIDE, is_float && is_narrow ? 0.01 : 1};
    if (guess->bound) return filling_around(guess->bound, dtype, room);
    return (Filling){.scale = is_float ? guess->scale : 0};
}

static bool make_up_tensor(const Verifier *verifier, const Type *type, const RegionInputs *guess, Random *random,
                           Tensor *t) {
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) {
        double size = guessed_size(guess, type->dims[axis]);
        if (!(size >= 0 && size <= INT32_MAX)) return false;
        dims[axis] = (int64_t)size;
    }
    double room[PROBES_AT_A_BOUND];
    Filling filling = filling_of(verifier, guess, type->dtype, room);
    if (!fill_tensor(verifier->cx, t, type->dtype, (Ints){dims, type->rank}, &filling, random)) return false;
    if (guess->zero_indices && dtype_in(type->dtype, INDICES)) memset(t->data, 0, tensor_bytes(t));
    for (int i = 0; type->items && i < type_length(type); i++)
        tensor_set_real(t, i, dim_evaluate(type->items[i], size_of_symbol, guess));
    return true;
}

static bool make_up(const Verifier *verifier, const Slot *slot, const RegionInputs *guess, Random *random) {
    Type type = type_of_slot(slot, guess);
    Cell *cell = original_cell(&verifier->pairing, slot);
    cell_fill(cell, type.data ? tensor_share(type.data) : (Tensor){0});
    Tensor *t = &cell->tensor;
    if (type.data) return true;
    if (type.kind == KIND_TENSOR) {
        if (!make_up_tensor(verifier, &type, guess, random, t)) return false;
        if (slot == guess->index_slot) fill_in_turn(t, &guess->entries);
        return true;
    }
    if (type.kind != KIND_SEQUENCE || !sequence_alloc(verifier->cx, t, type.dtype, SEQUENCE_ITEMS)) return false;
    for (int i = 0; i < SEQUENCE_ITEMS; i++)
        if (!make_up_tensor(verifier, &type, guess, random, (Tensor *)t->data + i)) return false;
    return true;
}

/* `expected` has a tensor for each of the targets. */
static bool feed_result(const Isolation *isolation, const Tensor expected[]) {
    const Pairing *pairing = &isolation->verifier->pairing;
    int computed = 1;
    EACH(slot, isolation->result.inputs) {
        if (slot_is_token(*slot)) continue;
        const Slot *partner = partner_of(pairing, *slot);
        Cell *cell = result_cell(pairing, *slot);
        cell_fill(cell, tensor_share(is_given(isolation, partner) ? &original_cell(pairing, partner)->tensor
                                                                  : &expected[computed++]));
        if ((*slot)->value && !match_precision(isolation->verifier, &cell->tensor, (*slot)->value->type.dtype))
            return false;
    }
    return true;
}

static Truth run_result(Isolation *isolation, const RegionInputs *guess, const Tolerance *tolerance,
                        const Tensor expected[]) {
    Verifier *verifier = isolation->verifier;
    Ctx *cx = verifier->cx;
    Recorder recorder = recorder_new(verifier, tolerance->runner);
    Tensor got = {0};
    Comparison comparison = {&expected[0], &got, .agrees = NO};
    if (feed_result(isolation, expected) && region_run(&recorder.runner, &isolation->result, &got) &&
        match_precision(verifier, &got, expected[0].dtype) && !compare_at_sight(tolerance, &comparison)) {
        Region region = region_of(isolation, (Slots){isolation->targets.at, 1});
        compare_under_jitter(tolerance, &region, &comparison);
    }
    if (cx->error.code == E_MEMORY) comparison.agrees = UNSURE;
    bool is_ordinary = !guess->bound && !guess->is_wide;
    if (comparison.agrees == YES && is_ordinary) record_agreement(verifier, isolation->cut, &comparison);
    if (comparison.agrees == NO)
        isolation->problem = ok(cx) ? comparison_text(cx, &comparison) : format(cx, "fails: %s", cx->error.message);
    tensor_release(&got);
    EACH(slot, isolation->result.inputs) cell_clear(result_cell(&verifier->pairing, *slot));
    return comparison.agrees;
}

Truth isolation_run(Isolation *isolation, const RegionInputs *guess) {
    Verifier *verifier = isolation->verifier;
    Ctx *cx = verifier->cx;
    if (guess_is_too_large(isolation, guess)) return UNSURE;
    Arena mark = temp_mark(cx);
    Random random = {hash_mix(verifier->options->seed, isolation->runs++)};
    Tolerance tolerance = trial_tolerance(verifier, &(Trial){.seed = random.state});
    Runner runner = tolerance.runner;
    Tensor *expected = TEMP(cx, Tensor, isolation->targets.count);
    UnmaskedCells unmasked = {0};
    bool ready = !guess->is_unmasked || (unmask_constants(cx, &isolation->original, &unmasked) &&
                                         unmask_constants(cx, &isolation->result, &unmasked) && unmasked.count);
    EACH(slot, isolation->made_up) ready = ready && make_up(verifier, *slot, guess, &random);
    Truth agrees = UNSURE;
    if (ready && region_run(&runner, &isolation->original, expected) && tensor_present(&expected[0]) &&
        is_informative(&expected[0], isolation->targets.at[0]->value))
        agrees = run_result(isolation, guess, &tolerance, expected);
    for (int i = 0; i < isolation->targets.count; i++) tensor_release(&expected[i]);
    EACH(slot, isolation->made_up) cell_clear(original_cell(&verifier->pairing, *slot));
    restore_masks(unmasked);
    temp_release(cx, mark);
    if (cx->error.code == E_MEMORY) error_clear(&cx->error); /* it is these values that are too much */
    forgive(cx);
    return agrees;
}
