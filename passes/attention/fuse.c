#include "core/infer/caches.h"
#include "core/types/poly.h"
#include "passes/attention/attention.h"
#include "passes/attention/fusion.h"
#include "passes/rewrite/origin.h"
#include "passes/shape/sizes.h"

/* What became of one block. */
typedef struct {
    const char *place;
    const char *objection; /* NULL if it was fused, or no operator was asked for */
    bool suits_standard;   /* though the opset is too old */
    bool may_be_empty;     /* so that it would also need a promise */
    bool is_fused, is_standard, moved_guard, copies_memory, left_cache;
} Outcome;

typedef struct {
    VEC(Outcome *) in_order;
    Map by_softmax;
} AttentionOutcomes;

typedef struct {
    PassRun *run;
    bool (*fuse)(Fusion *);
    Map cache_lengths;
} Fuser;

static Outcome *outcome_of(PassRun *run, const Block *block) {
    AttentionOutcomes *all = PASS_STATE(run, AttentionOutcomes);
    void **slot = map_slot_by_address(run->cx, &all->by_softmax, block->softmax);
    if (!*slot) {
        *slot = COPY(run->cx, &(Outcome){node_handle(block->softmax)}, 1);
        PUSH(run->cx, all->in_order, *slot);
    }
    return *slot;
}

static Fuser fuser_new(PassRun *run, bool (*fuse)(Fusion *)) {
    Fuser fuser = {run, fuse};
    EACH(input, run->model->graph->inputs)
        for (int axis = 0; axis < (*input)->type.rank; axis++) {
            const Atom *symbol = dim_atom((*input)->type.dims[axis], ATOM_SYMBOL);
            if (symbol && is_cache_length(*input, axis))
                *map_slot_by_address(run->cx, &fuser.cache_lengths, symbol) = *input;
        }
    return fuser;
}

/* A mask is often sized by the first layer's cache, which the operator gives only after it has read the mask. So that
 * size is taken from the cache's parts. Returns whether any was. */
static bool release_sizes(PassRun *run, const Node *cache) {
    Nodes readers = {0};
    EACH_USE(use, cache->out[0])
        if (node_is(use->node, ONNX_Shape) && use->node->graph == cache->graph && is_size_arithmetic(use->node->out[0]))
            PUSH(run->cx, readers, use->node);
    bool any = false;
    EACH(reader, readers) {
        Sizes sizes = {run->cx};
        sizes_offer_shape(&sizes, cache->in[0]);
        sizes_offer_shape(&sizes, heads_source(heads_in_order(cache->in[1]), NULL).value);
        Rewrite rw = rewrite_at(run, run->pass, *reader);
        rewrite_replace(&rw, (*reader)->out[0], sizes_build(&sizes, &rw.b, &(*reader)->out[0]->type));
        any |= rewrite_commit(&rw);
    }
    return any;
}

/* Returns why it was not done, or NULL. */
static const char *attempt(Fuser *fuser, const Block *block, bool may_take_cache, Fusion *f) {
    PassRun *run = fuser->run;
    *f = (Fusion){rewrite_at(run, run->pass, block->anchor), block, &fuser->cache_lengths, may_take_cache};
    const char *objection = fuser->fuse(f) ? NULL : format(run->cx, "%s", run->cx->error.message);
    if (rewrite_commit(&f->rw)) return NULL;
    return objection ? objection : format(run->cx, "the operator %s", f->rw.refusal);
}

static void fuse_block(Fuser *fuser, const Block *block) {
    Fusion f = {0};
    const char *objection = block->objection ? block->objection : attempt(fuser, block, true, &f);
    if (objection && f.caches[0] && f.rw.refusal) {
        bool keys_released = release_sizes(fuser->run, f.caches[0]);
        if (release_sizes(fuser->run, f.caches[1]) || keys_released) objection = attempt(fuser, block, true, &f);
    }
    if (objection && f.caches[0]) objection = attempt(fuser, block, false, &f);
    if (block_is_fused(block)) return;
    Outcome *outcome = outcome_of(fuser->run, block);
    outcome->objection = f.shortfall ? f.shortfall : objection;
    if (outcome->objection) return;
    outcome->is_fused = true;
    outcome->is_standard = fuser->fuse == fuse_to_standard;
    outcome->moved_guard = f.moves_guard;
    outcome->copies_memory = f.copies_memory;
    outcome->left_cache = !f.caches[0] && heads_cache(block->keys.heads) && value_is_output(block->keys.heads.value);
}

/* It is not made unasked, since ONNX Runtime's quantiser takes it for its own Attention and breaks the model. */
static bool standard_is_asked_for(const Policy *policy) {
    return policy->opset || policy->passes.count || names_have(policy->allow, opcode_name(ONNX_Attention));
}

