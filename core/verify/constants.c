#include "core/ops/op.h"
#include "core/verify/pairing.h"

/* Past this much, a large result is computed in each trial instead of being kept, so that the heap stays bounded. */
enum { MOST_KEPT_BYTES = 96 << 20, ALWAYS_KEPT_BYTES = 16 << 10 };

typedef struct {
    Ctx *cx;
    Pairing *pairing;
    Map by_contents; /* the original's constants */
    bool in_result;
    size_t kept_bytes;
    Tensor *computed; /* by Slot.id: the results of folded steps, which hold references */
} Folding;

static bool same_contents(const void *a, const void *b) { return tensor_equal(a, b); }

static size_t owned_bytes(const Tensor *t) { return t->kind == KIND_TENSOR && t->buffer ? tensor_bytes(t) : 0; }

static void set_contents(Folding *folding, Slot *slot, const Tensor *contents) {
    folding->kept_bytes -= owned_bytes(&folding->computed[slot->id]);
    tensor_release(&folding->computed[slot->id]);
    slot->contents = contents;
}

/* Equal constants end up with the same data, so that later comparisons need not read them. */
static void pair_by_contents(Folding *folding, Slot *slot) {
    Slot *alike = map_get_hashed(&folding->by_contents, slot->contents, tensor_hash(slot->contents), same_contents);
    if (!alike) return;
    pair_slots(folding->pairing, slot, alike);
    set_contents(folding, slot, alike->contents);
}

static bool can_fold(const Step *step) {
    if (step->kind != STEP_KERNEL) return false;
    for (int i = 0; i < step->operands; i++)
        if (step->reads.at[i] && !step->reads.at[i]->constant) return false;
    return !step_is_unique(step);
}

static void drop_if_unread(Folding *folding, Slot *slot) {
    if (slot->readers <= 0 && slot->constant && slot->producer) set_contents(folding, slot, NULL);
}

static void keep_results(Folding *folding, const Block *block, Step *step, const Tensor outputs[]) {
    step->folded = true;
    for (int i = 0; i < step->writes.count; i++) {
        Slot *slot = step->writes.at[i];
        folding->computed[slot->id] = outputs[i];
        folding->kept_bytes += owned_bytes(&outputs[i]);
        slot->contents = &folding->computed[slot->id];
        slot->constant = true;
        if (folding->in_result) pair_by_contents(folding, slot);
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
    Tensor *inputs = TEMP(cx, Tensor, step->operands), *outputs = TEMP(cx, Tensor, step->writes.count);
    for (int i = 0; i < step->operands; i++)
        if (step->reads.at[i]) inputs[i] = *step->reads.at[i]->contents;
    if (step->node->op && op_run(cx, step->node, inputs, outputs)) {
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
    EACH(block, program->blocks)
        EACH(step, (*block)->steps)
            if (can_fold(*step) && !fold(folding, *block, *step)) return false;
    return true;
}

bool pair_constants(Ctx *cx, Pairing *pairing) {
    Folding folding = {cx, pairing, .computed = NEW(cx, Tensor, pairing->original.slots.count)};
    if (!fold_program(&folding, &pairing->original)) return false;
    EACH(each, pairing->original.slots) {
        Slot *slot = *each;
        if (!slot->contents) continue;
        void **first =
            map_slot_hashed(cx, &folding.by_contents, slot->contents, tensor_hash(slot->contents), same_contents);
        if (!*first) *first = slot;
        pairing->alike[slot->id] = *first;
        if (*first != slot) set_contents(&folding, slot, pairing->alike[slot->id]->contents);
    }
    folding.in_result = true;
    folding.kept_bytes = 0;
    folding.computed = NEW(cx, Tensor, pairing->result.slots.count);
    EACH(slot, pairing->result.slots)
        if ((*slot)->constant) pair_by_contents(&folding, *slot);
    return fold_program(&folding, &pairing->result);
}
