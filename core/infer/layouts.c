#include "core/infer/layouts.h"

#include "core/infer/links.h"

#define RECORD_PREFIX OWN_DOMAIN ".layout."

/* Letters propagate forwards first, so that a producer takes precedence, and then backwards. Each change of direction
 * needs a sweep. */
enum { MOST_SWEEPS = 8 };

void layout_declare(Ctx *cx, const Value *v, const Layout *layout) {
    property_set(cx, &v->graph->model->metadata, format(cx, RECORD_PREFIX "%s", v->name), layout_record(cx, layout));
}

bool layout_declared(Ctx *cx, const Value *v, Layout *layout) {
    const char *record = property_get(v->graph->model->metadata, format(cx, RECORD_PREFIX "%s", v->name));
    if (record && layout_parse(cx, record, layout)) return layout_fit(layout, &v->type);
    forgive(cx);
    return false;
}

static void assign(Ctx *cx, Layouts *layouts, Value *v, const Layout *layout) {
    void **slot = map_slot_by_address(cx, &layouts->by_value, v);
    if (*slot) return;
    *slot = COPY(cx, layout, 1);
    PUSH(cx, layouts->known, v);
}

static void assign_declared(Ctx *cx, Layouts *layouts, Values values) {
    Layout layout;
    EACH(v, values)
        if ((*v)->name && layout_declared(cx, *v, &layout)) assign(cx, layouts, *v, &layout);
}

/* A block of 1 belongs to an operand that broadcasts, and says nothing about the others' blocks. */
static void gather_letters(const Layouts *layouts, const Joint *joint, LayoutAxis axes[]) {
    EACH(port, joint->ports) {
        const Layout *known = port->fixed ? NULL : layout_of(layouts, port->value);
        for (int i = 0; known && i < known->rank; i++)
            if (!axes[port->link[i]].letter && known->axes[i].block != 1) axes[port->link[i]] = known->axes[i];
    }
}

static void spread(Ctx *cx, Layouts *layouts, const Joint *joint) {
    LayoutAxis axes[2 * MAX_RANK] = {0};
    gather_letters(layouts, joint, axes);
    EACH(port, joint->ports) {
        Layout layout = {0};
        while (layout.rank < port->value->type.rank && axes[port->link[layout.rank]].letter) {
            layout.axes[layout.rank] = axes[port->link[layout.rank]];
            layout.rank++;
        }
        if (port->fixed)
            assign(cx, layouts, port->value, port->fixed);
        else if (layout_is_valid(&layout) && layout_fit(&layout, &port->value->type))
            assign(cx, layouts, port->value, &layout);
    }
}

Layouts layouts_infer(Ctx *cx, const Model *model) {
    Layouts layouts = {0};
    assign_declared(cx, &layouts, model->graph->inputs);
    assign_declared(cx, &layouts, graph_outputs(model->graph));
    if (!layouts.known.count && !model_find_node(cx, model, node_names_axes)) return layouts;
    Joints joints = model_joints(cx, model);
    for (int sweep = 0, before = -1; sweep < MOST_SWEEPS && layouts.known.count > before; sweep += 2) {
        before = layouts.known.count;
        for (int i = 0; i < joints.count; i++) spread(cx, &layouts, &joints.at[i]);
        for (int i = joints.count - 1; i >= 0; i--) spread(cx, &layouts, &joints.at[i]);
    }
    return layouts;
}
