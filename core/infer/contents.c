/* The contents of small tensors: constants by running the kernel, and shape arithmetic over symbolic sizes. */
#include "core/infer/build.h"
#include "core/infer/inference.h"
#include "core/ops/tensor/common.h"

enum { LARGEST_OPERAND = 4096 }; /* elements that a kernel may read for a small constant result */

#define ITEM_TYPES (INDICES | ONLY(BOOL))

static bool is_small(const Type *t, int most) { return !t->optional && type_length(t) >= 0 && type_length(t) <= most; }

static Ints static_dims(Ctx *cx, const Type *t) { return type_sizes(t, TEMP(cx, int64_t, MAX_RANK)); }

static void set_items(Ctx *cx, Type *t, Dim items[]) {
    int64_t numbers[MAX_ITEMS];
    int length = type_length(t), known = 0, constant = 0;
    for (int i = 0; i < length; i++) {
        numbers[i] = items[i].number;
        /* A number may wrap in 32 bits. Sizes are taken to fit wherever the model itself puts them. */
        if (t->dtype == DT_INT32 && numbers[i] != (int32_t)numbers[i]) items[i] = dim_unknown();
        known += !dim_is_unknown(items[i]);
        constant += dim_is_number(items[i]);
    }
    if (constant == length)
        t->data = tensor_small(cx, t->dtype, static_dims(cx, t), numbers, DT_INT64);
    else if (known)
        t->items = COPY(cx, items, length);
}

static bool is_worth_running(const Node *n) {
    /* A small quantised weight stays quantised, as a large one does. */
    if (!node_inputs_are_constant(n) || !node_may_be_folded(n) ||
        NODE_IS_ANY(n, ONNX_DequantizeLinear, MS_DequantizeLinear))
        return false;
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i] && !is_small(&n->in[i]->type, LARGEST_OPERAND)) return false;
    return true;
}

static bool evaluate(Ctx *cx, const Node *n, Type out[]) {
    Tensor *results = TEMP(cx, Tensor, n->out_count);
    if (!node_evaluate(cx, n, results)) return forgive(cx);
    for (int i = 0; i < n->out_count; i++) {
        Tensor *t = &results[i];
        if (t->kind == KIND_TENSOR && tensor_count(t) <= MAX_ITEMS)
            out[i] = type_of_tensor(tensor_small(cx, t->dtype, tensor_dims(t), t->data, t->dtype));
        tensor_release(t);
    }
    return true;
}

/* Symbolic items cannot go through a kernel, but their positions can. For Gather([batch, seq, 768], [1, 0]), the kernel
 * runs on [0, 1, 2] and gives [1, 0], which is looked up as [seq, batch]. */
static bool move_items(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int operands = operand_count(n), listed = 0;
    if (operands > MAX_ITEMS) return true;
    Tensor *inputs = TEMP(cx, Tensor, n->in_count), *results = TEMP(cx, Tensor, n->out_count);
    Dim *list = TEMP(cx, Dim, operands * MAX_ITEMS);
    for (int i = 0; i < operands; i++) {
        int position = operand_position(n, i), length = type_length(&in[i]);
        if (position < 0 || !type_present(&in[i])) continue;
        if (operand_def(n->op, i)->role != OPERAND_DATA) {
            if (!in[i].data) return true;
            inputs[position] = *in[i].data;
            continue;
        }
        if (!is_small(&in[i], MAX_ITEMS)) return true;
        if (!tensor_describe(cx, &inputs[position], DT_INT64, static_dims(cx, &in[i]))) return forgive(cx);
        int64_t *places = inputs[position].data = TEMP(cx, int64_t, length);
        for (int j = 0; j < length; j++) list[places[j] = listed++] = type_item(&in[i], j);
    }
    if (!op_run(cx, n, inputs, results)) return forgive(cx);
    for (int i = 0; i < n->out_count; i++) {
        Dim items[MAX_ITEMS] = {0};
        if (tensor_present(&results[i]) && tensor_count(&results[i]) == type_length(&out[i])) {
            for (int j = 0; j < type_length(&out[i]); j++) items[j] = list[tensor_int(&results[i], j)];
            set_items(cx, &out[i], items);
        }
        tensor_release(&results[i]);
    }
    return true;
}

