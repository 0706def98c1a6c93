/* Choosing boxes, and cutting them out of images. */
#include <math.h>

#include "core/formats/tensorflow/ops.h"

static Value *real(Builder *b, double value) { return build_scalar(b, DT_FLOAT, value); }

/* The operands of NonMaxSuppressionV5, and what is worked out from them before the first box is chosen. */
typedef struct {
    Value *lows, *highs, *areas; /* [boxes, 2], [boxes, 2] and [boxes] */
    Value *least_score, *most_overlap, *decay;
} Candidates;

static Value *area_between(Builder *b, Value *lows, Value *highs) {
    return reduce_axes(b, "ReduceProd", BUILD(b, "Relu", BUILD(b, "Sub", highs, lows)), INTS(1), false);
}

/* The intersection over the union, of one box with each. */
static Value *overlaps_with(Builder *b, const Candidates *all, Value *box) {
    Value *shared = area_between(b, BUILD(b, "Max", all->lows, pick_along(b, all->lows, 0, box)),
                                 BUILD(b, "Min", all->highs, pick_along(b, all->highs, 0, box)));
    Value *joined = BUILD(b, "Sub", BUILD(b, "Add", all->areas, pick_along(b, all->areas, 0, box)), shared);
    return BUILD(b, "Where", BUILD(b, "Greater", shared, real(b, 0)), BUILD(b, "Div", shared, joined), real(b, 0));
}

static Value *any_above(Builder *b, Value *scores, Value *least) {
    Value *above = build_cast(b, BUILD(b, "Greater", scores, least), DT_INT32);
    return build_cast(b, reduce_axes(b, "ReduceSum", above, NO_INTS, false), DT_BOOL);
}

/* One trip takes the box of the highest priority, and lowers the scores of those that it overlaps. A priority is the
 * least that a score has been, as a negative one rises, or -infinity once the box is out. */
static Graph *choosing_body(SourceOp *op, const Candidates *all) {
    Builder *b = op->b;
    Graph *body = import_open_body(op->import, "choose");
    import_input(op->import, NULL, DT_INT64, NO_INTS, NULL);
    import_input(op->import, NULL, DT_BOOL, NO_INTS, NULL);
    Value *scores = import_input(op->import, NULL, DT_FLOAT, INTS(-1), NULL);
    Value *priorities = import_input(op->import, NULL, DT_FLOAT, INTS(-1), NULL);
    Value *best = build(b, "ArgMax", VALUES(priorities), ATTRS(int_attr("keepdims", 0)));
    Value *score = pick_along(b, scores, 0, best), *overlaps = overlaps_with(b, all, best);
    scores = BUILD(b, "Mul", scores, BUILD(b, "Exp", BUILD(b, "Mul", BUILD(b, "Mul", all->decay, overlaps), overlaps)));
    Value *out = BUILD(b, "Or", BUILD(b, "Equal", tf_count_to(b, tf_extent(b, all->areas, 0)), best),
                       BUILD(b, "Greater", overlaps, all->most_overlap));
    priorities = BUILD(b, "Where", out, real(b, -INFINITY), BUILD(b, "Min", priorities, scores));
    import_close_graph(op->import, body,
                       VALUES(any_above(b, priorities, all->least_score), scores, priorities, best, score));
    return body;
}

