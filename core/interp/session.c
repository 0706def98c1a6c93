#include "core/interp/session.h"

#include "core/ops/op.h"

Session *session_open(Ctx *cx, const Program *program) {
    Session *session = NEW(cx, Session, 1);
    *session = (Session){cx, program, NEW(cx, Cell, program->slots.count), NEW(cx, const Slot *, program->step_count),
                         NEW(cx, uint64_t, program->step_count)};
    EACH(each, program->slots) {
        const Slot *slot = *each;
        Cell *cell = cell_of(session, slot);
        *cell = (Cell){.ready = slot->contents != NULL, .stays = slot->constant, .readers = slot->readers};
        if (slot->contents) cell->tensor = *slot->contents; /* borrowed, since it is never cleared */
    }
    return session;
}

bool session_run(Session *session, const Tensor inputs[], Tensor outputs[]) {
    Machine machine = {session->cx, session, kernel_run, block_run};
    return block_run(&machine, session->program->main, inputs, outputs);
}

void cell_clear(Cell *cell) {
    if (!cell->ready || cell->stays) return;
    tensor_release(&cell->tensor);
    cell->ready = false;
}

void cell_fill(Cell *cell, Tensor tensor) {
    cell_clear(cell);
    cell->tensor = tensor;
    cell->ready = true;
    cell->pending = cell->readers;
}

void cell_was_read(Cell *cell) {
    if (--cell->pending == 0) cell_clear(cell);
}

bool kernel_run(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]) {
    Ctx *cx = machine->cx;
    const Node *n = step->node;
    if (!n->op)
        return fail(cx, E_UNSUPPORTED, "%s: the interpreter does not know this operator of %s at opset %d",
                    node_label(cx, n), *n->domain ? n->domain : "ai.onnx", n->opset);
    return op_run_again(cx, n, &machine->session->checked[step->id], inputs, outputs);
}

bool scalar_of(Ctx *cx, const Tensor *t, const char *what, int64_t *value) {
    if (t->kind != KIND_TENSOR || tensor_count(t) != 1 || !dtype_in(t->dtype, INTEGERS | ONLY(BOOL)))
        return fail(cx, E_BAD_DATA, "its %s must be one boolean or integer", what);
    *value = tensor_int(t, 0);
    return true;
}

static bool run_branch(Session *session, const Step *step) {
    Ctx *cx = session->cx;
    int64_t condition = 0;
    if (!scalar_of(cx, tensor_in(session, step->reads.at[0]), "condition", &condition))
        return error_prefix(&cx->error, "%s", node_label(cx, step->node));
    const Slot *forced = session->forced[step->id];
    cell_fill(cell_of(session, forced ? forced : step->writes.at[!condition]), (Tensor){0});
    return true;
}

static void run_copy(Session *session, const Step *step) {
    const Slot *source = step->reads.at[step->kind == STEP_MERGE && !is_ready(session, step->reads.at[0])];
    cell_fill(cell_of(session, step->writes.at[0]), source ? tensor_share(tensor_in(session, source)) : (Tensor){0});
}

static bool run_node(Machine *machine, const Step *step) {
    Ctx *cx = machine->cx;
    Session *session = machine->session;
    Arena mark = temp_mark(cx);
    Tensor *inputs = TEMP(cx, Tensor, step->operands + step->writes.count), *outputs = inputs + step->operands;
    for (int i = 0; i < step->operands; i++)
        if (step->reads.at[i]) inputs[i] = *tensor_in(session, step->reads.at[i]);
    bool done = (step->kind == STEP_LOOP ? loop_run : machine->run_kernel)(machine, step, inputs, outputs);
    for (int i = 0; done && i < step->writes.count; i++) cell_fill(cell_of(session, step->writes.at[i]), outputs[i]);
    temp_release(cx, mark);
    return done;
}

bool step_is_due(const Session *session, const Step *step) {
    if (step->kind == STEP_MERGE) return is_ready(session, step->reads.at[0]) || is_ready(session, step->reads.at[1]);
    EACH(slot, step->reads)
        if (*slot && !is_ready(session, *slot)) return false;
    return true;
}

static void clear_slots(Session *session, Slots slots) {
    EACH(slot, slots) cell_clear(cell_of(session, *slot));
}

bool step_run(Machine *machine, const Step *step) {
    Session *session = machine->session;
    clear_slots(session, step->writes);
    if (!step_is_due(session, step)) return true;
    if (!in_time(machine->cx)) return false;
    if (step->kind == STEP_MERGE || step->kind == STEP_COPY)
        run_copy(session, step);
    else if (step->kind == STEP_BRANCH ? !run_branch(session, step) : !run_node(machine, step))
        return false;
    if (machine->watch) machine->watch(machine, step);
    return true;
}

void step_finish(Session *session, const Block *block, const Step *step) {
    EACH(slot, step->reads)
        if (*slot && (*slot)->block == block) cell_was_read(cell_of(session, *slot));
    EACH(slot, step->writes)
        if (cell_of(session, *slot)->readers == 0) cell_clear(cell_of(session, *slot));
}

void block_begin(Session *session, const Block *block, const Tensor inputs[]) {
    for (int i = 0; i < block->inputs.count; i++)
        if (!block->inputs.at[i]->constant) cell_fill(cell_of(session, block->inputs.at[i]), tensor_share(&inputs[i]));
}

void block_clear(Session *session, const Block *block) {
    clear_slots(session, block->inputs);
    EACH(step, block->steps) clear_slots(session, (*step)->writes);
}

bool block_end(Session *session, const Block *block, Tensor outputs[]) {
    Ctx *cx = session->cx;
    EACH(slot, block->outputs)
        if (!is_ready(session, *slot)) fail(cx, E_UNSUPPORTED, "'%s' could not be computed", slot_label(*slot));
    for (int i = 0; i < block->outputs.count; i++)
        outputs[i] = ok(cx) ? tensor_share(tensor_in(session, block->outputs.at[i])) : (Tensor){0};
    block_clear(session, block);
    return ok(cx);
}

bool block_run(Machine *machine, const Block *block, const Tensor inputs[], Tensor outputs[]) {
    block_begin(machine->session, block, inputs);
    EACH(step, block->steps) {
        if ((*step)->folded) continue;
        if (!step_run(machine, *step)) break;
        step_finish(machine->session, block, *step);
    }
    return block_end(machine->session, block, outputs);
}
