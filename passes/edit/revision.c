#include "passes/edit/revision.h"

#include <stdlib.h>

#include "core/graph/module.h"
#include "core/infer/infer.h"

/* Places */

static void file_under(Revision *r, const char *place, Node *n) {
    Nodes *nodes = map_get(&r->nodes_by_place, place);
    if (nodes) PUSH(r->cx, *nodes, n);
}

static void file_node(Revision *r, Node *n) {
    node_assign_module(r->cx, n);
    char *path = str_copy(r->cx, str_of(node_path(r->cx, n)));
    file_under(r, n->name, n);
    for (size_t length = 0, end = strlen(path); length <= end && length <= r->longest; length++) {
        char next = path[length];
        if (!r->is_length[length] || (length && next && next != '.')) continue;
        path[length] = '\0';
        file_under(r, path, n);
        path[length] = next;
    }
}

void revision_refile(Revision *r, Node *n) {
    file_node(r, n);
    EACH(attr, n->attrs)
        if (attr_subgraph(attr))
            EACH_NODE(inner, attr->graph) revision_refile(r, inner);
}

static int depth_of(const Graph *g) { return g->parent ? 1 + depth_of(g->parent->graph) : g->function != NULL; }

static int outermost_first(const void *a, const void *b) {
    const Node *one = *(Node *const *)a, *other = *(Node *const *)b;
    int deeper = depth_of(one->graph) - depth_of(other->graph);
    if (deeper || one->graph != other->graph) return deeper ? deeper : one->graph->exit->id - other->graph->exit->id;
    return (one->order > other->order) - (one->order < other->order);
}

static bool is_in_the_model(const Node *n) { return !n || (!n->erased && is_in_the_model(n->graph->parent)); }

Nodes revision_nodes_at(const Revision *r, const char *spelling) {
    Ctx *cx = r->cx;
    const char *module = module_path(cx, spelling);
    const Nodes *lists[] = {map_get(&r->nodes_by_place, spelling), map_get(&r->nodes_by_place, module)};
    Map seen = {0};
    Nodes found = {0};
    for (int i = 0; i < COUNT_OF(lists); i++)
        EACH(each, *lists[i]) {
            Node *n = *each;
            if (!is_in_the_model(n) || map_get_by_address(&seen, n)) continue;
            *map_slot_by_address(cx, &seen, n) = n;
            if (same(n->name, spelling) || path_is_within(node_path(cx, n), module)) PUSH(cx, found, n);
        }
    if (found.count) qsort(found.at, found.count, sizeof *found.at, outermost_first);
    return found;
}

/* Order and names */

static void want_makers(Ctx *cx, Nodes *wanted, const Node *n, const Node *reader) {
    Values lists[] = {{n->in, n->in_count}, node_captures(cx, n)};
    for (int i = 0; i < COUNT_OF(lists); i++)
        EACH(v, lists[i])
            if (*v && (*v)->producer && (*v)->graph == n->graph && (*v)->producer->order >= reader->order)
                PUSH(cx, *wanted, (*v)->producer);
}

/* Moves what the node reads ahead of it, and returns the first that was moved, or else the node. */
static Node *put_makers_first(Ctx *cx, Node *n) {
    Nodes wanted = {0}, moved = {0};
    Map seen = {0};
    want_makers(cx, &wanted, n, n);
    while (wanted.count) {
        Node *maker = wanted.at[--wanted.count];
        if (maker == n) {
            graph_sort(cx, n->graph); /* which names the cycle */
            return n;
        }
        if (map_get_by_address(&seen, maker)) continue;
        PUSH(cx, moved, *map_slot_by_address(cx, &seen, maker) = maker);
        want_makers(cx, &wanted, maker, n);
    }
    nodes_sort(moved);
    EACH(maker, moved) graph_move(cx, n->graph, *maker, n);
    return moved.count ? moved.at[0] : n;
}

static void settle_graph(Revision *r, Graph *g) {
    for (Node *n = g->first; n && ok(r->cx); n = n->next) {
        if (!n->stale && n->id < r->first_new_node) continue;
        n = put_makers_first(r->cx, n);
        node_name_values(r->cx, n);
        if (n->id >= r->first_new_node) file_node(r, n);
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) settle_graph(r, attr->graph);
    }
    node_name_values(r->cx, g->exit);
}

