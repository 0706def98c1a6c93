#include "passes/convert/spelling.h"

#include "core/infer/build.h"
#include "core/ops/math/pairwise.h"
#include "core/ops/tensor/common.h"

/* A node during conversion: operands as the newest opset lists them, and the attributes that are not operands. */
typedef struct {
    Ctx *cx;
    const Node *node;
    int from, to;
    Opcode opcode;
    Values operands;
    AttrList attrs;
} Spelling;

static bool crosses(int from, int to, int opset) { return (from < opset) != (to < opset); }

static void drop_attr(Spelling *s, const char *name) {
    int kept = 0;
    EACH(attr, s->attrs)
        if (!same(attr->name, name)) s->attrs.at[kept++] = *attr;
    s->attrs.count = kept;
}

static void put_attr(Spelling *s, Attr attr) {
    drop_attr(s, attr.name);
    PUSH(s->cx, s->attrs, attr);
}

static Value *constant(const Spelling *s, const Tensor *t) { return constant_new(s->cx, s->node->graph->model, t); }
static bool is_empty(const Value *v) { return v && type_length(&v->type) == 0; }

static bool refuse(const Spelling *s, const char *what) {
    return fail(s->cx, E_UNSUPPORTED, "opset %d has no way to say %s", s->to, what);
}

/* Before opset 13 it spans every axis from its own on, and so both forms agree on the last axis alone. */
static bool spell_softmax(Spelling *s) {
    int64_t axis = attr_int(s->node, "axis");
    if (axis != -1 && axis != s->operands.at[0]->type.rank - 1) return refuse(s, "its axis, while the rank is unknown");
    put_attr(s, int_attr("axis", axis));
    return true;
}

static bool spell_reduction(Spelling *s) {
    Value **axes = &s->operands.at[1];
    if (is_empty(*axes)) *axes = NULL;
    if (*axes && type_length(&(*axes)->type) > 0) drop_attr(s, "noop_with_empty_axes");
    return true;
}

static bool spell_split(Spelling *s) {
    if (s->to < 18) drop_attr(s, "num_outputs");
    if (s->operands.at[1]) return true;
    if (s->to >= 18) put_attr(s, int_attr("num_outputs", s->node->out_count));
    const Type *first = &s->node->out[0]->type, *last = &s->node->out[s->node->out_count - 1]->type;
    return s->to >= 18 || type_same_shape(first, last) || refuse(s, "parts that may be of unequal size");
}

/* The first form rounds down where it enlarges, and up where it shrinks. */
static bool spell_first_resize(Spelling *s, const Value *scales) {
    put_attr(s, string_attr("coordinate_transformation_mode", "asymmetric"));
    if (!same(attr_string(s->node, "mode"), "nearest")) return true;
    const Tensor *given = scales->type.data;
    if (!given && node_is(s->node, ONNX_Resize))
        return refuse(s, "its rounding, which depends on scales that are not constant");
    bool enlarges = false, shrinks = false;
    for (int64_t i = 0; given && i < tensor_count(given); i++) {
        enlarges |= tensor_real(given, i) > 1;
        shrinks |= tensor_real(given, i) < 1;
    }
    put_attr(s, string_attr("nearest_mode", shrinks ? "ceil" : "floor"));
    return !(enlarges && shrinks) || refuse(s, "its rounding, which differs from axis to axis");
}

/* Its positions lie half a pixel after those of half_pixel, which for two of the roundings is another rounding. */
static bool spell_tf_half_pixel(Spelling *s) {
    if (!same(attr_string(s->node, "coordinate_transformation_mode"), "tf_half_pixel_for_nn")) return true;
    const char *rounding = attr_string(s->node, "nearest_mode");
    if (!same(attr_string(s->node, "mode"), "nearest") || !strstr(rounding, "floor"))
        return refuse(s, "tf_half_pixel_for_nn, unless it is nearest and rounds down");
    put_attr(s, string_attr("coordinate_transformation_mode", "half_pixel"));
    put_attr(s, string_attr("nearest_mode", same(rounding, "floor") ? "round_prefer_ceil" : "ceil"));
    return true;
}

static bool spell_resize(Spelling *s) {
    enum { ROI = 1, SCALES, SIZES };
    if (s->opcode == ONNX_Upsample) {
        s->opcode = ONNX_Resize;
        s->operands = (Values){COPY(s->cx, ((Value *[]){s->operands.at[0], NULL, s->operands.at[1], NULL}), SIZES + 1),
                               SIZES + 1};
    }
    if (s->to < 11) return true;
    if (s->from < 11 && !spell_first_resize(s, s->operands.at[SCALES])) return false;
    if (s->to >= 13 && !spell_tf_half_pixel(s)) return false;
    for (Value **v = &s->operands.at[ROI]; v <= &s->operands.at[SCALES]; v++) {
        if (s->to >= 13 && is_empty(*v)) *v = NULL;
        if (s->to < 13 && !*v) *v = constant(s, tensor_small(s->cx, DT_FLOAT, INTS(0), NULL, DT_FLOAT));
    }
    return true;
}

