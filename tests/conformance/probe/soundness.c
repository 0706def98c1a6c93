/* Rewrites trust what shape rules say, so a rule must say nothing untrue, however little it is told. */
#include "core/types/poly.h"
#include "tests/conformance/probe/probe.h"

static bool dim_may_equal(Ctx *cx, Dim d, int64_t size, Bindings bindings) {
    EACH(binding, bindings) {
        const Atom *symbol = dim_atom(binding->symbol, ATOM_SYMBOL);
        if (symbol) d = dim_substitute(cx, d, symbol, dim_of(binding->size));
    }
    return dim_equal(d, dim_of(size)) != NO;
}

static bool holds(Ctx *cx, const Type *type, const Tensor *t, Bindings bindings) {
    if (!tensor_present(t)) return type->optional || !type->dtype;
    if (type->dtype && (type->dtype != t->dtype || type->kind != t->kind) &&
        tensor_count(t) + (t->kind == KIND_TENSOR) > 0)
        return false;
    if (t->kind == KIND_SEQUENCE) {
        Type item = *type;
        item.kind = KIND_TENSOR;
        for (int64_t i = 0; i < t->dims[0]; i++)
            if (!holds(cx, &item, (const Tensor *)t->data + i, bindings)) return false;
        return true;
    }
    if (type_has_rank(type) && type->rank != t->rank) return false;
    for (int axis = 0; axis < type->rank; axis++)
        if (!dim_may_equal(cx, type->dims[axis], t->dims[axis], bindings)) return false;
    for (int i = 0; type->items && i < tensor_count(t); i++)
        if (!dim_may_equal(cx, type->items[i], tensor_int(t, i), bindings)) return false;
    return true;
}

bool type_is_true_of(Ctx *cx, const Type *type, const Tensor *t, Bindings bindings) {
    Type found = type_of_tensor(t);
    return holds(cx, type, t, bindings) ||
           fail(cx, E_INTERNAL, "it was said to give %s, and gave %s", type_text(cx, type), type_text(cx, &found));
}

/* The size itself, or a symbol for it, which may be one that an equal size has already. */
static Dim blurred_size(Ctx *cx, Random *random, int64_t size, Bindings *bindings) {
    if (size < 0 || size > INT32_MAX || random_below(random, 2)) return dim_of(size);
    EACH(binding, *bindings)
        if (binding->size == size && random_below(random, 2)) return binding->symbol;
    PUSH(cx, *bindings, (Binding){dim_named(cx, format(cx, "s%d_is_%d", bindings->count, (int)size)), size});
    return bindings->at[bindings->count - 1].symbol;
}

static Type blurred_type(Ctx *cx, Random *random, const Tensor *t, Bindings *bindings) {
    Type type = type_of_tensor(t);
    if (t->kind != KIND_TENSOR || random_below(random, 3) == 0) return type;
    if (random_below(random, 6) == 0) return type_tensor(t->dtype, RANK_UNKNOWN);
    type.data = NULL;
    if (dtype_in(t->dtype, INDICES) && tensor_count(t) <= MAX_ITEMS && random_below(random, 2)) {
        Dim *items = NEW(cx, Dim, tensor_count(t));
        for (int i = 0; i < tensor_count(t); i++) items[i] = blurred_size(cx, random, tensor_int(t, i), bindings);
        type.items = items;
        return type;
    }
    for (int axis = 0; axis < t->rank; axis++) type.dims[axis] = blurred_size(cx, random, t->dims[axis], bindings);
    return type;
}

bool shape_rule_is_sound(Ctx *cx, Random *random, const Run *run) {
    const Node *n = run->node;
    Bindings bindings = {0};
    Names told = {0};
    Type *in = operand_types(cx, n);
    for (int i = 0; i < operand_count(n); i++) {
        int position = operand_position(n, i);
        if (position >= 0 && node_input(n, position)) in[i] = blurred_type(cx, random, &run->in[position], &bindings);
        PUSH(cx, told,
             format(cx, "%s%s", type_text(cx, &in[i]),
                    in[i].data    ? " constant"
                    : in[i].items ? " listed"
                                  : ""));
    }
    const Type *out = op_shape(cx, n, in);
    for (int i = 0; out && i < n->out_count; i++)
        if (node_has_output(n, i)) type_is_true_of(cx, &out[i], &run->out[i], bindings);
    if (ok(cx) && n->op->flops) n->op->flops(cx, n, in, out);
    return ok(cx) || error_prefix(&cx->error, "given %s", names_join(cx, told, ", "));
}