bool revision_settle(Revision *r, Graph *g) {
    settle_graph(r, g->function ? g->function->body : r->model->graph);
    r->first_new_node = r->model->node_count;
    return ok(r->cx);
}

/* Types */

/* Inference passes over a type that an operator does not take, and over any fault in a subgraph, which may never run.
 * It leaves such a node's results without a type. */
static bool is_untyped(const Node *n) { return n->op && !n->out[0]->type.dtype; }

static bool has_lost_its_type(const Revision *r, const Node *n) {
    return is_untyped(n) && !map_get_by_address(&r->untyped_before, n);
}

typedef bool Look(Revision *r, Node *n);

static bool note_untyped(Revision *r, Node *n) {
    if (is_untyped(n)) *map_slot_by_address(r->cx, &r->untyped_before, n) = n;
    return true;
}

static bool refuse_newly_untyped(Revision *r, Node *n) { return !has_lost_its_type(r, n) || infer_node(r->cx, n); }

static bool look_inside(Revision *r, const Node *n, Look *look);

static bool look_at_graph(Revision *r, Graph *g, Look *look) {
    g->exit->stale = false;
    EACH_NODE(n, g)
        if (!look(r, n) || !look_inside(r, n, look)) return false;
    return true;
}

static bool look_inside(Revision *r, const Node *n, Look *look) {
    EACH(attr, n->attrs)
        if (attr_subgraph(attr) && !look_at_graph(r, attr->graph, look)) return false;
    return true;
}

static bool look_at_model(Revision *r, Look *look) {
    EACH(function, r->model->functions)
        if (!look_at_graph(r, (*function)->body, look)) return false;
    return look_at_graph(r, r->model->graph, look);
}

/* A body that breaks makes its loop's shapes unknown, which would hide the break. So it is seen on its first trip too.
 */
static bool infer_and_look(Revision *r, Look *look) {
    Ctx *cx = r->cx;
    Model *model = r->model;
    if (!infer_model(cx, model) || !look_at_model(r, look)) return false;
    r->has_subgraphs = model_graphs(cx, model).count > 1 + model->functions.count;
    if (!r->has_subgraphs) return true;
    return infer_first_trips(cx, model) && look_at_model(r, look) && infer_model(cx, model);
}

bool revision_infer_all(Revision *r) {
    r->is_broken = !infer_and_look(r, refuse_newly_untyped);
    return !r->is_broken;
}

static bool infer_stale_nodes(Revision *r, Graph *g) {
    Ctx *cx = r->cx;
    EACH_NODE(n, g) {
        if (!n->stale) continue;
        if (infer_node(cx, n) ? look_inside(r, n, refuse_newly_untyped) : !has_lost_its_type(r, n) && forgive(cx))
            continue;
        for (Node *holder = n; holder; holder = holder->graph->parent) holder->stale = true;
        return false;
    }
    return true;
}

/* A change that leaves a subgraph's outputs as they were goes no further. Each call of a function has its own types. */
bool revision_infer(Revision *r, Graph *g) {
    if (g->function) return revision_infer_all(r);
    if (r->is_broken) g = r->model->graph;
    r->is_broken = !infer_stale_nodes(r, g);
    while (!r->is_broken && g->parent && g->exit->stale) {
        g = g->parent->graph;
        r->is_broken = !infer_stale_nodes(r, g);
    }
    for (Node *holder = g->parent; holder && !r->is_broken; holder = holder->graph->parent) holder->stale = false;
    return !r->is_broken;
}

bool revision_begin(Revision *r, Names places) {
    Ctx *cx = r->cx;
    Names paths = {0};
    EACH(place, places) {
        const char *path = module_path(cx, *place);
        PUSH(cx, paths, path);
        map_put(cx, &r->nodes_by_place, *place, NEW(cx, Nodes, 1));
        map_put(cx, &r->nodes_by_place, path, NEW(cx, Nodes, 1));
        if (strlen(path) > r->longest) r->longest = strlen(path);
    }
    r->is_length = NEW(cx, bool, r->longest + 1);
    EACH(path, paths) r->is_length[strlen(*path)] = true;
    EACH_NODE(n, r->model->graph) revision_refile(r, n);
    EACH(function, r->model->functions)
        EACH_NODE(n, (*function)->body) revision_refile(r, n);
    r->first_new_node = r->model->node_count;
    return infer_and_look(r, note_untyped);
}
