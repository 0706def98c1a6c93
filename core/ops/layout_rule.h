/* How an operator takes to another layout; docs/layouts.md lists them. An OP_ELEMENTWISE operator follows any layout
 * without a rule. Any other that has none needs the layout that it was written for, and passes no letters on. */
#pragma once

#include "core/graph/graph.h"

typedef enum {
    /* These stay standard operators. */
    LAYOUT_ANY,
    LAYOUT_AXES,      /* it works along some axes of operand 0, which get new numbers */
    LAYOUT_QUANTISES, /* the same, but along none if it has a single scale */
    LAYOUT_REGROUPS,  /* it merges or splits axes, which must stay neighbours */
    LAYOUT_MEASURES,  /* it reads only the shape */
    LAYOUT_BRANCHES,  /* a result has one layout in both arms */
    LAYOUT_CARRIES,   /* a carried value has one layout in every trip */
    LAYOUT_PERMUTES,  /* it is a conversion itself */
    /* These become functions. All but the last read [batch, channels, spatial axes...]. */
    LAYOUT_CONVOLVES,
    LAYOUT_POOLS,
    LAYOUT_PER_CHANNEL,
    LAYOUT_PER_IMAGE, /* it reads its own layout, and may write another after a convolution */
    LAYOUT_RESAMPLES,
    /* This needs its own layout, and passes on the letters of the rows and the columns. */
    LAYOUT_MULTIPLIES,
} LayoutKind;

typedef struct {
    LayoutKind kind;

    int axes_operand;     /* 0 if it has an `axis` attribute instead */
    int per_axis_operand; /* lists entries for each of those axes, by default for all; 0 for none */
    int64_t neutral;      /* the entry that leaves an axis alone */
    bool drops_axes;      /* unless it has `keepdims` set */
    bool whole_blocks;    /* it can work along a blocked axis that has no padding */
    bool fills_padding;   /* it may turn zeros into something else */
    bool likes_last_axis; /* runtimes transpose for any other, and before opset 13 it spans all from its own on */

    /* For each operand: x for the data, w for the kernel, c for one number a result channel, y for one like the
     * result, or a dot. */
    const char *roles;
    const char *kernel; /* the letters of the kernel's first two axes */
} LayoutRule;

#define LAYOUT_RULE(which, ...) .layout = (&(const LayoutRule){LAYOUT_##which, __VA_ARGS__})

/* NULL unless the node is a pure standard operator with a rule, and all its attributes are known. */
const LayoutRule *node_layout_rule(const Node *n);

typedef struct {
    int64_t at[MAX_RANK];
    int count;
} AxisList;

/* For LAYOUT_AXES and LAYOUT_QUANTISES: the axes that the node names, from the start. False if they are not known. */
bool node_axes(Ctx *cx, const Node *n, AxisList *axes);
bool node_drops_axes(const Node *n);
static inline bool axes_have(const AxisList *axes, int64_t axis) {
    for (int i = 0; i < axes->count; i++)
        if (axes->at[i] == axis) return true;
    return false;
}
