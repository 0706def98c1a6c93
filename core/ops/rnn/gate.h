/* The functions that a recurrent cell applies to its gates. */
#pragma once

#include "core/ops/op.h"
#include "core/ops/vec.h"

typedef struct {
    int function;
    double alpha, beta;
} Gate;

/* Reads `activations` and their parameters into `count` gates; `defaults` has the `per_direction` usual names. */
bool read_gates(Ctx *cx, const Node *n, const char *const defaults[], int per_direction, int count, Gate gates[]);
/* In place, after clipping to plus or minus `clip`. */
void apply_gate(const Gate *gate, Vec x, double clip);
