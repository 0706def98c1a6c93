#include "core/trials/constraints.h"

#include <math.h>

#include "core/ops/expect.h"

enum { MOST_CONSTRAINTS = 128, MOST_FOLLOWED = 16, MOST_SYMBOLS_TRIED = 16, LARGEST_SIZE = 1 << 20 };

typedef struct {
    Ctx *cx;
    Constraints found;
} Reader;

static void demand(Reader *reader, Constraint c) {
    if (dim_is_unknown(c.a) || dim_is_unknown(c.b) || dim_same(c.a, c.b) || (dim_is_number(c.a) && dim_is_number(c.b)))
        return;
    /* Sizes of one name start out equal. */
    if (dim_name(c.a) && dim_name(c.b) && same(dim_name(c.a), dim_name(c.b))) return;
    if (c.kind == MUST_BROADCAST && (dim_is(c.a, 1) || dim_is(c.b, 1))) return;
    EACH(known, reader->found)
        if (known->kind == c.kind && dim_same(known->a, c.a) && dim_same(known->b, c.b)) return;
    if (reader->found.count < MOST_CONSTRAINTS) PUSH(reader->cx, reader->found, c);
}

/* One more than the largest element of `v`, if those come of a Range. `column` picks among what a Concat has joined. */
static Dim index_limit(Ctx *cx, const Value *v, int column) {
    Dim offset = dim_of(0);
    for (int followed = 0; v && v->producer && followed < MOST_FOLLOWED; followed++) {
        const Node *n = v->producer;
        if (node_is(n, ONNX_Range))
            return dim_is(type_item(&n->in[2]->type, 0), 1) ? dim_add(cx, type_item(&n->in[1]->type, 0), offset)
                                                            : dim_unknown();
        if (node_is(n, ONNX_Add) && type_length(&n->in[1]->type) == 1)
            offset = dim_add(cx, offset, type_item(&n->in[1]->type, 0));
        else if (!node_has_flag(n, OP_VIEW) && !NODE_IS_ANY(n, ONNX_Concat, ONNX_Expand, ONNX_Cast))
            break;
        v = node_input(n, node_is(n, ONNX_Concat) ? column : 0);
    }
    return dim_unknown();
}

static void read_indices(Reader *reader, const Node *n) {
    const Type *data = &n->in[0]->type;
    Dim columns = node_is(n, ONNX_GatherND) ? size_at(&n->in[1]->type, -1) : dim_of(1);
    int first = (int)attr_int(n, node_is(n, ONNX_GatherND) ? "batch_dims" : "axis");
    for (int i = 0; dim_is_number(columns) && i < columns.number && i < MAX_RANK; i++)
        demand(reader, (Constraint){MUST_BE_AT_LEAST, size_at(data, first + i), index_limit(reader->cx, n->in[1], i)});
}

static void read_reshape(Reader *reader, const Node *n) {
    Ctx *cx = reader->cx;
    const Type *in = &n->in[0]->type, *out = &n->out[0]->type;
    if (!type_has_rank(in) || !type_has_rank(out) || n->in_count < 2) return;
    Dim stated = dim_of(1);
    bool is_open = false;
    for (int axis = 0; axis < out->rank; axis++) {
        bool is_rest = dim_is(type_item(&n->in[1]->type, axis), -1);
        if (!is_rest) stated = dim_mul(cx, stated, out->dims[axis]);
        is_open |= is_rest;
    }
    demand(reader, (Constraint){is_open ? MUST_BE_MULTIPLE : MUST_EQUAL, type_count(cx, in), stated});
}

