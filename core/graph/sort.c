#include <stdlib.h>

#include "core/graph/graph.h"

/* A node on the path of the depth-first search, with the values that it still waits for. */
typedef struct {
    Node *node;
    Values captures;
    int next;
} Visit;

typedef struct {
    Graph *graph;
    Map state; /* by node: ON_PATH or PLACED */
    VEC(Visit) path;
    Nodes placed;
} Sorter;

static const char ON_PATH, PLACED;

static const Value *read_value(const Visit *visit, int index) {
    const Node *n = visit->node;
    return index < n->in_count ? n->in[index] : visit->captures.at[index - n->in_count];
}

static bool in_order(Ctx *cx, const Graph *g) {
    EACH_NODE(n, g) {
        Visit visit = {n, node_captures(cx, n)};
        for (int i = 0; i < n->in_count + visit.captures.count; i++) {
            const Value *v = read_value(&visit, i);
            if (v && v->graph == g && v->producer && v->producer->order >= n->order) return false;
        }
    }
    return true;
}

static bool enter(Ctx *cx, Sorter *sorter, Node *n) {
    void **state = map_slot_by_address(cx, &sorter->state, n);
    if (*state == &ON_PATH)
        return fail(cx, E_BAD_MODEL,
                    "the graph has a cycle: %s depends on its own result; a loop needs a Loop or Scan node",
                    node_label(cx, n));
    if (*state == &PLACED) return true;
    *state = (void *)&ON_PATH;
    PUSH(cx, sorter->path, (Visit){n, node_captures(cx, n)});
    return true;
}

static bool place_with_producers(Ctx *cx, Sorter *sorter, Node *n) {
    enter(cx, sorter, n);
    while (sorter->path.count && ok(cx)) {
        Visit *visit = &sorter->path.at[sorter->path.count - 1];
        if (visit->next < visit->node->in_count + visit->captures.count) {
            const Value *v = read_value(visit, visit->next++);
            if (v && v->graph == sorter->graph && v->producer) enter(cx, sorter, v->producer);
            continue;
        }
        *map_slot_by_address(cx, &sorter->state, visit->node) = (void *)&PLACED;
        PUSH(cx, sorter->placed, visit->node);
        sorter->path.count--;
    }
    return ok(cx);
}

bool graph_sort(Ctx *cx, Graph *g) {
    if (in_order(cx, g)) return true;
    Sorter sorter = {.graph = g};
    EACH_NODE(n, g)
        if (!place_with_producers(cx, &sorter, n)) return false;
    EACH(n, sorter.placed) graph_move(cx, g, *n, NULL);
    return true;
}

static int by_order(const void *a, const void *b) {
    const Node *one = *(Node *const *)a, *other = *(Node *const *)b;
    if (one->order != other->order) return one->order < other->order ? -1 : 1;
    return one->id - other->id;
}

void nodes_sort(Nodes nodes) {
    if (nodes.count) qsort(nodes.at, nodes.count, sizeof(Node *), by_order);
}