static Dim truth_item(Truth truth) { return truth == UNSURE ? dim_unknown() : dim_of(truth == YES); }
static Dim item_not(Ctx *cx, Dim a) { return dim_sub(cx, dim_of(1), a); }
static Dim item_less_or_equal(Ctx *cx, Dim a, Dim b) { return truth_item(dim_at_most(cx, a, b)); }
static Dim item_greater_or_equal(Ctx *cx, Dim a, Dim b) { return item_less_or_equal(cx, b, a); }
static Dim item_greater(Ctx *cx, Dim a, Dim b) { return item_not(cx, item_less_or_equal(cx, a, b)); }
static Dim item_less(Ctx *cx, Dim a, Dim b) { return item_greater(cx, b, a); }
static Dim item_and(Ctx *cx, Dim a, Dim b) { return dim_is(a, 0) || dim_is(b, 0) ? dim_of(0) : dim_mul(cx, a, b); }
static Dim item_or(Ctx *cx, Dim a, Dim b) { return dim_is(a, 1) || dim_is(b, 1) ? dim_of(1) : dim_add(cx, a, b); }

static Dim item_equal(Ctx *cx, Dim a, Dim b) {
    Truth truth = dim_equal(a, b);
    return truth_item(truth == UNSURE ? dim_equal(dim_sub(cx, a, b), dim_of(0)) : truth);
}

typedef Dim Combine(Ctx *cx, Dim a, Dim b);

typedef struct {
    Opcode opcode, reduction;
    Combine *combine;
} Arithmetic;

static const Arithmetic arithmetic[] = {
    {ONNX_Add, ONNX_ReduceSum, dim_add},     {ONNX_Mul, ONNX_ReduceProd, dim_mul},
    {ONNX_Min, ONNX_ReduceMin, dim_min},     {ONNX_Max, ONNX_ReduceMax, dim_max},
    {ONNX_Sub, NO_OPCODE, dim_sub},          {ONNX_Div, NO_OPCODE, dim_div},
    {ONNX_Mod, NO_OPCODE, dim_mod},          {ONNX_Equal, NO_OPCODE, item_equal},
    {ONNX_Less, NO_OPCODE, item_less},       {ONNX_LessOrEqual, NO_OPCODE, item_less_or_equal},
    {ONNX_Greater, NO_OPCODE, item_greater}, {ONNX_GreaterOrEqual, NO_OPCODE, item_greater_or_equal},
    {ONNX_And, NO_OPCODE, item_and},         {ONNX_Or, NO_OPCODE, item_or},
};

/* The item of an operand that broadcasts to this item of the result. */
static Dim broadcast_item(const Type *operand, const Type *result, int index) {
    if (type_length(operand) <= 0 || !dtype_in(operand->dtype, ITEM_TYPES)) return dim_unknown();
    int64_t place = 0, stride = 1;
    for (int back = 1; back <= operand->rank && back <= result->rank; back++) {
        int64_t size = operand->dims[operand->rank - back].number, full = result->dims[result->rank - back].number;
        if (size != 1) place += index % full * stride;
        index /= (int)full;
        stride *= size;
    }
    return type_item(operand, (int)place);
}

static Dim combined_item(Ctx *cx, const Node *n, const Type in[], const Type *out, int index, Combine *combine) {
    Dim item = broadcast_item(in, out, index);
    for (int i = 1, count = operand_count(n); i < count; i++) {
        Dim other = broadcast_item(&in[i], out, index);
        if (attr_int(n, "fmod") && (dim_lowest(item) < 0 || dim_lowest(other) < 0)) return dim_unknown();
        item = combine(cx, item, other);
    }
    return attr_of(n, "axis") ? dim_unknown() : item; /* before opset 7 an axis changed how operands broadcast */
}