/* Fills `lists` with the chosen boxes and their scores. A sigma of 0 suppresses by the overlap instead. */
static void suppress_softly(SourceOp *op, Value *lists[2]) {
    Builder *b = op->b;
    Graph *outer = b->graph;
    Value **in = op->in.at, *boxes = build_cast(b, in[0], DT_FLOAT), *scores = build_cast(b, in[1], DT_FLOAT);
    Value *corner = slice_axis(b, boxes, 1, 0, 2), *opposite = slice_axis(b, boxes, 1, 2, 4);
    Value *sigma = build_cast(b, in[5], DT_FLOAT), *soft = BUILD(b, "Greater", sigma, real(b, 0));
    Candidates all = {BUILD(b, "Min", corner, opposite), BUILD(b, "Max", corner, opposite)};
    all.areas = area_between(b, all.lows, all.highs);
    all.least_score = build_cast(b, in[4], DT_FLOAT);
    all.most_overlap = BUILD(b, "Where", soft, real(b, INFINITY), build_cast(b, in[3], DT_FLOAT));
    all.decay = BUILD(b, "Where", soft, BUILD(b, "Div", real(b, -0.5), sigma), real(b, 0));
    Value *eligible = BUILD(b, "Greater", scores, all.least_score);
    Values operands = VALUES(tf_indices(b, in[2]), any_above(b, scores, all.least_score),
                             BUILD(b, "Where", eligible, scores, real(b, 0)),
                             BUILD(b, "Where", eligible, scores, real(b, -INFINITY)));
    Graph *body = choosing_body(op, &all);
    b->graph = outer;
    const Node *loop = build_node(b, "Loop", operands, ATTRS(graph_attr("body", body)), 4);
    if (!loop) return;
    lists[0] = loop->out[2];
    lists[1] = build_cast(b, loop->out[3], in[1]->type.dtype);
}

static bool is_zero(const Value *v) {
    double value;
    return v->type.data && tensor_is_uniform(v->type.data, &value) && value == 0;
}

/* `variant` is the version: 4 adds the count, and 5 the scores. */
static void non_max_suppression(SourceOp *op) {
    Builder *b = op->b;
    Value **in = op->in.at, *most = tf_index_list(b, in[2]), *lists[2] = {0};
    int version = op->mapping->variant;
    if (version == 5 && !is_zero(in[5])) {
        suppress_softly(op, lists);
    } else {
        Value *boxes = with_axes(b, build_cast(b, in[0], DT_FLOAT), INTS(0));
        Value *scores = with_axes(b, build_cast(b, in[1], DT_FLOAT), INTS(0, 1));
        Value *rows = BUILD(b, "NonMaxSuppression", boxes, scores, most, build_cast(b, in[3], DT_FLOAT),
                            version > 2 ? build_cast(b, in[4], DT_FLOAT) : NULL);
        lists[0] = pick_along(b, rows, 1, build_int(b, 2));
        lists[1] = version == 5 ? pick_along(b, in[1], 0, lists[0]) : NULL;
    }
    Value *count = tf_size(b, lists[0], 0);
    lists[0] = build_cast(b, lists[0], DT_INT32);
    Value *pads = take_int(op, "pad_to_max_output_size", 0)
                      ? build_concat(b, VALUES(build_ints(b, INTS(0)), BUILD(b, "Sub", most, count)), 0)
                      : NULL;
    for (int i = 0; i < COUNT_OF(lists) && lists[i]; i++) give(op, pads ? BUILD(b, "Pad", lists[i], pads) : lists[i]);
    if (version >= 4) give(op, build_cast(b, build_reshape(b, count, NO_INTS), DT_INT32));
}

/* Where the crops read along one axis of the image, each of a shape that broadcasts to [boxes, height, width]. */
typedef struct {
    Value *inside, *before, *after, *fraction;
} Samples;

