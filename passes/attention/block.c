#include "passes/attention/block.h"

#include "passes/shape/view.h"

enum { MOST_STEPS = 12 };

static void object(Block *block, const char *objection) {
    if (!block->objection) block->objection = objection;
}

/* Between [batch * heads, queries, keys] and [batch, heads, queries, keys]. */
static bool regroups_heads(const Node *n) {
    if (!node_is_view(n)) return false;
    const Type *from = &n->in[0]->type, *to = &n->out[0]->type;
    return from->rank + to->rank == 7 && from->rank >= 3 && to->rank >= 3;
}

static bool passes_scores_on(const Node *n, int position) {
    Value *scaled = NULL;
    if (position >= n->in_count || n->in[position]->type.data) return false;
    if (scalar_factor(n, &scaled) != 0) return scaled == n->in[position];
    if (node_is(n, ONNX_Add)) return true;
    if (node_is(n, ONNX_Where)) return position > 0;
    if (node_is(n, ONNX_Max)) return n->in_count == 2 && n->in[!position]->type.data;
    return position == 0 && (NODE_IS_ANY(n, ONNX_Tanh, ONNX_Expand, ONNX_Cast) || regroups_heads(n));
}

typedef struct {
    ScoreStep steps[MOST_STEPS]; /* from the Softmax back */
    int count;
    Map dead_ends;
} Trail;

/* The product of queries and keys behind `v`, or NULL. */
static Node *trace_scores(Ctx *cx, Trail *trail, const Value *v) {
    Node *n = v->producer;
    if (node_is(n, ONNX_MatMul)) return n->in[0]->type.data || n->in[1]->type.data ? NULL : n;
    if (!n || !n->op || trail->count == MOST_STEPS || map_get_by_address(&trail->dead_ends, n)) return NULL;
    for (int position = 0; position < 3; position++) {
        if (!node_input(n, position) || !passes_scores_on(n, position)) continue;
        trail->steps[trail->count++] = (ScoreStep){n, position};
        Node *product = trace_scores(cx, trail, n->in[position]);
        if (product) return product;
        trail->count--;
    }
    *map_slot_by_address(cx, &trail->dead_ends, n) = n;
    return NULL;
}

static void read_step(Ctx *cx, Block *block, ScoreStep step) {
    const Node *n = step.node;
    const Type *from = &n->in[step.position]->type, *to = &n->out[0]->type;
    double factor = scalar_factor(n, &(Value *){0});
    if (!value_sole_user(n->in[step.position])) object(block, "other nodes read its scores");
    if (node_is(n, ONNX_Cast)) {
        if (from->dtype != DT_FLOAT16 || to->dtype != DT_FLOAT || value_sole_user(n->out[0]) != block->softmax)
            object(block, "its scores change their type");
    } else if (node_is(n, ONNX_Tanh)) {
        if (block->steps.count || block->cap != 0) object(block, "its scores are capped after a term is added");
        block->cap = 1;
    } else {
        /* c * Tanh(s * x) is c * Tanh(c * s * x / c). */
        if (factor != 0) block->scale *= factor;
        if (factor != 0) block->cap *= factor;
        if (factor == 0 || block->steps.count) PUSH(cx, block->steps, step);
    }
    if (regroups_heads(n) && !(dim_same(from->dims[from->rank - 1], to->dims[to->rank - 1]) &&
                               dim_same(from->dims[from->rank - 2], to->dims[to->rank - 2])))
        object(block, "a Reshape may mix up its queries and keys, unless assume=names is set");
}

static Node *guard_on(const Value *shares) {
    Node *test = NULL, *choice = NULL;
    EACH_USE(use, shares) *(node_is(use->node, ONNX_IsNaN) ? &test : &choice) = use->node;
    const Tensor *filler = node_is(choice, ONNX_Where) ? choice->in[1]->type.data : NULL;
    double number;
    bool is_guard = test && filler && shares->use_count == 2 && choice->in[0] == test->out[0] &&
                    choice->in[2] == shares && value_sole_user(test->out[0]) && tensor_is_uniform(filler, &number) &&
                    number == 0 && type_same_shape(&shares->type, &choice->out[0]->type);
    return is_guard ? choice : NULL;
}