static bool spell_roi_align(Spelling *s) {
    const char *name = "coordinate_transformation_mode";
    if (same(attr_string(s->node, name), "half_pixel")) return refuse(s, "half_pixel");
    drop_attr(s, name);
    if (s->to >= 16) put_attr(s, string_attr(name, "output_half_pixel"));
    return true;
}

static bool spell_grid_sample(Spelling *s) {
    const char *mode = attr_string(s->node, "mode");
    if (strstr(mode, "linear")) put_attr(s, string_attr("mode", s->to < 20 ? "bilinear" : "linear"));
    if (strstr(mode, "cubic")) put_attr(s, string_attr("mode", s->to < 20 ? "bicubic" : "cubic"));
    return true;
}

static bool spell_dft(Spelling *s) {
    if (!s->operands.at[2]) s->operands.at[2] = constant(s, tensor_of_scalar(s->cx, DT_INT64, -2));
    return true;
}

static bool spell_top_k(Spelling *s) {
    s->operands.at[1] = constant(s, tensor_of_ints(s->cx, INTS(attr_int(s->node, "k"))));
    return true;
}

static bool spell_scatter(Spelling *s) {
    s->opcode = ONNX_ScatterElements;
    return true;
}

static bool spell_scatter_reduction(Spelling *s) {
    const char *reduction = attr_string(s->node, "reduction");
    int since = same(reduction, "mean") ? 29 : same(reduction, "max") || same(reduction, "min") ? 18 : 0;
    return s->to >= since || refuse(s, "this reduction");
}

static bool spell_pad(Spelling *s) {
    return s->to >= 19 || !same(attr_string(s->node, "mode"), "wrap") || refuse(s, "the mode 'wrap'");
}

static bool spell_reshape(Spelling *s) {
    const Type *shape = &s->operands.at[1]->type;
    bool may_be_zero = type_length(shape) < 0;
    for (int i = 0; i < type_length(shape); i++) may_be_zero |= dim_equal(type_item(shape, i), dim_of(0)) != NO;
    if (!may_be_zero) drop_attr(s, "allowzero");
    return true;
}

static bool spell_dropout(Spelling *s) {
    if (crosses(s->from, s->to, 10) && node_has_output(s->node, 1) && value_is_needed(s->node->out[1]))
        return refuse(s, "a mask that is not boolean");
    if (s->to >= 12 || !node_is_pure(s->node)) return true;
    s->operands.at[1] = s->operands.at[2] = NULL;
    drop_attr(s, "seed");
    return true;
}

static bool spell_batch_normalization(Spelling *s) {
    for (int i = 1; i < s->operands.count && s->to < 15; i++)
        if (s->operands.at[i]->type.dtype != s->operands.at[0]->type.dtype) return refuse(s, "inputs of several types");
    return !crosses(s->from, s->to, 14) || s->node->out_count == 1 || refuse(s, "its outputs for training");
}

static bool spell_power(Spelling *s) {
    return s->to >= 12 || s->operands.at[0]->type.dtype == s->operands.at[1]->type.dtype ||
           refuse(s, "an exponent of another type");
}

static bool spell_constant(Spelling *s) {
    Tensor value = constant_node_tensor(s->node);
    if (s->to >= 12 || !tensor_present(&value)) return true;
    s->attrs.count = 0;
    put_attr(s, tensor_attr("value", COPY(s->cx, &value, 1)));
    return true;
}

/* These mean nothing for the types, and the one scale, that older opsets have. */
static bool spell_conversion(Spelling *s) {
    if (s->to < 19) drop_attr(s, "saturate");
    if (s->to < 24) drop_attr(s, "round_mode");
    if (s->to < 13) drop_attr(s, "axis");
    return true;
}

static bool spell_quantization(Spelling *s) {
    if (s->to < 13 && type_length(&s->operands.at[1]->type) != 1) return refuse(s, "a scale for each channel");
    return spell_conversion(s);
}

/* From opset 22, a window that would start in the padding at the end is left out. Runtimes have always done that, but
 * ONNX's checker holds an older model to the older count. */