static void read_node(Reader *reader, const Node *n) {
    if (!n->op || !n->in_count || !n->in[0]) return;
    const Type *first = &n->in[0]->type;
    if (NODE_IS_ANY(n, ONNX_Gather, ONNX_GatherElements, ONNX_GatherND)) read_indices(reader, n);
    if (node_is(n, ONNX_Reshape)) read_reshape(reader, n);
    if (node_is(n, ONNX_MatMul) && n->in[1]->type.rank > 1)
        demand(reader, (Constraint){MUST_EQUAL, size_at(first, -1), size_at(&n->in[1]->type, -2)});
    bool joins = node_is(n, ONNX_Concat);
    if (!joins && !(node_has_flag(n, OP_ELEMENTWISE) && n->opset >= 7)) return;
    int64_t joined = joins ? attr_int(n, "axis") : 0;
    for (int i = 1; i < n->in_count; i++)
        for (int axis = -1; n->in[i] && axis >= -first->rank; axis--)
            if (!joins || (axis != joined && axis != joined - first->rank))
                demand(reader, (Constraint){joins ? MUST_EQUAL : MUST_BROADCAST, size_at(first, axis),
                                            size_at(&n->in[i]->type, axis)});
}

Constraints constraints_of(Ctx *cx, const Graph *g) {
    Reader reader = {cx};
    EACH_NODE(n, g) read_node(&reader, n);
    return reader.found;
}

typedef struct {
    Constraints constraints;
    const OpenShapes *shapes;
    Sizes sizes;
} Solver;

/* How far `a` is from what the constraint asks of it. 0 too if that cannot be told from the sizes. */
static double shortfall(const Solver *solver, const Constraint *c) {
    double a = size_in_trial(solver->shapes, solver->sizes, c->a),
           b = size_in_trial(solver->shapes, solver->sizes, c->b);
    if (isnan(a) || isnan(b)) return 0;
    switch (c->kind) {
    case MUST_BROADCAST: return a == 1 || b == 1 ? 0 : b - a;
    case MUST_BE_AT_LEAST: return fmax(0, b - a);
    case MUST_BE_MULTIPLE: return b > 0 && fmod(a, b) != 0 ? b - fmod(a, b) : 0;
    default: return b - a;
    }
}

static int count_unmet(const Solver *solver) {
    int count = 0;
    EACH(c, solver->constraints) count += shortfall(solver, c) != 0;
    return count;
}

/* Sizes are close to linear in each symbol, so the secant method lands on a solution or next to one. */
static bool solve_for(Solver *solver, const Constraint *c, int symbol) {
    enum { STRIDE = 64, MOST_STEPS = 4, NEARBY = 64 };
    int64_t *size = &solver->sizes[symbol];
    for (int step = 0; step < MOST_STEPS && shortfall(solver, c) != 0; step++) {
        Constraint difference = {MUST_EQUAL, c->a, c->b};
        double now = shortfall(solver, &difference);
        *size += STRIDE;
        double slope = (now - shortfall(solver, &difference)) / STRIDE;
        *size -= STRIDE;
        if (slope == 0) return false;
        double next = (double)*size + round(shortfall(solver, c) / slope);
        if (!(next >= 1 && next <= LARGEST_SIZE)) return false;
        *size = (int64_t)next;
    }
    for (int64_t last = *size + NEARBY; *size < last; ++*size)
        if (shortfall(solver, c) == 0) return true;
    return false;
}

/* A batch is the last to change, and a length rather grows than shrinks. */
static bool meet(Solver *solver, const Constraint *c, int held) {
    const OpenShapes *shapes = solver->shapes;
    int unmet = count_unmet(solver);
    for (int round = 0; round < 3; round++)
        for (int i = 0; i < shapes->symbols.count && i < MOST_SYMBOLS_TRIED; i++) {
            const Symbol *symbol = &shapes->symbols.at[i];
            if (i == held || symbol->pinned >= 0 || symbol->is_batch != (round == 2)) continue;
            int64_t before = solver->sizes[i];
            if (solve_for(solver, c, i) && (round > 0 || solver->sizes[i] > before) && count_unmet(solver) < unmet)
                return true;
            solver->sizes[i] = before;
        }
    return false;
}

void constraints_solve(Constraints constraints, const OpenShapes *shapes, Sizes sizes, int held) {
    Solver solver = {constraints, shapes, sizes};
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        EACH(c, constraints) has_changed |= shortfall(&solver, c) != 0 && meet(&solver, c, held);
    }
}
