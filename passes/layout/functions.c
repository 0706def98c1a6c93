#include "passes/layout/functions.h"

#include "core/infer/infer.h"
#include "core/infer/links.h"
#include "passes/simplify/inline.h"
#include "passes/simplify/permuted.h"
#include "passes/simplify/simplify.h"

Attr conversion_attr(Ctx *cx, const Conversion *conversion) {
    Str records[] = {str_of(layout_record(cx, &conversion->from)), str_of(layout_record(cx, &conversion->to))};
    return (Attr){LAYOUTS_ATTR, ATTR_STRINGS, .strings = {COPY(cx, records, 2), 2}};
}

static Value *build_permutation(Builder *b, Value *x, const Layout *from, const Layout *to) {
    int64_t perm[MAX_RANK];
    for (int axis = 0; axis < to->rank; axis++)
        perm[axis] = layout_find(from, to->axes[axis].letter, to->axes[axis].block);
    return build_transpose(b, x, (Ints){perm, to->rank});
}

/* The letters of `order`, each followed by its block in `blocks`, if that is given. */
static Layout in_order_of(const Layout *order, const Layout *blocks) {
    Layout layout = {0};
    for (const LayoutAxis *axis = order->axes; axis < order->axes + order->rank; axis++) {
        int block = blocks ? layout_find(blocks, axis->letter, true) : -1;
        if (!axis->block) layout.axes[layout.rank++] = *axis;
        if (!axis->block && block >= 0) layout.axes[layout.rank++] = blocks->axes[block];
    }
    return layout;
}

/* The blocks of a layout in which each follows its axis. A Reshape that keeps the rank can leave the other sizes as 0,
 * for "as it is", so each block is split off, or merged back, by way of an axis of size 1. */
typedef struct {
    int count;
    int64_t places[MAX_RANK], axes[MAX_RANK], sizes[MAX_RANK]; /* for each block; `axes` count without the blocks */
    int64_t split[MAX_RANK], merged[MAX_RANK], pads[2 * MAX_RANK];
} Blocks;

static Blocks blocks_of(const Layout *layout, int plain_rank) {
    Blocks blocks = {0};
    for (int place = 1; place < layout->rank; place++) {
        LayoutAxis axis = layout->axes[place];
        if (!axis.block) continue;
        int i = blocks.count++;
        int64_t count = (axis.size + axis.block - 1) / axis.block;
        blocks.places[i] = place;
        blocks.axes[i] = place - blocks.count;
        blocks.sizes[i] = axis.size;
        blocks.split[place - 1] = count;
        blocks.split[place] = axis.block;
        blocks.merged[place - 1] = count * axis.block;
        blocks.merged[place] = 1;
        blocks.pads[plain_rank + blocks.axes[i]] = count * axis.block - axis.size;
    }
    return blocks;
}

/* A function's constants are Constant nodes, which before opset 9 held only floats. */
static Value *build_reshape_in_body(Builder *b, Value *x, Ints shape) {
    if (opset_version(*graph_opsets(b->graph), "") >= 9) return build_reshape(b, x, shape);
    const Tensor *reals = tensor_small(b->cx, DT_DOUBLE, INTS(shape.count), shape.at, DT_INT64);
    return BUILD(b, ONNX_Reshape, x, build_cast(b, build_constant(b, reals), DT_INT64));
}

static Value *build_unpacking(Builder *b, Value *x, const Layout *from, const Layout *plain) {
    Layout split = in_order_of(plain, from);
    Blocks blocks = blocks_of(&split, plain->rank);
    x = build_reshape_in_body(b, build_permutation(b, x, from, &split), (Ints){blocks.merged, split.rank});
    x = BUILD(b, ONNX_Squeeze, x, build_ints(b, (Ints){blocks.places, blocks.count}));
    if (!layout_is_padded(from)) return x;
    return BUILD(b, ONNX_Slice, x, build_ints(b, (Ints){(int64_t[MAX_RANK]){0}, blocks.count}),
                 build_ints(b, (Ints){blocks.sizes, blocks.count}), build_ints(b, (Ints){blocks.axes, blocks.count}));
}

static Value *build_packing(Builder *b, Value *x, const Layout *plain, const Layout *to) {
    Layout split = in_order_of(plain, to);
    Blocks blocks = blocks_of(&split, plain->rank);
    if (layout_is_padded(to)) x = BUILD(b, ONNX_Pad, x, build_ints(b, (Ints){blocks.pads, 2 * plain->rank}));
    x = BUILD(b, ONNX_Unsqueeze, x, build_ints(b, (Ints){blocks.places, blocks.count}));
    return build_permutation(b, build_reshape_in_body(b, x, (Ints){blocks.split, split.rank}), &split, to);
}

