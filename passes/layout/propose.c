/* What each kind of layout rule permits. */
#include "passes/layout/plan.h"

static const Type *type_at(const End *end) { return &end->port.value->type; }
static Dim size_at(const End *end, char letter) { return layout_size(&end->written, type_at(end), letter); }
static bool has_letter(const Layout *layout, char letter) { return layout_find(layout, letter, false) >= 0; }

/* Padding is made by a Pad, which at first took only floats. */
static bool can_be_padded(const End *end) {
    const DTypeSet integers = INDICES | ONLY(INT8) | ONLY(UINT8);
    return type_at(end)->data || dtype_in(type_at(end)->dtype, IEEE_FLOATS) ||
           (dtype_in(type_at(end)->dtype, integers) && opset_version(end->site->node->graph->model->opsets, "") >= 11);
}

/* Gives the end those axes of `whole` that it has. An operand that broadcasts along a letter gets a block of 1. */
static bool propose_part(End *end, const Layout *whole) {
    Layout *part = &end->proposed;
    bool broadcasts = end->site->rule->kind == LAYOUT_ANY && end->port.reader;
    *part = (Layout){0};
    for (int i = 0; i < whole->rank; i++) {
        LayoutAxis axis = whole->axes[i];
        if (!has_letter(&end->written, axis.letter)) continue;
        if (axis.block && broadcasts && dim_is(size_at(end, axis.letter), 1) &&
            !dim_is(size_at(&end->site->ends.at[0], axis.letter), 1))
            axis.block = 1;
        part->axes[part->rank++] = axis;
    }
    return layout_take_sizes(part, &end->written, type_at(end)) && (!layout_is_padded(part) || can_be_padded(end));
}

static bool propose_all(Site *site, const Layout *whole) {
    EACH(end, site->ends)
        if (!propose_part(end, whole)) return false;
    return true;
}

static bool is_padded_in(const Layout *layout, char letter) {
    int block = layout_find(layout, letter, true);
    return block >= 0 && layout_axis_is_padded(layout->axes[block]);
}

/* Whether the operand is zero wherever the result has padding. */
static bool shares_padding(const End *operand, const Layout *result) {
    for (const LayoutAxis *axis = result->axes; axis < result->axes + result->rank; axis++)
        if (layout_axis_is_padded(*axis) &&
            !(has_letter(&operand->written, axis->letter) && dim_is(size_at(operand, axis->letter), axis->size)))
            return false;
    return true;
}

/* Tries the node on zeros, beside its constant operands. */
static bool elementwise_keeps_zeros(Ctx *cx, const Site *site, const Layout *result) {
    static const Str zero = {0};
    const Node *n = site->node;
    Tensor *inputs = NEW(cx, Tensor, n->in_count), output = {0};
    EACH(end, site->ends)
        if (end->port.reader && shares_padding(end, result))
            inputs[end->port.index] = (Tensor){KIND_TENSOR, type_at(end)->dtype, .data = (void *)&zero};
    for (int i = 0; i < n->in_count; i++) {
        if (!n->in[i] || tensor_present(&inputs[i])) continue;
        if (!n->in[i]->type.data || type_length(&n->in[i]->type) != 1) return false;
        inputs[i] = *n->in[i]->type.data;
    }
    bool keeps = op_run(cx, n, inputs, &output) && output.dtype != DT_STRING && tensor_real(&output, 0) == 0;
    tensor_release(&output);
    forgive(cx);
    return keeps;
}

bool site_keeps_zeros(Ctx *cx, const Site *site, const Layout *result) {
    if (!layout_is_padded(result)) return true;
    if (site->rule->kind == LAYOUT_ANY) return elementwise_keeps_zeros(cx, site, result);
    if (!node_is(site->node, ONNX_Pad)) return !site->rule->fills_padding;
    const Value *filling = node_operand(cx, site->node, 2);
    return !filling || (filling->type.data && tensor_real(filling->type.data, 0) == 0);
}

/* Where zeros are lost, a Where puts them back. */
static bool padding_can_be_zero(Ctx *cx, const Site *site) {
    EACH(end, site->ends)
        if (!end->port.reader && !site_keeps_zeros(cx, site, &end->proposed) &&
            !(dtype_in(type_at(end)->dtype, IEEE_FLOATS) && op_find("", opcode_name(ONNX_Where), site->node->opset)))
            return false;
    return true;
}

