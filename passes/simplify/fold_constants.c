#include "core/base/parallel.h"
#include "core/infer/infer.h"
#include "core/interp/interp.h"
#include "passes/rewrite/effects.h"
#include "passes/simplify/simplify.h"

enum {
    /* A constant that is too large to store is still computed, up to these bounds, for a reader whose result is small,
     * as in ReduceSum(ConstantOfShape([1000, 1000])). Such a value is transient. */
    LARGEST_TRANSIENT_BYTES = 64 << 20,
    LONGEST_TRANSIENT_CHAIN = 8,
    MOST_FOLDED_TRIPS = 1024,
    SMALLEST_ALLOWANCE = 256 << 10,
};

typedef struct {
    PassRun *run;
    Map transient; /* by value: how many unfolded nodes it takes to compute */
} Folder;

typedef struct {
    int64_t bytes_added;
} FoldingAccount;

/* Runtimes choose integer kernels by these nodes, and the weights would grow fourfold. */
static bool keeps_quantisation(const Node *n) {
    if (node_has_trait(n, TRAIT_NEVER_FOLDED)) return true;
    if (!node_is(n, ONNX_Cast) || !dtype_is_float(n->out[0]->type.dtype)) return false;
    const Type *from = &n->in[0]->type;
    return dtype_size(from->dtype) == 1 && from->dtype != DT_BOOL && type_length(from) > MAX_ITEMS;
}

/* A Loop that is short, holds no other, and reads only constants from outside. */
static bool is_closed_loop(Ctx *cx, const Node *n) {
    Dim trips = node_is(n, ONNX_Loop) && n->in[0] ? type_item(&n->in[0]->type, 0) : dim_unknown();
    if (!dim_is_number(trips) || trips.number > MOST_FOLDED_TRIPS || n->graph->function) return false;
    EACH_NODE(inner, attr_graph(n, "body"))
        if (node_is(inner, ONNX_Loop) || keeps_quantisation(inner) || !node_may_be_folded(inner)) return false;
    Values captures = node_captures(cx, n);
    EACH(v, captures)
        if (!(*v)->type.data) return false;
    return true;
}

static bool can_run_now(Ctx *cx, const Node *n) {
    if (!n->op || !node_may_be_folded(n) || keeps_quantisation(n)) return false;
    if (node_refers_to_caller(n)) return false;
    return !node_has_flag(n, OP_CONTROL) || is_closed_loop(cx, n);
}

/* A file has no constant for a sequence or an optional. */
static bool can_be_stored(const Node *n) {
    for (int i = 0; i < n->out_count; i++)
        if (value_is_needed(n->out[i]) && (n->out[i]->type.kind != KIND_TENSOR || n->out[i]->type.optional))
            return false;
    return true;
}

static bool run_loop(Ctx *cx, const Node *n, const Tensor inputs[], Tensor outputs[]) {
    int threads = parallel_set_threads(1); /* so that its sums do not depend on the cores */
    bool done = interp_run_node(cx, n, inputs, outputs);
    parallel_set_threads(threads);
    return done;
}

/* The nodes that must run to give `n` its inputs, or -1 if one is not constant. */
static int transient_nodes(const Folder *folder, const Node *n) {
    int count = 0;
    for (int i = 0; i < n->in_count; i++) {
        if (!n->in[i] || n->in[i]->type.data) continue;
        intptr_t chain = (intptr_t)map_get_by_address(&folder->transient, n->in[i]);
        if (!chain) return -1;
        count += (int)chain;
    }
    return count;
}

static bool compute(Ctx *cx, const Node *n, Tensor outputs[]) {
    Tensor *inputs = TEMP(cx, Tensor, n->in_count);
    for (int i = 0; i < n->in_count && ok(cx); i++) {
        if (!n->in[i]) continue;
        if (n->in[i]->type.data)
            inputs[i] = tensor_share(n->in[i]->type.data);
        else
            compute(cx, n->in[i]->producer, &inputs[i]);
    }
    bool done = ok(cx) && (node_is(n, ONNX_Loop) ? run_loop : node_evaluate_on)(cx, n, inputs, outputs);
    for (int i = 0; i < n->in_count; i++) tensor_release(&inputs[i]);
    return done;
}

