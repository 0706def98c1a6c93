#include "passes/simplify/inline.h"
#include "passes/simplify/simplify.h"

/* A Loop's inputs are its trip count, its condition and the carried values; its body's are the trip's number, the
 * condition and the carried values. The body gives the condition, the carried values and then one slice of each scan.
 */
enum { FIRST_CARRIED = 2, MOST_TRIPS = 64 };

static bool is_true(const Value *v) { return type_length(&v->type) == 1 && dim_is(type_item(&v->type, 0), 1); }

static bool runs_every_trip(const Node *loop, const Graph *body) {
    const Value *start = node_input(loop, 1), *next = body->exit->in[0];
    const Node *copy = made_by(next, ONNX_Identity);
    bool stays_true = is_true(next) || (copy ? copy->in[0] : next) == body->inputs.at[1];
    return stays_true && (!start || is_true(start));
}

static bool unrolling_pays(const Graph *body, int64_t trips, int scans) {
    int64_t nodes = 0, working = 0;
    EACH_NODE(n, body) {
        if (node_has_subgraphs(n) || !node_is_pure(n)) return false;
        nodes += !node_is(n, ONNX_Constant);
        working += !node_is(n, ONNX_Constant) && !node_is(n, ONNX_Identity);
    }
    if (trips == 0) return scans == 0; /* an empty scan's shape is the runtime's choice */
    int64_t unsqueezes = trips * scans, concats = trips > 1 ? scans : 0;
    return trips * working + unsqueezes + concats <= nodes + 1; /* the body and the Loop itself */
}

static bool unroll(Rewrite *rw, void *trip_count) {
    Ctx *cx = rw->b.cx;
    Builder *b = &rw->b;
    Node *loop = rw->anchor;
    const Graph *body = attr_graph(loop, "body");
    int trips = (int)*(const int64_t *)trip_count, carried = body->inputs.count - FIRST_CARRIED;
    int scans = loop->out_count - carried;
    Values *slices = NEW(cx, Values, scans), state = {0};
    PUSH(cx, state, NULL);
    PUSH(cx, state, NULL);
    for (int i = 0; i < carried; i++) PUSH(cx, state, loop->in[FIRST_CARRIED + i]);
    for (int trip = 0; trip < trips; trip++) {
        state.at[0] = graph_add_weight(cx, loop->graph, NULL, tensor_of_scalar(cx, DT_INT64, trip));
        state.at[1] = graph_add_weight(cx, loop->graph, NULL, tensor_of_scalar(cx, DT_BOOL, 1));
        Values results = splice_before(cx, loop, graph_clone(cx, body, loop->graph, &(Map){0}), state);
        for (int i = 0; i < carried; i++) state.at[FIRST_CARRIED + i] = results.at[1 + i];
        for (int i = 0; i < scans; i++)
            PUSH(cx, slices[i], BUILD(b, ONNX_Unsqueeze, results.at[1 + carried + i], build_ints(b, INTS(0))));
    }
    for (int i = 0; i < scans; i++) PUSH(cx, state, build_concat(b, slices[i], 0));
    if (!ok(cx)) return false;
    replace_host(cx, loop, (Values){state.at + FIRST_CARRIED, loop->out_count});
    model_name_values(cx, rw->run->model);
    return true;
}

bool unroll_loops(PassRun *run, Graph *g) {
    EACH_NODE(n, g) {
        if (!node_is(n, ONNX_Loop) || !node_input(n, 0) || !may_inline(run, n)) continue;
        const Graph *body = attr_graph(n, "body");
        Dim trips = type_item(&n->in[0]->type, 0);
        int carried = body->inputs.count - FIRST_CARRIED, scans = n->out_count - carried;
        if (!dim_is_number(trips) || trips.number < 0 || trips.number > MOST_TRIPS || carried < 0 || scans < 0)
            continue;
        if (scans && !(opcode_is_allowed(run, ONNX_Unsqueeze) && opcode_is_allowed(run, ONNX_Concat))) continue;
        if (runs_every_trip(n, body) && unrolling_pays(body, trips.number, scans))
            rewrite_in_place(run, n, unroll, &trips.number);
    }
    return ok(run->cx);
}
