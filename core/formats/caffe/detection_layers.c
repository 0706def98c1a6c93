/* The layers of the SSD fork. A box is (xmin, ymin, xmax, ymax), as shares of the image. */
#include <assert.h>
#include <math.h>

#include "core/formats/caffe/caffe.h"

enum { CORNERS = 4, LARGEST_BATCH = 256, MOST_RATIOS = 256 };

typedef struct {
    double width, height;
} Extent;

typedef VEC(Extent) Extents;

static Floats distinct_ratios(SourceOp *op) {
    Floats given = take_floats(op, "aspect_ratio");
    VEC(float) ratios = {0};
    bool flips = take_int(op, "flip", 1);
    EACH(ratio, given) {
        bool known = fabsf(*ratio - 1) < 1e-6F;
        EACH(earlier, ratios) known |= fabsf(*ratio - *earlier) < 1e-6F;
        if (!known) PUSH(op->cx, ratios, *ratio);
        if (!known && flips) PUSH(op->cx, ratios, 1 / *ratio);
        if (ratios.count > MOST_RATIOS && !unsupported(op, "more than %d aspect ratios", MOST_RATIOS)) break;
    }
    return (Floats){ratios.at, ratios.count};
}

/* The boxes around one cell. Caffe cuts the sizes down to whole pixels. */
static Extents prior_extents(SourceOp *op) {
    Floats smallest = take_floats(op, "min_size"), largest = take_floats(op, "max_size"), ratios = distinct_ratios(op);
    Extents extents = {0};
    if (!smallest.count || smallest.count > MOST_RATIOS || (largest.count && largest.count != smallest.count))
        fail(op->cx, E_BAD_MODEL, "it needs from 1 to %d 'min_size', and a 'max_size' for all or for none",
             MOST_RATIOS);
    for (int i = 0; i < smallest.count && ok(op->cx); i++) {
        double size = truncf(smallest.at[i]), between = largest.count ? sqrt(size * truncf(largest.at[i])) : 0;
        PUSH(op->cx, extents, (Extent){size, size});
        if (largest.count) PUSH(op->cx, extents, (Extent){between, between});
        EACH(ratio, ratios) PUSH(op->cx, extents, (Extent){size * sqrtf(*ratio), size / sqrtf(*ratio)});
    }
    return extents;
}

static Extent take_extent(SourceOp *op, const char *stem, const char *both, Extent fallback) {
    double width = take_float(op, format(op->cx, "%s_w", stem), take_float(op, both, 0));
    double height = take_float(op, format(op->cx, "%s_h", stem), take_float(op, both, 0));
    return width && height ? (Extent){width, height} : fallback;
}

/* [1, 2, priors * 4]: the boxes, and then their variances. It depends on sizes alone, so it is a constant. */
static void prior_box(SourceOp *op) {
    const Value *map = op->in.at[0], *picture = op->in.at[1];
    int64_t rows = known_size(op, map, 2), columns = known_size(op, map, 3);
    Extent image = take_extent(op, "img", "img_size",
                               (Extent){(double)known_size(op, picture, 3), (double)known_size(op, picture, 2)});
    Extent step = take_extent(op, "step", "step", (Extent){image.width / (double)columns, image.height / (double)rows});
    Extents extents = prior_extents(op);
    Floats variances = take_floats(op, "variance");
    double offset = take_float(op, "offset", 0.5F);
    bool clips = take_int(op, "clip", 0);
    if (variances.count > 1 && variances.count != CORNERS)
        fail(op->cx, E_BAD_MODEL, "it needs one 'variance', or four");
    Tensor priors;
    if (!import_expand(op->import, &priors, DT_FLOAT, INTS(2, rows, columns, extents.count, CORNERS))) return;
    int64_t half = tensor_count(&priors) / 2;
    for (int64_t i = 0; i < half; i++) {
        assert(extents.count > 0 && columns > 0);
        int64_t cell = i / CORNERS / extents.count, row = cell / columns, column = cell % columns;
        const Extent *extent = &extents.at[i / CORNERS % extents.count];
        double side = i % CORNERS < 2 ? -0.5 : 0.5;
        double corner = i % 2 ? (((double)row + offset) * step.height + side * extent->height) / image.height
                              : (((double)column + offset) * step.width + side * extent->width) / image.width;
        ((float *)priors.data)[i] = (float)(clips ? fmin(fmax(corner, 0), 1) : corner);
        ((float *)priors.data)[half + i] = variances.count ? variances.at[i % variances.count] : 0.1F;
    }
    give(op, build_reshape(op->b, import_weight(op->import, format(op->cx, "%s.priors", op->name), &priors),
                           INTS(1, 2, -1)));
}

