#include <strings.h>

#include "core/infer/caches.h"
#include "core/infer/inference.h"
#include "core/types/poly.h"

/* Exporters give these to every dynamic dimension alike, and runtimes accept sizes that differ. */
static bool is_placeholder(const char *name) {
    static const char *const placeholders[] = {"",    "?",       "*",   "-1",      "none", "null",
                                               "unk", "unknown", "dyn", "dynamic", "any"};
    for (int i = 0; name && i < COUNT_OF(placeholders); i++)
        if (strcasecmp(name, placeholders[i]) == 0) return true;
    return !name;
}

Type type_declared(const Value *v) {
    const Declared *declared = v->declared;
    if (!declared || declared->kind == KIND_ABSENT) return type_unknown();
    Type type = type_tensor(declared->dtype, declared->rank);
    type.kind = declared->kind;
    type.optional = declared->optional;
    for (int axis = 0; axis < type.rank; axis++)
        if (declared->dims[axis].size >= 0) type.dims[axis] = dim_of(declared->dims[axis].size);
    return type;
}

/* Exporters give one name to sizes that differ, such as the numbers of texts and of images. So each axis gets a symbol
 * of its own, and the name is only its label, unless the user has promised more. */
static Dim size_called(Ctx *cx, Model *model, const char *name, int64_t least) {
    const Dim *shared = map_get(&model->sizes_by_name, name);
    if (shared) return *shared;
    Dim size = dim_symbol(cx, name, (Interval){least, INT64_MAX});
    if (model->assumes.names) map_put(cx, &model->sizes_by_name, name, COPY(cx, &size, 1));
    return size;
}

static Type type_of_input(Ctx *cx, const Value *v) {
    Type type = type_declared(v);
    if (!type.dtype && v->weight) type.dtype = v->weight->dtype;
    /* The items of a sequence need not agree on a named size. */
    for (int axis = 0; axis < type.rank && type.kind == KIND_TENSOR; axis++) {
        const char *name = v->declared->dims[axis].name;
        int64_t least = is_promised_nonempty(v, axis);
        if (dim_is_unknown(type.dims[axis]) && !is_placeholder(name))
            type.dims[axis] = size_called(cx, v->graph->model, name, least);
        else if (dim_is_unknown(type.dims[axis]) && least)
            type.dims[axis] = dim_symbol(cx, NULL, (Interval){least, INT64_MAX});
    }
    return type;
}

static Dim input_size_named(Ctx *cx, const Node *n, const char *name) {
    for (int i = 0; i < n->in_count && name; i++)
        for (int axis = 0; n->in[i] && axis < n->in[i]->type.rank; axis++) {
            Dim size = n->in[i]->type.dims[axis];
            if (dim_name(size) && same(dim_name(size), name))
                return n->graph->model->assumes.names ? size : size_called(cx, n->graph->model, name, 0);
        }
    return dim_unknown();
}

static bool has_dynamic_input(const Node *n) {
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i] && !type_is_static(&n->in[i]->type)) return true;
    return false;
}

/* A static shape on a result of dynamic inputs may date from before they were made dynamic, so only its rank counts. */
static Type type_of_opaque_result(Ctx *cx, const Node *n, const Value *v) {
    Type type = type_declared(v);
    if (type_is_static(&type)) return has_dynamic_input(n) ? type_tensor(type.dtype, type.rank) : type;
    for (int axis = 0; axis < type.rank && type.kind == KIND_TENSOR; axis++)
        if (dim_is_unknown(type.dims[axis])) type.dims[axis] = input_size_named(cx, n, v->declared->dims[axis].name);
    return type;
}

static bool same_items(const Type *a, const Type *b) {
    if (!a->items || !b->items) return a->items == b->items;
    return memcmp(a->items, b->items, type_length(a) * sizeof *a->items) == 0;
}

static bool same_type(const Type *a, const Type *b) {
    return a->kind == b->kind && a->optional == b->optional && a->dtype == b->dtype && a->rank == b->rank &&
           (a->rank <= 0 || memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0) && a->data == b->data &&
           same_items(a, b);
}

/* Merges what was known of a result into what has just been inferred. Symbols that are newer than `clock` were made
 * just now and say nothing more, so [fresh, 8] over an earlier [n, 8] stays [n, 8]. */
static void keep_earlier(Type *type, const Type *earlier, int clock) {
    if (!type->dtype && earlier->dtype) {
        type->kind = earlier->kind;
        type->optional = earlier->optional;
        type->dtype = earlier->dtype;
    }
    if (!type_has_rank(type)) {
        type->rank = earlier->rank;
        memcpy(type->dims, earlier->dims, sizeof type->dims);
    }
    if (type->rank != earlier->rank) return;
    for (int axis = 0; axis < type->rank; axis++) {
        Dim *size = &type->dims[axis];
        bool says_less = dim_is_unknown(*size) || dim_is_newer(*size, clock) ||
                         (dim_is_number(earlier->dims[axis]) && !dim_is_number(*size));
        if (says_less && !dim_is_unknown(earlier->dims[axis])) *size = earlier->dims[axis];
    }
    if (!type_same_shape(type, earlier) || type->dtype != earlier->dtype) return;
    if (earlier->data) type->data = earlier->data;
    if (!type->items) type->items = earlier->items;
    if (type->data) type->items = NULL;
}

