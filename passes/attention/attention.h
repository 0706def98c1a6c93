/* Attention and rotary embeddings that are spelt out become one operator each.
 *
 *     fuse.c        the passes, and the report's notes
 *     block.c       finds a block from its Softmax
 *     heads.c       its operands, behind Transposes, repeats and caches
 *     projection.c  the layer of weights behind an operand
 *     bias.c        one bias for all its terms and masks
 *     band.c        masks that depend on positions alone
 *     extent.c      bounds on floats, and where there may be NaN
 *     fusion.c      what the operators' inputs and results share
 *     standard.c    ONNX's Attention
 *     runtime.c     ONNX Runtime's Attention and MultiHeadAttention
 *     guard.c       PyTorch's guard against NaN, in a block that stays spelt out
 *     rotary.c      RotaryEmbedding, of both domains */
#pragma once

#include "passes/rewrite/rewrite.h"

bool fuse_standard_rotary(PassRun *run, Graph *g);
bool fuse_runtime_rotary(PassRun *run, Graph *g);
bool fuse_standard_attention(PassRun *run, Graph *g);
bool fuse_runtime_attention(PassRun *run, Graph *g);
bool drop_nan_guards(PassRun *run, Graph *g);

/* Says why blocks were left, and what a promise or a newer opset would gain. */
void note_attention(PassRun *run);