static Value *number(SourceOp *op, double value) { return build_scalar(op->b, DT_FLOAT, value); }

/* [batch, priors, 4] */
static Value *decode_boxes(SourceOp *op) {
    enum { CORNER, CENTER_SIZE, CORNER_SIZE };
    Builder *b = op->b;
    Value *both = build_reshape(b, slice_axis(b, op->in.at[2], 0, 0, 1), INTS(2, -1, CORNERS));
    Value *priors = slice_axis(b, both, 0, 0, 1), *moves = build_reshape(b, op->in.at[0], INTS(0, -1, CORNERS));
    if (!take_int(op, "variance_encoded_in_target", 0)) moves = BUILD(b, "Mul", moves, slice_axis(b, both, 0, 1, 2));
    int code = take_choice(op, "code_type", "CORNER CENTER_SIZE CORNER_SIZE");
    if (code == CORNER) return BUILD(b, "Add", priors, moves);
    Value *low = slice_axis(b, priors, 2, 0, 2), *high = slice_axis(b, priors, 2, 2, 4),
          *size = BUILD(b, "Sub", high, low);
    if (code == CORNER_SIZE)
        return BUILD(b, "Add", priors, BUILD(b, "Mul", moves, build_concat(b, VALUES(size, size), 2)));
    Value *middle = BUILD(b, "Mul", BUILD(b, "Add", low, high), number(op, 0.5));
    Value *centre = BUILD(b, "Add", BUILD(b, "Mul", slice_axis(b, moves, 2, 0, 2), size), middle);
    Value *reach =
        BUILD(b, "Mul", BUILD(b, "Exp", slice_axis(b, moves, 2, 2, 4)), BUILD(b, "Mul", size, number(op, 0.5)));
    return build_concat(b, VALUES(BUILD(b, "Sub", centre, reach), BUILD(b, "Add", centre, reach)), 2);
}

/* [batch, classes, priors], with minus infinity for the background, and past the `top_k` best of each class. */
static Value *candidate_scores(SourceOp *op) {
    Builder *b = op->b;
    int64_t classes = take_int(op, "num_classes", 0), best = take_int(op, "top_k", -1);
    Value *scores = build_transpose(b, build_reshape(b, op->in.at[1], INTS(0, -1, classes)), INTS(0, 2, 1));
    Value *labels =
        build_reshape(b, BUILD(b, "Range", build_int(b, 0), build_int(b, classes), build_int(b, 1)), INTS(-1, 1));
    scores = BUILD(b, "Where", BUILD(b, "Equal", labels, build_int(b, take_int(op, "background_label_id", 0))),
                   number(op, -INFINITY), scores);
    if (best < 0 || best >= known_size(op, scores, 2)) return scores;
    const Node *top = build_node(b, "TopK", VALUES(scores, build_ints(b, INTS(best))), NO_ATTRS, 2);
    Value *none = BUILD(b, "Expand", number(op, -INFINITY), BUILD(b, "Shape", scores));
    return top ? build(b, "ScatterElements", VALUES(none, top->out[1], top->out[0]), ATTRS(int_attr("axis", 2))) : NULL;
}

