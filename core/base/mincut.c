/* Dinic's maximum flow, without recursion. */
#include "core/base/mincut.h"

#define UNLIMITED (INT64_C(1) << 61)

enum { NONE = -1 };

/* Edges come in pairs, so `index ^ 1` is the reverse edge. */
typedef struct {
    int to, next;
    int64_t residual;
} Edge;

typedef struct {
    int first_edge;
    int untried; /* the first edge that this round has not ruled out */
    int level;   /* steps from the source in the residual graph, or NONE */
} Vertex;

struct MinCut {
    Ctx *cx;
    VEC(Vertex) vertices;
    VEC(Edge) edges;
};

int mincut_add_vertex(MinCut *cut) {
    PUSH(cut->cx, cut->vertices, (Vertex){.first_edge = NONE});
    return cut->vertices.count - 1;
}

MinCut *mincut_new(Ctx *cx) {
    MinCut *cut = NEW(cx, MinCut, 1);
    cut->cx = cx;
    mincut_add_vertex(cut);
    mincut_add_vertex(cut);
    return cut;
}

static void add_arc(MinCut *cut, int from, int to, int64_t residual) {
    PUSH(cut->cx, cut->edges, (Edge){to, cut->vertices.at[from].first_edge, residual});
    cut->vertices.at[from].first_edge = cut->edges.count - 1;
}

static void add_edge(MinCut *cut, int from, int to, int64_t forward, int64_t backward) {
    add_arc(cut, from, to, forward);
    add_arc(cut, to, from, backward);
}

/* A hyperedge: every path between two of the vertices crosses the one edge that has the weight.
 *
 *     a, b, c --unlimited--> inlet --weight--> outlet --unlimited--> a, b, c */
void mincut_tie(MinCut *cut, const int vertices[], int count, int64_t weight) {
    if (count == 2) add_edge(cut, vertices[0], vertices[1], weight, weight);
    if (count <= 2) return;
    int inlet = mincut_add_vertex(cut), outlet = mincut_add_vertex(cut);
    add_edge(cut, inlet, outlet, weight, 0);
    for (int i = 0; i < count; i++) {
        add_edge(cut, vertices[i], inlet, UNLIMITED, 0);
        add_edge(cut, outlet, vertices[i], UNLIMITED, 0);
    }
}

static bool sink_is_reachable(MinCut *cut, int queue[]) {
    Vertex *vertices = cut->vertices.at;
    EACH(vertex, cut->vertices) *vertex = (Vertex){vertex->first_edge, vertex->first_edge, NONE};
    vertices[queue[0] = CUT_SOURCE].level = 0;
    for (int head = 0, tail = 1; head < tail; head++)
        for (int e = vertices[queue[head]].first_edge; e != NONE; e = cut->edges.at[e].next) {
            const Edge *edge = &cut->edges.at[e];
            if (edge->residual == 0 || vertices[edge->to].level != NONE) continue;
            vertices[edge->to].level = vertices[queue[head]].level + 1;
            queue[tail++] = edge->to;
        }
    return vertices[CUT_SINK].level != NONE;
}

static int64_t saturate(Edge edges[], const int path[], int length) {
    int64_t flow = UNLIMITED;
    for (int i = 0; i < length; i++)
        if (edges[path[i]].residual < flow) flow = edges[path[i]].residual;
    for (int i = 0; i < length; i++) {
        edges[path[i]].residual -= flow;
        edges[path[i] ^ 1].residual += flow;
    }
    return flow;
}

/* Finds a blocking flow: saturates every shortest path from the source to the sink. */
static int64_t push_flow(MinCut *cut, int path[]) {
    Edge *edges = cut->edges.at;
    int64_t flow = 0;
    for (int length = 0;;) {
        int at = length ? edges[path[length - 1]].to : CUT_SOURCE;
        Vertex *here = &cut->vertices.at[at];
        if (at == CUT_SINK) {
            flow += saturate(edges, path, length);
            length = 0;
        } else if (here->untried == NONE) {
            if (length-- == 0) return flow;
            here->level = NONE;
        } else if (edges[here->untried].residual > 0 &&
                   cut->vertices.at[edges[here->untried].to].level == here->level + 1) {
            path[length++] = here->untried;
        } else {
            here->untried = edges[here->untried].next;
        }
    }
}

int64_t mincut_solve(MinCut *cut) {
    int *scratch = NEW(cut->cx, int, cut->vertices.count);
    int64_t total = 0;
    while (sink_is_reachable(cut, scratch)) total += push_flow(cut, scratch);
    return total;
}

bool mincut_with_source(const MinCut *cut, int vertex) { return cut->vertices.at[vertex].level != NONE; }
