/* A plane is *staged* by copying it into padding, split by position modulo the strides. A tap then reads neighbouring
 * elements for neighbouring results, at a fixed offset and with no test for the border:
 *
 *     row    a b c d e      stride 2, padding 1      phase 0   . b d .
 *                                                    phase 1   a c e .        */
#pragma once

#include "core/ops/nn/window.h"

/* The two axes of a window over a plane. */
typedef struct {
    WindowAxis down, across;
} PlaneWindow;

/* For one or two spatial axes. A single column counts as a row. */
static inline PlaneWindow plane_window(const Window *window) {
    WindowAxis none = {1, 1, 1, 1, 1}, first = window->axes[0], last = window->axes[window->rank - 1];
    bool is_column = last.input == 1 && last.output == 1 && last.kernel == 1 && last.pad_begin == 0;
    return window->rank == 1 || is_column ? (PlaneWindow){none, first} : (PlaneWindow){first, last};
}

static inline int64_t axis_reach(WindowAxis axis) { return (axis.kernel - 1) * axis.dilation; }
static inline int64_t phases(WindowAxis axis) {
    return axis.stride <= axis_reach(axis) ? axis.stride : axis_reach(axis) + 1;
}
static inline int64_t phase_length(WindowAxis axis) { return axis.output + axis_reach(axis) / axis.stride; }

/* A double, since a wide padding may make it huge. */
static inline double staged_elements(PlaneWindow w) {
    return (double)(phases(w.down) * phase_length(w.down)) * (double)(phases(w.across) * phase_length(w.across));
}

/* Where an element of the padded plane is staged. */
static inline int64_t staged_at(PlaneWindow w, int64_t y, int64_t x) {
    int64_t phase = y % w.down.stride * phases(w.across) + x % w.across.stride;
    return (phase * phase_length(w.down) + y / w.down.stride) * phase_length(w.across) + x / w.across.stride;
}

/* Where a tap reads for the first result. */
static inline int64_t staged_tap(PlaneWindow w, int64_t tap) {
    return staged_at(w, tap / w.across.kernel * w.down.dilation, tap % w.across.kernel * w.across.dilation);
}
