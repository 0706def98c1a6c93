/* TensorFlow's entries in the format table: GraphDef and SavedModel, as bytes and as text. */
#include <stdlib.h>

#include "core/formats/tensorflow/ops.h"

#define DEFAULT_SIGNATURE "serving_default"

enum { FIRST_TO_SHAPE_SCALARS = 22 };

const Framework tensorflow = {
    "TensorFlow",
    (const Mapping *const[]){tf_basic_ops, tf_elementwise_ops, tf_math_ops, tf_shape_ops, tf_index_ops, tf_window_ops,
                             tf_image_ops, tf_list_ops, NULL},
    "_* T* N Index", /* annotations, and the types and counts of the operands */
};

typedef struct {
    Names names;
    Ports ports;
} Ends;

static Translator *translator_new(Ctx *cx, Bundle *bundle, const Tf__Graph *message) {
    Translator *t =
        COPY(cx, (&(Translator){cx, import_begin(cx, &tensorflow, "tensorflow"), bundle, tf_graph_of(cx, message)}), 1);
    t->root = COPY(cx, &(Scope){.target = t->import->model->graph}, 1);
    t->unshaped_scalars =
        message->versions && message->versions->producer > 0 && message->versions->producer < FIRST_TO_SHAPE_SCALARS;
    for (size_t i = 0; message->library && i < message->library->n_function; i++) {
        const Tf__Function *function = message->library->function[i];
        if (function->signature) map_put(cx, &t->function_messages, or_empty(function->signature->name), function);
    }
    return t->graph ? t : NULL;
}

static void add_end(Ctx *cx, Ends *ends, const char *name, Port port) {
    PUSH(cx, ends->names, name);
    PUSH(cx, ends->ports, port);
}

static Model *translate(Translator *t, Ends outputs) {
    Ctx *cx = t->cx;
    for (int i = 0; i < outputs.ports.count && ok(cx); i++) {
        Value *v = tf_evaluate(t, outputs.ports.at[i]);
        const Meaning *meaning = tf_meaning(t, v);
        if (meaning && meaning->kind == SPECTRUM)
            fail(cx, E_UNSUPPORTED, "the output '%s' is complex", outputs.names.at[i]);
        import_output(t->import, outputs.names.at[i], v);
    }
    Error first = cx->error;
    if (t->met_unknown && forgive(cx) && tf_list_unknown(t, outputs.ports)) cx->error = first;
    return ok(cx) ? import_finish(t->import) : NULL;
}

/* The option can also name values that only the translation has; the cut is then made afterwards. */
static Ends ends_named(Translator *t, Names names) {
    Ends ends = {0};
    EACH(name, names) {
        Port port = tf_port_named(t->cx, t->graph, *name);
        if (!port.node) return (Ends){0};
        add_end(t->cx, &ends, *name, port);
    }
    return ends;
}

static bool is_end(const TfNode *node) {
    static const char *const never[] = {"NoOp", "Const", "Placeholder", "Assert", "Assign",
                                        "Save", "Var",   "Switch",      "Print"};
    for (int i = 0; i < COUNT_OF(never); i++)
        if (starts_with(node->op, never[i])) return false;
    return !node->users.count && !node->awaited && !node->region;
}

/* How many outputs are wanted of a node that nothing reads. */
static int end_count(const TfNode *node) {
    if (tf_is(node, "IdentityN") || tf_is(node, "ShapeN")) return node->in.count;
    if (starts_with(node->op, "TopK") || tf_is(node, "Unique")) return 2;
    const Tf__List *types = tf_attr(node, "Tout")->list;
    int64_t count = types ? (int64_t)types->n_type : tf_attr(node, tf_is(node, "Unpack") ? "num" : "num_split")->i;
    return count > 1 && count <= MAX_TF_PARTS ? (int)count : 1;
}

static Ends natural_outputs(Translator *t, const Tf__Graph *message) {
    Ends ends = {0};
    PROTO_EACH(def, message, node) {
        TfNode *node = map_get(&t->graph->by_name, (*def)->name);
        for (int i = 0; is_end(node) && i < end_count(node); i++)
            add_end(t->cx, &ends, i ? format(t->cx, "%s:%d", node->name, i) : node->name, (Port){node, i});
    }
    return ends;
}

