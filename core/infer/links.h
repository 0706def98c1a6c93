/* Which axes of a node's values are one and the same, by its layout rule. Letters and layouts travel along these.
 *
 * Add of x [N, C, H, W] and b [C, 1, 1] is one joint with four axes and three ports. The links of x and of the result
 * are 0 1 2 3, and those of b are 1 2 3. So once x is known to be NCHW, b is CHW. */
#pragma once

#include "core/ops/op.h"
#include "core/types/layout.h"

/* On a call of one of our layout functions: a layout record for each input and then each output, or "" for none. */
#define LAYOUTS_ATTR "layouts"

/* A value where it is read, or where it is made. */
typedef struct {
    Value *value;
    Node *reader;           /* NULL where it is made */
    int index;              /* among the reader's inputs */
    uint8_t link[MAX_RANK]; /* for each of its axes: which of the joint's that is */
    const Layout *fixed;    /* in place of links, where the operator itself says what the axes are */
} Port;

/* Values that share axes. A node has one joint, or else one for each value that its subgraphs pass on. */
typedef struct {
    Node *node;
    const LayoutRule *rule; /* NULL for one of our layout functions */
    VEC(Port) ports;        /* the first has all the axes that a layout can move */
} Joint;

typedef VEC(Joint) Joints;

/* Whether the node says what the axes of its values are, whatever is around it. */
bool node_names_axes(const Node *n);
/* Those of the main graph and its subgraphs, in order. A node has none if a rank or an axis is not known. */
Joints model_joints(Ctx *cx, const Model *model);
/* The layout that a call of one of our functions states for a value; false if there is none, or it does not fit. */
bool stated_layout(Ctx *cx, const Node *call, int position, const Value *v, Layout *layout);