static bool spell_pool(Spelling *s) {
    const Node *n = s->node;
    const Type *x = &n->in[0]->type, *y = &n->out[0]->type;
    Ints kernel = attr_ints(n, "kernel_shape"), strides = attr_ints(n, "strides"), pads = attr_ints(n, "pads"),
         dilations = attr_ints(n, "dilations");
    if (s->to >= 22 || !attr_int(n, "ceil_mode") || !same(attr_string(n, "auto_pad"), "NOTSET") ||
        x->rank != kernel.count + 2)
        return true;
    for (int a = 0; a < kernel.count; a++) {
        int64_t reach = (kernel.at[a] - 1) * (dilations.count ? dilations.at[a] : 1) + 1;
        Dim room =
            dim_add(s->cx, x->dims[2 + a], dim_of((pads.count ? pads.at[a] + pads.at[kernel.count + a] : 0) - reach));
        Dim windows = dim_add(s->cx, dim_ceil_div(s->cx, room, dim_of(strides.count ? strides.at[a] : 1)), dim_of(1));
        if (dim_equal(windows, y->dims[2 + a]) == NO) return refuse(s, "that its last window is left out");
    }
    return true;
}

/* Before opset 7 the second operand lies along `axis`, or a PRelu's slope along the channels, and not at the end. */
static bool spell_broadcast(Spelling *s) {
    const Node *n = s->node;
    Value **second = &s->operands.at[1];
    int rank = s->operands.at[0]->type.rank, own = (*second)->type.rank;
    bool aligns = own != 0 && (node_is(n, ONNX_PRelu) || attr_of(n, "axis"));
    if (aligns && (rank == RANK_UNKNOWN || own == RANK_UNKNOWN))
        return refuse(s, "its broadcast, while the ranks are unknown");
    VEC(int64_t) added = {0};
    for (int64_t i = 0; aligns && i < trailing_axes(n, rank, own); i++) PUSH(s->cx, added, own + i);
    Builder b = {s->cx, n->graph, (Node *)n};
    if (added.count) *second = BUILD(&b, ONNX_Unsqueeze, *second, build_ints(&b, (Ints){added.at, added.count}));
    drop_attr(s, "axis");
    drop_attr(s, "broadcast");
    return ok(s->cx);
}

/* From opset 7 a node's outputs say whether it trains, and a Gemm always broadcasts. */
static bool spell_flags(Spelling *s) {
    drop_attr(s, "is_test");
    drop_attr(s, "broadcast");
    return true;
}

static bool spell_mod(Spelling *s) {
    return s->to >= 28 || attr_int(s->node, "fmod") || dtype_is_integer(s->operands.at[0]->type.dtype) ||
           refuse(s, "a floored remainder of floats");
}

static bool spell_gemm(Spelling *s) {
    return s->to >= 29 || s->operands.at[0]->type.rank == 2 || refuse(s, "an A that may not be a matrix");
}

/* Before opset 29 its weights are fixed, and are not the later defaults. */
static bool spell_hamming_window(Spelling *s) {
    const Attr fixed[] = {float_attr("alpha", 25.0F / 46), float_attr("beta", 21.0F / 46)};
    for (const Attr *weight = fixed; weight < fixed + COUNT_OF(fixed); weight++) {
        if (s->to >= 29)
            put_attr(s, *weight);
        else if (attr_float(s->node, weight->name) == weight->f)
            drop_attr(s, weight->name);
        else
            return refuse(s, "its weights");
    }
    return true;
}

static bool refuse_conversion(Spelling *s) { return refuse(s, "this form of it"); }

/* Each applies if the conversion passes one of its opsets, in either direction. */
static const struct {
    const Opcode *opcodes;
    int opsets[3];
    bool (*spell)(Spelling *s);
} changes[] = {
    {OPCODES(ONNX_Softmax, ONNX_LogSoftmax, ONNX_Hardmax), {13}, spell_softmax},
    {OPCODES(ONNX_ReduceSum, ONNX_ReduceMean, ONNX_ReduceProd, ONNX_ReduceL1, ONNX_ReduceL2, ONNX_ReduceSumSquare,
             ONNX_ReduceLogSum, ONNX_ReduceLogSumExp, ONNX_ReduceMax, ONNX_ReduceMin),
     {13, 18},
     spell_reduction},
    {OPCODES(ONNX_Split), {18}, spell_split},
    {OPCODES(ONNX_Upsample), {10}, spell_resize},
    {OPCODES(ONNX_Resize), {11, 13}, spell_resize},
    {OPCODES(ONNX_RoiAlign), {16}, spell_roi_align},
    {OPCODES(ONNX_GridSample), {20}, spell_grid_sample},
    {OPCODES(ONNX_DFT), {20}, spell_dft},
    {OPCODES(ONNX_TopK), {10}, spell_top_k},
    {OPCODES(ONNX_Scatter), {11}, spell_scatter},
    {OPCODES(ONNX_Scatter, ONNX_ScatterElements, ONNX_ScatterND), {18, 29}, spell_scatter_reduction},
    {OPCODES(ONNX_Pad), {19}, spell_pad},
    {OPCODES(ONNX_Reshape), {14}, spell_reshape},
    {OPCODES(ONNX_Dropout), {10, 12}, spell_dropout},
    {OPCODES(ONNX_BatchNormalization), {14, 15}, spell_batch_normalization},
    {OPCODES(ONNX_Pow), {12}, spell_power},
    {OPCODES(ONNX_Constant), {12}, spell_constant},
    {OPCODES(ONNX_Cast, ONNX_CastLike), {19, 24}, spell_conversion},
    {OPCODES(ONNX_QuantizeLinear), {13, 19}, spell_quantization},
    {OPCODES(ONNX_DequantizeLinear), {13}, spell_quantization},
    {OPCODES(ONNX_MaxPool, ONNX_AveragePool, ONNX_LpPool), {22}, spell_pool},
    {OPCODES(ONNX_Mod), {28}, spell_mod},
    {OPCODES(ONNX_Gemm), {29}, spell_gemm},
    {OPCODES(ONNX_HammingWindow), {29}, spell_hamming_window},
    {OPCODES(ONNX_GroupNormalization), {21}, refuse_conversion},
    {OPCODES(ONNX_Scan), {9}, refuse_conversion},
    {OPCODES(ONNX_Add, ONNX_Sub, ONNX_Mul, ONNX_Div, ONNX_Pow, ONNX_And, ONNX_Or, ONNX_Xor, ONNX_Equal, ONNX_Less,
             ONNX_Greater, ONNX_PRelu),
     {7},
     spell_broadcast},
    {OPCODES(ONNX_Gemm, ONNX_Dropout, ONNX_BatchNormalization), {7}, spell_flags},
};