/* Functions that differ only in their unpadded sizes or their attributes get a number after the name. */
static Function *function_new(Converter *converter, const char *wanted, const char *key, const char *domain) {
    Ctx *cx = converter->cx;
    Model *model = converter->model;
    const char *name = wanted;
    for (int number = 2; model_function(model, OWN_DOMAIN, name, ""); number++)
        name = format(cx, "%s_%d", wanted, number);
    Function *function = model_add_function(cx, model, OWN_DOMAIN, name, "");
    opset_set(cx, &function->opsets, "", opset_version(model->opsets, ""));
    opset_set(cx, &function->opsets, domain, opset_version(model->opsets, domain));
    PUSH(cx, function->parameters, LAYOUTS_ATTR);
    map_put(cx, &converter->functions, key, function);
    return function;
}

static Value *parameter_new(Ctx *cx, Function *function, Type type) {
    Value *v = graph_add_input(cx, function->body, fresh_value_name(cx, function->body->model, "operand"));
    v->type = type;
    v->type.data = NULL;
    v->type.items = NULL;
    return v;
}

static Node *build_call(Builder *b, const Function *function, Values inputs, Attrs attrs) {
    return build_node(b, format(b->cx, OWN_DOMAIN ".%s", function->name), inputs, attrs, 1);
}

static const Function *transform_function(Converter *converter, const Conversion *conversion) {
    Ctx *cx = converter->cx;
    const Layout *from = &conversion->from, *to = &conversion->to;
    const char *key = format(cx, "%s>%s", layout_record(cx, from), layout_record(cx, to));
    Function *function = map_get(&converter->functions, key);
    if (function) return function;
    function =
        function_new(converter, format(cx, TRANSFORM "_%s_to_%s", layout_text(cx, from), layout_text(cx, to)), key, "");
    Builder b = {cx, function->body};
    Layout plain = in_order_of(layout_is_blocked(from) ? to : from, NULL);
    Value *x = parameter_new(cx, function, type_tensor(DT_FLOAT, from->rank));
    if (layout_is_blocked(from)) x = build_unpacking(&b, x, from, &plain);
    if (layout_is_blocked(to)) x = build_packing(&b, x, &plain, to);
    if (x) graph_set_outputs(cx, function->body, VALUES(x));
    return function;
}

Value *build_conversion(Converter *converter, Builder *b, Value *x, const Conversion *conversion) {
    if (layout_equal(&conversion->from, &conversion->to)) return x;
    if (!layout_is_blocked(&conversion->from) && !layout_is_blocked(&conversion->to))
        return build_permutation(b, x, &conversion->from, &conversion->to);
    const Function *function = transform_function(converter, conversion);
    const Node *call = build_call(b, function, VALUES(x), ATTRS(conversion_attr(b->cx, conversion)));
    return call ? call->out[0] : NULL;
}

static void fill_wrapper(Converter *converter, Function *function, const Node *n, Values inputs,
                         const Conversion conversions[]) {
    Ctx *cx = converter->cx;
    Builder b = {cx, function->body};
    Values operands = {0};
    for (int i = 0; i < n->in_count; i++) {
        Conversion back = conversion_back(&conversions[i]);
        Value *parameter = inputs.at[i] ? parameter_new(cx, function, inputs.at[i]->type) : NULL;
        PUSH(cx, operands, parameter ? build_conversion(converter, &b, parameter, &back) : NULL);
    }
    Node *inner = graph_add_node(cx, function->body, NULL, n->domain, n->op_type, 0, 1);
    node_set_inputs(cx, inner, operands);
    EACH(attr, n->attrs) {
        PUSH(cx, function->parameters, attr->name);
        node_set_attr(cx, inner, (Attr){attr->name, attr->kind, .reference = attr->name});
    }
    inner->out[0]->type = n->out[0]->type;
    Value *result = build_conversion(converter, &b, inner->out[0], &conversions[n->in_count]);
    if (ok(cx)) graph_set_outputs(cx, function->body, VALUES(result));
}

/* As in Conv_NHWC, Conv_NHWC_OHWI and Conv_NHWC_to_NCHW. */
static const char *wrapper_name(Ctx *cx, const Node *n, const Conversion conversions[]) {
    const Layout *data = &conversions[0].to, *result = &conversions[n->in_count].to;
    const char *name = format(cx, "%s_%s", n->op_type, layout_text(cx, data)), *roles = n->op->layout->roles;
    const Conversion *kernel = roles && strchr(roles, 'w') ? &conversions[strchr(roles, 'w') - roles] : NULL;
    if (kernel && !layout_equal(&kernel->from, &kernel->to))
        name = format(cx, "%s_%s", name, layout_text(cx, &kernel->to));
    return layout_equal(data, result) ? name : format(cx, "%s_to_%s", name, layout_text(cx, result));
}