static Value *row_count(Builder *b, Value *x) { return build(b, "Shape", VALUES(x), ATTRS(int_attr("end", 1))); }

/* The `most` rows with the best scores, in the order that they had. */
static Value *keep_best(Builder *b, Value *rows, Value *scores, int64_t most) {
    Value *count = BUILD(b, "Min", row_count(b, rows), build_ints(b, INTS(most)));
    const Node *best = build_node(b, "TopK", VALUES(scores, count), NO_ATTRS, 2);
    const Node *ordered =
        best ? build_node(b, "TopK", VALUES(best->out[1], count), ATTRS(int_attr("largest", 0)), 2) : NULL;
    return ordered ? BUILD(b, "Gather", rows, ordered->out[0]) : NULL;
}

/* A row of (image, label, score, box) for each detection, by label and then by score. */
static Value *detect_in_image(SourceOp *op, Value *boxes, Value *scores, int64_t image) {
    Builder *b = op->b;
    boxes = slice_axis(b, boxes, 0, image, image + 1);
    scores = slice_axis(b, scores, 0, image, image + 1);
    Value *picks = BUILD(b, "NonMaxSuppression", boxes, scores, build_ints(b, INTS(known_size(op, scores, 2))),
                         number(op, take_float(op, "nms_threshold", 0.3F)),
                         number(op, take_float(op, "confidence_threshold", dtypes[DT_FLOAT].lowest)));
    Value *score = BUILD(b, "GatherND", scores, picks),
          *origin = BUILD(b, "Add", slice_axis(b, picks, 1, 0, 2), build_ints(b, INTS(image, 0)));
    Value *box = BUILD(b, "GatherND", build_reshape(b, boxes, INTS(-1, CORNERS)), slice_axis(b, picks, 1, 2, 3));
    Value *rows = build_concat(
        b, VALUES(build_cast(b, origin, DT_FLOAT), BUILD(b, "Unsqueeze", score, build_ints(b, INTS(1))), box), 1);
    int64_t most = take_int(op, "keep_top_k", -1);
    return most < 0 ? rows : keep_best(b, rows, score, most);
}

/* [1, 1, detections, 7]. With no detection at all, each image gets a row of its number and -1. */
static void detection_output(SourceOp *op) {
    enum { ROW = 7 };
    Builder *b = op->b;
    take_only(op, "share_location", 1);
    if (take_float(op, "eta", 1) != 1) unsupported(op, "an adaptive threshold ('eta')");
    int64_t batch = known_size(op, op->in.at[0], 0);
    if (batch < 1 || batch > LARGEST_BATCH) unsupported(op, "a batch of none, or of more than %d,", LARGEST_BATCH);
    Value *boxes = decode_boxes(op), *scores = candidate_scores(op);
    Values found = {0};
    for (int64_t image = 0; image < batch && ok(op->cx); image++)
        PUSH(op->cx, found, detect_in_image(op, boxes, scores, image));
    if (!ok(op->cx)) return;
    float *blank = TEMP(op->cx, float, batch *ROW);
    for (int i = 0; i < batch * ROW; i++) blank[i] = i % ROW ? -1 : (float)i / ROW;
    Value *rows = build_concat(b, found, 0),
          *blanks = build_constant(b, tensor_small(op->cx, DT_FLOAT, INTS(batch, ROW), blank, DT_FLOAT));
    Value *skipped = BUILD(b, "Mul", row_count(b, rows), build_ints(b, INTS(batch)));
    rows = build_concat(b, VALUES(rows, BUILD(b, "Slice", blanks, skipped, build_ints(b, INTS(batch)))), 0);
    give(op, build_reshape(b, rows, INTS(1, 1, -1, ROW)));
}

const Mapping caffe_detection_layers[] = {
    {"PriorBox", prior_box, "a constant", 2},
    {"DetectionOutput", detection_output, "TopK, NonMaxSuppression, Gather", 3, "visualize* save_file"},
    {0},
};