/* Whether a list with entries for each axis, such as the pads, leaves this one alone. */
static bool list_spares(Ctx *cx, const Site *site, const AxisList *axes, int index) {
    if (!site->rule->per_axis_operand) return false;
    const Tensor *list = node_operand(cx, site->node, site->rule->per_axis_operand)->type.data;
    for (int64_t i = index; i < tensor_count(list); i += axes->count)
        if (tensor_int(list, i) != site->rule->neutral) return false;
    return true;
}

static bool can_work_along(const Site *site, LayoutAxis axis) {
    EACH(end, site->ends) {
        bool blocked =
            layout_find(&end->written, axis.letter, true) >= 0 || layout_find(&end->proposed, axis.letter, true) >= 0;
        bool padded = is_padded_in(&end->written, axis.letter) || is_padded_in(&end->proposed, axis.letter);
        if (axis.block || padded || (blocked && !site->rule->whole_blocks)) return false;
    }
    return true;
}

static bool axes_permit(Ctx *cx, const Site *site) {
    const End *data = &site->ends.at[0];
    AxisList axes;
    if (!node_axes(cx, site->node, &axes)) return false;
    for (int i = 0; i < axes.count; i++) {
        LayoutAxis axis = data->written.axes[axes.at[i]];
        if (!list_spares(cx, site, &axes, i) && !can_work_along(site, axis)) return false;
        if (!site->rule->likes_last_axis || site->node->opset >= 13) continue;
        bool was_last = axes.at[i] == data->written.rank - 1;
        bool is_last = layout_find(&data->proposed, axis.letter, false) == data->proposed.rank - 1;
        if (!was_last || !is_last) return false;
    }
    return true;
}

static bool spatial_axes_stay(const Layout *written, const Layout *layout) {
    for (int axis = 2; axis < written->rank; axis++)
        if (layout_find(layout, written->axes[axis].letter, false) != axis ||
            layout_find(layout, written->axes[axis].letter, true) >= 0)
            return false;
    return true;
}

/* A function hides its conversions, so it is used only for what was requested, and for blocks that are there anyway. */
static bool function_permits(const Plan *plan, const Site *site, const Layout *layout) {
    const Layout *written = &site->ends.at[0].written, *requested = requested_like(plan->data, written);
    if (layout_is_blocked(written)) return false;
    if (layout_equal(layout, written) || (requested && layout_equal(layout, requested))) return true;
    return layout_is_blocked(layout) && (site->rule->kind == LAYOUT_PER_CHANNEL || spatial_axes_stay(written, layout));
}

static bool has_block_of_one(const Layout *layout) {
    for (int axis = 0; axis < layout->rank; axis++)
        if (layout->axes[axis].block == 1) return true;
    return false;
}

bool site_propose(const Plan *plan, const End *end, const Layout *layout) {
    Site *site = end->site;
    End *first = &site->ends.at[0];
    if (site->bound || has_block_of_one(layout)) return false;
    if (site->rule->kind == LAYOUT_REGROUPS) return propose_regrouped(plan->cx, end, layout);
    if (!layout_same_letters(layout, &first->written)) return false;
    switch (site->rule->kind) {
    case LAYOUT_ANY: return propose_all(site, layout) && padding_can_be_zero(plan->cx, site);
    case LAYOUT_AXES:
    case LAYOUT_QUANTISES:
        return propose_all(site, layout) && axes_permit(plan->cx, site) && padding_can_be_zero(plan->cx, site);
    case LAYOUT_POOLS:
    case LAYOUT_PER_CHANNEL:
    case LAYOUT_RESAMPLES: return function_permits(plan, site, layout) && propose_all(site, layout);
    case LAYOUT_PER_IMAGE:
        EACH(each, site->ends) each->proposed = each->written;
        return end == first && function_permits(plan, site, layout) && propose_part(first, layout);
    default: return propose_all(site, layout);
    }
}

