#include "core/ops/broadcast.h"

#include <assert.h>

Broadcast broadcast_plan(Ints shape, int operand_count, const Ints operands[]) {
    assert(operand_count <= MOST_BROADCAST);
    Broadcast plan = {.count = ints_product(shape), .dims = {1}};
    int64_t spans[MOST_BROADCAST] = {1, 1, 1};
    for (int back = 1; back <= shape.count; back++) {
        int64_t size = shape.at[shape.count - back], strides[MOST_BROADCAST] = {0};
        if (size == 1) continue;
        bool merges = plan.rank > 0;
        for (int i = 0; i < operand_count; i++) {
            if (back <= operands[i].count && operands[i].at[operands[i].count - back] != 1) {
                strides[i] = spans[i];
                spans[i] *= size;
            }
            merges = merges && strides[i] == plan.strides[plan.rank - 1][i] * plan.dims[plan.rank - 1];
        }
        if (merges) {
            plan.dims[plan.rank - 1] *= size;
            continue;
        }
        memcpy(plan.strides[plan.rank], strides, sizeof strides);
        plan.dims[plan.rank++] = size;
    }
    if (plan.rank == 0) plan.rank = 1;
    return plan;
}

int64_t broadcast_offset(const Broadcast *plan, int operand, int64_t index) {
    int64_t offset = 0;
    for (int axis = 0; axis < plan->rank && index > 0; index /= plan->dims[axis++])
        offset += index % plan->dims[axis] * plan->strides[axis][operand];
    return offset;
}

static void move_along(BroadcastRun *run, int axis, int64_t distance) {
    run->index[axis] += distance;
    for (int i = 0; i < MOST_BROADCAST; i++) run->offset[i] += distance * run->plan->strides[axis][i];
}

BroadcastRun broadcast_runs(const Broadcast *plan, int64_t begin, int64_t end) {
    BroadcastRun run = {.at = begin, .plan = plan, .end = end};
    memcpy(run.step, plan->strides[0], sizeof run.step);
    for (int axis = 0; axis < plan->rank && begin > 0; begin /= plan->dims[axis++])
        move_along(&run, axis, begin % plan->dims[axis]);
    return run;
}

bool broadcast_next(BroadcastRun *run) {
    const Broadcast *plan = run->plan;
    run->at += run->count;
    if (run->at >= run->end) return false;
    if (run->count > 0) {
        int axis = 0;
        do move_along(run, axis, -run->index[axis]);
        while (++axis < plan->rank - 1 && run->index[axis] == plan->dims[axis] - 1);
        move_along(run, axis, 1);
    }
    int64_t rest_of_row = plan->dims[0] - run->index[0];
    run->count = rest_of_row < run->end - run->at ? rest_of_row : run->end - run->at;
    return true;
}
