/* The changes that a user asks for on purpose. The model after them is the baseline that verification starts from. */
#pragma once

#include "passes/edit/edits.h"

typedef enum { OVERRIDABLE_BY_MODEL, OVERRIDABLE_KEEP, OVERRIDABLE_FREEZE } Overridable;

/* Zero-initialised is the default. */
typedef struct {
    Assumptions assumes;
    Overridable overridable;
    GivenShapes shapes;
    Names inputs, outputs; /* where to cut */
    Names drop_outputs;
    Names input_types, output_types; /* each "NAME:TYPE" */
    Names forbid, allow;             /* as in the Policy; they may change how the model is read */
    int opset;                       /* likewise */
    Edits edits;
    NamedTensors weights; /* for the edits */
} Preparation;

/* Whether the baseline is another model than the one that came. */
bool changes_meaning(const Preparation *preparation);
/* Takes an inferred model, and leaves it so. A name that the model lacks is E_USAGE, with the nearest match. */
bool prepare_model(Ctx *cx, Model *model, const Preparation *preparation);
