/* NonMaxSuppression. */
#include <stdlib.h>

#include "core/ops/expect.h"
#include "core/ops/order/keys.h"
#include "core/ops/vision/box.h"

enum { BOXES, SCORES, MOST_PER_CLASS, IOU_THRESHOLD, SCORE_THRESHOLD };

typedef struct {
    int64_t box_count, most;
    float iou_threshold, score_threshold;
    bool has_score_threshold, centred;
    Ranked *candidates;
    Box *kept;
} Suppression;

static bool suppression_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = type_shaped(DT_INT64, SHAPE(ANY_SIZE, dim_of(3)));
    for (int i = MOST_PER_CLASS; i <= SCORE_THRESHOLD; i++)
        if (!expect_single(cx, &in[i], operand_def(n->op, i)->name)) return false;
    return expect_shape(cx, &in[BOXES], SHAPE(ANY_SIZE, ANY_SIZE, dim_of(4)), "boxes") &&
           expect_shape(cx, &in[SCORES], SHAPE(size_at(&in[BOXES], 0), ANY_SIZE, size_at(&in[BOXES], 1)), "scores");
}

/* Leaves the chosen boxes at the front of `candidates`, and returns how many there are. */
static int64_t choose_boxes(const Suppression *s, const float *boxes, const float *scores) {
    int64_t count = 0, chosen = 0;
    for (int64_t i = 0; i < s->box_count; i++)
        if (!s->has_score_threshold || scores[i] > s->score_threshold)
            s->candidates[count++] = (Ranked){real_key(scores[i]), i};
    qsort(s->candidates, count, sizeof *s->candidates, by_falling_key);
    for (int64_t i = 0; i < count && chosen < s->most; i++) {
        Box box = read_box(boxes + 4 * s->candidates[i].index, s->centred);
        int64_t rival = 0;
        while (rival < chosen && !(box_overlap(&box, &s->kept[rival]) > s->iou_threshold)) rival++;
        if (rival < chosen) continue;
        s->kept[chosen] = box;
        s->candidates[chosen++] = s->candidates[i];
    }
    return chosen;
}

static float number_or_zero(const Tensor *t) { return tensor_present(t) ? (float)tensor_real(t, 0) : 0; }

static bool suppression_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Suppression s = {.box_count = in[BOXES].dims[1],
                     .most = tensor_present(&in[MOST_PER_CLASS]) ? tensor_int(&in[MOST_PER_CLASS], 0) : 0,
                     .iou_threshold = fmaxf(number_or_zero(&in[IOU_THRESHOLD]), 0),
                     .score_threshold = number_or_zero(&in[SCORE_THRESHOLD]),
                     .has_score_threshold = tensor_present(&in[SCORE_THRESHOLD]),
                     .centred = attr_int(n, "center_point_box") != 0};
    if (s.most <= 0 || tensor_count(&in[SCORES]) == 0) return tensor_alloc(cx, &out[0], DT_INT64, INTS(0, 3));
    if (s.most > s.box_count) s.most = s.box_count;
    int64_t classes = in[SCORES].dims[1], lines = in[SCORES].dims[0] * classes, count = 0;
    if (!tensor_alloc(cx, &out[0], DT_INT64, INTS(lines * s.most, 3))) return false;
    s.candidates = TEMP(cx, Ranked, s.box_count);
    s.kept = TEMP(cx, Box, s.most);
    for (int64_t line = 0; line < lines && in_time(cx); line++) {
        int64_t chosen = choose_boxes(&s, tensor_at(&in[BOXES], line / classes * s.box_count * 4),
                                      tensor_at(&in[SCORES], line * s.box_count));
        for (int64_t i = 0; i < chosen; i++) {
            int64_t triple[] = {line / classes, line % classes, s.candidates[i].index};
            memcpy(tensor_at(&out[0], 3 * count++), triple, sizeof triple);
        }
    }
    out[0].dims[0] = count;
    return ok(cx);
}

const OpDef suppression_ops[] = {
    {.name = "NonMaxSuppression",
     .since = 10,
     .types = ONLY(FLOAT),
     .operands = OPERANDS({"boxes"}, {"scores"}, {"max_output_boxes_per_class", ONLY(INT64), OPTIONAL},
                          {"iou_threshold", 0, OPTIONAL}, {"score_threshold", 0, OPTIONAL}),
     .attrs = ATTR_DEFS(INT_ATTR("center_point_box", 0)),
     .flags = OP_ALLOCATES | OP_EXACT,
     .jumps = {.ties = EVERY_OPERAND},
     .shape = suppression_shape,
     .eval = suppression_eval},
    {0},
};
