/* What a product of matrices or a convolution does to its data, as far as its weights tell. Trained weights mix many
 * elements with both signs. Others swap channels, average neighbours or take a gradient, and so hand on what is special
 * about their data: its last bits, or its distance from 0. */
#pragma once

#include "core/graph/graph.h"

/* Whether it sums products of two float operands, as MatMul, Conv, Attention and LSTM do. */
bool node_is_contraction(const Node *n);

/* Each of these is false for any other node, and for one with no constant weights. */

/* Whether the weights have all their digits. A filter such as [1, 2, 1] / 4 gives exact sums of pixels and masks. */
bool has_inexact_weights(const Node *n);
/* Whether the weights are mostly of one sign, as those of a moving average or a mel filter bank are. */
bool has_averaging_weights(const Node *n);
/* Whether the weights are few, short, sparse or averaging, and so not those of a trained layer. */
bool has_designed_weights(const Node *n);
