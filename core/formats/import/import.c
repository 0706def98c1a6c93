#include "core/formats/import/import.h"

#include "core/formats/onnx/onnx.h"

enum { MOST_NODES_NAMED = 3 };

typedef struct UnknownType {
    const char *type;
    Names nodes;
} UnknownType;

Import *import_begin(Ctx *cx, const Framework *framework, const char *graph_name) {
    Import *import = NEW(cx, Import, 1);
    Model *model = model_new(cx, op_find);
    model->ir_version = IMPORT_IR_VERSION;
    model->graph->name = graph_name;
    opset_set(cx, &model->opsets, "", IMPORT_OPSET);
    *import = (Import){cx, framework, model, {cx, model->graph}};
    for (const Mapping *const *table = framework->tables; *table; table++)
        for (const Mapping *mapping = *table; mapping->type; mapping++)
            map_put(cx, &import->mappings, mapping->type, mapping);
    return import;
}

const Mapping *import_mapping(const Import *import, const char *type) { return map_get(&import->mappings, type); }

void import_check(Import *import, const char *type, const char *name) {
    Ctx *cx = import->cx;
    if (import_mapping(import, type)) return;
    UnknownType *unknown = map_get(&import->unknown_by_type, type);
    if (!unknown) {
        unknown = COPY(cx, &(UnknownType){type}, 1);
        map_put(cx, &import->unknown_by_type, type, unknown);
        PUSH(cx, import->unknown, unknown);
    }
    PUSH(cx, unknown->nodes, name);
}

bool import_all_known(Import *import) {
    Ctx *cx = import->cx;
    if (!import->unknown.count) return ok(cx);
    if (import->misnamed) return fail(cx, E_USAGE, "%s", import->misnamed);
    int most = import->unknown.count > 6 ? 1 : MOST_NODES_NAMED; /* so that every type fits the message */
    Names entries = {0};
    EACH(unknown, import->unknown) {
        Names nodes = (*unknown)->nodes;
        int more = nodes.count - most;
        if (more > 0) nodes.count = most;
        const char *rest = more > 0 ? format(cx, " and %d more", more) : "";
        PUSH(cx, entries, format(cx, "%s (%s%s)", (*unknown)->type, names_join(cx, nodes, ", "), rest));
    }
    return fail(
        cx, E_UNSUPPORTED,
        "export the model without these %s operators, which we do not translate, or cut them off with the options "
        "inputs and outputs: %s",
        import->framework->title, names_join(cx, entries, "; "));
}

bool is_listed(const char *name, const char *list) {
    for (size_t size; list && *list; list += size + (list[size] == ' ')) {
        size = strcspn(list, " ");
        bool open_ended = size && list[size - 1] == '*';
        if (strncmp(name, list, size - open_ended) == 0 && (open_ended || !name[size])) return true;
    }
    return false;
}

static void refuse_unread(SourceOp *op) {
    for (int i = 0; i < op->attrs.count; i++) {
        const char *name = op->attrs.at[i].name;
        if (!op->taken[i] && !is_listed(name, op->mapping->ignored) && !is_listed(name, op->import->framework->ignored))
            unsupported(op, "its attribute '%s'", name);
    }
}

static void name_node(Ctx *cx, Node *n, const char *name) {
    if (!*n->name) node_set_name(cx, n, fresh_node_name(cx, n->graph->model, name));
}

static void name_results(SourceOp *op, int first_made) {
    Ctx *cx = op->cx;
    for (int i = 0; i < op->out.count; i++) {
        Value *v = op->out.at[i];
        /* A new constant would join the first graph to read it, which may be a subgraph. */
        if (v && !v->graph) op->out.at[i] = import_weight(op->import, op->name, v->weight);
        if (!v || !v->graph || v->name) continue;
        value_set_name(cx, v, fresh_value_name(cx, op->import->model, i ? format(cx, "%s:%d", op->name, i) : op->name));
        if (i == 0 && v->producer) name_node(cx, v->producer, op->name);
    }
    Nodes made = op->b->made;
    for (int i = first_made; i < made.count; i++)
        name_node(cx, made.at[i], format(cx, "%s/%s", op->name, made.at[i]->op_type));
    op->b->made.count = first_made;
}

static bool has_its_inputs(const SourceOp *op) {
    for (int i = 0; i < op->mapping->inputs; i++)
        if (!input_or_null(op, i))
            return fail(op->cx, E_BAD_MODEL, "it needs %d inputs, and lacks number %d", op->mapping->inputs, i + 1);
    return true;
}

bool import_op(Import *import, SourceOp *op) {
    Ctx *cx = op->cx = import->cx;
    op->import = import;
    op->b = &import->builder;
    import_check(import, op->type, op->name);
    if (import->model->node_count > MAX_NODES) fail(cx, E_LIMIT, "the model is past the limit of %d nodes", MAX_NODES);
    if (op->attrs.count > MAX_ATTRIBUTES)
        fail(cx, E_LIMIT, "'%s' is past the limit of %d attributes", op->name, MAX_ATTRIBUTES);
    if (!import_all_known(import) || !in_time(cx)) return false;
    op->mapping = import_mapping(import, op->type);
    Arena mark = temp_mark(cx);
    op->taken = TEMP(cx, bool, op->attrs.count);
    int first_made = op->b->made.count;
    if (has_its_inputs(op)) op->mapping->translate(op);
    refuse_unread(op);
    temp_release(cx, mark);
    if (!ok(cx)) return error_prefix(&cx->error, "node '%s' (%s)", op->name, op->type);
    name_results(op, first_made);
    return true;
}