/* The MatMul that weighs the values by the shares, or NULL. */
static Node *trace_shares(Block *block) {
    const Value *shares = block->softmax->out[0];
    for (int step = 0; step < MOST_STEPS; step++) {
        Node *guard = block->guard ? NULL : guard_on(shares), *next = guard ? guard : value_sole_user(shares);
        EACH_USE(use, shares) {
            if (!node_is(use->node, ONNX_MatMul) || use->index != 0 || use->node->in[1]->type.data) continue;
            if (!next) object(block, "other nodes read its shares");
            return use->node->graph == shares->graph ? use->node : NULL;
        }
        if (guard)
            block->guard = guard;
        else if (!node_is(next, ONNX_Cast) && !(regroups_heads(next) && next->in[0] == shares))
            return NULL;
        const Type *from = &shares->type, *to = &next->out[0]->type;
        if (to->rank < 2 || from->rank < 2 || !dim_same(from->dims[from->rank - 1], to->dims[to->rank - 1]) ||
            !dim_same(from->dims[from->rank - 2], to->dims[to->rank - 2]))
            object(block, "a Reshape may mix up its queries and keys, unless assume=names is set");
        if (to->dtype != from->dtype && to->dtype != DT_FLOAT16) object(block, "its shares change their type");
        shares = next->out[0];
    }
    return NULL;
}

static bool regroups_into(const Block *block, Dim heads) {
    EACH(step, block->steps) {
        const Node *n = step->node;
        if (regroups_heads(n) && !dim_same((n->in[0]->type.rank == 4 ? n->in[0] : n->out[0])->type.dims[HEAD], heads))
            return false;
    }
    return true;
}

/* Operands of rank 3 either all hide the same heads in their batch, or are one head each. */
static void line_up_ranks(Block *block) {
    Heads *parts[] = {&block->queries, &block->keys.heads, &block->values.heads}, whole[3];
    double scale = block->scale;
    int flat = 0;
    bool all_have_heads = true;
    for (int i = 0; i < COUNT_OF(parts); i++) {
        whole[i] = *parts[i];
        if (whole[i].axes[HEAD] >= 0) continue;
        flat++;
        all_have_heads &= heads_unflatten(&whole[i]);
        whole[i] = heads_source(whole[i], i < 2 ? &scale : NULL);
    }
    for (int i = 0; i < COUNT_OF(parts); i++)
        all_have_heads &= heads_count(whole[i], HEAD) > 1 && heads_count(whole[i], HEAD) == heads_count(whole[0], HEAD);
    if (flat && all_have_heads && regroups_into(block, heads_size(whole[0], HEAD))) {
        for (int i = 0; i < COUNT_OF(parts); i++) *parts[i] = whole[i];
        block->scale = scale;
        return;
    }
    bool has_views = block->softmax->out[0]->type.rank != block->anchor->in[0]->type.rank;
    EACH(step, block->steps) has_views |= step->node->out[0]->type.rank != parts[0]->value->type.rank;
    if (has_views || (flat && flat < COUNT_OF(parts)))
        object(block, "its heads cannot be told from its batch, unless assume=names is set");
}

static int64_t shared_heads(const Block *block, Memory memory) {
    return heads_count(memory.heads, HEAD) || memory.repeat ? heads_count(memory.heads, HEAD)
                                                            : block->sizes[HEAD].number;
}

