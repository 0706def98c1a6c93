/* TensorFlow's entries in the format table: GraphDef and SavedModel, as bytes and as text. */
#include <stdlib.h>

#include "core/formats/tensorflow/ops.h"

#define DEFAULT_SIGNATURE "serving_default"

enum { FIRST_TO_SHAPE_SCALARS = 22 };

const Framework tensorflow = {
    "TensorFlow",
    (const Mapping *const[]){tf_basic_ops, tf_elementwise_ops, tf_math_ops, tf_shape_ops, tf_index_ops, tf_window_ops,
                             tf_image_ops, tf_box_ops, tf_audio_ops, tf_recurrent_ops, tf_segment_ops, tf_diagonal_ops,
                             tf_list_ops, NULL},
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

/* Where the options cut, among the ends that the file gives or anywhere before those outputs. */
static Ref find_cut(Translator *t, const char *option, const char *name, Ends own, Ports outputs) {
    for (int i = 0; i < own.names.count; i++)
        if (same(own.names.at[i], name)) return (Ref){t->root, own.ports.at[i]};
    Names known = {0};
    Ref ref = tf_find(t, name, outputs, &known);
    if (!ref.port.node) import_lacks(t->import, option, name, known);
    return ref;
}

static void aim_at(Translator *t, Ends outputs) {
    EACH(name, t->bundle->options.outputs) {
        Port port = tf_port_named(t->cx, t->graph, *name);
        if (port.node) PUSH(t->cx, t->ends, port);
    }
    if (!t->ends.count || t->ends.count < t->bundle->options.outputs.count) t->ends = outputs.ports;
}

static void add_output(Translator *t, const char *name, Ref ref) {
    Value *v = tf_evaluate(t, ref);
    const Meaning *meaning = tf_meaning(t, v);
    if (meaning && meaning->kind == SPECTRUM) fail(t->cx, E_UNSUPPORTED, "the output '%s' is complex", name);
    tf_declare_output(t, name, ref.port, v);
    import_output(t->import, name, v);
}

/* `inputs` are fed already. An option can also name values that only the translation has; that cut is made afterwards.
 */
static Model *translate(Translator *t, Ends inputs, Ends outputs) {
    Ctx *cx = t->cx;
    const ReadOptions *options = &t->bundle->options;
    EACH(name, options->inputs) {
        Ref ref = find_cut(t, "inputs", *name, inputs, outputs.ports);
        if (ref.port.node && ok(cx) && !names_have(inputs.names, *name)) tf_feed(t, *name, ref, NULL);
    }
    VEC(Ref) cuts = {0};
    EACH(name, options->outputs) {
        Ref ref = find_cut(t, "outputs", *name, outputs, outputs.ports);
        if (ref.port.node) PUSH(cx, cuts, ref);
    }
    bool is_cut = cuts.count && cuts.count == options->outputs.count;
    Names names = is_cut ? options->outputs : outputs.names;
    Ports ports = {0};
    for (int i = 0; i < names.count; i++) {
        Ref ref = is_cut ? cuts.at[i] : (Ref){t->root, outputs.ports.at[i]};
        PUSH(cx, ports, ref.port);
        if (ok(cx)) add_output(t, names.at[i], ref);
    }
    Error first = cx->error;
    if (t->met_unknown && forgive(cx) && tf_list_unknown(t, ports)) cx->error = first;
    if (ok(cx)) tf_fix_channels(t);
    return ok(cx) ? import_finish(t->import) : NULL;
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
    if (is_listed(node->op, "FusedBatchNorm* Merge TensorArray* TensorList*")) return 1;
    return tf_output_count(node);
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
    Ends outputs = natural_outputs(t, message);
    aim_at(t, outputs);
    bool whole = !bundle->options.inputs.count && !bundle->options.outputs.count;
    PROTO_EACH(def, message, node) {
        TfNode *node = map_get(&t->graph->by_name, (*def)->name);
        if (whole && ok(cx) && is_input(node)) tf_feed(t, node->name, (Ref){t->root, {node}}, NULL);
    }
    return translate(t, (Ends){0}, outputs);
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
    Ends outputs = signature_ends(t, signature->outputs, signature->n_outputs);
    aim_at(t, outputs);
    for (int i = 0; i < inputs.ports.count && ok(cx); i++)
        tf_feed(t, inputs.names.at[i], (Ref){t->root, inputs.ports.at[i]}, signature->inputs[i]->value);
    return translate(t, inputs, outputs);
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
const Format graph_def_format = {"tensorflow", is_graph, read_graph_bytes, &tensorflow, .cuts_first = true};
const Format graph_def_text_format = {"tensorflow", is_graph_text, read_graph_text, &tensorflow, .cuts_first = true};
const Format checkpoint_format = {"tensorflow", is_checkpoint_index, refuse_checkpoint, &tensorflow};
