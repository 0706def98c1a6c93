/* How long ONNX Runtime takes, by the table in costs.def. The times of our own kernels do not predict that. */
#pragma once

#include "passes/quantize/study.h"

double layer_nanoseconds(const Layer *layer, Form form);
/* Of a node that is no layer. */
double other_node_nanoseconds(const Node *n, Work work);
/* To go between floats and integers, with the change of layout that the runtime adds there. */
double conversion_nanoseconds(const Study *study, const Pair *pair);
/* For the Mul or the Add that smooths the input. */
double smoothing_nanoseconds(const Layer *layer);
