#include "api/report/graph_json.h"

#include <math.h>

#include "api/json/escape.h"
#include "api/report/flops.h"
#include "api/report/report.h"
#include "api/report/tensor_json.h"
#include "core/graph/module.h"
#include "core/infer/layouts.h"
#include "passes/rewrite/origin.h"

/* Graphs, nodes and values are three lists, and refer to one another by their place in them. */
typedef struct {
    Ctx *cx;
    FILE *to;
    Graphs graphs;
    Nodes nodes;
    Values values;
    Map graph_places;                /* each the address of its entry in `graphs` */
    int *node_places, *value_places; /* by id; a value's counts from 1, so that 0 is none */
    Layouts layouts;
    FlopCounter *flops;
} Listing;

static void list_value(Listing *listing, Value *v) {
    if (value_is_omitted(v) || listing->value_places[v->id]) return;
    PUSH(listing->cx, listing->values, v);
    listing->value_places[v->id] = listing->values.count;
}

static void list_graph(Listing *listing, Graph *g) {
    EACH(v, g->inputs) list_value(listing, *v);
    EACH(v, g->weights) list_value(listing, *v);
    EACH_NODE(n, g) {
        listing->node_places[n->id] = listing->nodes.count;
        PUSH(listing->cx, listing->nodes, n);
        for (int i = 0; i < n->out_count; i++) list_value(listing, n->out[i]);
    }
}

static json_t *graph_place(const Listing *listing, const Graph *g) {
    Graph **entry = map_get_by_address(&listing->graph_places, g);
    return entry ? json_integer(entry - listing->graphs.at) : json_null();
}

static json_t *value_places(const Listing *listing, Values values) {
    json_t *list = json_array();
    EACH(v, values) {
        int place = *v ? listing->value_places[(*v)->id] : 0;
        json_array_append_new(list, place ? json_integer(place - 1) : json_null());
    }
    return list;
}

static json_t *graph_entry(const Listing *listing, int place) {
    const Graph *g = listing->graphs.at[place];
    const char *kind = g->parent ? "subgraph" : g->function ? "function" : "main";
    const char *name = !g->parent && g->function ? g->function->name : g->name;
    if (g->parent)
        EACH(attr, g->parent->attrs)
            if (attr_subgraph(attr) == g) name = attr->name;
    return json_pack("{s:s, s:o, s:o, s:o, s:o}", "kind", kind, "name", json_of_text(name ? name : ""), "parent",
                     g->parent ? json_integer(listing->node_places[g->parent->id]) : json_null(), "inputs",
                     value_places(listing, g->inputs), "outputs", value_places(listing, graph_outputs(g)));
}

static json_t *node_entry(const Listing *listing, int place) {
    Ctx *cx = listing->cx;
    const Node *n = listing->nodes.at[place];
    Flops flops = n->graph->function ? (Flops){0} : node_flops(listing->flops, n); /* its calls count for it */
    const Origin *origin = origin_recorded(cx, n);
    json_t *entry = json_pack("{s:o, s:o, s:o, s:o, s:o}", "name", json_of_text(node_handle(n)), "op",
                              json_of_text(n->op_type), "graph", graph_place(listing, n->graph), "inputs",
                              value_places(listing, (Values){n->in, n->in_count}), "outputs",
                              value_places(listing, (Values){n->out, n->out_count}));
    if (*n->domain) json_object_set_new(entry, "domain", json_of_text(n->domain));
    if (n->module && *n->module) json_object_set_new(entry, "module", json_of_text(n->module));
    if (n->function) json_object_set_new(entry, "calls", graph_place(listing, n->function->body));
    if (n->attrs.count) json_object_set_new(entry, "attributes", json_array());
    EACH(attr, n->attrs) json_array_append_new(json_object_get(entry, "attributes"), attr_json(attr));
    if (!flops.unknown && flops.known > 0 && flops.known < 0x1p62)
        json_object_set_new(entry, "flops", json_integer(llround(flops.known)));
    if (origin)
        json_object_set_new(
            entry, "origin",
            json_pack("{s:o, s:o}", "rule", json_of_text(origin->rule), "sources", json_of_names(origin->sources)));
    return entry;
}

static json_t *value_entry(const Listing *listing, int place) {
    const Value *v = listing->values.at[place];
    const Layout *layout = layout_of(&listing->layouts, v);
    const char *type = type_text(listing->cx, &v->type), *axes = layout ? layout_text(listing->cx, layout) : NULL;
    json_t *entry = json_pack("{s:o, s:o, s:s*}", "name", json_of_text(v->name ? v->name : ""), "type",
                              json_of_text(type), "layout", axes);
    const Tensor *constant = v->weight ? v->weight : made_by(v, ONNX_Constant) ? v->type.data : NULL;
    if (constant) json_object_set_new(entry, "constant", tensor_json(constant));
    return entry;
}

/* Takes the reference. */
static void write_json(const Listing *listing, json_t *value) {
    if (!value) ctx_out_of_memory(listing->cx);
    json_dumpf(value, listing->to, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(7));
    json_decref(value);
}

static bool write_list(const Listing *listing, const char *name, int count, json_t *entry(const Listing *, int)) {
    fprintf(listing->to, ",\n\"%s\":[", name);
    for (int place = 0; place < count && in_time(listing->cx); place++) {
        fputs(place ? ",\n" : "\n", listing->to);
        write_json(listing, entry(listing, place));
    }
    fputc(']', listing->to);
    return ok(listing->cx);
}

bool graph_json_write(Ctx *cx, Model *model, const ReadResult *read, FILE *to) {
    modules_assign(cx, model);
    Listing listing = {cx,
                       to,
                       model_graphs(cx, model),
                       .node_places = NEW(cx, int, model->node_count),
                       .value_places = NEW(cx, int, model->value_count),
                       .layouts = layouts_infer(cx, model),
                       .flops = flop_counter(cx, model)};
    EACH(g, listing.graphs) {
        *map_slot_by_address(cx, &listing.graph_places, *g) = g;
        list_graph(&listing, *g);
    }
    fputs("{\"summary\":", to);
    write_json(&listing, model_summary(cx, model, read->format, read->bytes));
    bool written = write_list(&listing, "graphs", listing.graphs.count, graph_entry) &&
                   write_list(&listing, "nodes", listing.nodes.count, node_entry) &&
                   write_list(&listing, "values", listing.values.count, value_entry);
    fputs("}\n", to);
    return written;
}