static Dim reduced_item(Ctx *cx, const Type *in, Combine *combine) {
    if (!is_small(in, MAX_ITEMS)) return dim_unknown();
    Dim item = type_item(in, 0);
    for (int i = 1; i < type_length(in); i++) item = combine(cx, item, type_item(in, i));
    return item;
}

static Dim elementwise_item(Ctx *cx, const Node *n, const Type in[], const Type *out, int index) {
    Dim first = broadcast_item(in, out, index), zero = dim_of(0);
    if (node_has_trait(n, TRAIT_CASTS))
        return out->dtype == DT_BOOL ? item_not(cx, item_equal(cx, first, zero)) : first;
    if (node_is(n, ONNX_Not)) return item_not(cx, first);
    if (node_is(n, ONNX_Neg)) return dim_sub(cx, zero, first);
    if (node_is(n, ONNX_Relu)) return dim_max(cx, first, zero);
    if (node_is(n, ONNX_Abs)) return dim_max(cx, first, dim_sub(cx, zero, first));
    if (node_is(n, ONNX_Clip)) {
        if (type_present(&in[1])) first = dim_max(cx, first, type_item(&in[1], 0));
        return type_present(&in[2]) ? dim_min(cx, first, type_item(&in[2], 0)) : first;
    }
    if (node_is(n, ONNX_Where)) {
        Dim a = broadcast_item(&in[1], out, index), b = broadcast_item(&in[2], out, index);
        return dim_is(first, 0) ? b : dim_is(first, 1) || dim_same(a, b) ? a : dim_unknown();
    }
    return dim_unknown();
}

static Dim computed_item(Ctx *cx, const Node *n, const Type in[], const Type *out, int index) {
    if (node_has_flag(n, OP_VIEW)) return type_item(in, index);
    if (node_is(n, ONNX_Size)) return type_count(cx, in);
    if (node_is(n, ONNX_Shape) && type_has_rank(in)) {
        int begin, end;
        shape_node_axes(n, in->rank, &begin, &end);
        return in->dims[begin + index];
    }
    if (node_is(n, ONNX_Range))
        return dim_add(cx, type_item(&in[0], 0), dim_mul(cx, type_item(&in[2], 0), dim_of(index)));
    for (const Arithmetic *each = arithmetic; each < arithmetic + COUNT_OF(arithmetic); each++) {
        if (node_is(n, each->opcode)) return combined_item(cx, n, in, out, index, each->combine);
        if (node_is(n, each->reduction) && type_length(out) == 1) return reduced_item(cx, in, each->combine);
    }
    return elementwise_item(cx, n, in, out, index);
}

bool infer_contents(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (node_is(n, ONNX_Constant)) {
        Tensor value = constant_node_tensor(n);
        if (tensor_present(&value)) out->data = COPY(cx, &value, 1);
        return true;
    }
    for (int i = 0; i < n->out_count; i++)
        if (node_has_output(n, i) && !is_small(&out[i], MAX_ITEMS)) return true;
    if (is_worth_running(n)) return evaluate(cx, n, out);
    if (*n->domain || !dtype_in(out->dtype, ITEM_TYPES) || !is_small(out, MAX_ITEMS)) return true;
    if (node_only_moves(n) && !node_has_flag(n, OP_VIEW)) return move_items(cx, n, in, out);
    Dim items[MAX_ITEMS] = {0};
    for (int i = 0; i < type_length(out); i++) items[i] = computed_item(cx, n, in, out, i);
    if (!tensor_describe(cx, &(Tensor){0}, out->dtype, static_dims(cx, out))) return forgive(cx);
    set_items(cx, out, items);
    return true;
}