Node *build_wrapped(Converter *converter, Builder *b, const Node *n, Values inputs, const Conversion conversions[]) {
    Ctx *cx = converter->cx;
    Text key = {0};
    Values given = {0};
    VEC(Str) records = {0};
    text_printf(cx, &key, "%s.%s", n->domain, n->op_type);
    for (int i = 0; i <= n->in_count; i++) {
        bool present = i == n->in_count || inputs.at[i];
        const char *record = layout_record(cx, &conversions[i].to);
        text_printf(cx, &key, ",%s>%s", present ? layout_text(cx, &conversions[i].from) : "-", record);
        if (present) PUSH(cx, records, str_of(record));
        if (present && i < n->in_count) PUSH(cx, given, inputs.at[i]);
    }
    EACH(attr, n->attrs) text_printf(cx, &key, ",%s", attr->name);
    Function *function = map_get(&converter->functions, key.data);
    if (!function) {
        function = function_new(converter, wrapper_name(cx, n, conversions), key.data, n->domain);
        fill_wrapper(converter, function, n, inputs, conversions);
    }
    AttrList attrs = {0};
    EACH(attr, n->attrs) PUSH(cx, attrs, *attr);
    PUSH(cx, attrs, (Attr){LAYOUTS_ATTR, ATTR_STRINGS, .strings = {records.at, records.count}});
    return build_call(b, function, given, (Attrs){attrs.at, attrs.count});
}

/* The result of an operator that was in a function, and how the call's result was named and laid out. */
typedef struct {
    Value *result;
    const char *name;
    Layout layout;
} Unwrapped;

static bool is_conversion(const Node *n) { return node_is_transform(n) || node_is(n, ONNX_Transpose); }

/* The operator takes the call's name. The body's values lose theirs, and get better ones as conversions settle. */
static bool unwrap(Ctx *cx, Node *call, Unwrapped *unwrapped) {
    Node *previous = call->previous, *next = call->next, old = *call;
    if (call->out_count != 1 || !stated_layout(cx, call, call->in_count, call->out[0], &unwrapped->layout))
        return false;
    unwrapped->name = call->out[0]->name;
    if (!inline_call(cx, call)) return false;
    for (Node *n = previous ? previous->next : old.graph->first; n != next; n = n->next) {
        Value *made = n->out[0];
        if (made->name != unwrapped->name && !value_is_output(made)) made->name = NULL;
        if (is_conversion(n) || node_is(n, ONNX_Identity)) continue;
        n->name = old.name;
        n->doc = old.doc;
        n->metadata = old.metadata;
        unwrapped->result = made;
    }
    return unwrapped->result && !unwrapped->result->name;
}

static void remember_unwrapped(Converter *converter, const Unwrapped *unwrapped) {
    const Node *next = value_sole_user(unwrapped->result);
    Conversion forth = {.to = unwrapped->layout};
    Perm perm;
    if (perm_of(next, &perm) && perm.rank == forth.to.rank) {
        forth.from.rank = perm.rank;
        for (int axis = 0; axis < perm.rank; axis++) forth.from.axes[perm.at[axis]] = forth.to.axes[axis];
    } else if (!stated_conversion(converter->cx, next, &forth)) {
        return;
    }
    Conversion back = conversion_back(&forth);
    remember_rebuilt(converter, unwrapped->result, unwrapped->name, &back);
}

void unwrap_calls(Converter *converter) {
    Ctx *cx = converter->cx;
    Model *model = converter->model;
    VEC(Unwrapped) all = {0};
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        EACH_NODE(n, *g) {
            Unwrapped unwrapped = {0};
            if (!(*g)->function && n->function && same(n->domain, OWN_DOMAIN) && !node_is_transform(n) &&
                unwrap(cx, n, &unwrapped))
                PUSH(cx, all, unwrapped);
        }
    if (!infer_model(cx, model)) return;
    EACH(unwrapped, all) remember_unwrapped(converter, unwrapped);
    EACH(g, graphs)
        EACH_NODE(n, *g)
            if (!(*g)->function && stated_conversion(cx, n, &(Conversion){0})) n->function = NULL;
    remove_unused_definitions(cx, model);
}
