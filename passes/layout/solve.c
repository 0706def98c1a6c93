/* A flow that is in two layouts offers each of them to the sites around it, and they pass the offer on as far as their
 * rules permit. Each site in that region then keeps its layout or switches, and the best choice for all of them
 * together is a minimum cut. With two layouts in play that is the optimum; with more, offers repeat until none gains.
 *
 *     Conv (NHWC) -> Relu (NCHW) -> Add (NCHW) -> Conv (NHWC)
 *
 * needs two conversions. The flow after the first Conv offers NHWC to Relu, which passes it on to Add. If both switch,
 * none is needed. */
#include "core/base/mincut.h"
#include "passes/layout/plan.h"

enum { SWITCHES = CUT_SOURCE, KEEPS = CUT_SINK, MOST_ROUNDS = 6 };

typedef struct {
    Flow *flow;
    Layout layout;
} Offer;

typedef struct {
    Plan *plan;
    int visit;
    MinCut *cut;
    VEC(Offer) offers; /* one for each flow that a site of the region touches */
    VEC(Site *) sites;
    LayoutList forms; /* room for one flow's layouts */
} Region;

static bool add_new(Ctx *cx, LayoutList *list, const Layout *layout) {
    EACH(each, *list)
        if (layout_equal(each, layout)) return false;
    PUSH(cx, *list, *layout);
    return true;
}

static Layout in_flow_letters(const End *end, const Layout *layout) {
    return layout_renamed(layout, &end->written, &end->seen);
}

/* Among equals: the requested layout, else the one as written, and no extra nodes. */
static int64_t own_cost(const Plan *plan, const Site *site, bool proposed) {
    const End *first = &site->ends.at[0];
    const Layout *layout = proposed ? &first->proposed : &first->chosen,
                 *requested = requested_like(plan->data, layout);
    bool changes = !layout_equal(layout, &first->written);
    int64_t cost = requested && layout_equal(layout, requested) ? 0 : 1 + changes;
    if (site->rule->kind == LAYOUT_MEASURES && changes) cost += 2;
    EACH(end, site->ends)
        if (!end->port.reader && !site_keeps_zeros(plan->cx, site, proposed ? &end->proposed : &end->chosen))
            cost += end->flow->weight / 2;
    return cost;
}

static void offer(Region *region, Flow *flow, const Layout *layout) {
    if (flow->weight == 0 || flow->visit == region->visit) return;
    flow->visit = region->visit;
    add_new(region->plan->cx, &flow->tried, layout);
    PUSH(region->plan->cx, region->offers, (Offer){flow, *layout});
}

static bool proposal_is_new(const Site *site) {
    EACH(end, site->ends)
        if (!layout_equal(&end->proposed, &end->chosen)) return true;
    return false;
}

static void consider(Region *region, const End *end, const Layout *offered) {
    Site *site = end->site;
    Layout layout = layout_renamed(offered, &end->seen, &end->written);
    if (site->visit == region->visit || !site_propose(region->plan, end, &layout) || !proposal_is_new(site)) return;
    site->visit = region->visit;
    site->proposed_cost = own_cost(region->plan, site, true);
    PUSH(region->plan->cx, region->sites, site);
    EACH(each, site->ends) {
        Layout passed_on = in_flow_letters(each, &each->proposed);
        offer(region, each->flow, &passed_on);
    }
}

static bool is_open(const Region *region, const End *end) {
    return end->site->visit == region->visit && !layout_equal(&end->proposed, &end->chosen);
}

typedef enum { NONE_SWITCH, AS_CUT, EITHER_WAY } Outcome;

/* Lists the layouts that the flow is in, and returns how many. */
static int list_forms(Region *region, const Flow *flow, Outcome outcome) {
    Ctx *cx = region->plan->cx;
    region->forms.count = 0;
    EACH(layout, flow->fixed) PUSH(cx, region->forms, *layout);
    EACH(each, flow->ends) {
        const End *end = *each;
        bool open = outcome != NONE_SWITCH && is_open(region, end);
        bool switches = open && (outcome == EITHER_WAY || mincut_with_source(region->cut, end->site->vertex));
        Layout chosen = in_flow_letters(end, &end->chosen),
               proposed = switches ? in_flow_letters(end, &end->proposed) : chosen;
        add_new(cx, &region->forms, &proposed);
        if (outcome == EITHER_WAY) add_new(cx, &region->forms, &chosen);
    }
    return region->forms.count;
}

