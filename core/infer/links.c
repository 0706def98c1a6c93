#include "core/infer/links.h"

#include "core/ops/tensor/common.h"

static bool has_axes(const Value *v) {
    return v && v->type.kind == KIND_TENSOR && !v->type.optional && v->type.rank > 0;
}

static Port read_by(Node *reader, int index) { return (Port){node_input(reader, index), reader, index}; }
static Port made(Value *v) { return (Port){v}; }

/* Links the value's axes to the last of the joint's `rank`. NULL if it has no axes, or too many. */
static Port *add_port(Ctx *cx, Joint *joint, Port port, int rank) {
    if (!has_axes(port.value) || port.value->type.rank > rank) return NULL;
    for (int axis = 0; axis < port.value->type.rank; axis++) port.link[axis] = rank - port.value->type.rank + axis;
    PUSH(cx, joint->ports, port);
    return &joint->ports.at[joint->ports.count - 1];
}

/* For ports that all have the first one's axes. */
static bool add_equal(Ctx *cx, Joint *joint, Port port) {
    if (!has_axes(port.value)) return false;
    int rank = (joint->ports.count ? joint->ports.at[0].value : port.value)->type.rank;
    return port.value->type.rank == rank && add_port(cx, joint, port, rank);
}

static bool add_fixed(Ctx *cx, Joint *joint, Port port, Layout layout) {
    if (!port.value || !layout_fit(&layout, &port.value->type)) return false;
    port.fixed = COPY(cx, &layout, 1);
    return add_port(cx, joint, port, layout.rank);
}

/* An operand of a single element fits any layout. */
static bool link_elementwise(Ctx *cx, Joint *joint, Node *n) {
    if (n->out_count != 1 || !add_equal(cx, joint, made(n->out[0]))) return false;
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i] && type_length(&n->in[i]->type) != 1 && !add_port(cx, joint, read_by(n, i), n->out[0]->type.rank))
            return false;
    return joint->ports.count > 1;
}

static bool link_along_axes(Ctx *cx, Joint *joint, Node *n) {
    AxisList axes;
    int rank = n->in[0]->type.rank, inputs = op_operands(n->op)->arity == VARIADIC ? n->in_count : 1;
    for (int i = 0; i < inputs; i++)
        if (!add_equal(cx, joint, read_by(n, i))) return false;
    if (!node_axes(cx, n, &axes)) return false;
    if (!node_drops_axes(n)) {
        for (int i = 0; i < n->out_count; i++)
            if (!node_has_output(n, i) || !add_equal(cx, joint, made(n->out[i]))) return false;
        return true;
    }
    Port *result = add_port(cx, joint, made(n->out[0]), rank);
    for (int axis = 0, kept = 0; result && axis < rank; axis++)
        if (!axes_have(&axes, axis)) result->link[kept++] = axis;
    return n->out[0]->type.rank == rank - axes.count;
}

static bool link_transpose(Ctx *cx, Joint *joint, Node *n) {
    if (!add_equal(cx, joint, read_by(n, 0)) || !add_equal(cx, joint, made(n->out[0]))) return false;
    Ints perm = transpose_perm(cx, n, n->in[0]->type.rank);
    for (int axis = 0; axis < perm.count; axis++) joint->ports.at[1].link[axis] = perm.at[axis];
    return true;
}

/* The joint's axes are the result's, and then the one that is summed over. */
static bool link_product(Ctx *cx, Joint *joint, Node *n) {
    int rank = n->out[0]->type.rank;
    if (!add_equal(cx, joint, made(n->out[0]))) return false;
    for (int side = 0; side < 2; side++) {
        int own = n->in[side]->type.rank;
        Port *factor = own >= 2 ? add_port(cx, joint, read_by(n, side), rank) : NULL;
        if (!factor) return false;
        bool sums_last = !side != (attr_int(n, side ? "transB" : "transA") != 0);
        factor->link[own - 2 + sums_last] = rank;
        factor->link[own - 1 - sums_last] = rank - 2 + side;
    }
    return true;
}

static Layout image_layout(const char *leading, int rank) {
    Layout layout = layout_of_letters(leading);
    for (int axis = 2; axis < rank; axis++) layout.axes[layout.rank++].letter = "DHW"[3 - rank + axis];
    return layout;
}

static bool link_image(Ctx *cx, Joint *joint, Node *n) {
    int rank = n->out[0]->type.rank;
    if (rank < 2 || rank > 5 || !add_fixed(cx, joint, made(n->out[0]), image_layout("NC", rank))) return false;
    for (int i = 0; i < n->in_count && joint->rule->roles[i]; i++) {
        char role = joint->rule->roles[i];
        if (role == '.' || !n->in[i]) continue;
        Layout layout =
            role == 'c' ? layout_of_letters("C") : image_layout(role == 'w' ? joint->rule->kernel : "NC", rank);
        if (!add_fixed(cx, joint, read_by(n, i), layout)) return false;
    }
    return true;
}