/* Finds out whether a newer opset would help. */
static void rehearse(PassRun *run, const Block *block) {
    Rewrite rw = rewrite_at(run, run->pass, block->anchor);
    build_bias(&rw, block);
    bool has_bias = ok(run->cx);
    rewrite_abandon(&rw);
    outcome_of(run, block)->suits_standard = has_bias;
    outcome_of(run, block)->may_be_empty = !block_is_nonempty(block);
}

bool fuse_standard_attention(PassRun *run, Graph *g) {
    Fuser fuser = fuser_new(run, fuse_to_standard);
    bool has_operator = op_find("", opcode_name(ONNX_Attention), opset_version(*graph_opsets(g), "")) != NULL;
    Block block;
    EACH_NODE(n, g) {
        if (!ok(run->cx) || !block_at(run->cx, n, &block) || !rule_may_fire(run, run->pass, block.anchor) ||
            !opcode_is_allowed(run, ONNX_Attention))
            continue;
        if (has_operator && (block_is_fused(&block) || standard_is_asked_for(run->policy)))
            fuse_block(&fuser, &block);
        else if (!has_operator && !block.objection)
            rehearse(run, &block);
    }
    return ok(run->cx);
}

bool fuse_runtime_attention(PassRun *run, Graph *g) {
    Fuser fuser = fuser_new(run, fuse_to_runtime);
    Block block;
    EACH_NODE(n, g)
        if (node_is(n, ONNX_Softmax) && ok(run->cx) && block_at(run->cx, n, &block) &&
            rule_may_fire(run, run->pass, block.anchor))
            fuse_block(&fuser, &block);
    return ok(run->cx);
}

static const char *blocks(Ctx *cx, int count) {
    return format(cx, "%d attention block%s", count, count > 1 ? "s" : "");
}

/* An objection may end in a promise that would lift it. That is no advice once the promise has been made. */
static const char *without_spent_advice(Ctx *cx, const Model *model, const char *objection) {
    const char *advice = strstr(objection, ", unless assume=");
    bool is_spent = advice && ((model->assumes.names && strstr(advice, "names")) ||
                               (model->assumes.nonempty && strstr(advice, "nonempty")) ||
                               (model->assumes.finite && strstr(advice, "finite")));
    return is_spent ? format(cx, "%.*s", (int)(advice - objection), objection) : objection;
}

static void note_objections(Ctx *cx, const Model *model, const AttentionOutcomes *all) {
    Map counts = {0}; /* by objection */
    EACH(each, all->in_order) {
        void **count = (*each)->objection ? map_slot(cx, &counts, (*each)->objection) : NULL;
        if (count) *count = (void *)((intptr_t)*count + 1);
    }
    EACH(each, all->in_order) {
        const char *objection = (*each)->objection;
        int count = objection ? (int)(intptr_t)map_get(&counts, objection) : 0;
        if (!count) continue;
        note(cx, "The attention block at '%s' is not fused, because %s.%s", (*each)->place,
             without_spent_advice(cx, model, objection),
             count > 1 ? format(cx, " The same goes for %d more.", count - 1) : "");
        map_put(cx, &counts, objection, NULL);
    }
}

void note_attention(PassRun *run) {
    Ctx *cx = run->cx;
    const AttentionOutcomes *all = PASS_STATE(run, AttentionOutcomes);
    int waiting = 0, waiting_for_promise = 0, standard = 0, guards = 0, copies = 0, caches = 0;
    EACH(each, all->in_order) {
        bool waits = (*each)->suits_standard && !(*each)->is_fused && !(*each)->objection;
        waiting += waits && !(*each)->may_be_empty;
        waiting_for_promise += waits && (*each)->may_be_empty;
        standard += (*each)->is_standard;
        guards += (*each)->moved_guard;
        copies += (*each)->copies_memory;
        caches += (*each)->left_cache;
    }
    note_objections(cx, run->model, all);
    if (waiting) note(cx, "With opset=23 or later, several nodes could become one Attention.");
    if (waiting_for_promise && !run->model->assumes.nonempty)
        note(cx, "With opset=23 or later and assume=nonempty, %s could be fused.", blocks(cx, waiting_for_promise));
    if (standard && !run->policy->quantize.mode)
        note(cx, "ONNX Runtime's quantize_dynamic takes the standard Attention for its own, and writes a model that "
                 "does not load. Give it op_types_to_quantize=[\"MatMul\"].");
    if (guards)
        note(cx,
             "If no input is NaN or infinite and nothing overflows, set assume=finite: %s would no longer need a "
             "guard against NaN, which costs an extra pass over the values.",
             blocks(cx, guards));
    if (caches && !run->model->assumes.nonempty)
        note(cx,
             "If no input but a cache is ever empty, set assume=nonempty: %s could then append to the cache "
             "directly, which saves a Concat and its copy.",
             blocks(cx, caches));
    if (copies && !run->model->assumes.names)
        note(cx,
             "If input sizes that share a name are always equal, set assume=names: %s would not have to copy keys "
             "or values in case they broadcast.",
             blocks(cx, copies));
}
