/* TensorRT finds a plugin by its name alone, so exporters write any domain, and some fork a plugin under its name. That
 * is why we take a node for the vendor's only on request. */
#include "passes/convert/plugins.h"

#include "core/graph/history.h"
#include "core/infer/infer.h"
#include "core/ops/op.h"
#include "core/ops/vision/plugin.h"

static bool is_ruled_out(Ctx *cx, const Node *n, Names forbid, Names allow) {
    const char *qualified = qualified_op_type(cx, n->domain, n->op_type);
    if (names_have(forbid, n->op_type) || names_have(forbid, qualified)) return true;
    return allow.count && !names_have(allow, "original") && !names_have(allow, n->op_type) &&
           !names_have(allow, qualified);
}

static AttrList attrs_that_matter(Ctx *cx, const Node *n) {
    static const char *ignored[] = {"plugin_version", "plugin_namespace", "im2col_step", "is_normalized",
                                    "return_index"};
    AttrList attrs = {0};
    EACH(attr, n->attrs)
        if (!names_have((Names){ignored, COUNT_OF(ignored)}, attr->name)) PUSH(cx, attrs, *attr);
    return attrs;
}

/* The plugins give int32, which is all that TensorRT had; exporters declare either width. */
static void note_integer_type(Ctx *cx, const Node *n, AttrList *attrs) {
    for (int i = 0; i < n->out_count; i++) {
        const Declared *declared = n->out[i]->declared;
        if (!declared || !dtype_in(declared->dtype, INDICES)) continue;
        PUSH(cx, *attrs, int_attr("dtype", declared->dtype));
        return;
    }
}

/* MMCV pads both ends alike. Where it lists four numbers, its exporter and its kernel disagree on their order. */
static bool spell_padding(Ctx *cx, Attr *attr) {
    Ints given = attr->kind == ATTR_INTS ? attr->ints : NO_INTS;
    bool is_clear = given.count == 2 || given.count == 4;
    for (int i = 1; i < 4 && given.count == 4; i++) is_clear &= given.at[i] == given.at[0];
    if (!is_clear) return fail(cx, E_UNSUPPORTED, "its padding must be two numbers, or four equal ones");
    *attr =
        ints_attr("pads", (Ints){COPY(cx, ((int64_t[]){given.at[0], given.at[1], given.at[0], given.at[1]}), 4), 4});
    return true;
}

/* Gives MMCV's deformable convolutions the inputs and attributes of DeformConv. */
static bool spell_as_deform_conv(Ctx *cx, Node *n, AttrList attrs) {
    static const char *const renamed[][2] = {
        {"stride", "strides"}, {"dilation", "dilations"}, {"groups", "group"}, {"deform_groups", "offset_group"}};
    bool has_mask = same(n->op_type, opcode_name(PLUGIN_MMCVModulatedDeformConv2d));
    Value *weights = node_input(n, 2 + has_mask), *bias = node_input(n, 3 + has_mask);
    if (n->in_count > 4 + has_mask) return fail(cx, E_UNSUPPORTED, "it has too many inputs");
    node_set_inputs(cx, n,
                    VALUES(node_input(n, 0), weights, node_input(n, 1), bias, has_mask ? node_input(n, 2) : NULL));
    EACH(attr, attrs) {
        for (int i = 0; i < COUNT_OF(renamed); i++)
            if (same(attr->name, renamed[i][0])) attr->name = renamed[i][1];
        if (same(attr->name, "padding") && !spell_padding(cx, attr)) return false;
    }
    return true;
}

static bool adopt(Ctx *cx, Node *n, const OpDef *op) {
    AttrList attrs = attrs_that_matter(cx, n);
    if (op_attr(op, "dtype", 1)) note_integer_type(cx, n, &attrs);
    if (op_attr(op, "offset_group", 1) && !spell_as_deform_conv(cx, n, attrs)) return false;
    node_set_attrs(cx, n, (Attrs){attrs.at, attrs.count});
    opset_set(cx, &n->graph->model->opsets, PLUGIN_DOMAIN, 1);
    opset_set(cx, graph_opsets(n->graph), PLUGIN_DOMAIN, 1);
    history_note_changed(cx, n);
    n->domain = PLUGIN_DOMAIN;
    node_resolve(n);
    return node_fits_schema(cx, n) && infer_node(cx, n);
}

bool adopt_plugins(Ctx *cx, Model *model, Names forbid, Names allow) {
    Graphs graphs = forbid.count || allow.count ? model_graphs(cx, model) : (Graphs){0};
    bool any = false;
    EACH(g, graphs)
        EACH_NODE(n, *g) {
            const OpDef *op = n->op || n->function ? NULL : op_named(PLUGIN_DOMAIN, n->op_type);
            if (!op || node_has_subgraphs(n) || !is_ruled_out(cx, n, forbid, allow)) continue;
            if (!adopt(cx, n, op))
                return error_prefix(&cx->error, "%s is not the plugin as we know it, and so cannot be replaced",
                                    node_label(cx, n));
            any = true;
        }
    return !any || infer_model(cx, model);
}
