#include "core/ops/op.h"

static int output_room(const Node *n) { return n->op->outputs > n->out_count ? n->op->outputs : n->out_count; }

Type *op_shape(Ctx *cx, const Node *n, const Type in[]) {
    int room = output_room(n);
    Type *out = TEMP(cx, Type, room);
    for (int i = 0; i < room; i++) out[i] = type_tensor(in[0].dtype, RANK_UNKNOWN);
    if (n->op->shape && !n->op->shape(cx, n, in, out)) return NULL;
    for (int i = 0; i < room; i++) {
        out[i].data = NULL;
        out[i].items = NULL;
    }
    return out;
}

/* One run of one kernel. `in` and `out` hold references. */
typedef struct {
    const Node *node;
    int in_count, out_count;
    Tensor *in, *out;
    Type *out_types;
} Launch;

static DType working_dtype(const OpDef *op, DType dtype) {
    if (dtype_is_float(dtype) && op->flags & OP_FLOATS_AS_DOUBLE) return DT_DOUBLE;
    if (dtype_is_float(dtype) && op->flags & OP_HALF_AS_FLOAT && dtype != DT_DOUBLE) return DT_FLOAT;
    if (dtype_is_integer(dtype) && op->flags & OP_INTEGERS_AS_INT64 && dtype != DT_UINT64) return DT_INT64;
    return dtype;
}

static bool recast(Ctx *cx, Tensor *t, DType dtype) {
    Tensor cast;
    if (!tensor_cast(cx, t, dtype, &cast)) return false;
    tensor_release(t);
    *t = cast;
    return true;
}

static bool gather_operands(Ctx *cx, Launch *launch, uint64_t *checked, const Tensor inputs[]) {
    const Node *n = launch->node;
    Type *types = TEMP(cx, Type, launch->in_count + 1);
    uint64_t signature = 1;
    for (int i = 0; i < launch->in_count; i++) {
        int position = operand_position(n, i);
        const Tensor *t = position < 0 ? operand_from_attr(cx, n, i, launch->in[0].dtype) : NULL;
        if (position >= 0 && node_input(n, position)) {
            t = &inputs[position];
            if (!tensor_present(t) && operand_def(n->op, i)->kind != KIND_OTHER)
                return fail(cx, E_BAD_DATA, "its input '%s' holds no value", operand_def(n->op, i)->name);
        }
        if (t) launch->in[i] = tensor_share(t);
        types[i] = type_of_tensor(&launch->in[i]);
        signature = hash_mix(signature, (uint64_t)types[i].kind << 8 | types[i].dtype);
    }
    if (signature != *checked && !operands_fit_schema(cx, n, types, NEWEST_OPSET)) return false;
    *checked = signature;
    launch->out_types = op_shape(cx, n, types);
    return launch->out_types != NULL;
}

static bool describe_output(Ctx *cx, const Type *type, DType dtype, Tensor *t) {
    if (!type_is_static(type) || dtype == DT_UNDEFINED)
        return fail(cx, E_BAD_DATA, "these inputs give its result no valid shape, but %s", type_text(cx, type));
    int64_t dims[MAX_RANK];
    return tensor_describe(cx, t, dtype, type_sizes(type, dims));
}

static bool run_view(Ctx *cx, Launch *launch) {
    Tensor view;
    const Tensor *data = &launch->in[0];
    if (data->kind != KIND_TENSOR)
        view = *data;
    else if (!describe_output(cx, &launch->out_types[0], launch->out_types[0].dtype, &view))
        return false;
    if (tensor_bytes(&view) != tensor_bytes(data))
        return fail(cx, E_BAD_DATA, "the shape %s does not hold the elements of %s", ints_text(cx, tensor_dims(&view)),
                    ints_text(cx, tensor_dims(data)));
    view.data = data->data;
    view.buffer = data->buffer;
    launch->out[0] = tensor_share(&view);
    return true;
}

static bool allocate_outputs(Ctx *cx, Launch *launch) {
    for (int i = 0; i < launch->node->out_count; i++) {
        if (i > 0 && !node_has_output(launch->node, i)) continue;
        const Type *type = &launch->out_types[i];
        Tensor shape;
        if (!describe_output(cx, type, working_dtype(launch->node->op, type->dtype), &shape) ||
            !tensor_alloc(cx, &launch->out[i], shape.dtype, tensor_dims(&shape)))
            return false;
    }
    return true;
}

static bool has_elements_to_compute(const Launch *launch) {
    for (int i = 0; i < launch->node->out_count; i++)
        if (tensor_present(&launch->out[i]) && tensor_count(&launch->out[i]) > 0) return true;
    return false;
}

static bool run_kernel(Ctx *cx, Launch *launch) {
    const OpDef *op = launch->node->op;
    if (!op->eval) return fail(cx, E_UNSUPPORTED, "the interpreter has no kernel for it");
    bool allocates = op->flags & OP_ALLOCATES;
    if (!allocates && !allocate_outputs(cx, launch)) return false;
    if (allocates || has_elements_to_compute(launch)) {
        for (Tensor *t = launch->in; t < launch->in + launch->in_count; t++) {
            DType dtype = working_dtype(op, t->dtype);
            bool usable = t->kind != KIND_TENSOR || (dtype == t->dtype && op->flags & OP_UNALIGNED);
            if (!usable && !recast(cx, t, dtype)) return false;
        }
        if (!op->eval(cx, launch->node, launch->in, launch->out)) return false;
    }
    for (int i = 0; i < launch->node->out_count && ok(cx); i++) {
        Tensor *t = &launch->out[i];
        DType wanted = launch->out_types[i].dtype;
        if (t->kind == KIND_TENSOR && wanted && t->dtype != wanted) recast(cx, t, wanted);
    }
    return ok(cx);
}

bool op_run(Ctx *cx, const Node *n, const Tensor inputs[], Tensor outputs[]) {
    return op_run_again(cx, n, &(uint64_t){0}, inputs, outputs);
}

bool op_run_again(Ctx *cx, const Node *n, uint64_t *checked, const Tensor inputs[], Tensor outputs[]) {
    Arena mark = temp_mark(cx);
    Launch launch = {.node = n, .in_count = operand_count(n), .out_count = output_room(n)};
    launch.in = TEMP(cx, Tensor, launch.in_count + 1);
    launch.out = TEMP(cx, Tensor, launch.out_count);
    bool done =
        gather_operands(cx, &launch, checked, inputs) && (n->op->flags & OP_VIEW ? run_view : run_kernel)(cx, &launch);
    for (int i = 0; i < n->out_count; i++) outputs[i] = done ? tensor_share(&launch.out[i]) : (Tensor){0};
    for (int i = 0; i < launch.in_count; i++) tensor_release(&launch.in[i]);
    for (int i = 0; i < launch.out_count; i++) tensor_release(&launch.out[i]);
    temp_release(cx, mark);
    return done || error_prefix(&cx->error, "%s", node_label(cx, n));
}
