#include <ctype.h>

#include "core/formats/caffe/caffe.h"

static const Mapping inputs[] = {{"Input", NULL, "an input of the model"}, {0}};

static const Framework caffe = {
    "Caffe", (const Mapping *const[]){inputs, caffe_layers, caffe_window_layers, caffe_detection_layers, NULL},
    "engine"};

typedef struct {
    Ctx *cx;
    Import *import;
    const ReadOptions *options;
    VEC(Layer *) layers;
    Map blobs;        /* the latest Value of each name, since a layer may work in place */
    Map last_writers; /* by name */
    Names outputs;
} Reader;

Value *layer_blob(SourceOp *op, int index, Ints dims) {
    Ctx *cx = op->cx;
    const Layer *layer = op->reader;
    if (index >= layer->blobs.count)
        fail(cx, E_BAD_MODEL,
             "the caffemodel has %d blobs for it, and it needs %d; send the one that was trained with this prototxt",
             layer->blobs.count, index + 1);
    if (!ok(cx)) return NULL;
    const Caffe__Blob *blob = layer->blobs.at[index];
    DType dtype = blob->n_data || !blob->n_double_data ? DT_FLOAT : DT_DOUBLE;
    int64_t count = dtype == DT_FLOAT ? blob->n_data : blob->n_double_data, *sizes = COPY(cx, dims.at, dims.count);
    if (dims.count && sizes[0] == -1) sizes[0] = count;
    Str bytes = {dtype == DT_FLOAT ? (const char *)blob->data : (const char *)blob->double_data,
                 count * dtype_size(dtype)};
    const char *name = format(cx, "%s.%d", layer->name, index);
    return build_cast(op->b, import_weight_bytes(op->import, name, dtype, (Ints){sizes, dims.count}, bytes), DT_FLOAT);
}

/* The net runs in the TEST phase, at level 0 and with no stage. */
static bool any_rule_holds(Caffe__Rule *const *rules, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const Caffe__Rule *rule = rules[i];
        bool in_phase = !rule->has_phase || rule->phase == CAFFE__RULE__PHASE__TEST;
        if (in_phase && rule->min_level <= 0 && rule->max_level >= 0 && !rule->n_stage) return true;
    }
    return false;
}

#define RUNS(layer)                                                            \
    ((layer)->n_include ? any_rule_holds((layer)->include, (layer)->n_include) \
                        : !any_rule_holds((layer)->exclude, (layer)->n_exclude))
#define LAYER_OF(layer, type)                                                                    \
    {                                                                                            \
        or_empty((layer)->name), type, {(const char **)(layer)->bottom, (int)(layer)->n_bottom}, \
            {(const char **)(layer)->top, (int)(layer)->n_top}, &(layer)->base                   \
    }

/* INNER_PRODUCT is InnerProduct. */
static const char *modern_type(Caffe__OldType old) {
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(&caffe__old_type__descriptor, old);
    for (const Mapping *const *table = caffe.tables; *table && value; table++)
        for (const Mapping *mapping = *table; mapping->type; mapping++) {
            const char *a = value->name, *b = mapping->type;
            for (; *a && *a == toupper(*b); b++) a += a[1] == '_' ? 2 : 1;
            if (!*a && !*b) return mapping->type;
        }
    return value ? value->name : "?";
}

static void list_layers(Reader *r, const Caffe__Net *net) {
    PROTO_EACH(layer, net, layer)
        if (RUNS(*layer)) PUSH(r->cx, r->layers, COPY(r->cx, (&(Layer)LAYER_OF(*layer, or_empty((*layer)->type))), 1));
    PROTO_EACH(layer, net, layers)
        if (RUNS(*layer))
            PUSH(r->cx, r->layers, COPY(r->cx, (&(Layer)LAYER_OF(*layer, modern_type((*layer)->type))), 1));
    EACH(layer, r->layers) {
        EACH(top, (*layer)->tops) {
            if (!map_get(&r->last_writers, *top)) fresh_value_name(r->cx, r->import->model, *top); /* keeps it free */
            map_put(r->cx, &r->last_writers, *top, *layer);
        }
    }
}

/* The blobs that nothing reads after their last writing. */
static Names unread_tops(const Reader *r) {
    Map unread = {0};
    Names tops = {0};
    EACH(layer, r->layers) {
        EACH(bottom, (*layer)->bottoms) map_put(r->cx, &unread, *bottom, NULL);
        if (!same((*layer)->type, "Input"))
            EACH(top, (*layer)->tops) map_put(r->cx, &unread, *top, *layer);
    }
    EACH(layer, r->layers)
        EACH(top, (*layer)->tops)
            if (map_get(&unread, *top) == *layer) PUSH(r->cx, tops, *top);
    return tops;
}