void infer_set_type(Inference *inference, Value *v, Type type) {
    for (int axis = 0; axis < type.rank && type.kind == KIND_TENSOR; axis++)
        if (dim_is_unknown(type.dims[axis])) type.dims[axis] = dim_fresh(inference->cx);
    if (same_type(&type, &v->type)) return;
    v->type = type;
    EACH_USE(use, v)
        for (Node *user = use->node; user; user = user->graph->parent) user->stale = true;
}

/* Nothing is known of what such a node passes to its subgraphs, or of how often. */
static bool infer_opaque_subgraphs(Inference *inference, const Node *n) {
    EACH(attr, n->attrs) {
        if (!attr_subgraph(attr)) continue;
        EACH(input, attr->graph->inputs)
            if (!inference->incremental) infer_set_type(inference, *input, type_unknown());
        if (!infer_subgraph(inference, attr->graph)) return false;
    }
    return true;
}

static Type *infer_operator(Inference *inference, const Node *n) {
    Ctx *cx = inference->cx;
    const Type *in = operand_types(cx, n);
    Type *out = operands_fit_schema(cx, n, in, NEWEST_OPSET) ? op_shape(cx, n, in) : NULL;
    if (!out) return NULL;
    bool settled = inference->incremental && n->out_count == 1 && n->out[0]->type.data;
    return settled || infer_contents(cx, n, in, out) ? out : NULL;
}

/* The types of the outputs, as TEMP memory; NULL on failure. */
static Type *result_types(Inference *inference, Node *n) {
    bool opaque = node_refers_to_caller(n) || (!n->op && !n->function);
    if (!opaque && n->op && inference->in_instance && !node_fits_schema(inference->cx, n)) return NULL;
    if (!opaque && n->op && !node_has_flag(n, OP_CONTROL)) return infer_operator(inference, n);
    Type *out = TEMP(inference->cx, Type, n->out_count);
    for (int i = 0; i < n->out_count; i++)
        out[i] = opaque && !n->graph->function ? type_of_opaque_result(inference->cx, n, n->out[i]) : type_unknown();
    if (!opaque && n->op) return infer_control(inference, n, out) ? out : NULL;
    return infer_opaque_subgraphs(inference, n) && (opaque || infer_call(inference, n, out)) ? out : NULL;
}

static bool infer_one(Inference *inference, Node *n) {
    Ctx *cx = inference->cx;
    Arena mark = temp_mark(cx);
    int clock = dim_clock(cx);
    Type *out = result_types(inference, n);
    for (int i = 0; i < n->out_count; i++) {
        Type type = out ? out[i] : type_unknown();
        if (inference->incremental) keep_earlier(&type, &n->out[i]->type, clock);
        infer_set_type(inference, n->out[i], type);
    }
    n->stale = false;
    temp_release(cx, mark);
    return out;
}

static void forget_weights(Graph *g) {
    EACH(weight, g->weights) {
        Value *v = *weight;
        if (v->is_input || !v->weight) continue;
        v->type = type_of_tensor(v->weight);
        if (v->kept) v->type.data = NULL; /* the user may give it other contents later */
    }
}

static bool infer_graph(Inference *inference, Graph *g, bool must_run) {
    Ctx *cx = inference->cx;
    if (!inference->incremental) forget_weights(g);
    int visited = 0;
    EACH_NODE(n, g) {
        if (inference->incremental && !n->stale) continue;
        if (++visited % 4096 == 0 && !in_time(cx)) return false;
        if (infer_one(inference, n)) continue;
        if (must_run && cx->error.code != E_UNSUPPORTED) return error_prefix(&cx->error, "%s", node_label(cx, n));
        if (!forgive(cx)) return false;
    }
    if (inference->in_instance || inference->loop_depth) inference->inner_nodes += visited;
    return true;
}

static bool infer_inside(Inference *inference, Graph *g, bool must_run) {
    inference->depth++;
    bool done = infer_graph(inference, g, must_run);
    inference->depth--;
    return done;
}

bool infer_subgraph(Inference *inference, Graph *g) { return infer_inside(inference, g, false); }
bool infer_instance(Inference *inference, Graph *g) { return infer_inside(inference, g, true); }

static bool infer_function_bodies(Inference *inference, Model *model) {
    EACH(function, model->functions) {
        EACH(input, (*function)->body->inputs) (*input)->type = type_unknown();
        if (!infer_subgraph(inference, (*function)->body)) return false;
    }
    return true;
}

static bool infer_afresh(Inference *inference, Model *model, bool must_run) {
    EACH(input, model->graph->inputs) infer_set_type(inference, *input, type_of_input(inference->cx, *input));
    return infer_graph(inference, model->graph, must_run) && infer_function_bodies(inference, model);
}

bool infer_model(Ctx *cx, Model *model) { return infer_afresh(&(Inference){cx}, model, true); }

bool infer_first_trips(Ctx *cx, Model *model) {
    return infer_afresh(&(Inference){cx, .first_trips = true}, model, false);
}

bool infer_stale(Ctx *cx, Model *model) {
    Inference inference = {cx, .incremental = true};
    return infer_graph(&inference, model->graph, false) && infer_function_bodies(&inference, model);
}

bool infer_node(Ctx *cx, Node *n) {
    return infer_one(&(Inference){cx}, n) || error_prefix(&cx->error, "%s", node_label(cx, n));
}
