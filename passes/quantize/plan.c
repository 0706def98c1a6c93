/* For a price on harm, each group takes the choice with the least cost plus price times harm. Static layers depend on
 * each other: a pair harms if any layer at it is static, and takes time if only some are. That is a minimum cut. The
 * price is then found by bisection. */
#include <math.h>

#include "core/base/mincut.h"
#include "passes/quantize/costs.h"
#include "passes/quantize/study.h"

enum { STATIC_SIDE = CUT_SOURCE, FLOAT_SIDE = CUT_SINK, BISECTIONS = 24 };

/* The whole budget is never spent for less than this share of the float model's cost. */
#define LEAST_PRICE 0.02
#define HIGHEST_PRICE 1e7

bool is_rounded(const Pair *pair) {
    EACH(layer, pair->layers)
        if (is_static(*layer)) return true;
    return false;
}

static bool meets_float_node(const Pair *pair) {
    EACH(layer, pair->layers)
        if (!(*layer)->group) return true;
    return !pair->maker || pair->has_other_readers;
}

static bool is_converted(const Pair *pair) {
    bool any_float = meets_float_node(pair);
    EACH(layer, pair->layers) any_float |= !is_static(*layer);
    return any_float && is_rounded(pair);
}

Totals plan_totals(const Study *study) {
    Totals totals = {0, study->other_nanoseconds, study->other_bytes};
    EACH(group, study->groups) {
        totals.harm += choice_of(*group)->harm.error;
        totals.nanoseconds += choice_of(*group)->nanoseconds;
        totals.bytes += choice_of(*group)->bytes;
        totals.cost += choice_of(*group)->cost;
    }
    EACH(pair, study->pairs) {
        if (is_rounded(*pair)) totals.harm += (*pair)->harm.error;
        double nanoseconds = is_converted(*pair) ? conversion_nanoseconds(study, *pair) : 0;
        totals.nanoseconds += nanoseconds;
        totals.cost += cost_of(study, nanoseconds, 0);
    }
    return totals;
}

static double priced(const Choice *choice, double price) { return choice->cost + price * choice->harm.error; }

static bool uses_pairs(const Group *group, const Choice *choice) {
    return choice->form == FORM_STATIC && group->layers.at[0]->output;
}

/* The best among the choices with pairs, or among the others; -1 if there is none. */
static int best_choice(const Group *group, double price, bool with_pairs) {
    int best = -1;
    for (int i = 0; i < group->choices.count; i++)
        if (uses_pairs(group, &group->choices.at[i]) == with_pairs &&
            (best < 0 || priced(&group->choices.at[i], price) < priced(&group->choices.at[best], price)))
            best = i;
    return best;
}

static void tie(MinCut *cut, const int vertices[], int count, double cost) {
    mincut_tie(cut, vertices, count, (int64_t)(fmin(cost, 4) * 0x1p32));
}

static void tie_pair(const Study *study, MinCut *cut, const Pair *pair, const Map *vertices, double price) {
    int *ends = NEW(study->cx, int, pair->layers.count + 1), count = 0;
    EACH(layer, pair->layers) {
        const int *vertex = map_get_by_address(vertices, (*layer)->group);
        if (vertex) ends[count++] = *vertex;
    }
    ends[count] = FLOAT_SIDE;
    tie(cut, ends, count + 1, price * pair->harm.error);
    tie(cut, ends, count + meets_float_node(pair), cost_of(study, conversion_nanoseconds(study, pair), 0));
}

static void plan_at(Study *study, double price) {
    Ctx *cx = study->cx;
    Arena before = cx->arena;
    MinCut *cut = mincut_new(cx);
    Map vertices = {0};
    EACH(each, study->groups) {
        Group *group = *each;
        int paired = best_choice(group, price, true);
        group->chosen = best_choice(group, price, false);
        if (paired < 0) continue;
        int *vertex = *map_slot_by_address(cx, &vertices, group) = COPY(cx, &(int){mincut_add_vertex(cut)}, 1);
        tie(cut, (int[]){*vertex, FLOAT_SIDE}, 2, priced(&group->choices.at[paired], price));
        tie(cut, (int[]){*vertex, STATIC_SIDE}, 2, priced(choice_of(group), price));
    }
    EACH(pair, study->pairs) tie_pair(study, cut, *pair, &vertices, price);
    mincut_solve(cut);
    EACH(group, study->groups) {
        const int *vertex = map_get_by_address(&vertices, *group);
        if (vertex && mincut_with_source(cut, *vertex)) (*group)->chosen = best_choice(*group, price, true);
    }
    arena_rewind(&cx->arena, before);
}

/* One price may leave much of the harm unspent. Single changes take up the rest, the best bargain first. */
static void spend_remainder(Study *study, double harm) {
    enum { MOST_CHANGES = 32, MOST_GROUPS = 1000 };
    for (int change = 0; change < MOST_CHANGES && study->groups.count <= MOST_GROUPS; change++) {
        Totals now = plan_totals(study);
        Probe best = {0};
        double best_price = LEAST_PRICE;
        EACH(each, study->groups) {
            Group *group = *each;
            int kept = group->chosen;
            for (group->chosen = 0; group->chosen < group->choices.count; group->chosen++) {
                Totals then = plan_totals(study);
                double price = (now.cost - then.cost) / fmax(then.harm - now.harm, 1e-12);
                if (then.harm > harm || price <= best_price) continue;
                best_price = price;
                best = (Probe){group, group->chosen};
            }
            group->chosen = kept;
        }
        if (!best.group) return;
        best.group->chosen = best.choice;
    }
}

void plan_roughly_within(Study *study, double harm) {
    double low = LEAST_PRICE / fmax(harm, 1), high = HIGHEST_PRICE;
    plan_at(study, low);
    if (plan_totals(study).harm <= harm) return;
    for (int i = 0; i < BISECTIONS; i++) {
        double price = sqrt(low * high);
        plan_at(study, price);
        *(plan_totals(study).harm <= harm ? &high : &low) = price;
    }
    plan_at(study, high);
}

void plan_within(Study *study, double harm) {
    plan_roughly_within(study, harm);
    spend_remainder(study, harm);
}
