/* TensorRT's and MMDeploy's NMS plugins, which give a fixed number of detections for each image. */
#include <stdlib.h>

#include "core/ops/expect.h"
#include "core/ops/order/keys.h"
#include "core/ops/vision/box.h"
#include "core/ops/vision/plugin.h"

enum { BOXES, SCORES, ANCHORS };
enum { EFFICIENT_CANDIDATES = 5000 }; /* it looks at no more of an image's best scores */

typedef struct {
    int64_t box, label;
    float score, corners[4];
    Box extent;
} Detection;

typedef struct {
    const Tensor *in;
    int64_t boxes, classes, background;
    int64_t most, most_seen, most_seen_of_class;
    float least_score, iou_threshold;
    bool is_efficient; /* its thresholds include equality, and its ties go by box and not by class */
    bool is_centred, mixes_classes;
    Ranked *candidates;
    int64_t *seen_of_class;
    Detection *found;
} Search;

static bool inputs_fit(Ctx *cx, const Node *n, const Type in[], const char *most) {
    Dim batch = size_at(&in[SCORES], 0), count = size_at(&in[SCORES], 1), classes = size_at(&in[SCORES], 2);
    bool may_share = dim_equal(size_at(&in[BOXES], 2), dim_of(1)) != NO;
    float iou_threshold = attr_float(n, "iou_threshold");
    if (!(iou_threshold > 0 && iou_threshold <= 1))
        return fail(cx, E_UNSUPPORTED, "'iou_threshold' must be above 0, and at most 1");
    return expect_at_least(cx, dim_of(attr_int(n, most)), 1, most) &&
           expect_shape(cx, &in[SCORES], SHAPE(batch, count, classes), "scores") &&
           expect_at_least(cx, classes, 1, "the number of classes") &&
           expect_shape(cx, &in[BOXES],
                        in[BOXES].rank == 3 ? SHAPE(batch, count, dim_of(4))
                                            : SHAPE(batch, count, may_share ? dim_of(1) : classes, dim_of(4)),
                        "boxes");
}

static bool efficient_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim batch = size_at(&in[SCORES], 0), most = dim_of(attr_int(n, "max_output_boxes"));
    bool shares_anchors = dim_equal(size_at(&in[ANCHORS], 0), dim_of(1)) != NO;
    DType whole;
    if (!attr_dtype(cx, n, "dtype", INDICES, DT_INT32, &whole)) return false;
    out[0] = type_shaped(whole, SHAPE(batch, dim_of(1)));
    out[1] = type_shaped(in[BOXES].dtype, SHAPE(batch, most, dim_of(4)));
    out[2] = type_shaped(in[BOXES].dtype, SHAPE(batch, most));
    out[3] = type_shaped(whole, SHAPE(batch, most));
    return inputs_fit(cx, n, in, "max_output_boxes") &&
           expect_shape(cx, &in[ANCHORS], SHAPE(shares_anchors ? ANY_SIZE : batch, size_at(&in[SCORES], 1), dim_of(4)),
                        "anchors");
}

static bool batched_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim batch = size_at(&in[SCORES], 0), most = dim_of(attr_int(n, "keep_topk"));
    DType whole;
    if (!attr_dtype(cx, n, "dtype", INDICES, DT_INT64, &whole)) return false;
    out[0] = type_shaped(in[BOXES].dtype, SHAPE(batch, most, dim_of(5)));
    out[1] = out[2] = type_shaped(whole, SHAPE(batch, most));
    return expect_rank(cx, &in[BOXES], 4, "boxes") && inputs_fit(cx, n, in, "keep_topk") &&
           (!attr_of(n, "num_classes") ||
            expect_size(cx, size_at(&in[SCORES], 2), dim_of(attr_int(n, "num_classes")), "the number of classes"));
}

static int64_t boxes_for_each(const Tensor *boxes) { return boxes->rank == 4 ? boxes->dims[2] : 1; }