/* The two sides share no axis, so no letter passes. */
static bool link_regrouping(Ctx *cx, Joint *joint, Node *n) {
    return add_equal(cx, joint, read_by(n, 0)) && add_port(cx, joint, made(n->out[0]), 2 * MAX_RANK);
}

bool stated_layout(Ctx *cx, const Node *call, int position, const Value *v, Layout *layout) {
    Strs records = attr_strings(call, LAYOUTS_ATTR);
    if (!v || position >= records.count || !records.at[position].size) return false;
    if (!layout_parse(cx, str_copy(cx, records.at[position]), layout)) {
        forgive(cx);
        return false;
    }
    Layout fitted = *layout;
    return layout_fit(&fitted, &v->type) && layout_alike(&fitted, layout);
}

static bool link_call(Ctx *cx, Joint *joint, Node *n) {
    for (int i = 0; i < n->in_count + n->out_count; i++) {
        Port port = i < n->in_count ? read_by(n, i) : made(n->out[i - n->in_count]);
        Layout layout;
        if (stated_layout(cx, n, i, port.value, &layout)) add_fixed(cx, joint, port, layout);
    }
    return joint->ports.count > 0;
}

static bool link_node(Ctx *cx, Joint *joint, Node *n) {
    if (!joint->rule) return same(n->domain, OWN_DOMAIN) && link_call(cx, joint, n);
    switch (joint->rule->kind) {
    case LAYOUT_ANY: return link_elementwise(cx, joint, n);
    case LAYOUT_AXES:
    case LAYOUT_QUANTISES: return link_along_axes(cx, joint, n);
    case LAYOUT_REGROUPS: return link_regrouping(cx, joint, n);
    case LAYOUT_MEASURES: return add_equal(cx, joint, read_by(n, 0));
    case LAYOUT_PERMUTES: return link_transpose(cx, joint, n);
    case LAYOUT_MULTIPLIES: return link_product(cx, joint, n);
    case LAYOUT_RESAMPLES: return add_equal(cx, joint, made(n->out[0])) && add_equal(cx, joint, read_by(n, 0));
    case LAYOUT_BRANCHES:
    case LAYOUT_CARRIES: return false;
    default: return link_image(cx, joint, n);
    }
}

static void link_equal(Ctx *cx, Joints *joints, Node *n, const Port ports[], int count) {
    Joint joint = {n, n->op->layout};
    for (int i = 0; i < count; i++)
        if (!add_equal(cx, &joint, ports[i])) return;
    PUSH(cx, *joints, joint);
}

static void link_branches(Ctx *cx, Joints *joints, Node *n) {
    Node *then_exit = attr_graph(n, "then_branch")->exit, *else_exit = attr_graph(n, "else_branch")->exit;
    for (int i = 0; i < n->out_count; i++)
        if (node_has_output(n, i))
            link_equal(cx, joints, n, (Port[]){made(n->out[i]), read_by(then_exit, i), read_by(else_exit, i)}, 3);
}

/* Before the carried values, a Loop has a trip count and a condition, and its body gives a condition. */
static void link_carried(Ctx *cx, Joints *joints, Node *n) {
    const Graph *body = attr_graph(n, "body");
    int first = node_is(n, ONNX_Loop) ? 2 : 0;
    int64_t end = n->in_count - attr_int(n, "num_scan_inputs");
    for (int i = first; i < end && i < body->inputs.count && i - first < n->out_count; i++) {
        Port ports[] = {made(n->out[i - first]), read_by(n, i), made(body->inputs.at[i]),
                        read_by(body->exit, i - first / 2)};
        if (node_has_output(n, i - first)) link_equal(cx, joints, n, ports, COUNT_OF(ports));
    }
}

static void link_graph(Ctx *cx, Joints *joints, const Graph *g) {
    EACH_NODE(n, g) {
        Joint joint = {n, node_layout_rule(n)};
        if (joint.rule && joint.rule->kind == LAYOUT_CARRIES) link_carried(cx, joints, n);
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) link_graph(cx, joints, attr->graph);
        if (joint.rule && joint.rule->kind == LAYOUT_BRANCHES) link_branches(cx, joints, n);
        if (link_node(cx, &joint, n)) PUSH(cx, *joints, joint);
    }
}

Joints model_joints(Ctx *cx, const Model *model) {
    Joints joints = {0};
    link_graph(cx, &joints, model->graph);
    return joints;
}

bool node_names_axes(const Node *n) {
    return n->op ? n->op->layout && n->op->layout->roles : same(n->domain, OWN_DOMAIN);
}
