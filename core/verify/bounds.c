#include "core/verify/bounds.h"

#include <math.h>

#include "core/ops/expect.h"

enum {
    MOST_ELEMENTS = 16, /* a larger constant is a weight */
    LARGEST_WHOLE_FLOAT = 1 << 24,
    ORDINARY_SIZE = 16, /* every trial has numbers as large as this */
};

static void add_bound(Ctx *cx, Bounds *bounds, Bound bound) {
    double size = fabs(bound.value);
    bound.on_sizes &= size >= 2 && size < (bound.on_values ? LARGEST_WHOLE_FLOAT : OPEN_SIZE_LIMIT);
    bound.on_values &= size > 0 && size <= 0x1p31;
    if (bound.on_sizes || bound.on_values) PUSH(cx, *bounds, bound);
}

/* Any input exposes a wrong factor or a wrong small summand, so those are no bounds. But Relu(x - 255) hides its 255.
 */
static bool bounds_elements(const Node *n, DType dtype, double value) {
    if (NODE_IS_ANY(n, ONNX_Mul, ONNX_Pow, ONNX_Where) || node_has_trait(n, TRAIT_CASTS | TRAIT_QUANTISES))
        return false;
    if (NODE_IS_ANY(n, ONNX_Add, ONNX_Sub, ONNX_Sum)) return !dtype_is_float(dtype) || fabs(value) >= ORDINARY_SIZE;
    return !dtype_is_float(dtype) || !NODE_IS_ANY(n, ONNX_Div, ONNX_PRelu);
}

int counted_operand(const Node *n) { return node_is(n, ONNX_Loop) ? 0 : node_is(n, ONNX_NonMaxSuppression) ? 2 : -1; }

static bool bounds_positions(const Node *n, int operand) {
    if (operand == counted_operand(n)) return true;
    if (node_is(n, ONNX_Slice)) return operand != 3;
    if (node_is(n, ONNX_Gather)) return operand == 1;
    return node_is(n, ONNX_Range) || (operand == 1 && NODE_IS_ANY(n, ONNX_Trilu, ONNX_TopK, ONNX_Pad));
}

/* The axis that a Slice cuts, or the size that an Add or a Less of shapes takes beside the bound. */
static Dim bounded_size(const Node *n, const Type in[], int operand, int element) {
    if (node_is(n, ONNX_Gather)) return size_at(in, (int)attr_int(n, "axis"));
    if (node_is(n, ONNX_Slice)) {
        Dim axis = type_present(&in[3]) ? type_item(&in[3], element) : dim_of(element);
        return dim_is_number(axis) ? size_at(in, (int)axis.number) : dim_unknown();
    }
    if (!node_has_flag(n, OP_ELEMENTWISE) || operand_count(n) != 2) return dim_unknown();
    int length = type_length(&in[!operand]);
    if (in[!operand].data) return dim_of(0); /* any number will do */
    return length == 1 || length == type_length(&in[operand]) ? type_item(&in[!operand], length == 1 ? 0 : element)
                                                              : dim_unknown();
}

static void add_operand(Ctx *cx, const Node *n, const Type in[], int operand, Bounds *bounds) {
    const Tensor *t = in[operand].data;
    if (!t || t->kind != KIND_TENSOR || !dtype_in(t->dtype, NUMBERS) || tensor_count(t) > MOST_ELEMENTS) return;
    bool is_elementwise = node_has_flag(n, OP_ELEMENTWISE) || node_is(n, ONNX_Clip);
    for (int i = 0; i < tensor_count(t); i++) {
        Bound bound = {node_opcode(n), operand, tensor_real(t, i)};
        bound.on_values = is_elementwise && bounds_elements(n, t->dtype, bound.value);
        bound.on_sizes = bound.on_values ? bound.value == floor(bound.value) : bounds_positions(n, operand);
        bound.size = bounded_size(n, in, operand, i);
        bound.on_values &= dim_is_unknown(bound.size);
        add_bound(cx, bounds, bound);
    }
}

/* A table of positions is cut to the length of the sequence, so only the longest sequence reads all of it. */
static void add_sliced_lengths(Ctx *cx, const Node *n, const Type in[], Bounds *bounds) {
    for (int i = 0; i < type_length(&in[2]) && i < MAX_RANK; i++) {
        Dim length = bounded_size(n, in, 2, i), end = type_item(&in[2], i);
        if (dim_is_number(end) && !dim_is_number(type_item(&in[1], i))) end = type_item(&in[1], i);
        if (dim_is_number(length))
            add_bound(
                cx, bounds,
                (Bound){ONNX_Slice, 0, (double)length.number, dim_is_unknown(end), true, end, .sliced = in[0].data});
    }
}

void node_add_bounds(Ctx *cx, const Node *n, const Type in[], Bounds *bounds) {
    if (node_is(n, ONNX_Slice) && in[0].data) add_sliced_lengths(cx, n, in, bounds);
    for (int i = 0, count = operand_count(n); i < count; i++) add_operand(cx, n, in, i, bounds);
    EACH(attr, n->attrs) {
        Bound bound = {node_opcode(n), -1,
                       attr->kind == ATTR_FLOAT ? attr->f
                       : attr->kind == ATTR_INT ? (double)attr->i
                                                : 0};
        bound.size = dim_unknown();
        bound.on_values = attr->kind == ATTR_FLOAT && fabs(bound.value) >= ORDINARY_SIZE;
        bound.on_sizes = attr->kind == ATTR_INT && strstr(attr->name, "window");
        add_bound(cx, bounds, bound);
    }
}