static int64_t output_dtype(const TfNode *node) {
    static const char *const attrs[] = {"dtype", "DstT", "out_type", "output_type", "T"};
    for (int i = 0; i < COUNT_OF(attrs); i++)
        if (tf_attr(node, attrs[i])->has_type) return tf_attr(node, attrs[i])->type;
    return TF__DATA_TYPE__DT_INVALID;
}

/* Freezing leaves some placeholders behind. */
static bool is_input(const TfNode *node) {
    bool leftover = !node->users.count && starts_with(node->name, "unused_control_flow_input");
    return (same(node->op, "Placeholder") || same(node->op, "PlaceholderV2")) && !leftover;
}

static Model *read_graph(Ctx *cx, Bundle *bundle, const Tf__Graph *message) {
    if (bundle->options.signature)
        fail(cx, E_USAGE, "a GraphDef has no signatures; choose its ends with inputs and outputs");
    Translator *t = ok(cx) ? translator_new(cx, bundle, message) : NULL;
    if (!t) return NULL;
    Ends inputs = ends_named(t, bundle->options.inputs), outputs = ends_named(t, bundle->options.outputs);
    bool whole = !inputs.ports.count && !outputs.ports.count;
    PROTO_EACH(def, message, node)
        if (whole && is_input(map_get(&t->graph->by_name, (*def)->name)))
            add_end(cx, &inputs, (*def)->name, tf_port_named(cx, t->graph, (*def)->name));
    for (int i = 0; i < inputs.ports.count && ok(cx); i++)
        if (inputs.ports.at[i].node)
            tf_feed(t, inputs.names.at[i], inputs.ports.at[i], output_dtype(inputs.ports.at[i].node), NULL);
    return translate(t, outputs.ports.count ? outputs : natural_outputs(t, message));
}

static const Tf__MetaGraph *serving_graph(const Tf__SavedModel *saved) {
    PROTO_EACH(meta, saved, meta_graphs)
        for (size_t i = 0; (*meta)->meta_info_def && i < (*meta)->meta_info_def->n_tags; i++)
            if (same((*meta)->meta_info_def->tags[i], "serve")) return *meta;
    return saved->n_meta_graphs ? saved->meta_graphs[0] : NULL;
}

static int compare_signatures(const void *a, const void *b) {
    return strcmp(or_empty((*(Tf__SignatureEntry *const *)a)->key), or_empty((*(Tf__SignatureEntry *const *)b)->key));
}

static int compare_tensors(const void *a, const void *b) {
    return strcmp(or_empty((*(Tf__TensorEntry *const *)a)->key), or_empty((*(Tf__TensorEntry *const *)b)->key));
}

static const Tf__Signature *choose_signature(Ctx *cx, const Tf__MetaGraph *meta, const char *wanted) {
    Names names = {0};
    const Tf__Signature *last = NULL;
    if (meta->n_signature_def)
        qsort(meta->signature_def, meta->n_signature_def, sizeof *meta->signature_def, compare_signatures);
    PROTO_EACH(entry, meta, signature_def) {
        const char *name = or_empty((*entry)->key);
        if (!(*entry)->value || starts_with(name, "__saved_model_")) continue;
        if (same(name, wanted ? wanted : DEFAULT_SIGNATURE)) return (*entry)->value;
        PUSH(cx, names, name);
        last = (*entry)->value;
    }
    if (!wanted && names.count == 1) return last;
    if (names.count)
        fail(cx, E_USAGE, "the SavedModel has no signature '%s'; set the option signature to one of: %s",
             wanted ? wanted : DEFAULT_SIGNATURE, names_join(cx, names, ", "));
    else
        fail(cx, E_BAD_MODEL, "the SavedModel has no signature; save it with tf.saved_model.save(..., signatures=...)");
    return NULL;
}

/* A map has no order in the file, so it gets that of its keys. */
static Ends signature_ends(Translator *t, Tf__TensorEntry **entries, size_t count) {
    Ends ends = {0};
    if (count) qsort(entries, count, sizeof *entries, compare_tensors);
    for (size_t i = 0; i < count && ok(t->cx); i++) {
        const char *key = or_empty(entries[i]->key), *name = entries[i]->value ? entries[i]->value->name : NULL;
        Port port = tf_port_named(t->cx, t->graph, or_empty(name));
        if (!name) fail(t->cx, E_UNSUPPORTED, "the signature's '%s' is sparse or ragged, which is not supported", key);
        if (!port.node)
            fail(t->cx, E_BAD_MODEL, "the signature's '%s' is '%s', which is not in the graph", key, or_empty(name));
        add_end(t->cx, &ends, key, port);
    }
    return ends;
}

