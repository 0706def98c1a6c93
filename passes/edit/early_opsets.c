#include "passes/edit/early_opsets.h"

#include <strings.h>

#include "core/infer/infer.h"
#include "core/ops/op.h"

enum { FIRST_IN_TABLE = 6 };

static void drop_attr(Ctx *cx, Node *n, const char *name) {
    if (!attrs_find(n->attrs, name)) return;
    AttrList kept = {0};
    EACH(attr, n->attrs)
        if (!same(attr->name, name)) PUSH(cx, kept, *attr);
    node_set_attrs(cx, n, (Attrs){kept.at, kept.count});
}

static const Attr *given(const Node *n, const char *name, AttrKind kind) {
    const Attr *attr = attrs_find(n->attrs, name);
    return attr && attr->kind == kind && !attr->reference ? attr : NULL;
}

static void default_to(Ctx *cx, Node *n, Attr attr) {
    if (!attrs_find(n->attrs, attr.name)) node_set_attr(cx, n, attr);
}

static bool spell_reshape(Ctx *cx, Node *n) {
    const Attr *shape = given(n, "shape", ATTR_INTS);
    if (!shape || n->in_count != 1) return false;
    node_set_inputs(cx, n, VALUES(n->in[0], constant_new(cx, n->graph->model, tensor_of_ints(cx, shape->ints))));
    drop_attr(cx, n, "shape");
    return true;
}

static bool spell_cast(Ctx *cx, Node *n) {
    const Attr *to = given(n, "to", ATTR_STRING);
    for (DType dtype = DT_FLOAT; to && dtype < DT_BFLOAT16; dtype++) {
        if (strcasecmp(to->s.data, dtype_name(dtype)) != 0) continue;
        node_set_attr(cx, n, int_attr("to", dtype));
        return true;
    }
    return given(n, "to", ATTR_INT);
}

static bool spell_concat(Ctx *cx, Node *n) {
    default_to(cx, n, int_attr("axis", 1));
    return true;
}

static bool spell_selu(Ctx *cx, Node *n) {
    default_to(cx, n, float_attr("alpha", 1.6732F));
    default_to(cx, n, float_attr("gamma", 1.0507F));
    return true;
}

static bool spell_split(Ctx *cx, Node *n) {
    const Tensor *sizes = n->in_count == 2 && n->in[1] ? n->in[1]->weight : NULL;
    if (!sizes || n->in[1]->is_input || !dtype_in(sizes->dtype, NUMBERS)) return n->in_count == 1;
    node_set_attr(cx, n, ints_attr("split", tensor_ints(cx, sizes)));
    node_set_inputs(cx, n, VALUES(n->in[0]));
    return true;
}

static bool spell_lp_pool(Ctx *cx, Node *n) {
    const Attr *p = given(n, "p", ATTR_FLOAT);
    if (p && !(p->f >= 1 && p->f <= INT16_MAX && p->f == (float)(int)p->f)) return false;
    if (p) node_set_attr(cx, n, int_attr("p", (int)p->f));
    return !same(n->op_type, opcode_name(ONNX_LpPool)) || given(n, "kernel_shape", ATTR_INTS);
}

static bool spell_upsample(Ctx *cx, Node *n) {
    const Attr *down = given(n, "height_scale", ATTR_FLOAT), *across = given(n, "width_scale", ATTR_FLOAT);
    if (!down || !across) return false;
    node_set_attr(cx, n, floats_attr("scales", (Floats){(float[]){1, 1, down->f, across->f}, 4}));
    drop_attr(cx, n, "height_scale");
    drop_attr(cx, n, "width_scale");
    const Attr *mode = given(n, "mode", ATTR_STRING);
    if (mode && same(mode->s.data, "bilinear")) node_set_attr(cx, n, string_attr("mode", "linear"));
    return true;
}

/* The first Pad's text and its example list the paddings in different orders, and the first Tile's counts are floats.
 */
static bool spell_nothing(Ctx *cx, Node *n) { return false; }

static const struct {
    Opcode opcode;
    int until;
    bool (*spell)(Ctx *cx, Node *n);
} early_forms[] = {
    {ONNX_Reshape, 5, spell_reshape},      {ONNX_Cast, 6, spell_cast},
    {ONNX_Concat, 4, spell_concat},        {ONNX_Selu, 6, spell_selu},
    {ONNX_Split, 2, spell_split},          {ONNX_LpPool, 2, spell_lp_pool},
    {ONNX_GlobalLpPool, 2, spell_lp_pool}, {ONNX_Upsample, 7, spell_upsample},
    {ONNX_Pad, 2, spell_nothing},          {ONNX_Tile, 6, spell_nothing},
};

/* A form that lasted until opset 7 takes its node there at once. */
static bool respell(Ctx *cx, Node *n, int target) {
    int opset = FIRST_IN_TABLE;
    drop_attr(cx, n, "consumed_inputs");
    drop_attr(cx, n, "output_sequence");
    for (int i = 0; i < COUNT_OF(early_forms); i++) {
        int until = early_forms[i].until;
        if (!same(n->op_type, opcode_name(early_forms[i].opcode)) || n->opset >= until || target < until) continue;
        if (!early_forms[i].spell(cx, n))
            return fail(cx, E_UNSUPPORTED, "%s cannot be converted to opset %d: no later opset has this form of it",
                        node_label(cx, n), target);
        if (until > opset) opset = until;
    }
    n->opset = opset;
    n->op = op_find("", n->op_type, opset);
    return true;
}

bool respell_early_opset(Ctx *cx, Model *model, int target) {
    int from = opset_version(model->opsets, "");
    if (!from || from > FIRST_IN_TABLE || target <= from || target < FIRST_IN_TABLE) return true;
    opset_set(cx, &model->opsets, "", FIRST_IN_TABLE);
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        EACH_NODE(n, *g)
            if (!*n->domain && !n->function && !(*g)->function && !respell(cx, n, target)) return false;
    return model_validate(cx, model) && infer_model(cx, model);
}
