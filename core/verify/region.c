#include "core/verify/region.h"

#include <stdlib.h>

RegionMarks region_marks(Ctx *cx, Session *session) {
    const Program *program = session->program;
    return (RegionMarks){session, 0, NEW(cx, int, program->slots.count), NEW(cx, int, program->step_count)};
}

static bool first_visit(const RegionMarks *marks, int *mark) {
    bool first = *mark != marks->search;
    *mark = marks->search;
    return first;
}

static void add_producer(Ctx *cx, RegionMarks *marks, Region *region, const Slot *slot) {
    if (first_visit(marks, &marks->steps[slot->producer->id])) PUSH(cx, region->steps, slot->producer);
}

static const Block *block_of(const Step *step) { return step->writes.at[0]->block; }

static int depth_of(const Block *block) { return block->outer ? 1 + depth_of(block->outer) : 0; }

static int in_running_order(const void *a, const void *b) {
    const Step *one = *(Step *const *)a, *other = *(Step *const *)b;
    if (block_of(one) == block_of(other)) return one->index - other->index;
    return depth_of(block_of(one)) - depth_of(block_of(other));
}

static void add_tokens(Ctx *cx, RegionMarks *marks, Region *region, const Step *step) {
    for (Slot *token = step->guard; token; token = token->producer->guard)
        if (first_visit(marks, &marks->slots[token->id])) PUSH(cx, region->inputs, token);
}

static Region search_back(Ctx *cx, RegionMarks *marks, Slots targets, SlotTest *is_given, const void *context,
                          bool leaves_block) {
    Region region = {marks->session, targets.at[0]->block, {COPY(cx, targets.at, targets.count), targets.count}};
    marks->search++;
    EACH(target, targets) {
        if (!(*target)->producer) continue;
        add_producer(cx, marks, &region, *target);
        add_tokens(cx, marks, &region, (*target)->producer);
    }
    for (const Block *block = region.block; leaves_block && block->owner; block = block->outer)
        add_tokens(cx, marks, &region, block->owner);
    for (int i = 0; i < region.steps.count; i++) {
        Slots reads = region.steps.at[i]->reads;
        EACH(each, reads) {
            Slot *slot = *each;
            if (!slot || !first_visit(marks, &marks->slots[slot->id])) continue;
            if (slot->producer && (leaves_block || slot->block == region.block) && !is_given(context, slot))
                add_producer(cx, marks, &region, slot);
            else if (!slot->constant)
                PUSH(cx, region.inputs, slot);
        }
    }
    int kept = 0; /* a step that is there for one of its results makes the others too */
    EACH(slot, region.inputs)
        if (!(*slot)->producer || marks->steps[(*slot)->producer->id] != marks->search)
            region.inputs.at[kept++] = *slot;
    region.inputs.count = kept;
    if (region.steps.count) qsort(region.steps.at, region.steps.count, sizeof(Step *), in_running_order);
    return region;
}

Region region_behind(Ctx *cx, RegionMarks *marks, Slots targets, SlotTest *is_given, const void *context) {
    return search_back(cx, marks, targets, is_given, context, false);
}

Region region_across_blocks(Ctx *cx, RegionMarks *marks, Slots targets, SlotTest *is_given, const void *context) {
    return search_back(cx, marks, targets, is_given, context, true);
}

typedef struct {
    Cell *cell, was;
} SetAside;

static SetAside *set_aside(Session *session, SetAside *next, Slots slots) {
    EACH(slot, slots) {
        Cell *cell = cell_of(session, *slot);
        *next++ = (SetAside){cell, *cell};
        *cell = (Cell){0};
    }
    return next;
}

static void count_readers(const Region *region, Slots slots) {
    EACH(slot, slots)
        if (*slot && !cell_of(region->session, *slot)->stays) cell_of(region->session, *slot)->readers++;
}

bool region_run(Runner *runner, const Region *region, Tensor results[]) {
    Ctx *cx = runner->machine.cx;
    Session *session = runner->machine.session = region->session;
    Arena mark = temp_mark(cx);
    int count = region->inputs.count;
    EACH(step, region->steps) count += (*step)->writes.count;
    SetAside *saved = TEMP(cx, SetAside, count), *next = set_aside(session, saved, region->inputs);
    EACH(step, region->steps) next = set_aside(session, next, (*step)->writes);
    EACH(step, region->steps) count_readers(region, (*step)->reads);
    count_readers(region, region->targets);
    for (int i = 0; i < region->inputs.count && ok(cx); i++) {
        if (!saved[i].was.ready && !slot_is_token(region->inputs.at[i])) continue;
        cell_fill(saved[i].cell, tensor_share(&saved[i].was.tensor));
        if (!runner->spares_features) jitter_input(cx, &runner->jitter, &saved[i].cell->tensor);
    }
    EACH(step, region->steps)
        if (ok(cx) && step_run(&runner->machine, *step)) step_finish(session, region->block, *step);
    for (int i = 0; i < region->targets.count; i++)
        results[i] = ok(cx) ? tensor_share(tensor_in(session, region->targets.at[i])) : (Tensor){0};
    while (next-- > saved) {
        cell_clear(next->cell);
        *next->cell = next->was;
    }
    temp_release(cx, mark);
    return ok(cx);
}

static void add_name(Ctx *cx, const Slot *slot, Names *names) {
    if (slot->value && slot->value->name && *slot->value->name) PUSH(cx, *names, slot->value->name);
}

static void add_step_names(Ctx *cx, Steps steps, Names *names) {
    EACH(step, steps) {
        EACH(slot, (*step)->reads)
            if (*slot && (*slot)->constant) add_name(cx, *slot, names);
        EACH(slot, (*step)->writes) add_name(cx, *slot, names);
        if ((*step)->body) add_step_names(cx, (*step)->body->steps, names);
    }
}

void region_add_names(Ctx *cx, const Region *region, Names *names) { add_step_names(cx, region->steps, names); }
