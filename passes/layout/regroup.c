/* A reshape pairs groups of axes on one side with groups on the other, and can take the groups in any order:
 *
 *     [N, C, H, W] -> [N, 2, C/2, H, W]        [N, H, W, C] -> [N, H, W, 2, C/2]
 *
 * Axes of size 1 belong to no group, and stay where they are. */
#include "passes/layout/plan.h"

enum { NO_GROUP = -1 };

static int skip_ones(const Type *t, int axis, int groups[]) {
    while (axis < t->rank && dim_is(t->dims[axis], 1)) groups[axis++] = NO_GROUP;
    return axis;
}

/* Whether `b` is `a` times some sizes, so that the side of `a` is the one to take another axis. */
static bool falls_short(Ctx *cx, Dim a, Dim b) {
    if (dim_is_number(a) && dim_is_number(b)) return a.number < b.number;
    return dim_same(dim_mul(cx, dim_div(cx, b, a), a), b);
}

/* Numbers the groups on both sides; false if the sizes cannot be matched. */
static bool find_groups(Ctx *cx, const Type *sides[2], int groups[2][MAX_RANK]) {
    int next[2] = {0};
    Dim products[2] = {dim_of(1), dim_of(1)};
    for (int group = 0;;) {
        for (int side = 0; side < 2; side++) next[side] = skip_ones(sides[side], next[side], groups[side]);
        int side = dim_is(products[0], 1) || falls_short(cx, products[0], products[1]) ? 0 : 1;
        if (next[side] == sides[side]->rank) return dim_is(products[0], 1) && next[1] == sides[1]->rank;
        products[side] = dim_mul(cx, products[side], sides[side]->dims[next[side]]);
        groups[side][next[side]++] = group;
        if (!dim_same(products[0], products[1])) continue;
        products[0] = products[1] = dim_of(1);
        group++;
    }
}

/* Refills the places of the grouped axes in `layout`, group by group. */
static void arrange(End *end, const Layout *layout, const int groups[], const int order[], int group_count) {
    end->proposed = *layout;
    int place = 0;
    for (int i = 0; i < group_count; i++)
        for (int axis = 0; axis < end->written.rank; axis++) {
            if (groups[axis] != order[i]) continue;
            while (groups[layout_find(&end->written, layout->axes[place].letter, false)] == NO_GROUP) place++;
            end->proposed.axes[place++] = end->written.axes[axis];
        }
}

bool reshape_target(const Type *x, const Type *result, int64_t target[]) {
    int computed = 0;
    bool may_be_empty = false;
    for (int axis = 0; axis < result->rank; axis++) {
        Dim size = result->dims[axis];
        bool copied = axis < x->rank && dim_same(size, x->dims[axis]);
        target[axis] = dim_is_number(size) ? size.number : copied ? 0 : -1;
        if (dim_is(size, 0) && !copied) return false;
        computed += target[axis] < 0;
        may_be_empty |= target[axis] >= 0 && dim_lowest(size) < 1;
    }
    return computed == 0 || (computed == 1 && !may_be_empty);
}

bool propose_regrouped(Ctx *cx, const End *end, const Layout *layout) {
    End *ends = end->site->ends.at;
    int given = (int)(end - ends), groups[2][MAX_RANK], order[MAX_RANK], group_count = 0;
    const Type *sides[] = {&ends[0].port.value->type, &ends[1].port.value->type};
    if (layout_is_blocked(layout) || layout_is_blocked(&ends[0].written) || layout_is_blocked(&ends[1].written) ||
        !find_groups(cx, sides, groups))
        return false;
    bool listed[MAX_RANK] = {0};
    for (int place = 0; place < layout->rank; place++) {
        int group = groups[given][layout_find(&end->written, layout->axes[place].letter, false)];
        if (group == NO_GROUP || listed[group]) continue;
        listed[group] = true;
        order[group_count++] = group;
    }
    Type types[2];
    for (int side = 0; side < 2; side++) {
        arrange(&ends[side], side == given ? layout : &ends[side].written, groups[side], order, group_count);
        types[side] = converted_type(&(Conversion){ends[side].written, ends[side].proposed}, sides[side]);
    }
    return reshape_target(&types[0], &types[1], (int64_t[MAX_RANK]){0});
}
