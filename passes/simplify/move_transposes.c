/* Around a Transpose lies a region of nodes that could work on either side of it:
 *
 *     Conv -> Transpose(p) -> Add -> Relu -> Transpose(p') -> Conv        becomes        Conv -> Add -> Relu -> Conv
 *
 * Each node either stays, or *moves* to before the Transpose. A value needs a Transpose if its producer and its
 * readers do not all choose the same, so the cheapest choice for the whole region is a minimum cut. The source's side
 * moves. Trying each Transpose in turn with its own permutation and with the inverse covers both directions. */

#include <assert.h>

#include "core/base/mincut.h"
#include "passes/rewrite/cost.h"
#include "passes/rewrite/effects.h"
#include "passes/simplify/permuted.h"
#include "passes/simplify/simplify.h"

enum { MOVES = CUT_SOURCE, STAYS = CUT_SINK, EITHER = -1 };

typedef struct {
    int vertex; /* STAYS for a node that cannot move */
    Permutability how;
} Member;

typedef struct {
    Ctx *cx;
    Graph *graph;
    Perm perm, inverse;
    MinCut *cut;
    int64_t cost_now;
    Map members; /* by node */
    Nodes movable;
    Map seen; /* by value */
    Values values;
    Map *tried;  /* by Transpose: the directions in which its region has been tried */
    Map earlier; /* by value: its form before the Transpose */
} Region;

enum { FORWARD = 1, BACKWARD = 2 };

static void mark_tried(Ctx *cx, Map *tried, const Node *transpose, intptr_t direction) {
    void **slot = map_slot_by_address(cx, tried, transpose);
    *slot = (void *)((intptr_t)*slot | direction);
}

static bool transposes_by(const Region *region, const Node *n, const Perm *wanted) {
    Perm perm;
    return perm_of(n, &perm) && n->graph == region->graph && ints_equal(perm_ints(&perm), perm_ints(wanted));
}

static void add_value(Region *region, Value *v) {
    void **seen = map_slot_by_address(region->cx, &region->seen, v);
    if (!*seen) PUSH(region->cx, region->values, v);
    *seen = v;
}

static int64_t transpose_cost(Ctx *cx, const Value *v) { return NODE_COST + 2 * typical_elements(cx, &v->type); }

/* A constant is transposed at no cost. A value of lower rank needs new axes too, and takes no part in the region. */
static void add_input(Region *region, const Member *member, Value *v) {
    if (v->type.data) return;
    if (v->type.rank == region->perm.rank)
        add_value(region, v);
    else
        mincut_tie(region->cut, (int[]){member->vertex, STAYS}, 2, transpose_cost(region->cx, v) + NODE_COST);
}

static const Member *member_of(Region *region, Node *n) {
    static const Member fixed = {STAYS};
    const Member *known = map_get_by_address(&region->members, n);
    if (known) return known;
    bool inside = n->graph == region->graph && n != n->graph->exit;
    Permutability how = inside ? node_permutability(region->cx, n, &region->perm) : PERMUTES_NOT;
    if (how == PERMUTES_NOT) return &fixed;
    Member *member = *map_slot_by_address(region->cx, &region->members, n) = NEW(region->cx, Member, 1);
    *member = (Member){mincut_add_vertex(region->cut), how};
    PUSH(region->cx, region->movable, n);
    for (int i = 0; i < n->in_count; i++)
        if (input_is_permuted(n, i)) add_input(region, member, n->in[i]);
    for (int i = 0; i < n->out_count && how == PERMUTES_THROUGH; i++) add_value(region, n->out[i]);
    return member;
}

/* Another Transpose takes the permutation into its own at no cost, so either side will do for it. */
static int producer_side(Region *region, const Value *v) {
    Node *n = v->producer;
    if (!n || n->graph != region->graph) return STAYS;
    if (transposes_by(region, n, &region->perm)) {
        mark_tried(region->cx, region->tried, n, FORWARD);
        return MOVES;
    }
    if (perm_of(n, &(Perm){0})) return EITHER;
    bool passes_on = node_permutability(region->cx, n, &region->perm) == PERMUTES_THROUGH;
    return passes_on ? member_of(region, n)->vertex : STAYS;
}

static int reader_side(Region *region, const Use *use) {
    Node *n = use->node;
    if (transposes_by(region, n, &region->inverse)) {
        mark_tried(region->cx, region->tried, n, BACKWARD);
        return MOVES;
    }
    if (n->graph == region->graph && perm_of(n, &(Perm){0})) return EITHER;
    return n->op && input_is_permuted(n, use->index) ? member_of(region, n)->vertex : STAYS;
}

/* Charges the cut one Transpose if the value's producer and readers end up on different sides. */
static void tie_value(Region *region, const Value *v) {
    VEC(int) sides = {0};
    int side = producer_side(region, v);
    if (side != EITHER) PUSH(region->cx, sides, side);
    if (v->kept) PUSH(region->cx, sides, STAYS);
    EACH_USE(use, v) {
        side = reader_side(region, use);
        if (side != EITHER) PUSH(region->cx, sides, side);
    }
    int moving = 0;
    EACH(each, sides) moving += *each == MOVES;
    int64_t cost = transpose_cost(region->cx, v);
    if (moving > 0 && moving < sides.count) region->cost_now += cost;
    mincut_tie(region->cut, sides.at, sides.count, cost);
}

