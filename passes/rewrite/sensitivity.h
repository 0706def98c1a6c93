/* Which values a later node reads to the last bit. In
 *
 *     scale = Mul(Reciprocal(h), 800)      grown = Mul(h, scale)      rows = Floor(grown)
 *
 * `grown` is 800 or just under it, so `rows` is 800 or 799. One analysis goes backwards from every such node, and marks
 * `grown`, `scale` and `h`. It stops at a trained layer or a product of activations, whose sums bury the last bits of
 * their terms: that is why an ArgMax at the end of a network says nothing about the layers before the last. */
#pragma once

#include "core/graph/graph.h"

/* What a value reaches. The first three are the kinds of Discontinuities in core/ops/op.h. */
enum {
    REACHES_STEP = 1 << 0,
    REACHES_TIE = 1 << 1,
    REACHES_POLE = 1 << 2,
    REACHES_AMPLIFIER = 1 << 3, /* a node that the verifier saw amplify rounding; nothing stops this mark */
};
typedef unsigned Sensitivity;

/* Set `cx` and `model`; it analyses the model when it is first asked. */
typedef struct {
    Ctx *cx;
    const Model *model;
    bool is_current;
    Map marks; /* a Sensitivity, by Value */
    Map calls; /* Nodes, by the Function that they call */
    Values amplified, pending;
} Sensitivities;

Sensitivity sensitivity_of(Sensitivities *s, const Value *v);
/* The marks that the node puts on its own inputs. */
Sensitivity sensitivity_at(const Node *n);
/* Marks a value, and those that it comes from. */
void sensitivity_add(Sensitivities *s, Value *v, Sensitivity marks);
/* Takes a new node into account. Marks only grow in this way, so clear `is_current` to drop those that are outdated. */
void sensitivity_add_node(Sensitivities *s, const Node *n);
