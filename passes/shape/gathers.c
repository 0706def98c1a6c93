/* Nodes that only move the elements of one tensor about, in blocks, are one Gather with constant indices: a channel
 * shuffle, a roll, a cut into windows, a repeat of heads. The indices come from running those nodes on a stand-in that
 * has one element for each block. The axes before and after those that move may have any size.
 *
 *     [batch, 56, 56, 96]      lead = batch, block = 96      stand-in [1, 56, 56, 1] */
#include "core/ops/strided.h"
#include "core/ops/tensor/common.h"
#include "core/types/poly.h"
#include "passes/rewrite/cost.h"
#include "passes/shape/shape.h"
#include "passes/shape/view.h"

enum {
    LARGEST_REGION = 16,
    MOST_SIBLINGS = 8,
    MOST_INDICES = 1 << 13,
    /* Runtimes gather block by block, which is slow for short blocks unless there are few. */
    SHORTEST_BLOCK = 16,
    MOST_SHORT_BLOCKS = 1024,
};

typedef struct {
    Ctx *cx;
    Node *nodes[LARGEST_REGION]; /* the last first */
    int count;
    Value *source;
    int begin, end; /* the axes of the source that move */
    Dim lead, block;
} Region;

/* The axes from `free_begin` up to `free_end` hold no part of the lead or the block. */
typedef struct {
    Tensor shape;
    int free_begin, free_end;
} StandIn;

/* They come first, and only a variadic operand makes several. */
static int data_inputs(const Node *n) { return op_operands(n->op)->arity == VARIADIC ? n->in_count : 1; }

/* The sizes that a view or an Expand is given need not be constant, since its result's type has them. */
static bool is_mover(const Node *n) {
    if (node_is_view(n)) return true;
    if (!node_has_trait(n, TRAIT_MOVES_ALONG_AXES) || data_inputs(n) > LARGEST_REGION) return false;
    for (int i = data_inputs(n); i < n->in_count; i++)
        if (n->in[i] && !n->in[i]->type.data && input_role(n, i) != OPERAND_SIZE) return false;
    return true;
}

/* Takes as much of `*rest` out of `*size` as it holds. */
static bool take_out(Ctx *cx, Dim *size, Dim *rest) {
    Dim fewer = dim_exact_quotient(cx, *rest, *size);
    *size = dim_is_unknown(fewer) ? dim_exact_quotient(cx, *size, *rest) : dim_of(1);
    *rest = dim_is_unknown(fewer) ? dim_of(1) : fewer;
    return !dim_is_unknown(*size);
}

static bool stand_in_for(const Region *region, const Value *v, StandIn *stand_in) {
    Type t = v->type;
    Dim lead = region->lead, block = region->block;
    *stand_in = (StandIn){{KIND_TENSOR, DT_INT32, t.rank}, 0, t.rank};
    while (!dim_is(lead, 1))
        if (stand_in->free_begin >= t.rank || !take_out(region->cx, &t.dims[stand_in->free_begin++], &lead))
            return false;
    while (!dim_is(block, 1))
        if (stand_in->free_end <= 0 || !take_out(region->cx, &t.dims[--stand_in->free_end], &block)) return false;
    for (int axis = 0; axis < t.rank; axis++) stand_in->shape.dims[axis] = t.dims[axis].number;
    return type_length(&t) > 0 && type_length(&t) <= MOST_INDICES;
}

static bool moves_axis(Ctx *cx, const Node *n, int axis) {
    const Type *from = &n->in[0]->type, *to = &n->out[0]->type;
    if (node_is(n, ONNX_Transpose)) return transpose_perm(cx, n, from->rank).at[axis] != axis;
    if (node_is(n, ONNX_Expand)) return from->rank != to->rank || !dim_same(from->dims[axis], to->dims[axis]);
    if (!node_is(n, ONNX_Slice)) return node_axis_in(n, from) == axis;
    SliceRange ranges[MAX_RANK];
    return !slice_ranges(cx, operand_types(cx, n), ranges) || ranges[axis].step != 1 ||
           !dim_same(ranges[axis].count, from->dims[axis]);
}

static bool moves_whole_blocks(const Region *region, const Node *n) {
    StandIn in, out;
    for (int i = 0; i < n->out_count; i++)
        if (!stand_in_for(region, n->out[i], &out)) return false;
    for (int i = 0; i < data_inputs(n) && !node_is_view(n); i++) {
        if (!stand_in_for(region, n->in[i], &in)) return false;
        int free_end = in.free_end + node_is(n, ONNX_Concat); /* joining puts whole blocks side by side */
        for (int axis = 0; axis < in.shape.rank; axis++)
            if ((axis < in.free_begin || axis >= free_end) && moves_axis(region->cx, n, axis)) return false;
    }
    return true;
}