/* The repeats stay unless the keys and the values come of equally many heads. */
static void read_memories(Block *block) {
    Memory keys = block->keys, values = block->values;
    double scale = block->scale;
    keys.repeat = heads_unrepeat(&keys.heads);
    keys.heads = heads_source(keys.heads, block_is_fused(block) ? NULL : &scale);
    values.repeat = heads_unrepeat(&values.heads);
    values.heads = heads_source(values.heads, NULL);
    if (shared_heads(block, keys) && shared_heads(block, keys) == shared_heads(block, values)) {
        block->keys = keys;
        block->values = values;
        block->scale = scale;
    }
    block->shared_heads = shared_heads(block, block->keys);
}

static void read_sizes(Block *block) {
    const Type *result = &block->anchor->out[0]->type;
    bool is_flat = result->rank == 3 && block->queries.axes[HEAD] >= 0;
    Heads whole = is_flat ? block->queries : heads_in_order(block->anchor->out[0]);
    block->sizes[BATCH] = heads_size(whole, BATCH);
    block->sizes[HEAD] = heads_size(whole, HEAD);
    block->sizes[POSITION] = result->dims[result->rank - 2];
    block->key_count = heads_size(block->values.heads, POSITION);
    read_memories(block);

    Heads q = block->queries, k = block->keys.heads, v = block->values.heads;
    int64_t heads = heads_count(whole, HEAD), shared = block->shared_heads;
    if (!heads)
        object(block, "the number of its heads is not known before it runs, unless assume=names is set");
    else if ((heads_count(q, HEAD) && heads_count(q, HEAD) != heads) || shared_heads(block, block->values) != shared ||
             !shared || heads % shared)
        object(block, "its queries, keys and values have different numbers of heads");
    if (!heads_count(q, FEATURE) || heads_count(k, FEATURE) != heads_count(q, FEATURE) || !heads_count(v, FEATURE))
        object(block, "the size of its heads is not known before it runs");
    DType dtype = q.value->type.dtype;
    if ((dtype != DT_FLOAT && dtype != DT_FLOAT16) || v.value->type.dtype != dtype)
        object(block, "its type is neither float32 nor float16");
}

static bool has_heads(const Value *v) { return v->type.rank == 3 || v->type.rank == 4; }

static bool read_fused(Node *n, Block *block) {
    *block = (Block){n};
    if (n->in_count > 4 || n->out_count > 1) return false;
    for (int i = 0; i < 3; i++)
        if (n->in[i]->type.rank != 4) return false;
    block->queries = heads_source(heads_in_order(n->in[0]), NULL);
    block->keys.heads = heads_source(heads_in_order(n->in[1]), NULL);
    block->values.heads = heads_source(heads_in_order(n->in[2]), NULL);
    read_sizes(block);
    return !block->objection;
}

bool block_at(Ctx *cx, Node *n, Block *block) {
    if (node_is(n, ONNX_Attention)) return read_fused(n, block);
    if (!node_is(n, ONNX_Softmax) || !has_heads(n->in[0])) return false;
    *block = (Block){.softmax = n, .scale = 1};
    Trail trail = {0};
    Node *product = (block->anchor = trace_shares(block)) ? trace_scores(cx, &trail, n->in[0]) : NULL;
    if (!product || !has_heads(product->in[0]) || !has_heads(product->in[1]) || !has_heads(block->anchor->in[1]))
        return false;
    if (node_axis_in(n, &n->in[0]->type) != n->in[0]->type.rank - 1) object(block, "its Softmax is not over the keys");
    if (!value_sole_user(n->in[0])) object(block, "other nodes read its scores");
    while (trail.count) read_step(cx, block, trail.steps[--trail.count]);
    block->queries = heads_source(heads_in_order(product->in[0]), &block->scale);
    block->keys.heads = heads_source(heads_turned(heads_in_order(product->in[1])), &block->scale);
    block->values.heads = heads_source(heads_in_order(block->anchor->in[1]), NULL);
    line_up_ranks(block);
    if (!block->objection) read_sizes(block);
    if (!((float)block->scale > 1e-30 && (float)block->scale < 1e30)) object(block, "its scale is out of range");
    return true;
}
