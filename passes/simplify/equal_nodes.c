#include "passes/simplify/simplify.h"

static bool commutes(const Node *n) { return node_has_flag(n, OP_COMMUTES) && n->in_count == 2; }

/* A sum, so that the order of commuting inputs does not count. */
static uint64_t node_hash(const Node *n) {
    uint64_t hash = node_operator_hash(n), sum = 0;
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i]) sum += hash_mix(hash + (commutes(n) ? 0 : i), n->in[i]->id);
    return hash_mix(hash, sum);
}

static bool same_inputs(const Node *a, const Node *b) {
    if (commutes(a) && commutes(b) && a->in[0] == b->in[1] && a->in[1] == b->in[0]) return true;
    for (int i = 0; i < a->in_count || i < b->in_count; i++)
        if (node_input(a, i) != node_input(b, i)) return false;
    return true;
}

static bool are_twins(const void *a, const void *b) { return same_inputs(a, b) && node_same_operator(a, b); }

/* Runtimes fuse a DequantizeLinear into its reader, and want one for each. */
static bool is_mergeable(const Node *n) {
    return n->out_count && !node_has_subgraphs(n) && !NODE_IS_ANY(n, ONNX_DequantizeLinear, MS_DequantizeLinear) &&
           node_is_pure(n);
}

static bool merge(PassRun *run, Node *n, const Node *twin) {
    if (twin->erased || !value_is_ready_at(twin->out[0], n)) return false;
    /* Shape inference in other tools does not see an outer graph's constants. */
    if (twin->graph != n->graph && node_is(n, ONNX_Constant)) return false;
    Rewrite rw = rewrite_at(run, run->pass, n);
    for (int i = 0; i < n->out_count; i++)
        if (value_is_needed(n->out[i])) rewrite_replace(&rw, n->out[i], twin->out[i]);
    return node_is(n, ONNX_Identity) ? rewrite_commit_if_cheaper(&rw) : rewrite_commit(&rw);
}

/* Nodes are in order, so by a node's turn its inputs have been merged already. */
static void merge_in_graph(PassRun *run, Map *seen, Graph *g) {
    EACH_NODE(n, g) {
        if (!ok(run->cx)) return;
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) merge_in_graph(run, seen, attr->graph);
        if (!is_mergeable(n)) continue;
        void **twin = map_slot_hashed(run->cx, seen, n, node_hash(n), are_twins);
        if (!*twin || !merge(run, n, *twin)) *twin = n;
    }
}

bool merge_equal_nodes(PassRun *run) {
    merge_in_graph(run, &(Map){0}, run->model->graph);
    EACH(function, run->model->functions)
        if (!function_is_marked(*function)) merge_in_graph(run, &(Map){0}, (*function)->body);
    return ok(run->cx);
}
