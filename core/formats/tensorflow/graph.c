#include "core/formats/tensorflow/graph.h"

#include <stdlib.h>

/* A function refers to an output by its name. These are the operators that we know to have several, in their order. */
static const struct {
    const char *op_prefix, *outputs[7];
} named_outputs[] = {
    {"BlockLSTM", {"i", "cs", "f", "o", "ci", "co", "h"}},
    {"DecodeWav", {"audio", "sample_rate"}},
    {"FusedBatchNorm", {"y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"}},
    {"GRUBlockCell", {"r", "u", "c", "h"}},
    {"LSTMBlockCell", {"i", "cs", "f", "o", "ci", "co", "h"}},
    {"MaxPoolWithArgmax", {"output", "argmax"}},
    {"Merge", {"output", "value_index"}},
    {"NonMaxSuppressionV4", {"selected_indices", "valid_outputs"}},
    {"NonMaxSuppressionV5", {"selected_indices", "selected_scores", "valid_outputs"}},
    {"Switch", {"output_false", "output_true"}},
    {"TensorArrayV3", {"handle", "flow"}},
    {"TensorArrayConcat", {"value", "lengths"}},
    {"TensorListConcat", {"tensor", "lengths"}},
    {"TensorListPopBack", {"output_handle", "tensor"}},
    {"TopK", {"values", "indices"}},
    {"Unique", {"y", "idx"}},
};

Names tf_output_names(const TfNode *node) {
    for (int i = 0; i < COUNT_OF(named_outputs); i++) {
        if (!starts_with(node->op, named_outputs[i].op_prefix)) continue;
        Names names = {(const char **)named_outputs[i].outputs};
        while (names.count < COUNT_OF(named_outputs[i].outputs) && names.at[names.count]) names.count++;
        return names;
    }
    return (Names){0};
}

static int first_index_of(const TfNode *node, Str output) {
    Names names = tf_output_names(node);
    for (int i = 0; i < names.count; i++)
        if (str_equal(output, str_of(names.at[i]))) return i;
    return 0;
}

Port tf_port_named(Ctx *cx, const TfGraph *graph, const char *reference) {
    const char *first = strchr(reference, ':'), *last = strrchr(reference, ':');
    if (!first) return (Port){map_get(&graph->by_name, reference)};
    Port port = {map_get(&graph->by_name, str_copy(cx, (Str){reference, first - reference}))};
    char *end;
    unsigned long index = strtoul(last + 1, &end, 10);
    if (!port.node || *end || end == last + 1 || index > MAX_TF_PARTS) return (Port){0};
    port.index = (int)index + (last > first ? first_index_of(port.node, (Str){first + 1, last - first - 1}) : 0);
    return port;
}

/* The operators on references, such as RefSwitch, do the same. */
bool tf_is(const TfNode *node, const char *op) { return same(node->op + (starts_with(node->op, "Ref") ? 3 : 0), op); }

bool tf_passes_on(const TfNode *node) {
    if (tf_is(node, "Identity")) return node->in.count == 1;
    return tf_is(node, "Switch") && node->in.count == 2 && tf_is(node->in.at[1].node, "LoopCond");
}

Port tf_origin(Port port) {
    while (tf_passes_on(port.node)) port = port.node->in.at[0];
    return port;
}

int tf_output_count(const TfNode *node) {
    if (tf_is(node, "IdentityN") || tf_is(node, "ShapeN")) return node->in.count;
    if (tf_output_names(node).count) return tf_output_names(node).count;
    static const char *const counts[] = {"num", "num_split", "num_partitions"};
    const Tf__List *types = tf_attr(node, "Tout")->list;
    int64_t count = types ? (int64_t)types->n_type : 0;
    for (int i = 0; i < COUNT_OF(counts) && !count; i++) count = tf_attr(node, counts[i])->i;
    return count > 1 && count <= MAX_TF_PARTS ? (int)count : 1;
}

bool tf_only_port_read(const TfNode *node, int index) {
    EACH(user, node->users)
        EACH(input, (*user)->in)
            if (input->node == node && input->index != index) return false;
    return !node->result_uses;
}

