/* Heads that are some columns of one layer of weights. */
#pragma once

#include "passes/attention/heads.h"

typedef struct {
    Value *input, *weights, *bias; /* the last may be NULL */
    int64_t first, width;          /* of the columns */
    double factor;                 /* that follows the layer */
    bool is_sequence_first;        /* the input is [positions, batch, features] */
    bool is_shared;                /* other nodes read those columns too */
} Projection;

bool projection_of(Heads h, Projection *p);