/* What the results will weigh, as far as their shapes are known. */
static double estimated_bytes(const Node *n) {
    double total = 0;
    for (int i = 0; i < n->out_count; i++) {
        const Type *t = &n->out[i]->type;
        double bytes = type_is_static(t) && value_is_needed(n->out[i]) ? (double)dtype_size(t->dtype) : 0;
        for (int axis = 0; axis < t->rank && bytes > 0; axis++) bytes *= (double)t->dims[axis].number;
        total += bytes;
    }
    return total;
}

static int64_t bytes_freed_without(PassRun *run, Node *n) {
    Rewrite trial = rewrite_at(run, run->pass, n);
    Value *stand_in = build_int(&trial.b, 0);
    for (int i = 0; i < n->out_count; i++) rewrite_replace(&trial, n->out[i], stand_in);
    return rewrite_effects(&trial).bytes_freed;
}

/* Beside the limit for each node, all folding together may add half of what the weights were, so that many small
 * steps cannot blow a file up. Whoever raises the limit has asked for growth. */
static bool may_grow_by(PassRun *run, double growth) {
    if (growth <= MAX_ITEMS * sizeof(int64_t) && growth <= (double)run->policy->fold_limit) return true;
    double allowance = SMALLEST_ALLOWANCE + (double)run->original_weight_bytes / 2 -
                       (double)PASS_STATE(run, FoldingAccount)->bytes_added;
    return growth <= (double)run->policy->fold_limit &&
           (growth <= allowance || run->policy->fold_limit > DEFAULT_FOLD_LIMIT);
}

static void fold_node(Folder *folder, Node *n, int transient) {
    PassRun *run = folder->run;
    double estimate = estimated_bytes(n), freed = (double)bytes_freed_without(run, n);
    if (!can_be_stored(n) || !may_grow_by(run, estimate - freed)) {
        if (n->out_count == 1 && estimate <= LARGEST_TRANSIENT_BYTES && transient < LONGEST_TRANSIENT_CHAIN)
            *map_slot_by_address(run->cx, &folder->transient, n->out[0]) = (void *)(intptr_t)(transient + 1);
        return;
    }
    Arena mark = temp_mark(run->cx);
    Rewrite rw = rewrite_at(run, run->pass, n);
    Tensor *results = TEMP(run->cx, Tensor, n->out_count);
    double growth = -freed;
    compute(run->cx, n, results);
    for (int i = 0; i < n->out_count; i++) {
        if (results[i].kind == KIND_TENSOR && value_is_needed(n->out[i])) {
            growth += (double)tensor_bytes(&results[i]);
            rewrite_replace(&rw, n->out[i], build_constant(&rw.b, &results[i]));
        }
        tensor_release(&results[i]);
    }
    temp_release(run->cx, mark);
    if (!may_grow_by(run, growth))
        rewrite_abandon(&rw);
    else if (rewrite_commit(&rw))
        PASS_STATE(run, FoldingAccount)->bytes_added += (int64_t)growth;
}

/* Inference knows some results that depend on shapes alone, and those of Constant nodes. */
static void fold_inferred(PassRun *run, Node *n) {
    if (node_is(n, ONNX_Constant) && n->graph->function) return; /* a function body has no other form for it */
    Rewrite rw = rewrite_at(run, run->pass, n);
    for (int i = 0; i < n->out_count; i++) {
        Value *v = n->out[i];
        if (v->type.data && v->type.kind == KIND_TENSOR && !v->type.optional && value_is_needed(v))
            rewrite_replace(&rw, v, build_constant(&rw.b, v->type.data));
    }
    if (rw.replacements.count) rewrite_commit(&rw);
}

bool fold_constants(PassRun *run, Graph *g) {
    Ctx *cx = run->cx;
    Folder folder = {run};
    EACH_NODE(n, g) {
        if (n->stale && !node_has_subgraphs(n) && !infer_node(cx, n) && !forgive(cx)) return false;
        if (keeps_quantisation(n) || !node_is_needed(n)) continue;
        fold_inferred(run, n);
        int transient = n->erased || node_is(n, ONNX_Constant) ? -1 : transient_nodes(&folder, n);
        if (transient >= 0 && can_run_now(cx, n) && rule_may_fire(run, run->pass, n) && in_time(cx))
            fold_node(&folder, n, transient);
        if (!ok(cx)) return false;
    }
    return true;
}
