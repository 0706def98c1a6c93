/* `x[:, 2:6] = y` is exported as a ScatterND that lists every element's index. Streaming models keep their state so.
 * A reader of another part need not wait for it, and updates that cover the whole axis are a Concat. */
#include "core/ops/tensor/common.h"
#include "passes/shape/ramp.h"
#include "passes/shape/shape.h"
#include "passes/shape/view.h"

enum { MOST_SLABS = 32 };

/* Everything whose index along one axis is in a range. */
typedef struct {
    int axis;
    int64_t first, count;
} Slab;

typedef struct {
    Slab slab;
    const Node *node;
} Update;

/* Whether the tuples, of `depth` indices each, are just those of the slab, in order. */
static bool lists_slab(const Tensor *indices, const Type *data, int depth, Slab slab) {
    for (int64_t tuple = 0, tuples = tensor_count(indices) / depth; tuple < tuples; tuple++) {
        int64_t rest = tuple;
        for (int axis = depth - 1; axis >= 0; axis--) {
            int64_t size = axis == slab.axis ? slab.count : data->dims[axis].number;
            if (tensor_int(indices, tuple * depth + axis) != rest % size + (axis == slab.axis ? slab.first : 0))
                return false;
            rest /= size;
        }
        if (rest) return false;
    }
    return true;
}

static bool slab_of_constant(const Tensor *indices, const Type *data, Slab *slab) {
    if (indices->rank == 0 || tensor_count(indices) == 0 || indices->dims[indices->rank - 1] > data->rank) return false;
    int depth = (int)indices->dims[indices->rank - 1];
    int64_t last = tensor_count(indices) - depth;
    double tuples = 1;
    *slab = (Slab){0, 0, data->dims[0].number};
    for (int axis = 0; axis < depth; axis++) {
        int64_t size = data->dims[axis].number, low = tensor_int(indices, axis),
                high = tensor_int(indices, last + axis);
        if (!dim_is_number(data->dims[axis]) || low < 0 || high < low || high >= size) return false;
        if (high - low + 1 < size) *slab = (Slab){axis, low, high - low + 1};
        tuples *= (double)(high - low + 1);
    }
    return tuples * depth == (double)tensor_count(indices) && lists_slab(indices, data, depth, *slab);
}

/* The number of grids that `indices` joins, if each counts along its own axis; else 0. */
static int counting_grids(Ctx *cx, const Value *indices, const Type *data, Ramp grids[MAX_RANK]) {
    int depth = ramps_of_tuples(cx, indices, grids);
    if (depth != indices->type.rank - 1 || depth > data->rank) return 0;
    for (int axis = 0; axis < depth; axis++)
        for (int along = 0; along < depth; along++)
            if (!dim_is(indices->type.dims[along], 1) && !dim_is(grids[axis].strides[along], along == axis)) return 0;
    return depth;
}

/* The tuples may be computed, by stacking a Range for each axis. All but one must then cover the whole of theirs. */
static bool slab_of_grids(Ctx *cx, const Value *indices, const Type *data, Slab *slab) {
    Ramp grids[MAX_RANK];
    int depth = counting_grids(cx, indices, data, grids), partial_axes = 0;
    for (int axis = 0; axis < depth; axis++) {
        Dim first = grids[axis].offset, count = indices->type.dims[axis], size = data->dims[axis];
        if (dim_is(first, 0) && dim_same(count, size)) continue;
        *slab = (Slab){axis, first.number, count.number};
        if (first.poly || count.poly || size.poly || slab->first < 0 || slab->count > size.number - slab->first)
            return false;
        partial_axes++;
    }
    return partial_axes == 1;
}

static bool overwrites(const Node *n) {
    return node_is(n, ONNX_ScatterND) && (!attr_of(n, "reduction") || same(attr_string(n, "reduction"), "none"));
}

/* As `mask[:, :, :, :length] = ...` does, where the length is that of the mask. */
static bool overwrites_all(Ctx *cx, const Node *n) {
    Ramp grids[MAX_RANK];
    const Type *data = &n->in[0]->type;
    int depth = overwrites(n) ? counting_grids(cx, n->in[1], data, grids) : 0;
    for (int axis = 0; axis < depth; axis++)
        if (!dim_is(grids[axis].offset, 0) || !dim_same(n->in[1]->type.dims[axis], data->dims[axis])) return false;
    return depth > 0 && type_same_shape(&n->in[2]->type, data);
}