/* A crop's first and last samples lie on the box's edges, and a single one in its middle. */
static Samples samples_along(SourceOp *op, int axis, bool nearest) {
    Builder *b = op->b;
    Value *boxes = op->in.at[1], *count = tf_indices(b, pick_along(b, op->in.at[3], 0, build_int(b, axis)));
    Value *last = build_cast(b, BUILD(b, "Sub", tf_extent(b, op->in.at[0], 1 + axis), build_int(b, 1)), DT_FLOAT);
    Value *begin = slice_axis(b, boxes, 1, axis, axis + 1), *end = slice_axis(b, boxes, 1, axis + 2, axis + 3);
    Value *steps = build_cast(b, BUILD(b, "Max", BUILD(b, "Sub", count, build_int(b, 1)), build_int(b, 1)), DT_FLOAT);
    Value *step = BUILD(b, "Div", BUILD(b, "Mul", BUILD(b, "Sub", end, begin), last), steps);
    Value *middle = BUILD(b, "Mul", BUILD(b, "Add", begin, end), real(b, 0.5));
    begin = BUILD(b, "Where", BUILD(b, "Greater", count, build_int(b, 1)), begin, middle);
    Value *at = BUILD(b, "Add", BUILD(b, "Mul", begin, last),
                      BUILD(b, "Mul", build_cast(b, tf_count_to(b, count), DT_FLOAT), step));
    at = with_axes(b, at, INTS(2 - axis));
    Value *inside = BUILD(b, "And", BUILD(b, "GreaterOrEqual", at, real(b, 0)), BUILD(b, "LessOrEqual", at, last));
    at = BUILD(b, "Where", inside, at, real(b, 0));
    if (nearest) return (Samples){inside, tf_indices(b, BUILD(b, "Add", at, real(b, 0.5)))};
    Value *before = BUILD(b, "Floor", at);
    return (Samples){inside, tf_indices(b, before), tf_indices(b, BUILD(b, "Ceil", at)),
                     with_axes(b, BUILD(b, "Sub", at, before), INTS(3))};
}

static Value *between(Builder *b, Value *from, Value *to, Value *fraction) {
    return BUILD(b, "Add", from, BUILD(b, "Mul", BUILD(b, "Sub", to, from), fraction));
}

/* The crops as they would be if each sample lay on the row `y` of its image. */
static Value *crops_at_row(SourceOp *op, Value *pixels, Value *y, const Samples *x) {
    Builder *b = op->b;
    Value *images = op->in.at[0], *image = with_axes(b, tf_indices(b, op->in.at[2]), INTS(1, 2));
    Value *row = BUILD(b, "Add", BUILD(b, "Mul", image, tf_extent(b, images, 1)), y);
    Value *start = BUILD(b, "Mul", row, tf_extent(b, images, 2));
    Value *left = build_cast(b, pick_along(b, pixels, 0, BUILD(b, "Add", start, x->before)), DT_FLOAT);
    if (!x->after) return left;
    Value *right = build_cast(b, pick_along(b, pixels, 0, BUILD(b, "Add", start, x->after)), DT_FLOAT);
    return between(b, left, right, x->fraction);
}

/* RoiAlign and GridSample treat the image's border otherwise, so the pixels are gathered. */
static void crop_and_resize(SourceOp *op) {
    Builder *b = op->b;
    bool nearest = take_choice(op, "method", "bilinear nearest");
    Samples y = samples_along(op, 0, nearest), x = samples_along(op, 1, nearest);
    Value *pixels = build(b, "Flatten", VALUES(op->in.at[0]), ATTRS(int_attr("axis", 3)));
    Value *crops = crops_at_row(op, pixels, y.before, &x);
    if (!nearest) crops = between(b, crops, crops_at_row(op, pixels, y.after, &x), y.fraction);
    Value *inside = with_axes(b, BUILD(b, "And", y.inside, x.inside), INTS(3));
    give(op, BUILD(b, "Where", inside, crops, real(b, take_float(op, "extrapolation_value", 0))));
}

const Mapping tf_box_ops[] = {
    {"NonMaxSuppressionV2", non_max_suppression, "NonMaxSuppression", 4, .variant = 2},
    {"NonMaxSuppressionV3", non_max_suppression, "NonMaxSuppression", 5, .variant = 3},
    {"NonMaxSuppressionV4", non_max_suppression, "NonMaxSuppression", 5, .variant = 4},
    {"NonMaxSuppressionV5", non_max_suppression, "NonMaxSuppression, or a Loop if it is soft", 6, .variant = 5},
    {"CropAndResize", crop_and_resize, "Gather and arithmetic", 4},
    {0},
};
