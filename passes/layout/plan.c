#include "passes/layout/plan.h"

#include <math.h>

#include "passes/rewrite/cost.h"

/* Weights are scaled, so that the sites' own costs only break ties. */
enum { WEIGHT_SCALE = 1024, TYPICAL_TRIPS = 8 };

/* A value's place in its flow. */
typedef struct {
    Flow *flow;
    Layout layout;
} Member;

typedef struct {
    Plan *plan;
    const Layouts *layouts;
    Map members; /* by value */
    Values values;
    Map covered; /* by Use, or by value where it is made: a site or a conversion accounts for it */
} Survey;

const Layout *requested_like(LayoutList requested, const Layout *layout) {
    EACH(each, requested)
        if (layout_same_letters(each, layout)) return each;
    return NULL;
}

bool site_changes(const Site *site) {
    EACH(end, site->ends)
        if (!layout_equal(&end->chosen, &end->written)) return true;
    return false;
}

static int64_t conversion_weight(Ctx *cx, const Value *v) {
    if (v->type.data) return 0;
    double weight =
        WEIGHT_SCALE * ((double)typical_elements(cx, &v->type) * (double)dtype_size(v->type.dtype) + NODE_COST);
    for (const Graph *g = v->graph; g->parent; g = g->parent->graph)
        weight *= node_is(g->parent, ONNX_If) ? 0.5 : TYPICAL_TRIPS;
    return (int64_t)fmin(fmax(weight, 1), 0x1p38);
}

static void cover(Survey *survey, const void *place) {
    *map_slot_by_address(survey->plan->cx, &survey->covered, place) = survey;
}

static const Member *join(Survey *survey, Value *v, Flow *flow, const Layout *layout) {
    Ctx *cx = survey->plan->cx;
    Member *member = *map_slot_by_address(cx, &survey->members, v) = NEW(cx, Member, 1);
    *member = (Member){flow, *layout};
    PUSH(cx, survey->values, v);
    return member;
}

static const Member *member_of(Survey *survey, Value *v) {
    Plan *plan = survey->plan;
    const Member *known = map_get_by_address(&survey->members, v);
    if (known) return known;
    Flow *flow = NEW(plan->cx, Flow, 1);
    flow->weight = conversion_weight(plan->cx, v);
    PUSH(plan->cx, plan->flows, flow);
    Layout layout = layout_or_any(survey->layouts, v);
    return join(survey, v, flow, &layout);
}

static void follow_conversion(Survey *survey, Node *n) {
    if (n->in_count != 1 || !n->in[0]) return;
    const Member *source = member_of(survey, n->in[0]);
    Layout layout;
    if (!node_converts(survey->plan->cx, n, &source->layout, &layout)) return;
    join(survey, n->out[0], source->flow, &layout);
    cover(survey, &n->uses[0]);
    cover(survey, n->out[0]);
}

/* An operand that lacks a letter's block must broadcast along that letter. */
static bool keeps_blocks_whole(const Layout *own, const Type *t, const Layout *whole) {
    for (int axis = 0; axis < own->rank; axis++) {
        char letter = own->axes[axis].letter;
        if (layout_find(whole, letter, true) >= 0 && layout_find(own, letter, true) < 0 && !dim_is(t->dims[axis], 1))
            return false;
    }
    return true;
}

/* A port's layout in the letters of the site's first. */
static bool written_layout(const Port *port, const Layout *first, Layout *written) {
    *written = (Layout){port->value->type.rank};
    for (int axis = 0; axis < written->rank; axis++) written->axes[axis] = first->axes[port->link[axis]];
    for (int axis = 0; axis < written->rank; axis++) /* a block of 1 without its axis only broadcasts */
        if (dim_is(port->value->type.dims[axis], 1) && layout_find(written, written->axes[axis].letter, false) < 0)
            written->axes[axis] = (LayoutAxis){written->axes[axis].letter};
    return layout_is_valid(written) && keeps_blocks_whole(written, &port->value->type, first) &&
           layout_fit(written, &port->value->type);
}

static bool add_end(Survey *survey, Site *site, const Port *port) {
    const Member *member = member_of(survey, port->value);
    End end = {*port, site, member->flow, .written = member->layout, .seen = member->layout};
    if (port->fixed)
        end.written = *port->fixed;
    else if (site->ends.count && site->rule->kind != LAYOUT_REGROUPS &&
             !written_layout(port, &site->ends.at[0].written, &end.written))
        return false;
    if (end.flow->weight == 0) end.seen = end.written; /* each reader of a constant may see it in its own way */
    end.chosen = end.written;
    PUSH(survey->plan->cx, site->ends, end);
    return layout_alike(&end.written, &end.seen);
}

static void add_site(Survey *survey, const Joint *joint) {
    Plan *plan = survey->plan;
    Site *site = NEW(plan->cx, Site, 1);
    *site = (Site){joint->node, joint->rule};
    if (joint->rule->roles && joint->node->out_count > 1) return;
    EACH(port, joint->ports)
        if (!add_end(survey, site, port)) return;
    EACH(end, site->ends) {
        PUSH(plan->cx, end->flow->ends, end);
        cover(survey, end->port.reader ? (void *)&end->port.reader->uses[end->port.index] : end->port.value);
    }
    PUSH(plan->cx, plan->sites, site);
}

static void add_fixed(Survey *survey, const Value *v) {
    const Member *member = map_get_by_address(&survey->members, v);
    bool fixed = v->kept || !map_get_by_address(&survey->covered, v);
    EACH_USE(use, v) fixed |= !map_get_by_address(&survey->covered, use);
    EACH(layout, member->flow->fixed) fixed &= !layout_equal(layout, &member->layout);
    if (fixed) PUSH(survey->plan->cx, member->flow->fixed, member->layout);
}

void plan_fill(Plan *plan, const Model *model, const Layouts *layouts) {
    Survey survey = {plan, layouts};
    Joints joints = model_joints(plan->cx, model);
    EACH(joint, joints)
        if (!joint->rule || joint->rule->kind == LAYOUT_PERMUTES) follow_conversion(&survey, joint->node);
    EACH(joint, joints)
        if (joint->rule && joint->rule->kind != LAYOUT_PERMUTES && joint->rule->kind != LAYOUT_MULTIPLIES)
            add_site(&survey, joint);
    EACH(v, survey.values) add_fixed(&survey, *v);
}