static TfNode *add_node(Ctx *cx, TfGraph *graph, const char *name, const char *op, const Tf__Node *def) {
    TfNode *node = COPY(cx, (&(TfNode){or_empty(name), or_empty(op), def}), 1);
    void **slot = map_slot(cx, &graph->by_name, node->name);
    if (*slot) fail(cx, E_BAD_MODEL, "two nodes are called '%s'", node->name);
    if (!*node->name || !*node->op) fail(cx, E_BAD_MODEL, "a node has no name or no operator; the file may be damaged");
    *slot = node;
    PUSH(cx, graph->nodes, node);
    return node;
}

static bool connect(Ctx *cx, const TfGraph *graph, TfNode *node) {
    PROTO_EACH(reference, node->def, input) {
        bool is_control = **reference == '^';
        Port port = tf_port_named(cx, graph, *reference + is_control);
        if (!port.node)
            return fail(cx, E_BAD_MODEL, "node '%s' (%s) reads '%s', which is not in the graph", node->name, node->op,
                        *reference);
        if (is_control) {
            PUSH(cx, node->controls, port.node);
            port.node->awaited = true;
        } else {
            PUSH(cx, node->in, port);
            PUSH(cx, port.node->users, node);
        }
    }
    return true;
}

/* NULL for the way back in a loop. */
static TfNode *predecessor(const TfNode *node, int index) {
    if (index >= node->in.count) return node->controls.at[index - node->in.count];
    TfNode *input = node->in.at[index].node;
    return tf_is(node, "Merge") && tf_is(input, "NextIteration") ? NULL : input;
}

/* A node is placed once all that wait for it are, so the list is made from its end. */
static bool sort(Ctx *cx, TfGraph *graph) {
    TfNodes all = graph->nodes, ready = {0};
    EACH(node, all)
        for (int i = 0; i < (*node)->in.count + (*node)->controls.count; i++)
            if (predecessor(*node, i)) predecessor(*node, i)->waiting++;
    EACH(node, all)
        if (!(*node)->waiting) PUSH(cx, ready, *node);
    TfNode **sorted = NEW(cx, TfNode *, all.count);
    for (int left = all.count; ready.count;) {
        TfNode *node = sorted[--left] = ready.at[--ready.count];
        for (int i = 0; i < node->in.count + node->controls.count; i++)
            if (predecessor(node, i) && --predecessor(node, i)->waiting == 0) PUSH(cx, ready, predecessor(node, i));
    }
    for (int i = all.count - 1; i >= 0; i--)
        if (all.at[i]->waiting)
            return fail(cx, E_BAD_MODEL, "the graph has a cycle at or after node '%s'", all.at[i]->name);
    graph->nodes = (TfNodes){sorted, all.count, all.count};
    return true;
}

static bool add_nodes(Ctx *cx, TfGraph *graph, Tf__Node *const *defs, size_t count) {
    if (count > MAX_NODES) return fail(cx, E_LIMIT, "the model is past the limit of %d nodes", MAX_NODES);
    for (size_t i = 0; i < count; i++) add_node(cx, graph, defs[i]->name, defs[i]->op, defs[i]);
    EACH(node, graph->nodes)
        if (!ok(cx) || ((*node)->def && !connect(cx, graph, *node))) return false;
    if (!sort(cx, graph)) return false;
    tf_find_flow(cx, graph);
    return true;
}

TfGraph *tf_graph_of(Ctx *cx, const Tf__Graph *message) {
    TfGraph *graph = COPY(cx, &(TfGraph){"main"}, 1);
    return add_nodes(cx, graph, message->node, message->n_node) ? graph : NULL;
}

TfGraph *tf_graph_of_function(Ctx *cx, const Tf__Function *message) {
    TfGraph *graph = COPY(cx, &(TfGraph){or_empty(message->signature->name)}, 1);
    PROTO_EACH(argument, message->signature, input_arg)
        PUSH(cx, graph->arguments, add_node(cx, graph, (*argument)->name, "_Arg", NULL));
    add_nodes(cx, graph, message->node_def, message->n_node_def);
    Map results = {0};
    PROTO_EACH(entry, message, ret) map_put(cx, &results, or_empty((*entry)->key), (*entry)->value);
    PROTO_EACH(result, message->signature, output_arg) {
        Port port = tf_port_named(cx, graph, or_empty(map_get(&results, or_empty((*result)->name))));
        if (port.node)
            port.node->result_uses++;
        else
            fail(cx, E_BAD_MODEL, "no node gives its result '%s'", or_empty((*result)->name));
        PUSH(cx, graph->results, port);
    }
    if (ok(cx)) return graph;
    error_prefix(&cx->error, "the function '%s'", graph->name);
    return NULL;
}
