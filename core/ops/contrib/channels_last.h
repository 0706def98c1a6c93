/* For ONNX Runtime's operators on images whose channels come last. */
#pragma once

#include "core/ops/op.h"

typedef enum { CHANNELS_FORWARD, CHANNELS_BACK } ChannelMove;

/* Both leave a tensor of rank below 3 as it is. */
Type type_with_channels_moved(Type t, ChannelMove move);
/* Replaces the reference. */
bool move_channels(Ctx *cx, const Node *n, Tensor *t, ChannelMove move);