static bool change_applies(int change, Opcode opcode, int from, int to) {
    if (!opcode_is_among(opcode, changes[change].opcodes)) return false;
    for (int i = 0; i < COUNT_OF(changes[change].opsets); i++)
        if (crosses(from, to, changes[change].opsets[i])) return true;
    return false;
}

bool meaning_changes(Opcode opcode, int from, int to) {
    for (int i = 0; i < COUNT_OF(changes); i++)
        if (change_applies(i, opcode, from, to)) return true;
    return false;
}

static bool has_no_effect(const Node *n, const Attr *attr) {
    const AttrDef *def = op_attr(n->op, attr->name, n->opset);
    if (!same(attr->name, "dilations")) return def->presence == HAS_DEFAULT && attr_equal(attr, &def->attr);
    EACH(dilation, attr->ints)
        if (*dilation != 1) return false;
    return true;
}

static Spelling spelling_of(Ctx *cx, const Node *n) {
    Spelling s = {cx, n, n->opset, opset_version(*graph_opsets(n->graph), ""), node_opcode(n)};
    const OpDef *then = op_find("", n->op_type, s.to);
    for (int i = 0; i < operand_count(n); i++) PUSH(cx, s.operands, node_operand(cx, n, i));
    EACH(attr, n->attrs) {
        bool goes = then && !op_attr(then, attr->name, s.to) && has_no_effect(n, attr);
        if (!goes && !operand_once_called(n->op, attr->name)) PUSH(cx, s.attrs, *attr);
    }
    return s;
}

/* Schemas state the types of inputs alone, and do not say when an operator began to take sequences. */
static bool results_exist(const Spelling *s) {
    DTypeSet known = op_types(op_named("", opcode_name(ONNX_Identity)), s->to) |
                     op_types(op_named("", opcode_name(ONNX_Cast)), s->to);
    if (s->to < 13) known &= ~ONLY(BFLOAT16);
    bool passes_on = node_has_flag(s->node, OP_CONTROL) || node_is(s->node, ONNX_Identity);
    for (int i = 0; i < s->node->out_count && s->to < s->from; i++) {
        const Type *t = &s->node->out[i]->type;
        int since = t->optional ? 16 : t->kind != KIND_SEQUENCE ? 0 : node_is(s->node, ONNX_Identity) ? 14 : 13;
        if ((t->dtype && !dtype_in(t->dtype, known)) || (passes_on && s->to < since))
            return refuse(s, format(s->cx, "a result of %s", type_text(s->cx, t)));
    }
    return true;
}

bool node_respell(Ctx *cx, Node *n) {
    Spelling s = spelling_of(cx, n);
    for (int i = 0; i < COUNT_OF(changes); i++)
        if (change_applies(i, node_opcode(n), s.from, s.to) && !changes[i].spell(&s)) return false;
    if (!results_exist(&s)) return false;
    n->op_type = opcode_name(s.opcode);
    node_resolve(n);
    if (!n->op) return fail(cx, E_UNSUPPORTED, "opset %d has no such operator, and no rule takes this one apart", s.to);
    return node_write_own_form(cx, n, s.operands, (Attrs){s.attrs.at, s.attrs.count});
}
