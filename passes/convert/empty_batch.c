/* ONNX Runtime's MultiHeadAttention divides by the batch size, and so takes the process down on an empty batch. A model
 * that refused one, through nodes that have since gone, must go on refusing it. A Reshape to [0, -1, ...] does, and
 * moves no data. */
#include "core/ops/expect.h"
#include "passes/convert/convert.h"

static bool is_refused_if_empty(Dim batch) { return !dim_is_number(batch) && dim_lowest(batch) > 0; }

static bool needs_guard(const Node *n) {
    if (!node_is(n, MS_MultiHeadAttention)) return false;
    const Type *queries = &n->in[0]->type;
    return queries->rank == 3 && is_refused_if_empty(queries->dims[0]) && dim_is_number(queries->dims[2]);
}

/* The batch that the node refuses if it is empty, since a -1 then has no answer; or 0. */
static Dim batch_guarded_by(const Node *n) {
    const Value *sizes = node_is(n, ONNX_Reshape) && !attr_int(n, "allowzero") ? node_input(n, 1) : NULL;
    const Tensor *target = sizes ? sizes->type.data : NULL;
    for (int64_t i = 1; target && i < tensor_count(target); i++)
        if (tensor_int(target, 0) == 0 && tensor_int(target, i) == -1) return size_at(&n->in[0]->type, 0);
    return dim_of(0);
}

static bool add_guard(Rewrite *rw, void *unused) {
    PassRun *run = rw->run;
    Node *n = rw->anchor;
    Ctx *cx = run->cx;
    Value *queries = n->in[0];
    Value *guard = build_reshape(&rw->b, queries, INTS(0, -1, queries->type.dims[2].number));
    if (!guard) return false;
    guard->type = queries->type;
    guard->producer->module = n->module;
    value_set_name(cx, guard, fresh_value_name(cx, run->model, format(cx, "%s_not_empty", queries->name)));
    value_set_name(cx, guard->producer->in[1], fresh_value_name(cx, run->model, format(cx, "%s_shape", guard->name)));
    node_set_input(cx, n, 0, guard);
    rewrite_describe(rw, n, VALUES(guard, n->out[0]));
    rw->record.requested = false; /* a difference here is the fault of the fusion, which can be undone */
    return true;
}

bool guard_empty_batches(PassRun *run, Graph *g) {
    if (!opset_version(*graph_opsets(g), MICROSOFT) || !opcode_is_allowed(run, ONNX_Reshape)) return true;
    Map guarded = {0}; /* by node: the batch that cannot be empty once it has run */
    EACH_NODE(n, g) {
        Dim batch = batch_guarded_by(n);
        for (int i = 0; i < n->in_count && !is_refused_if_empty(batch); i++) {
            const Dim *earlier =
                n->in[i] && n->in[i]->producer ? map_get_by_address(&guarded, n->in[i]->producer) : NULL;
            if (earlier) batch = *earlier;
        }
        if (needs_guard(n) && !dim_same(batch, n->in[0]->type.dims[0])) {
            batch = n->in[0]->type.dims[0];
            if (!rewrite_in_place(run, n, add_guard, NULL)) return false;
        }
        if (is_refused_if_empty(batch)) *map_slot_by_address(run->cx, &guarded, n) = COPY(run->cx, &batch, 1);
    }
    return true;
}
