/* At run time an optional is the value that it holds, or absent. */
#include "core/ops/expect.h"

static bool wrap_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (type_present(&in[0])) out[0] = in[0];
    out[0].optional = true;
    return true;
}

static bool wrap_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    out[0] = tensor_share(&in[0]);
    return true;
}

static bool has_element_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = type_tensor(DT_BOOL, 0);
    return true;
}

static bool has_element_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    tensor_set_int(&out[0], 0, tensor_present(&in[0]));
    return true;
}

static bool get_element_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (type_present(&in[0])) out[0] = in[0];
    out[0].optional = false;
    return true;
}

static bool get_element_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    out[0] = tensor_share(&in[0]);
    return tensor_present(&in[0]) || fail(cx, E_BAD_DATA, "its input holds no value");
}

#define OPTIONAL_OP(op_name, step, arity)                                   \
    .name = op_name, .types = PLAIN_TYPES, .more_types = {{28, ANY_DTYPE}}, \
    .operands = OPERANDS({"input", 0, arity, .kind = KIND_OTHER}), .shape = step##_shape, .eval = step##_eval

const OpDef optional_ops[] = {
    {OPTIONAL_OP("Optional", wrap, OPTIONAL), .since = 15, .attrs = ATTR_DEFS(OPTIONAL_ATTR("type", OTHER)),
     .flags = OP_ALLOCATES | OP_EXACT | OP_UNALIGNED},
    {OPTIONAL_OP("OptionalHasElement", has_element, REQUIRED), .since = 15, .until = 18,
     .flags = OP_EXACT | OP_UNALIGNED},
    {OPTIONAL_OP("OptionalHasElement", has_element, OPTIONAL), .since = 18, .flags = OP_EXACT | OP_UNALIGNED},
    {OPTIONAL_OP("OptionalGetElement", get_element, REQUIRED), .since = 15,
     .flags = OP_ALLOCATES | OP_EXACT | OP_UNALIGNED},
    {0},
};
