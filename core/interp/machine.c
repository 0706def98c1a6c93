#include "core/interp/machine.h"

#include "core/ops/op.h"

void slot_clear(Slot *slot) {
    if (!slot->ready) return;
    tensor_release(&slot->tensor);
    slot->ready = false;
}

void slot_fill(Slot *slot, Tensor tensor) {
    slot_clear(slot);
    slot->tensor = tensor;
    slot->ready = true;
    slot->pending = slot->readers;
}

void slot_was_read(Slot *slot) {
    if (!slot->constant && --slot->pending == 0) slot_clear(slot);
}

bool kernel_run(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]) {
    const Node *n = step->node;
    if (n->op) return op_run(machine->cx, n, inputs, outputs);
    return fail(machine->cx, E_UNSUPPORTED, "%s: the interpreter does not know this operator of %s at opset %d",
                node_label(machine->cx, n), *n->domain ? n->domain : "ai.onnx", n->opset);
}

bool scalar_of(Ctx *cx, const Tensor *t, const char *what, int64_t *value) {
    if (t->kind != KIND_TENSOR || tensor_count(t) != 1 || !dtype_in(t->dtype, INTEGERS | ONLY(BOOL)))
        return fail(cx, E_BAD_DATA, "its %s must be one boolean or integer", what);
    *value = tensor_int(t, 0);
    return true;
}

static bool run_branch(Ctx *cx, const Step *step) {
    int64_t condition = 0;
    if (!scalar_of(cx, &step->reads.at[0]->tensor, "condition", &condition))
        return error_prefix(&cx->error, "%s", node_label(cx, step->node));
    slot_fill(step->forced ? step->forced : step->writes.at[!condition], (Tensor){0});
    return true;
}

static void run_copy(const Step *step) {
    const Slot *source = step->reads.at[step->kind == STEP_MERGE && !step->reads.at[0]->ready];
    slot_fill(step->writes.at[0], source ? tensor_share(&source->tensor) : (Tensor){0});
}

static bool run_node(Machine *machine, const Step *step) {
    Ctx *cx = machine->cx;
    Arena mark = temp_mark(cx);
    Tensor *inputs = TEMP(cx, Tensor, step->operands + step->writes.count), *outputs = inputs + step->operands;
    for (int i = 0; i < step->operands; i++)
        if (step->reads.at[i]) inputs[i] = step->reads.at[i]->tensor;
    bool done = (step->kind == STEP_LOOP ? loop_run : machine->run_kernel)(machine, step, inputs, outputs);
    for (int i = 0; done && i < step->writes.count; i++) slot_fill(step->writes.at[i], outputs[i]);
    temp_release(cx, mark);
    return done;
}

bool step_is_due(const Step *step) {
    if (step->kind == STEP_MERGE) return step->reads.at[0]->ready || step->reads.at[1]->ready;
    EACH(slot, step->reads)
        if (*slot && !(*slot)->ready) return false;
    return true;
}

bool step_run(Machine *machine, const Step *step) {
    EACH(slot, step->writes) slot_clear(*slot);
    if (!step_is_due(step)) return true;
    if (!in_time(machine->cx)) return false;
    if (step->kind == STEP_MERGE || step->kind == STEP_COPY)
        run_copy(step);
    else if (step->kind == STEP_BRANCH ? !run_branch(machine->cx, step) : !run_node(machine, step))
        return false;
    if (machine->watch) machine->watch(machine, step);
    return true;
}

void step_finish(const Block *block, const Step *step) {
    EACH(slot, step->reads)
        if (*slot && (*slot)->block == block) slot_was_read(*slot);
    EACH(slot, step->writes)
        if ((*slot)->readers == 0) slot_clear(*slot);
}

void block_begin(Block *block, const Tensor inputs[]) {
    for (int i = 0; i < block->inputs.count; i++)
        if (!block->inputs.at[i]->constant) slot_fill(block->inputs.at[i], tensor_share(&inputs[i]));
}

static void clear_passing(Slots slots) {
    EACH(slot, slots)
        if (!(*slot)->constant) slot_clear(*slot);
}

void block_clear(Block *block) {
    clear_passing(block->inputs);
    EACH(step, block->steps) clear_passing((*step)->writes);
}

bool block_end(Ctx *cx, Block *block, Tensor outputs[]) {
    EACH(slot, block->outputs)
        if (!(*slot)->ready) fail(cx, E_UNSUPPORTED, "'%s' could not be computed", slot_label(*slot));
    for (int i = 0; i < block->outputs.count; i++)
        outputs[i] = ok(cx) ? tensor_share(&block->outputs.at[i]->tensor) : (Tensor){0};
    block_clear(block);
    return ok(cx);
}

bool block_run(Machine *machine, Block *block, const Tensor inputs[], Tensor outputs[]) {
    block_begin(block, inputs);
    EACH(step, block->steps) {
        if ((*step)->folded) continue;
        if (!step_run(machine, *step)) break;
        step_finish(block, *step);
    }
    return block_end(machine->cx, block, outputs);
}
