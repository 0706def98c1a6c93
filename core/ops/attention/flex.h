/* A FlexAttention that has subgraphs runs in three stages, with a subgraph after each of the first two. */
#pragma once

#include "core/ops/op.h"

/* From Q and K to the scores, from those to their shares, and from the shares, V and Q to the result. No model can name
 * them. Each takes the node's `scale` and `softmax_precision`. */
extern const OpDef flex_scores_op, flex_shares_op, flex_mix_op;

/* Whether it is such a node, and well formed. To all but the interpreter it is an unknown operator. */
bool node_is_staged_attention(const Node *n);
