/* The regions behind a cut, and what is recorded of a comparison there. */
#include "core/verify/verifier.h"

Tolerance trial_tolerance(Verifier *verifier, const Trial *trial) {
    const VerifyOptions *options = verifier->options;
    return (Tolerance){runner_new(&verifier->trials, trial, verifier->pairing.of_original, &verifier->opaque),
                       options->rtol,
                       options->atol,
                       options->precision,
                       trial->expected != NULL,
                       options->taken_apart};
}

static bool is_shared_and_there(const void *pairing, const Slot *slot) {
    return original_cell(pairing, slot)->ready && slot_is_shared(pairing, slot);
}

Region original_region(Verifier *verifier, Slots targets) {
    return region_behind(verifier->cx, &verifier->original_marks, targets, is_shared_and_there, &verifier->pairing);
}

Region result_region(Verifier *verifier, Slot *target) {
    return region_behind(verifier->cx, &verifier->result_marks, (Slots){&target, 1}, slot_has_partner,
                         &verifier->pairing);
}

/* How a value of the original stands to those that a region of the result starts from. */
typedef enum { APART, IS_START, FOLLOWS_START } Descent;

typedef struct {
    const Pairing *pairing;
    unsigned char *descents; /* by the original's Slot.id */
} Widening;

static void trace_descents(Widening *widening, Slots starts, const Slot *target) {
    EACH(slot, starts) {
        const Slot *partner = partner_of(widening->pairing, *slot);
        if (partner) widening->descents[partner->id] = IS_START;
    }
    for (int i = 0; i < target->producer->index; i++) {
        const Step *step = target->block->steps.at[i];
        bool follows = false;
        EACH(slot, step->reads) follows |= *slot && widening->descents[(*slot)->id] != APART;
        EACH(slot, step->writes)
            if (follows && widening->descents[(*slot)->id] == APART) widening->descents[(*slot)->id] = FOLLOWS_START;
    }
}

static bool is_not_bypassed(const void *context, const Slot *slot) {
    const Widening *widening = context;
    return is_shared_and_there(widening->pairing, slot) && widening->descents[slot->id] != FOLLOWS_START;
}

bool widen_region(Verifier *verifier, Slot *cut, Region *original) {
    Ctx *cx = verifier->cx;
    if (!original->steps.count) return false;
    Arena mark = temp_mark(cx);
    Widening widening = {&verifier->pairing, TEMP(cx, unsigned char, verifier->pairing.original.slots.count)};
    trace_descents(&widening, result_region(verifier, cut).inputs, original->targets.at[0]);
    int steps = original->steps.count;
    *original = region_behind(cx, &verifier->original_marks, original->targets, is_not_bypassed, &widening);
    temp_release(cx, mark);
    return original->steps.count > steps;
}

static bool is_shared(const void *pairing, const Slot *slot) { return slot_is_shared(pairing, slot); }

static void add_original_names(Verifier *verifier, const Slot *slot, Names *names) {
    Slot *partner = partner_of(&verifier->pairing, slot);
    if (!partner) return;
    Region region =
        region_behind(verifier->cx, &verifier->original_marks, (Slots){&partner, 1}, is_shared, &verifier->pairing);
    region_add_names(verifier->cx, &region, names);
}

Difference *difference_at(Verifier *verifier, const Trial *trial, Slot *slot, const char *problem) {
    Ctx *cx = verifier->cx;
    Difference *difference = NEW(cx, Difference, 1);
    const char *name = slot->value && slot->value->name ? slot->value->name : slot_label(slot);
    *difference = (Difference){name, format(cx, "'%s' %s.", name, problem), trial->label};
    difference->original_node = node_behind(partner_of(&verifier->pairing, slot));
    difference->result_node = node_behind(slot);
    Region region = result_region(verifier, slot);
    region_add_names(cx, &region, &difference->region);
    add_original_names(verifier, slot, &difference->region);
    return difference;
}

void add_change_names(Verifier *verifier, Step *step, Names *names) {
    region_add_names(verifier->cx, &(Region){.steps = {&step, 1}}, names);
    EACH(slot, step->writes) add_original_names(verifier, *slot, names);
}

const char *comparison_text(Ctx *cx, const Comparison *comparison) {
    const char *text = gap_text_in(cx, comparison->expected, comparison->got, comparison->channels);
    if (!gap_is_finite(&comparison->gap) || comparison->gap.moved) return text;
    return format(cx, "%s, where rounding explains %.2g", text, comparison->allowed);
}

void record_agreement(Verifier *verifier, const Slot *slot, const Comparison *comparison) {
    Agreement *agreement = &verifier->agreements[slot->id];
    if (!gap_is_finite(&comparison->gap)) agreement->max_abs_error = agreement->max_rel_error = INFINITY;
    if (comparison->gap.worst > agreement->max_abs_error ||
        (!agreement->max_abs_error && comparison->allowed > agreement->tolerance))
        agreement->tolerance = comparison->allowed;
    agreement->max_abs_error = fmax(agreement->max_abs_error, comparison->gap.worst);
    agreement->max_rel_error = fmax(agreement->max_rel_error, comparison_share(comparison));
}

bool match_precision(const Verifier *verifier, Tensor *t, DType dtype) {
    Tensor converted;
    if (!verifier->options->precision || t->kind != KIND_TENSOR || !dtype_in(t->dtype, FLOATS) ||
        !dtype_in(dtype, FLOATS))
        return true;
    if (!tensor_cast(verifier->cx, t, dtype, &converted)) return false;
    tensor_release(t);
    *t = converted;
    return true;
}