static bool written_slab(Ctx *cx, const Node *n, Slab *slab) {
    if (!overwrites(n)) return false;
    const Value *indices = n->in[1];
    const Type *data = &n->in[0]->type;
    return indices->type.data ? slab_of_constant(indices->type.data, data, slab)
                              : slab_of_grids(cx, indices, data, slab);
}

static bool read_slab(Ctx *cx, const Node *n, int axis, Slab *slab) {
    const Type *data = &n->in[0]->type;
    if (node_is(n, ONNX_Gather)) {
        Dim index = type_length(&n->in[1]->type) == 1 ? type_item(&n->in[1]->type, 0) : dim_unknown();
        *slab = (Slab){axis, index.number, 1};
        return dim_is_number(index) && index.number >= 0 && node_axis_in(n, data) == axis;
    }
    SliceRange ranges[MAX_RANK];
    Arena mark = temp_mark(cx);
    bool known = slice_ranges(cx, operand_types(cx, n), ranges);
    temp_release(cx, mark);
    forgive(cx);
    if (!known) return false;
    *slab = (Slab){axis, ranges[axis].first.number, ranges[axis].count.number};
    return ranges[axis].step == 1 && dim_is_number(ranges[axis].first) && dim_is_number(ranges[axis].count);
}

static bool overlap(Slab a, Slab b) { return a.first - b.first < b.count && b.first - a.first < a.count; }

static void read_past_updates(PassRun *run, Node *reader) {
    Value *data = reader->in[0];
    Slab written, read;
    for (int passed = 0; passed < MOST_SLABS && written_slab(run->cx, data->producer, &written) &&
                         read_slab(run->cx, reader, written.axis, &read) && !overlap(written, read);
         passed++)
        data = data->producer->in[0];
    if (data == reader->in[0]) return;
    Rewrite rw = rewrite_at(run, run->pass, reader);
    replace_if_it_saves(&rw, reader->out[0], build_with_input(&rw.b, reader, 0, data), 0);
}

/* The updates that end at `last`, sorted by their place; none unless they share out one axis between them. */
static int covering_updates(Ctx *cx, const Node *last, Update updates[]) {
    int count = 0;
    int64_t covered = 0;
    Slab slab;
    for (const Node *n = last; count < MOST_SLABS && written_slab(cx, n, &slab); n = n->in[0]->producer) {
        int place = count++;
        for (int i = 0; i < place; i++)
            if (updates[i].slab.axis != slab.axis || overlap(updates[i].slab, slab)) return 0;
        for (; place && updates[place - 1].slab.first > slab.first; place--) updates[place] = updates[place - 1];
        updates[place] = (Update){slab, n};
        covered += slab.count;
        if (dim_is(last->in[0]->type.dims[slab.axis], covered)) return count;
    }
    return 0;
}

static void join_updates(PassRun *run, Node *last) {
    Update updates[MOST_SLABS];
    Value *parts[MOST_SLABS];
    int count = covering_updates(run->cx, last, updates), built = 0;
    if (!count) return;
    Rewrite rw = rewrite_at(run, run->pass, last);
    for (; built < count; built++) {
        Type part = last->in[0]->type;
        part.dims[updates->slab.axis] = dim_of(updates[built].slab.count);
        parts[built] = build_view(&rw, updates[built].node->in[2], &part, dim_of(1));
        if (!parts[built]) break;
    }
    Value *whole = built == count ? build_concat(&rw.b, (Values){parts, count}, updates->slab.axis) : NULL;
    replace_if_it_saves(&rw, last->out[0], whole, 0);
}

bool resolve_slab_updates(PassRun *run, Graph *g) {
    EACH_NODE(n, g) {
        if (!ok(run->cx)) break;
        if (node_is(n, ONNX_Slice) || node_is(n, ONNX_Gather)) read_past_updates(run, n);
        if (overwrites_all(run->cx, n) && value_is_needed(n->out[0]))
            rewrite_value(run, run->pass, n->out[0], n->in[2]);
        else if (node_is(n, ONNX_ScatterND))
            join_updates(run, n);
    }
    return ok(run->cx);
}