static bool has_blobs(Reader *r, const Caffe__Net *net, const char *option, Names names) {
    Names known = {0};
    PROTO_EACH(input, net, input) PUSH(r->cx, known, *input);
    EACH(layer, r->layers)
        EACH(top, (*layer)->tops) PUSH(r->cx, known, *top);
    EACH(name, names) {
        if (names_have(known, *name)) continue;
        import_lacks(r->import, option, *name, known);
        return false;
    }
    return names.count > 0;
}

/* A blob's name stands for what its last writer leaves in it. */
static bool is_fed(const Reader *r, const Layer *layer, const char *top) {
    return map_get(&r->last_writers, top) == layer && names_have(r->options->inputs, top);
}

static void mark_needed(Reader *r, const Caffe__Net *net) {
    Map wanted = {0};
    has_blobs(r, net, "inputs", r->options->inputs);
    r->outputs = has_blobs(r, net, "outputs", r->options->outputs) ? r->options->outputs : unread_tops(r);
    EACH(name, r->outputs) map_put(r->cx, &wanted, *name, *name);
    for (int i = r->layers.count - 1; i >= 0; i--) {
        Layer *layer = r->layers.at[i];
        EACH(top, layer->tops) {
            layer->needed |= map_get(&wanted, *top) && !is_fed(r, layer, *top);
            map_put(r->cx, &wanted, *top, NULL);
        }
        if (layer->needed)
            EACH(bottom, layer->bottoms) map_put(r->cx, &wanted, *bottom, *bottom);
    }
    EACH(layer, r->layers)
        if ((*layer)->needed) import_check(r->import, (*layer)->type, (*layer)->name);
}

/* A TensorFlow checkpoint's .meta file has the same outer fields, but a message where the net's name would be. */
static bool has_plain_name(Str contents) {
    uint64_t size;
    if (!str_starts(contents, "\x0A")) return true;
    Str rest = {contents.data + 1, contents.size - 1};
    if (!take_varint(&rest, &size) || size > rest.size) return false;
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)rest.data[i])) return false;
    return true;
}

static bool is_caffemodel(Str contents) {
    if (!has_plain_name(contents)) return false;
    return proto_resembles(&caffe__weights__descriptor, contents, 100) ||
           proto_resembles(&caffe__weights__descriptor, contents, 2);
}

static bool has_weights(const Layer *layer) {
    static const char *const types[] = {"BatchNorm", "Embed", "InnerProduct", "Normalize", "PReLU"};
    bool scales = (same(layer->type, "Scale") || same(layer->type, "Bias")) && layer->bottoms.count < 2;
    return scales || strstr(layer->type, "onvolution") ||
           names_have((Names){(const char **)types, COUNT_OF(types)}, layer->type);
}

/* A snapshot from training has layers that the prototxt lacks. */
static bool attach_weights(Reader *r, Bundle *bundle) {
    Ctx *cx = r->cx;
    Map by_name = {0};
    bool needed = false;
    EACH(layer, r->layers) {
        map_put(cx, &by_name, (*layer)->name, *layer);
        needed |= (*layer)->needed && has_weights(*layer);
    }
    const MappedFile *file = bundle_find(cx, bundle, is_caffemodel, "weights", needed ? "model.caffemodel" : NULL);
    const Caffe__Weights *weights = file ? proto_unpack(cx, &caffe__weights__descriptor, file->contents) : NULL;
    if (!weights) return ok(cx) || (file && error_prefix(&cx->error, "%s", file->name));
    PROTO_EACH(stored, weights, layer) {
        Layer *layer = map_get(&by_name, or_empty((*stored)->name));
        if (layer)
            PROTO_EACH(blob, *stored, blobs) PUSH(cx, layer->blobs, *blob);
    }
    PROTO_EACH(stored, weights, layers) {
        Layer *layer = map_get(&by_name, or_empty((*stored)->name));
        if (layer)
            PROTO_EACH(blob, *stored, blobs) PUSH(cx, layer->blobs, *blob);
    }
    return true;
}

