/* Attention and rotary embeddings that are spelt out become one operator each. The pass table says what each pass does.
 *
 *     block.c      finds a block from its Softmax        heads.c      its operands, behind Transposes, repeats and
 * caches extent.c     bounds on floats, and on NaN          band.c       masks that depend on positions alone bias.c
 * one bias for all terms and masks      fusion.c     what the operators' inputs and results share standard.c   ONNX's
 * Attention                      runtime.c    ONNX Runtime's Attention and MultiHeadAttention fuse.c       the passes,
 * and the report's notes    rotary.c     RotaryEmbedding, of both domains projection.c the layer of weights behind
 * heads     guard.c      PyTorch's guard, in a block that stays spelt out */
#pragma once

#include "passes/rewrite/rewrite.h"

bool fuse_standard_rotary(PassRun *run, Graph *g);
bool fuse_runtime_rotary(PassRun *run, Graph *g);
bool fuse_standard_attention(PassRun *run, Graph *g);
bool fuse_runtime_attention(PassRun *run, Graph *g);
bool drop_nan_guards(PassRun *run, Graph *g);

/* Says why blocks were left, and what a promise or a newer opset would gain. */
void note_attention(PassRun *run);
