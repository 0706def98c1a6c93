/* A MindIR file, its inputs and its outputs. */
#include "core/formats/mindir/mindir.h"

enum { UNKNOWN_RANK_MARK = -2 };

static const Framework mindspore = {
    "MindSpore",
    (const Mapping *const[]){ms_structure_ops, ms_elementwise_ops, ms_math_ops, ms_shape_ops, ms_window_ops,
                             ms_layer_ops, NULL},
    /* Types, which the node's recorded result gives too; then placement, sharding and gradients. */
    "dtype T SrcT DstT dst_type output_type "
    "side_effect_* cust_aicpu primitive_target primitive_function io_format is_dynamic_shape strategy in_strategy "
    "out_strategy gen_strategy recompute* bprop_* visited",
};

/* The three ciphers mark a file alike but for the lowest byte. */
static bool is_encrypted(Str contents) {
    return contents.size > 4 && memcmp(contents.data + 1, "\x5e\x3a\x7f", 3) == 0 && (contents.data[0] & 0xfc) == 0xd8;
}

/* It starts with two strings: a version, and the producer's name. */
static bool is_mindir(Str contents) {
    if (is_encrypted(contents)) return true;
    if (contents.size < 2 || contents.data[0] != '\n') return false;
    size_t skipped = 2 + (uint8_t)contents.data[1];
    return skipped < contents.size &&
           str_starts((Str){contents.data + skipped, contents.size - skipped}, "\x12\x09MindSpore");
}

static void index_graph(Reader *r, const Ms__Graph *graph) {
    Ctx *cx = r->cx;
    PROTO_EACH(parameter, graph, parameters) map_put(cx, &r->parameters, (*parameter)->name, *parameter);
    PROTO_EACH(each, graph, nodes) {
        const Ms__Node *node = *each;
        if (node->n_outputs != 1 || !*node->outputs[0])
            fail(cx, E_BAD_MODEL, "a node of type '%s' must have one named output", node->op_type);
        else if (same(node->op_type, "Constant"))
            map_put(cx, &r->constants, node->outputs[0], node);
        else
            map_put(cx, &r->makers, node->outputs[0], node);
    }
}

static void check_operators(Reader *r, const Ms__Graph *graph) {
    PROTO_EACH(node, graph, nodes) {
        const char *type = ms_operator_type(r, *node);
        if (type && ms_runs(r, *node)) import_check(r->import, type, ms_node_name(*node));
    }
}

static const Ms__Tensor *tensor_of_port(const Ms__Port *port) {
    bool several = starts_with(port->denotation, "Tuple") || starts_with(port->denotation, "List");
    return port->n_tensors == 1 && !several ? port->tensors[0] : NULL;
}

static Value *add_input(Reader *r, const char *name, const Ms__Tensor *type) {
    Ctx *cx = r->cx;
    if (!type) {
        fail(cx, E_UNSUPPORTED, "the input '%s' is not a tensor; export a network that takes only tensors", name);
        return NULL;
    }
    const Ints *given = given_shape(&r->bundle->options, name);
    int64_t *sizes = COPY(cx, type->dims, type->n_dims);
    Ints dims = {sizes, (int)type->n_dims};
    for (int axis = 0; given && given->count == dims.count && axis < dims.count; axis++)
        if (sizes[axis] < 0) sizes[axis] = given->at[axis];
    if (type->n_dims == 1 && type->dims[0] == UNKNOWN_RANK_MARK) dims = given ? *given : (Ints){NULL, RANK_UNKNOWN};
    return import_input(r->import, name, ms_dtype(cx, type->data_type), dims, NULL);
}

static void add_outputs(Reader *r, const char *name, const Item *result) {
    Items leaves = ms_leaves(r, result);
    for (int i = 0; i < leaves.count; i++) {
        if (leaves.at[i]->kind == ITEM_NONE || leaves.at[i]->kind == ITEM_STATE) continue;
        import_output(r->import, result->kind == ITEM_TUPLE ? format(r->cx, "%s.%d", name, i) : name,
                      ms_value_of(r, leaves.at[i]));
    }
}

static const Ms__Model *unpack_model(Ctx *cx, Str contents) {
    if (is_encrypted(contents)) fail(cx, E_UNSUPPORTED, "the MindIR file is encrypted; export it without enc_key");
    const Ms__Model *file = ok(cx) ? proto_unpack(cx, &ms__model__descriptor, contents) : NULL;
    if (!file) return NULL;
    if (!file->graph) fail(cx, E_BAD_MODEL, "the MindIR file holds no graph; it may be truncated");
    if (!file->little_endian) fail(cx, E_UNSUPPORTED, "the MindIR file is big-endian; export it on x86 or ARM");
    if (file->preprocessor.len)
        note(cx, "The dataset's preprocessing is left out, so the inputs are the network's own.");
    return ok(cx) ? file : NULL;
}

static void translate(Reader *r, const Ms__Graph *graph, Cuts inputs, Cuts outputs) {
    Ctx *cx = r->cx;
    Scope scope = {0};
    PROTO_EACH(port, graph, inputs)
        map_put(cx, &scope.items, (*port)->name,
                ms_item_of_value(r, add_input(r, (*port)->name, tensor_of_port(*port))));
    EACH(cut, inputs)
        map_put(cx, &scope.items, cut->node->outputs[0],
                ms_item_of_value(r, add_input(r, cut->name, ms_recorded_tensor(cut->node))));
    if (outputs.count) {
        ms_run_nodes(r, graph, &scope);
        EACH(cut, outputs) add_outputs(r, cut->name, ms_look_up(r, &scope, cut->node->outputs[0]));
    } else {
        const Item *result = ms_run(r, graph, &scope);
        if (ok(cx)) add_outputs(r, graph->outputs[0]->name, result);
    }
}

static Model *read_mindir(Ctx *cx, Bundle *bundle, Str contents) {
    const Ms__Model *file = unpack_model(cx, contents);
    if (!file) return NULL;
    const Ms__Graph *graph = file->graph;
    Reader r = {cx, bundle, import_begin(cx, &mindspore, *graph->name ? graph->name : "mindir")};
    PROTO_EACH(primitive, file, primitives) map_put(cx, &r.primitives, (*primitive)->name, *primitive);
    index_graph(&r, graph);
    PROTO_EACH(function, file, functions) {
        map_put(cx, &r.functions, (*function)->name, *function);
        index_graph(&r, *function);
    }
    if (!ok(cx)) return NULL;
    Cuts inputs = ms_cuts(&r, graph, "inputs", bundle->options.inputs);
    Cuts outputs = ms_cuts(&r, graph, "outputs", bundle->options.outputs);
    if (outputs.count < bundle->options.outputs.count) outputs.count = 0;
    if (inputs.count || outputs.count) ms_mark_needed(&r, graph, inputs, outputs);
    check_operators(&r, graph);
    PROTO_EACH(function, file, functions) check_operators(&r, *function);
    if (import_all_known(r.import)) translate(&r, graph, inputs, outputs);
    return import_finish(r.import);
}

const Format mindir_format = {"mindir", is_mindir, read_mindir, &mindspore};
