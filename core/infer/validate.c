#include "core/infer/inference.h"

/* The size of a graph with every call replaced by its function's body. */
typedef struct {
    int64_t nodes;
    int depth;
    bool finished; /* a function that is met again before this calls itself */
} Extent;

typedef struct {
    Ctx *cx;
    Map extents, needs; /* by Function */
} Validation;

static bool validate_graph(Validation *validation, Graph *g, int depth, Extent *extent);

static bool too_deep(Ctx *cx) {
    return fail(cx, E_LIMIT, "subgraphs and function calls nest deeper than the limit of %d", MAX_GRAPH_DEPTH);
}

static bool include(Ctx *cx, Extent *whole, const Extent *part, int depth) {
    whole->nodes += part->nodes;
    if (part->depth + 1 > whole->depth) whole->depth = part->depth + 1;
    return depth + whole->depth <= MAX_GRAPH_DEPTH || too_deep(cx);
}

static bool validate_subgraphs(Validation *validation, Attrs attrs, int depth, Extent *extent) {
    EACH(attr, attrs) {
        Extent inner = {0};
        if (attr_subgraph(attr) && !(validate_graph(validation, attr->graph, depth + 1, &inner) &&
                                     include(validation->cx, extent, &inner, depth)))
            return false;
    }
    return true;
}

static const Extent *validate_function(Validation *validation, Function *function, int depth) {
    Ctx *cx = validation->cx;
    Extent *extent = map_get_by_address(&validation->extents, function);
    if (extent && !extent->finished) {
        fail(cx, E_BAD_MODEL, "the function '%s' calls itself, which ONNX does not allow", function->name);
        return NULL;
    }
    if (extent) return extent;
    extent = NEW(cx, Extent, 1);
    *map_slot_by_address(cx, &validation->extents, function) = extent;
    extent->finished = validate_graph(validation, function->body, depth, extent) &&
                       validate_subgraphs(validation, function->defaults, depth, extent);
    return extent->finished ? extent : NULL;
}

static bool call_fits(Ctx *cx, const Node *n) {
    const Graph *body = n->function->body;
    if (n->in_count <= body->inputs.count && n->out_count <= body->exit->in_count) return true;
    return fail(cx, E_BAD_MODEL, "it has %d inputs and %d outputs, and its function has %d and %d", n->in_count,
                n->out_count, body->inputs.count, body->exit->in_count);
}

static bool node_fits(Ctx *cx, Node *n) {
    EACH(attr, n->attrs)
        if (attr->reference && !n->graph->function)
            return fail(cx, E_BAD_MODEL, "its attribute '%s' refers to a caller, but it is in no function", attr->name);
    if (n->function) return call_fits(cx, n);
    if (!n->op) return true;
    if (node_fits_schema(cx, n)) return !node_has_flag(n, OP_CONTROL) || subgraphs_fit(cx, n);
    if (cx->error.code != E_UNSUPPORTED) return false;
    note(cx, "A %s node is treated as an unknown operator: %s.", n->op_type, cx->error.message);
    n->op = NULL;
    return forgive(cx);
}

static bool validate_graph(Validation *validation, Graph *g, int depth, Extent *extent) {
    Ctx *cx = validation->cx;
    if (depth > MAX_GRAPH_DEPTH) return too_deep(cx);
    EACH_NODE(n, g) {
        if (!node_fits(cx, n)) return error_prefix(&cx->error, "%s", node_label(cx, n));
        if (!validate_subgraphs(validation, n->attrs, depth, extent)) return false;
        if (n->function) {
            const Extent *called = validate_function(validation, n->function, depth + 1);
            if (!called || !include(cx, extent, called, depth)) return false;
            if (!call_meets_needs(cx, &validation->needs, n)) return error_prefix(&cx->error, "%s", node_label(cx, n));
        }
        if (++extent->nodes > MAX_NODES)
            return fail(cx, E_LIMIT, "with its function calls written out, the model is past the limit of %d nodes",
                        MAX_NODES);
    }
    return true;
}

static void note_newer_opset(Ctx *cx, const Model *model, const char *domain) {
    int opset = opset_version(model->opsets, domain), newest = newest_opset_of(domain);
    if (opset > newest)
        note(cx,
             "Nothing was done to the operators of %s, and none was checked: the model has opset %d, and this version "
             "of graphlathe knows up to %d. Upgrade it, or export the model at opset %d or lower.",
             *domain ? domain : "ai.onnx", opset, newest, newest);
}

bool model_validate(Ctx *cx, Model *model) {
    Validation validation = {cx};
    note_newer_opset(cx, model, "");
    note_newer_opset(cx, model, CLASSICAL_ML);
    if (!validate_graph(&validation, model->graph, 0, &(Extent){0})) return false;
    EACH(function, model->functions)
        if (!validate_function(&validation, *function, 1)) return false;
    return true;
}
