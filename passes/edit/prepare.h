/* The changes that a user asks for on purpose. The model after them is the baseline that verification starts from. */
#pragma once

#include "core/graph/graph.h"

typedef enum { OVERRIDABLE_BY_MODEL, OVERRIDABLE_KEEP, OVERRIDABLE_FREEZE } Overridable;

/* Zero-initialised is the default. */
typedef struct {
    Overridable overridable;
    Names shapes;          /* "image:?x3x224x224" or "batch=1" */
    Names inputs, outputs; /* where to cut */
} Preparation;

/* Takes a validated model, and leaves it inferred. A name that the model lacks is E_USAGE, with the nearest match. */
bool prepare_model(Ctx *cx, Model *model, const Preparation *preparation);
