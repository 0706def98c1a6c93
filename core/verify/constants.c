#include "core/verify/pairing.h"

/* Past this much, a large result is computed in each trial instead of being kept, so that the heap stays bounded. */
enum { MOST_KEPT_BYTES = 96 << 20, ALWAYS_KEPT_BYTES = 16 << 10 };

typedef struct {
    Ctx *cx;
    Pairing *pairing;
    Map by_contents; /* the original's constants */
    bool in_result;
    size_t kept_bytes;
} Folding;

static bool same_contents(const void *a, const void *b) { return tensor_equal(a, b); }

static size_t owned_bytes(const Slot *slot) {
    const Tensor *t = &slot->tensor;
    return t->kind == KIND_TENSOR && t->buffer ? tensor_bytes(t) : 0;
}

/* Equal constants end up with the same data, so that later comparisons need not read them. */
static void adopt_contents(Slot *slot, const Slot *alike) { slot_fill(slot, tensor_share(&alike->tensor)); }

static void pair_by_contents(Folding *folding, Slot *slot) {
    Slot *alike = map_get_hashed(&folding->by_contents, &slot->tensor, tensor_hash(&slot->tensor), same_contents);
    if (!alike) return;
    pair_slots(folding->pairing, slot, alike);
    adopt_contents(slot, alike);
}

static bool can_fold(const Step *step) {
    if (step->kind != STEP_KERNEL) return false;
    for (int i = 0; i < step->operands; i++)
        if (step->reads.at[i] && !step->reads.at[i]->constant) return false;
    return !step_is_unique(step);
}

static void drop_if_unread(Folding *folding, Slot *slot) {
    if (slot->readers > 0 || !slot->constant || !slot->producer) return;
    folding->kept_bytes -= owned_bytes(slot);
    slot_clear(slot);
}

static void keep_results(Folding *folding, const Block *block, Step *step, const Tensor outputs[]) {
    step->folded = true;
    for (int i = 0; i < step->writes.count; i++) {
        Slot *slot = step->writes.at[i];
        slot_fill(slot, outputs[i]);
        slot->constant = true;
        if (folding->in_result) pair_by_contents(folding, slot);
        folding->kept_bytes += owned_bytes(slot);
        drop_if_unread(folding, slot);
    }
    EACH(slot, step->reads) {
        if (!*slot || (*slot)->block != block) continue;
        (*slot)->readers--;
        drop_if_unread(folding, *slot);
    }
}

/* A step that fails here is left as it is: it may lie in an arm that is never taken. */
static bool fold(Folding *folding, const Block *block, Step *step) {
    Ctx *cx = folding->cx;
    Arena mark = temp_mark(cx);
    Machine machine = plain_machine(cx);
    Tensor *inputs = TEMP(cx, Tensor, step->operands), *outputs = TEMP(cx, Tensor, step->writes.count);
    for (int i = 0; i < step->operands; i++)
        if (step->reads.at[i]) inputs[i] = step->reads.at[i]->tensor;
    if (kernel_run(&machine, step, inputs, outputs)) {
        size_t bytes = 0;
        for (int i = 0; i < step->writes.count; i++) bytes += outputs[i].buffer ? tensor_bytes(&outputs[i]) : 0;
        if (bytes <= ALWAYS_KEPT_BYTES || folding->kept_bytes + bytes <= MOST_KEPT_BYTES)
            keep_results(folding, block, step, outputs);
        else
            for (int i = 0; i < step->writes.count; i++) tensor_release(&outputs[i]);
    }
    temp_release(cx, mark);
    return forgive(cx) && in_time(cx);
}

static bool fold_program(Folding *folding, const Program *program) {
    folding->kept_bytes = 0;
    EACH(block, program->blocks)
        EACH(step, (*block)->steps)
            if (can_fold(*step) && !fold(folding, *block, *step)) return false;
    return true;
}

bool pair_constants(Ctx *cx, Pairing *pairing) {
    Folding folding = {cx, pairing};
    if (!fold_program(&folding, &pairing->original)) return false;
    EACH(each, pairing->original.slots) {
        Slot *slot = *each;
        if (!slot->constant || !slot->ready) continue;
        void **first =
            map_slot_hashed(cx, &folding.by_contents, &slot->tensor, tensor_hash(&slot->tensor), same_contents);
        if (*first)
            adopt_contents(slot, pairing->alike[slot->id] = *first);
        else
            *first = slot;
    }
    folding.in_result = true;
    EACH(slot, pairing->result.slots)
        if ((*slot)->constant) pair_by_contents(&folding, *slot);
    return fold_program(&folding, &pairing->result);
}