static void apply_anchor(float numbers[4], const float anchor[4], bool is_centred) {
    Box own = read_box(numbers, false), base = read_box(anchor, false);
    for (int axis = 0; axis < 2; axis++) {
        numbers[axis] = is_centred ? numbers[axis] * anchor[axis + 2] + anchor[axis] : own.low[axis] + base.low[axis];
        numbers[axis + 2] = is_centred ? anchor[axis + 2] * expf(numbers[axis + 2]) : own.high[axis] + base.high[axis];
    }
}

static Detection detection_at(const Search *s, int64_t image, int64_t place) {
    Detection d = {s->is_efficient ? place / s->classes : place % s->boxes,
                   s->is_efficient ? place % s->classes : place / s->boxes};
    const Tensor *anchors = &s->in[ANCHORS];
    int64_t row = image * s->boxes + d.box, each = boxes_for_each(&s->in[BOXES]);
    d.score = ((const float *)s->in[SCORES].data)[row * s->classes + d.label];
    memcpy(d.corners, tensor_at(&s->in[BOXES], 4 * (row * each + d.label % each)), sizeof d.corners);
    if (s->is_efficient && tensor_present(anchors))
        apply_anchor(d.corners, tensor_at(anchors, 4 * (anchors->dims[0] == 1 ? d.box : row)), s->is_centred);
    if (s->is_centred) {
        Box box = read_box(d.corners, true);
        memcpy(d.corners, (float[]){box.low[0], box.low[1], box.high[0], box.high[1]}, sizeof d.corners);
    }
    const float *c = d.corners;
    d.extent = s->is_efficient ? read_box(c, false) : (Box){{c[0], c[1]}, {c[2], c[3]}};
    return d;
}

static bool exceeds(const Search *s, float value, float threshold) {
    return s->is_efficient ? value >= threshold : value > threshold;
}

static int64_t rank_candidates(const Search *s, int64_t image) {
    const float *scores = tensor_at(&s->in[SCORES], image * s->boxes * s->classes);
    int64_t count = 0;
    for (int64_t i = 0; i < s->boxes * s->classes; i++)
        if (i % s->classes != s->background && exceeds(s, scores[i], s->least_score))
            s->candidates[count++] =
                (Ranked){real_key(scores[i]), s->is_efficient ? i : i % s->classes * s->boxes + i / s->classes};
    qsort(s->candidates, count, sizeof *s->candidates, by_falling_key);
    return count < s->most_seen ? count : s->most_seen;
}

/* Leaves an image's detections in `found`, the best first, and returns how many there are. */
static int64_t detect(Ctx *cx, const Search *s, int64_t image) {
    int64_t count = rank_candidates(s, image), kept = 0;
    memset(s->seen_of_class, 0, s->classes * sizeof *s->seen_of_class);
    for (int64_t i = 0; i < count && kept < s->most && (i % 1024 || in_time(cx)); i++) {
        Detection d = detection_at(s, image, s->candidates[i].index);
        bool stays = s->seen_of_class[d.label]++ < s->most_seen_of_class;
        for (const Detection *rival = s->found; rival < s->found + kept && stays; rival++)
            stays = (rival->label != d.label && !s->mixes_classes) ||
                    !exceeds(s, box_overlap(&d.extent, &rival->extent), s->iou_threshold);
        if (stays) s->found[kept++] = d;
    }
    return kept;
}

static Search search_in(Ctx *cx, const Node *n, const Tensor in[], int64_t most) {
    int64_t boxes = in[SCORES].dims[1], classes = in[SCORES].dims[2], places = boxes * classes;
    return (Search){in,
                    boxes,
                    classes,
                    .most = most,
                    .most_seen = places,
                    .most_seen_of_class = boxes,
                    .least_score = attr_float(n, "score_threshold"),
                    .iou_threshold = attr_float(n, "iou_threshold"),
                    .candidates = TEMP(cx, Ranked, places),
                    .seen_of_class = TEMP(cx, int64_t, classes),
                    .found = TEMP(cx, Detection, most < places ? most : places)};
}

static void put(Tensor *out, int64_t index, double value) {
    if (tensor_present(out)) tensor_set_real(out, index, value);
}