/* Finds the fewest axes of the source that hold all the movement. */
static bool find_moving_axes(Region *region) {
    const Type *source = &region->source->type;
    for (int width = 1; width <= source->rank; width++)
        for (region->begin = 0; (region->end = region->begin + width) <= source->rank; region->begin++) {
            region->lead = type_span(region->cx, source, 0, region->begin);
            region->block = type_span(region->cx, source, region->end, source->rank);
            bool fits = dim_is_number(type_span(region->cx, source, region->begin, region->end));
            for (int i = region->count - 1; i >= 0 && fits; i--) fits = moves_whole_blocks(region, region->nodes[i]);
            if (fits) return true;
        }
    return false;
}

static Tensor *new_stand_in(const Region *region, Map *tensors, const Value *v) {
    StandIn stand_in;
    stand_in_for(region, v, &stand_in);
    Tensor *t = TEMP(region->cx, Tensor, 1);
    *t = stand_in.shape;
    t->data = TEMP(region->cx, int32_t, tensor_count(t));
    return *map_slot_by_address(region->cx, tensors, v) = t;
}

static bool run_on_stand_ins(const Region *region, Map *tensors, const Node *n) {
    Ctx *cx = region->cx;
    Tensor *in = TEMP(cx, Tensor, n->in_count), *out = TEMP(cx, Tensor, n->out_count);
    for (int i = 0; i < n->in_count; i++) {
        const Tensor *t = i < data_inputs(n) ? map_get_by_address(tensors, n->in[i]) : NULL;
        if (!t && n->in[i]) t = n->in[i]->type.data;
        if (t) in[i] = *t;
    }
    if (node_is(n, ONNX_Expand)) {
        tensor_copy_broadcast(new_stand_in(region, tensors, n->out[0]), in);
        return true;
    }
    if (node_is_view(n)) *out = *in;
    bool done = node_is_view(n) || op_run(cx, n, in, out);
    for (int i = 0; i < n->out_count; i++) {
        Tensor *t = new_stand_in(region, tensors, n->out[i]);
        done &= tensor_present(&out[i]) && tensor_count(t) == tensor_count(&out[i]);
        if (done) memcpy(t->data, out[i].data, tensor_bytes(t));
        tensor_release(&out[i]);
    }
    return done;
}

static const Tensor *trace_indices(const Region *region) {
    Map tensors = {0};
    Tensor *places = new_stand_in(region, &tensors, region->source);
    for (int32_t i = 0; i < tensor_count(places); i++) ((int32_t *)places->data)[i] = i;
    for (int i = region->count - 1; i >= 0; i--)
        if (!run_on_stand_ins(region, &tensors, region->nodes[i])) return NULL;
    return map_get_by_address(&tensors, region->nodes[0]->out[0]);
}

/* Indices in the shape of the result's own middle axes spare a view. Returns their rank, or -1. */
static int middle_rank(const Region *region) {
    const Type *from = &region->source->type, *to = &region->nodes[0]->out[0]->type;
    int rank = to->rank - region->begin - (from->rank - region->end);
    for (int axis = 0; axis < from->rank && rank >= 0; axis++) {
        bool moves = axis >= region->begin && axis < region->end;
        if (!moves && !dim_same(from->dims[axis], to->dims[axis < region->begin ? axis : axis - from->rank + to->rank]))
            return -1;
    }
    return rank;
}

static Value *build_gather(Rewrite *rw, const Region *region, const Tensor *traced) {
    const Node *last = region->nodes[0];
    const Type *from = &region->source->type;
    Type joined = *from;
    joined.rank -= region->end - region->begin - 1;
    joined.dims[region->begin] = type_span(region->cx, from, region->begin, region->end);
    memcpy(joined.dims + region->begin + 1, from->dims + region->end, (from->rank - region->end) * sizeof(Dim));
    Dim nonzero = dim_of(1);
    for (int i = 0; i < region->count; i++) nonzero = view_nonzero(region->cx, region->nodes[i], nonzero);
    Value *x = build_view(rw, region->source, &joined, nonzero);
    if (!x) return NULL;
    int rank = middle_rank(region);
    Ints dims = rank < 0 ? INTS(tensor_count(traced)) : (Ints){traced->dims + region->begin, rank};
    Value *indices =
        constant_new(region->cx, rw->run->model, tensor_small(region->cx, DT_INT32, dims, traced->data, DT_INT32));
    Value *gathered = build(&rw->b, ONNX_Gather, VALUES(x, indices), ATTRS(int_attr("axis", region->begin)));
    return build_view_like(rw, gathered, last, nonzero);
}

/* Whether the region's own Gathers copy as many blocks as one Gather for all of it would. */
static bool gathers_as_much(const Region *region, const StandIn *result) {
    int64_t copied = 0;
    for (int i = 0; i < region->count; i++) {
        const Node *n = region->nodes[i];
        StandIn from, to;
        if (!node_is(n, ONNX_Gather) || !stand_in_for(region, n->in[0], &from) || !stand_in_for(region, n->out[0], &to))
            continue;
        int after = node_axis_in(n, &n->in[0]->type) + 1;
        copied += tensor_count(&to.shape) / tensor_span(&from.shape, after, from.shape.rank);
    }
    return copied >= tensor_count(&result->shape);
}