static bool moves(const Region *region, const Node *n) {
    const Member *member = map_get_by_address(&region->members, n);
    return member && mincut_with_source(region->cut, member->vertex);
}

static Value *with_leading_axes(Builder *b, Value *v, int rank) {
    int64_t axes[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) axes[axis] = axis;
    if (!type_has_rank(&v->type)) fail(b->cx, E_UNSUPPORTED, "a value of unknown rank cannot be transposed");
    return !ok(b->cx) || v->type.rank >= rank
               ? v
               : BUILD(b, ONNX_Unsqueeze, v, build_ints(b, (Ints){axes, rank - v->type.rank}));
}

/* The `x` for which `v` is Transpose(x, perm). */
static Value *earlier_form(Region *region, Builder *b, Value *v) {
    Value *known = map_get_by_address(&region->earlier, v);
    if (known) return known;
    Perm own, back = region->inverse;
    Value *from = v;
    if (perm_of(v->producer, &own) && own.rank == back.rank) {
        back = perm_then(&own, &back);
        from = v->producer->in[0];
    }
    Value *made = build_transpose(b, with_leading_axes(b, from, back.rank), perm_ints(&back));
    return *map_slot_by_address(region->cx, &region->earlier, v) = made;
}

/* Gives the readers that stay what they read before. */
static void serve_readers(Region *region, Rewrite *rw, Value *v, Value *moved) {
    bool still_read = v->kept;
    *map_slot_by_address(region->cx, &region->earlier, v) = moved;
    EACH_USE(use, v) {
        Perm theirs;
        if (use->node->graph == region->graph && perm_of(use->node, &theirs)) {
            Perm both = perm_then(&region->perm, &theirs);
            rewrite_replace(rw, use->node->out[0], build_transpose(&rw->b, moved, perm_ints(&both)));
        } else {
            still_read |= !moves(region, use->node) || !input_is_permuted(use->node, use->index);
        }
    }
    if (still_read) rewrite_replace(rw, v, build_transpose(&rw->b, moved, perm_ints(&region->perm)));
}

static void move_node(Region *region, Rewrite *rw, Node *n) {
    rw->b.before = n;
    Values inputs = {0};
    for (int i = 0; i < n->in_count; i++)
        PUSH(region->cx, inputs, input_is_permuted(n, i) ? earlier_form(region, &rw->b, n->in[i]) : n->in[i]);
    const Member *member = map_get_by_address(&region->members, n);
    if (member->how == PERMUTES_WEIGHTS) {
        assert(inputs.count > 0);
        rw->b.before = value_sole_user(n->out[0]);
        rewrite_replace(rw, rw->b.before->out[0], build_dense_permuted(&rw->b, n, &region->perm, inputs.at[0]));
        return;
    }
    const Node *moved = build_permuted(&rw->b, n, &region->perm, inputs);
    for (int i = 0; i < n->out_count && moved; i++) {
        if (member->how == PERMUTES_AWAY)
            rewrite_replace(rw, n->out[i], moved->out[i]);
        else
            serve_readers(region, rw, n->out[i], moved->out[i]);
    }
}

static void apply_cut(PassRun *run, Region *region, Node *transpose) {
    Rewrite rw = rewrite_at(run, run->pass, transpose);
    nodes_sort(region->movable);
    EACH(n, region->movable)
        if (ok(run->cx) && moves(region, *n)) move_node(region, &rw, *n);
    Effects effects = ok(run->cx) ? rewrite_effects(&rw) : (Effects){0};
    if (effects.made.count + effects.identities > effects.dead.count)
        rewrite_abandon(&rw);
    else
        rewrite_commit_if_cheaper(&rw);
}

static void try_region(PassRun *run, Map *tried, Node *transpose, intptr_t direction) {
    Perm perm;
    if (transpose->erased || (intptr_t)map_get_by_address(tried, transpose) & direction) return;
    if (!perm_of(transpose, &perm) || perm_is_identity(&perm) || !rule_may_fire(run, run->pass, transpose)) return;
    if (direction == BACKWARD) perm = perm_inverse(&perm);
    Region region = {run->cx, transpose->graph, perm, perm_inverse(&perm), mincut_new(run->cx), .tried = tried};
    add_value(&region, direction == FORWARD ? transpose->out[0] : transpose->in[0]);
    for (int i = 0; i < region.values.count; i++) tie_value(&region, region.values.at[i]);
    if (region.movable.count && mincut_solve(region.cut) < region.cost_now) apply_cut(run, &region, transpose);
}

bool move_transposes(PassRun *run, Graph *g) {
    Map tried = {0};
    EACH_NODE(n, g) {
        if (!node_is(n, ONNX_Transpose)) continue;
        try_region(run, &tried, n, FORWARD);
        try_region(run, &tried, n, BACKWARD);
        if (!in_time(run->cx)) return false;
    }
    return true;
}