static bool efficient_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Search s = search_in(cx, n, in, attr_int(n, "max_output_boxes"));
    bool takes_logits = attr_int(n, "score_activation");
    s.is_efficient = true;
    s.is_centred = attr_int(n, "box_coding");
    s.mixes_classes = attr_int(n, "class_agnostic");
    s.background = attr_int(n, "background_class");
    s.most_seen = EFFICIENT_CANDIDATES;
    if (takes_logits) s.least_score = s.least_score > 0 ? (float)log(s.least_score / (1.0 - s.least_score)) : -32768;
    for (int64_t image = 0; image < in[SCORES].dims[0] && in_time(cx); image++) {
        int64_t count = detect(cx, &s, image);
        put(&out[0], image, (double)count);
        for (int64_t i = 0, at = image * s.most; i < s.most; i++, at++) {
            Detection d = i < count ? s.found[i] : (Detection){0};
            for (int c = 0; c < 4; c++) put(&out[1], 4 * at + c, d.corners[c]);
            put(&out[2], at, takes_logits && i < count ? 1 / (1 + exp(-(double)d.score)) : d.score);
            put(&out[3], at, (double)d.label);
        }
    }
    return ok(cx);
}

static bool batched_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Search s = search_in(cx, n, in, attr_int(n, "keep_topk"));
    bool clips = attr_int(n, "clip_boxes"), shares_boxes = boxes_for_each(&in[BOXES]) == 1;
    s.background = attr_int(n, "background_label_id");
    if (attr_int(n, "topk") > 0) s.most_seen_of_class = attr_int(n, "topk");
    for (int64_t image = 0; image < in[SCORES].dims[0] && in_time(cx); image++) {
        int64_t count = detect(cx, &s, image);
        for (int64_t i = 0, at = image * s.most; i < s.most; i++, at++) {
            Detection d = i < count ? s.found[i] : (Detection){.box = -1, .label = -1};
            for (int c = 0; c < 4; c++)
                put(&out[0], 5 * at + c, clips ? fminf(fmaxf(d.corners[c], 0), 1) : d.corners[c]);
            put(&out[0], 5 * at + 4, d.score);
            put(&out[1], at, (double)d.label);
            put(&out[2], at, (double)(shares_boxes || i >= count ? d.box : d.label * s.boxes + d.box));
        }
    }
    return ok(cx);
}

/* `dtype` is ours: the type that the model declares for the integer results. */
const OpDef detections_ops[] = {
    {.name = "EfficientNMS_TRT",
     .domain = PLUGIN_DOMAIN,
     .types = ONLY(FLOAT) | ONLY(FLOAT16),
     .operands = OPERANDS({"boxes"}, {"scores"}, {"anchors", 0, OPTIONAL}),
     .attrs =
         ATTR_DEFS(FLOAT_ATTR("score_threshold", 0.5F), FLOAT_ATTR("iou_threshold", 0.5F),
                   INT_ATTR("max_output_boxes", 100), INT_ATTR("background_class", -1), INT_ATTR("score_activation", 0),
                   INT_ATTR("class_agnostic", 0), INT_ATTR("box_coding", 0), OPTIONAL_ATTR("dtype", INT)),
     .outputs = 4,
     .flags = OP_HALF_AS_FLOAT,
     .jumps = {.ties = EVERY_OPERAND},
     .shape = efficient_shape,
     .eval = efficient_eval},
    {.name = "TRTBatchedNMS",
     .domain = PLUGIN_DOMAIN,
     .types = ONLY(FLOAT) | ONLY(FLOAT16),
     .operands = OPERANDS({"boxes"}, {"scores"}),
     .attrs = ATTR_DEFS(FLOAT_ATTR("score_threshold", 0), FLOAT_ATTR("iou_threshold", 0), INT_ATTR("topk", 0),
                        INT_ATTR("keep_topk", 0), INT_ATTR("background_label_id", 0), INT_ATTR("clip_boxes", 1),
                        OPTIONAL_ATTR("num_classes", INT), OPTIONAL_ATTR("dtype", INT)),
     .outputs = 3,
     .flags = OP_HALF_AS_FLOAT,
     .jumps = {.ties = EVERY_OPERAND},
     .shape = batched_shape,
     .eval = batched_eval},
    {0},
};