static Model *read_saved(Ctx *cx, Bundle *bundle, const Tf__SavedModel *saved) {
    const Tf__MetaGraph *meta = saved ? serving_graph(saved) : NULL;
    if (!meta || !meta->graph_def) fail(cx, E_BAD_MODEL, "the SavedModel has no graph; the file may be truncated");
    const Tf__Signature *signature = ok(cx) ? choose_signature(cx, meta, bundle->options.signature) : NULL;
    Translator *t = signature ? translator_new(cx, bundle, meta->graph_def) : NULL;
    if (!t) return NULL;
    t->saved_model = true;
    Port restore = tf_port_named(cx, t->graph, or_empty(meta->saver_def ? meta->saver_def->restore_op_name : NULL));
    if (restore.node) tf_find_stored_keys(t, restore.node);
    Ends inputs = signature_ends(t, signature->inputs, signature->n_inputs);
    for (int i = 0; i < inputs.ports.count && ok(cx); i++) {
        const Tf__TensorInfo *info = signature->inputs[i]->value;
        tf_feed(t, inputs.names.at[i], inputs.ports.at[i], info->dtype, info->tensor_shape);
    }
    return translate(t, signature_ends(t, signature->outputs, signature->n_outputs));
}

/* Whether the file starts with these bytes and then a message, in which the numbered field comes early. */
static bool opens_with(Str contents, const char *prefix, const ProtoType *type, uint32_t field) {
    uint64_t size;
    if (!str_starts(contents, prefix)) return false;
    Str rest = {contents.data + strlen(prefix), contents.size - strlen(prefix)};
    return take_varint(&rest, &size) &&
           proto_resembles(type, (Str){rest.data, size < rest.size ? size : rest.size}, field);
}

static bool is_graph(Str contents) {
    return opens_with(contents, "\x0A", &tf__node__descriptor, 1) &&
           opens_with(contents, "\x0A", &tf__node__descriptor, 2);
}

static bool is_saved(Str contents) {
    const ProtoType *meta = &tf__meta_graph__descriptor;
    return opens_with(contents, "\x08\x01\x12", meta, 1) || opens_with(contents, "\x08\x01\x12", meta, 2);
}

static bool is_graph_text(Str contents) { return proto_text_resembles(&tf__graph__descriptor, contents, "node"); }
static bool is_saved_text(Str contents) {
    return proto_text_resembles(&tf__saved_model__descriptor, contents, "meta_graphs");
}

static Model *read_graph_bytes(Ctx *cx, Bundle *bundle, Str contents) {
    return read_graph(cx, bundle, proto_unpack(cx, &tf__graph__descriptor, contents));
}

static Model *read_graph_text(Ctx *cx, Bundle *bundle, Str contents) {
    return read_graph(cx, bundle, proto_parse_text(cx, &tf__graph__descriptor, contents));
}

static Model *read_saved_bytes(Ctx *cx, Bundle *bundle, Str contents) {
    return read_saved(cx, bundle, proto_unpack(cx, &tf__saved_model__descriptor, contents));
}

static Model *read_saved_text(Ctx *cx, Bundle *bundle, Str contents) {
    return read_saved(cx, bundle, proto_parse_text(cx, &tf__saved_model__descriptor, contents));
}

static Model *refuse_checkpoint(Ctx *cx, Bundle *bundle, Str contents) {
    fail(cx, E_BAD_MODEL,
         "'%s' is the index of a TensorFlow checkpoint, and the graph is missing; send the whole "
         "SavedModel, with saved_model.pb, or the checkpoint with its GraphDef",
         bundle->main);
    return NULL;
}

const Format saved_model_format = {"tensorflow", is_saved, read_saved_bytes, &tensorflow};
const Format saved_model_text_format = {"tensorflow", is_saved_text, read_saved_text, &tensorflow};
const Format graph_def_format = {"tensorflow", is_graph, read_graph_bytes, &tensorflow};
const Format graph_def_text_format = {"tensorflow", is_graph_text, read_graph_text, &tensorflow};
const Format checkpoint_format = {"tensorflow", is_checkpoint_index, refuse_checkpoint, &tensorflow};
