/* Upright boxes, for the operators that suppress those which overlap. */
#pragma once

#include <math.h>
#include <stdbool.h>

typedef struct {
    float low[2], high[2];
} Box;

/* From any two opposite corners, or from a centre and sizes. */
static inline Box read_box(const float numbers[4], bool centred) {
    Box box;
    for (int axis = 0; axis < 2; axis++) {
        float a = numbers[axis], b = numbers[axis + 2];
        box.low[axis] = centred ? a - b / 2 : fminf(a, b);
        box.high[axis] = centred ? a + b / 2 : fmaxf(a, b);
    }
    return box;
}

static inline float box_area(const Box *box) { return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]); }

/* The intersection over the union; 0 if either box is inside out. */
static inline float box_overlap(const Box *a, const Box *b) {
    float shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        float low = a->low[axis] > b->low[axis] ? a->low[axis] : b->low[axis];
        float high = a->high[axis] < b->high[axis] ? a->high[axis] : b->high[axis];
        if (high <= low) return 0;
        shared *= high - low;
    }
    return shared / (box_area(a) + box_area(b) - shared);
}