static bool is_activation(const Node *n) {
    for (int i = 1; n && i < n->in_count; i++)
        if (n->in[i] && !n->in[i]->type.data) return false;
    return n && node_has_flag(n, OP_ELEMENTWISE);
}

/* The InstanceNormalization that alone reads the result, perhaps after an activation; else NULL. */
static Node *norm_after(const Node *conv) {
    Node *next = value_sole_user(conv->out[0]);
    if (is_activation(next)) next = value_sole_user(next->out[0]);
    return next && next->op && next->op->layout && next->op->layout->kind == LAYOUT_PER_IMAGE ? next : NULL;
}

/* A convolution whose result is only an output of the model writes that output's layout. */
static void take_output_layout(Ctx *cx, const Site *site, Layout *result) {
    const Node *next = value_sole_user(site->node->out[0]);
    Layout wanted;
    if (next && !next->graph->parent && next->out_count == 1 && next->out[0]->use_count == next->out[0]->exit_count &&
        node_is_transform(next) && node_converts(cx, next, &site->ends.at[0].written, &wanted))
        *result = wanted;
}

/* OIHW asks for ONNX's own order, which for a transposed convolution is IOHW. */
static const Layout *kernel_layout(const Plan *plan, const Layout *written) {
    const Layout *requested = requested_like(plan->kernels, written);
    Layout standard = *written;
    standard.axes[0].letter = 'O';
    standard.axes[1].letter = 'I';
    return requested && !layout_equal(requested, &standard) ? requested : NULL;
}

static bool bind_site(Plan *plan, Site *site, Map *fed_norms) {
    const Layout *written = &site->ends.at[0].written, *data = requested_like(plan->data, written);
    Layout result = data ? *data : *written;
    bool moves = !layout_equal(&result, written), convolves = site->rule->kind == LAYOUT_CONVOLVES;
    Node *norm = convolves && moves ? norm_after(site->node) : NULL;
    if (convolves && moves) take_output_layout(plan->cx, site, &result);
    if (norm) result = *written;
    EACH(end, site->ends) {
        char role = end->port.reader ? site->rule->roles[end->port.index] : 'y';
        const Layout *wanted = role == 'x' ? data : role == 'w' ? kernel_layout(plan, &end->written) : &result;
        if (!propose_part(end, wanted ? wanted : &end->written)) return false;
    }
    EACH(end, site->ends) end->chosen = end->proposed;
    if (norm) *map_slot_by_address(plan->cx, fed_norms, norm) = norm;
    return true;
}

static bool fits_some_site(const Plan *plan, const Layout *layout, const char *option) {
    const End *other = NULL;
    EACH(site, plan->sites) {
        EACH(end, (*site)->ends)
            if (end->port.fixed && layout_same_letters(&end->written, layout)) return true;
        if ((*site)->rule->kind == LAYOUT_CONVOLVES) other = &(*site)->ends.at[0];
    }
    if (other)
        return fail(plan->cx, E_USAGE, "%s: %s fits no convolution of this model; %s works on %s", option,
                    layout_text(plan->cx, layout), node_label(plan->cx, other->site->node),
                    layout_text(plan->cx, &other->written));
    note(plan->cx,
         "No convolution or pool could take the layout %s; only those outside functions, and of a known rank, do.",
         layout_text(plan->cx, layout));
    return true;
}

bool plan_bind(Plan *plan) {
    Map fed_norms = {0};
    EACH(layout, plan->data) fits_some_site(plan, layout, "layout");
    EACH(layout, plan->kernels) fits_some_site(plan, layout, "kernel_layout");
    EACH(each, plan->sites) {
        Site *site = *each;
        LayoutKind kind = site->rule->kind;
        if (kind == LAYOUT_PER_IMAGE) site->bound = !map_get_by_address(&fed_norms, site->node);
        if (kind != LAYOUT_CONVOLVES &&
            !(kind == LAYOUT_POOLS && requested_like(plan->data, &site->ends.at[0].written)))
            continue;
        site->bound = true;
        if (!bind_site(plan, site, &fed_norms))
            note(plan->cx,
                 "Some %s nodes keep their layout: a blocked axis must have a fixed size, which `shapes` can give.",
                 site->node->op_type);
    }
    return ok(plan->cx);
}