static bool is_worth_it(const PassRun *run, const Region *region) {
    StandIn result;
    const Value *last = region->nodes[0]->out[0];
    int nodes = 1 + (region->end - region->begin > 1) + (middle_rank(region) < 0);
    return nodes < region->count && stand_in_for(region, last, &result) &&
           (int64_t)tensor_bytes(&result.shape) <= run->policy->fold_limit &&
           (dim_highest(region->block) >= SHORTEST_BLOCK ||
            typical_elements(region->cx, &last->type) <= MOST_SHORT_BLOCKS || gathers_as_much(region, &result));
}

/* NULL if one Gather will not do, or is not worth it. */
static Value *gather_for(Rewrite *rw, Region *region) {
    Arena mark = temp_mark(region->cx);
    const Tensor *traced = find_moving_axes(region) && is_worth_it(rw->run, region) ? trace_indices(region) : NULL;
    rw->b.before = region->nodes[0];
    Value *gathered = traced ? build_gather(rw, region, traced) : NULL;
    temp_release(region->cx, mark);
    return gathered;
}

static bool replace_region(PassRun *run, Region *region) {
    Rewrite rw = rewrite_at(run, run->pass, region->nodes[0]);
    return replace_if_it_saves(&rw, region->nodes[0]->out[0], gather_for(&rw, region), 1);
}

/* Gathers or Slices that share out a shuffled tensor, as in ShuffleNet, free the shuffle only if all go together. */
static bool replace_siblings(PassRun *run, const Region *region) {
    const Value *shared = region->nodes[0]->in[0];
    if (data_inputs(region->nodes[0]) != 1 || shared->use_count < 2 || shared->use_count > MOST_SIBLINGS) return false;
    Nodes siblings = {0};
    EACH_USE(use, shared) {
        Node *n = use->node;
        if (n->graph != region->nodes[0]->graph || use->index || !(node_is(n, ONNX_Gather) || node_is(n, ONNX_Slice)) ||
            !is_mover(n))
            return false;
        PUSH(run->cx, siblings, n);
    }
    Rewrite rw = rewrite_at(run, run->pass, region->nodes[0]);
    EACH(n, siblings) {
        Region own = *region;
        own.nodes[0] = *n;
        rewrite_replace(&rw, (*n)->out[0], ok(run->cx) ? gather_for(&rw, &own) : NULL);
    }
    if (nodes_saved(&rw) >= 1) return rewrite_commit(&rw);
    rewrite_abandon(&rw);
    return false;
}

/* The values that a region reads from outside itself. */
typedef struct {
    Value *at[LARGEST_REGION * LARGEST_REGION];
    int count;
} Frontier;

static void step_back(Frontier *frontier, const Node *n) {
    int kept = 0;
    for (int i = 0; i < frontier->count; i++)
        if (frontier->at[i]->producer != n) frontier->at[kept++] = frontier->at[i];
    frontier->count = kept;
    for (int i = 0; i < data_inputs(n); i++) {
        bool listed = false;
        EACH(v, *frontier) listed |= *v == n->in[i];
        if (!listed) frontier->at[frontier->count++] = n->in[i];
    }
}

static Node *latest_producer(const Frontier *frontier, const Graph *g) {
    Node *latest = NULL;
    EACH(v, *frontier)
        if ((*v)->producer && (*v)->graph == g && (!latest || (*v)->producer->order > latest->order))
            latest = (*v)->producer;
    return latest;
}

static void gather_into(PassRun *run, Node *last) {
    Region region = {run->cx};
    Frontier frontier = {0};
    Value *sources[LARGEST_REGION]; /* by the count of nodes, less one: the value that alone feeds them, or NULL */
    for (Node *n = last; is_mover(n) && region.count < LARGEST_REGION; n = latest_producer(&frontier, last->graph)) {
        step_back(&frontier, n);
        sources[region.count] = frontier.count == 1 ? frontier.at[0] : NULL;
        region.nodes[region.count++] = n;
    }
    for (; region.count >= 2; region.count--) {
        region.source = sources[region.count - 1];
        if (region.source && (replace_region(run, &region) || replace_siblings(run, &region))) return;
    }
}

bool movements_to_gather(PassRun *run, Graph *g) {
    Nodes movers = {0};
    EACH_NODE(n, g)
        if (n->out_count == 1 && is_mover(n)) PUSH(run->cx, movers, n);
    /* From the end, so that the largest region comes first. */
    for (int i = movers.count - 1; i >= 0 && ok(run->cx); i--)
        if (!movers.at[i]->erased) gather_into(run, movers.at[i]);
    return ok(run->cx);
}