/* Caffe nets are reshaped to the caller's sizes, so the option `shapes` overrides the prototxt's. */
static void add_input(Reader *r, const char *name, Ints stated) {
    const Ints *given = given_shape(r->options, name);
    int64_t *dims = COPY(r->cx, (given ? given : &stated)->at, (given ? given : &stated)->count);
    for (int axis = 0; given && axis < given->count && axis < stated.count; axis++)
        if (dims[axis] < 0) dims[axis] = stated.at[axis];
    if (!given && !stated.count)
        fail(r->cx, E_BAD_MODEL, "the input '%s' has no shape; give one with the option `shapes`", name);
    map_put(r->cx, &r->blobs, name,
            import_input(r->import, name, DT_FLOAT, (Ints){dims, given ? given->count : stated.count}, NULL));
    map_put(r->cx, &r->last_writers, name, NULL);
}

static Ints shape_at(Caffe__Shape *const *shapes, size_t count, size_t index) {
    const Caffe__Shape *shape = count == 1 ? shapes[0] : index < count ? shapes[index] : NULL;
    return shape ? (Ints){shape->dim, (int)shape->n_dim} : NO_INTS;
}

static void add_net_inputs(Reader *r, const Caffe__Net *net) {
    for (size_t i = 0; i < net->n_input; i++) {
        const int32_t *old = net->n_input_dim >= 4 * (i + 1) ? net->input_dim + 4 * i : NULL;
        add_input(r, net->input[i],
                  old ? INTS(old[0], old[1], old[2], old[3]) : shape_at(net->input_shape, net->n_input_shape, i));
    }
}

static void add_input_layer(Reader *r, const Layer *layer) {
    const Caffe__Input *given = ((const Caffe__Layer *)layer->message)->input_param;
    for (int i = 0; i < layer->tops.count; i++)
        add_input(r, layer->tops.at[i], given ? shape_at(given->shape, given->n_shape, i) : NO_INTS);
}

static bool translate_layer(Reader *r, Layer *layer) {
    Ctx *cx = r->cx;
    SourceOp op = {*layer->name ? layer->name : layer->type, layer->type, .reader = layer};
    EACH(bottom, layer->bottoms) {
        PUSH(cx, op.in, map_get(&r->blobs, *bottom));
        if (!op.in.at[op.in.count - 1])
            return fail(cx, E_BAD_MODEL, "the layer '%s' reads '%s', which no earlier layer makes", op.name, *bottom);
    }
    int first_new = r->import->model->value_count;
    if (!layer_settings(cx, layer, &op.attrs) || !import_op(r->import, &op)) return false;
    if (op.out.count < layer->tops.count)
        return fail(cx, E_UNSUPPORTED, "the layer '%s' has %d tops, and we make %d", op.name, layer->tops.count,
                    op.out.count);
    for (int i = 0; i < layer->tops.count; i++) {
        const char *top = layer->tops.at[i];
        if (*top && op.out.at[i]->id >= first_new && map_get(&r->last_writers, top) == layer && !is_fed(r, layer, top))
            value_set_name(cx, op.out.at[i], top);
        map_put(cx, &r->blobs, top, op.out.at[i]);
    }
    return true;
}

static Model *read_prototxt(Ctx *cx, Bundle *bundle, Str contents) {
    const Caffe__Net *net = proto_parse_text(cx, &caffe__net__descriptor, contents);
    if (!net) return NULL;
    Reader r = {cx, import_begin(cx, &caffe, net->name && *net->name ? net->name : "net"), &bundle->options};
    list_layers(&r, net);
    mark_needed(&r, net);
    if (!import_all_known(r.import) || !attach_weights(&r, bundle)) return NULL;
    add_net_inputs(&r, net);
    EACH(layer, r.layers) {
        if (same((*layer)->type, "Input"))
            add_input_layer(&r, *layer);
        else if (!ok(cx) || ((*layer)->needed && !translate_layer(&r, *layer)))
            return NULL;
        EACH(top, (*layer)->tops)
            if (is_fed(&r, *layer, *top)) add_input(&r, *top, NO_INTS);
    }
    EACH(name, r.outputs) import_output(r.import, *name, map_get(&r.blobs, *name));
    return import_finish(r.import);
}

static bool is_prototxt(Str contents) {
    return proto_text_resembles(&caffe__net__descriptor, contents, "layer") ||
           proto_text_resembles(&caffe__net__descriptor, contents, "layers");
}

static Model *refuse_weights(Ctx *cx, Bundle *bundle, Str contents) {
    fail(cx, E_BAD_MODEL,
         "'%s' holds Caffe's weights, and the net is missing; give the deploy.prototxt, with this file beside it",
         bundle->main);
    return NULL;
}

const Format caffe_format = {"caffe", is_prototxt, read_prototxt, &caffe};
const Format caffemodel_format = {"caffe", is_caffemodel, refuse_weights, &caffe};