/* A flow pays for a layout that any of its ends is in. So it is free only if every end that has it now switches, and
 * every end to which it is offered keeps its own. */
static void tie_form(Region *region, const Flow *flow, const Layout *form) {
    Ctx *cx = region->plan->cx;
    VEC(int) having = {0}, offered = {0};
    EACH(layout, flow->fixed)
        if (layout_equal(layout, form)) return;
    PUSH(cx, having, SWITCHES);
    PUSH(cx, offered, KEEPS);
    EACH(each, flow->ends) {
        const End *end = *each;
        Layout layout = layout_renamed(form, &end->seen, &end->written);
        bool has = layout_equal(&end->chosen, &layout), open = is_open(region, end);
        if (has && !open) return;
        if (has) PUSH(cx, having, end->site->vertex);
        if (open && layout_equal(&end->proposed, &layout)) PUSH(cx, offered, end->site->vertex);
    }
    mincut_tie(region->cut, having.at, having.count, flow->weight);
    mincut_tie(region->cut, offered.at, offered.count, flow->weight);
}

static int64_t region_cost(Region *region, Outcome outcome) {
    int64_t cost = 0;
    EACH(each, region->offers) cost += each->flow->weight * list_forms(region, each->flow, outcome);
    EACH(site, region->sites)
        cost += outcome == AS_CUT && mincut_with_source(region->cut, (*site)->vertex) ? (*site)->proposed_cost
                                                                                      : (*site)->own_cost;
    return cost;
}

static bool try_offer(Region *region, Flow *flow, const Layout *layout) {
    region->visit++;
    region->offers.count = region->sites.count = 0;
    offer(region, flow, layout);
    for (int i = 0; i < region->offers.count; i++) {
        Offer next = region->offers.at[i];
        EACH(end, next.flow->ends) consider(region, *end, &next.layout);
    }
    if (!region->sites.count) return false;
    region->cut = mincut_new(region->plan->cx);
    EACH(each, region->sites) {
        Site *site = *each;
        site->vertex = mincut_add_vertex(region->cut);
        mincut_tie(region->cut, (int[]){site->vertex, SWITCHES}, 2, site->own_cost);
        mincut_tie(region->cut, (int[]){site->vertex, KEEPS}, 2, site->proposed_cost);
    }
    EACH(each, region->offers) {
        list_forms(region, each->flow, EITHER_WAY);
        EACH(form, region->forms) tie_form(region, each->flow, form);
    }
    mincut_solve(region->cut);
    if (region_cost(region, AS_CUT) >= region_cost(region, NONE_SWITCH)) return false;
    EACH(site, region->sites) {
        if (!mincut_with_source(region->cut, (*site)->vertex)) continue;
        (*site)->own_cost = (*site)->proposed_cost;
        EACH(end, (*site)->ends) end->chosen = end->proposed;
    }
    return true;
}

static bool try_flow(Region *region, Flow *flow) {
    bool gained = false;
    for (int i = 0; flow->weight > 0 && list_forms(region, flow, NONE_SWITCH) > (i ? i : 1); i++) {
        Layout layout = region->forms.at[i];
        if (add_new(region->plan->cx, &flow->tried, &layout)) gained |= try_offer(region, flow, &layout);
    }
    return gained;
}

bool plan_solve(Plan *plan) {
    Region region = {plan};
    EACH(site, plan->sites) (*site)->own_cost = (*site)->bound ? 0 : own_cost(plan, *site, false);
    bool gained = true;
    for (int round = 0; round < MOST_ROUNDS && gained; round++) {
        gained = false;
        EACH(flow, plan->flows) (*flow)->tried.count = 0;
        EACH(flow, plan->flows) gained |= in_time(plan->cx) && try_flow(&region, *flow);
    }
    return ok(plan->cx);
}