Value *import_input(Import *import, const char *name, DType dtype, Ints dims, const char *const *dim_names) {
    Ctx *cx = import->cx;
    if (dims.count > MAX_RANK)
        fail(cx, E_LIMIT, "the input '%s' has rank %d, past the limit of %d", name, dims.count, MAX_RANK);
    if (name && !*name) fail(cx, E_BAD_MODEL, "an input has no name");
    if (!ok(cx)) return NULL;
    Value *v = graph_add_input(cx, import->builder.graph, name);
    Declared *declared = COPY(cx, (&(Declared){KIND_TENSOR, .dtype = dtype, .rank = dims.count}), 1);
    v->declared = declared;
    v->type = type_tensor(dtype, dims.count);
    for (int axis = 0; axis < dims.count; axis++) {
        const char *dim = dims.at[axis] < 0 && dim_names ? dim_names[axis] : NULL;
        declared->dims[axis].size = dims.at[axis] < 0 ? -1 : dims.at[axis];
        declared->dims[axis].name = dim;
        v->type.dims[axis] = dims.at[axis] >= 0 ? dim_of(dims.at[axis]) : dim ? dim_named(cx, dim) : dim_fresh(cx);
    }
    return v;
}

/* Weights are the main graph's, where every subgraph can read them. */
Value *import_weight(Import *import, const char *name, const Tensor *t) {
    Ctx *cx = import->cx;
    return ok(cx) ? graph_add_weight(cx, import->model->graph, fresh_value_name(cx, import->model, name), t) : NULL;
}

Value *import_weight_bytes(Import *import, const char *name, DType dtype, Ints dims, Str bytes) {
    Ctx *cx = import->cx;
    Tensor t;
    if (!ok(cx) || !tensor_describe(cx, &t, dtype, dims)) return NULL;
    if (dtype == DT_STRING || bytes.size != tensor_bytes(&t))
        fail(cx, E_BAD_MODEL, "the weight '%s', %s%s, needs %zu bytes, but the file holds %zu", name, dtype_name(dtype),
             ints_text(cx, dims), tensor_bytes(&t), bytes.size);
    t.data = bytes.size ? (void *)bytes.data : NEW(cx, char, 1);
    return import_weight(import, name, &t);
}

bool import_expand(Import *import, Tensor *t, DType dtype, Ints dims) {
    Ctx *cx = import->cx;
    if (!ok(cx) || !tensor_describe(cx, t, dtype, dims)) return false;
    if ((import->expanded_bytes += (int64_t)tensor_bytes(t)) > MAX_EXPANDED_BYTES)
        return fail(cx, E_LIMIT, "written out, the model's constants are past the limit of %d GiB",
                    (int)(MAX_EXPANDED_BYTES >> 30));
    return tensor_alloc_lasting(cx, t, dtype, dims);
}

void import_output(Import *import, const char *name, Value *v) {
    if (!*name) fail(import->cx, E_BAD_MODEL, "an output has no name");
    PUSH(import->cx, import->outputs, v);
    PUSH(import->cx, import->output_names, name);
}

Graph *import_open_body(Import *import, const char *name) {
    return import->builder.graph = graph_new(import->cx, import->model, import->builder.graph, name);
}

Value *import_input_like(Import *import, const Value *like, int dropped) {
    if (!ok(import->cx)) return NULL;
    const Type *type = &like->type;
    int64_t dims[MAX_RANK];
    Ints kept = {dims, type_has_rank(type) ? 0 : RANK_UNKNOWN};
    for (int axis = 0; axis < type->rank; axis++)
        if (axis != dropped) dims[kept.count++] = dim_is_number(type->dims[axis]) ? type->dims[axis].number : -1;
    return import_input(import, NULL, type->dtype, kept, NULL);
}

/* Each output is made by a node of the graph itself, and is no other output. */
static Values own_outputs(Import *import, Graph *g, Values outputs) {
    Builder b = {import->cx, g};
    Values own = {0};
    Map seen = {0};
    EACH(output, outputs) {
        Value *v = *output;
        if (!v) fail(b.cx, E_BAD_MODEL, "an output of '%s' has no value", g->name);
        if (!ok(b.cx)) return (Values){0};
        void **slot = map_slot_by_address(b.cx, &seen, v);
        PUSH(b.cx, own, v->producer && v->graph == g && !*slot ? v : BUILD(&b, "Identity", v));
        *slot = v;
    }
    return own;
}

void import_close_graph(Import *import, Graph *g, Values outputs) {
    outputs = own_outputs(import, g, outputs);
    if (ok(import->cx)) graph_set_outputs(import->cx, g, outputs);
}

Model *import_finish(Import *import) {
    Ctx *cx = import->cx;
    Model *model = import->model;
    if (!import->outputs.count) fail(cx, E_BAD_MODEL, "the model has no output");
    import_close_graph(import, model->graph, import->outputs);
    if (!ok(cx)) return NULL;
    for (int i = 0; i < import->output_names.count; i++) {
        Value *v = model->graph->exit->in[i];
        const char *name = import->output_names.at[i];
        if (!v->name || !same(v->name, name)) value_set_name(cx, v, name);
    }
    onnx_settle_names(cx, model);
    return model;
}
