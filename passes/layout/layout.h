/* Changes the layouts inside a model and at its interface; docs/layouts.md is the manual.
 *
 *     layout.c       reads the request, and puts a conversion at each input and output that is to change
 *     plan.c         finds the sites that could take another layout, and the tensors between them
 *     propose.c      what each site's rule permits; regroup.c has the rule for reshapes
 *     solve.c        chooses, so that conversions move the fewest bytes
 *     rebuild.c      rebuilds each site that changes, with conversions all around it
 *     placeholders.c puts those conversions into the graph
 *     conversions.c  joins the conversions that meet, and builds those that are left
 *     functions.c    the local functions for what ONNX cannot express
 *     adapt.c        gives a result its original's interface again, for the verifier */
#pragma once

#include "core/types/layout.h"
#include "passes/rewrite/rewrite.h"

#define LAYOUT_PASS "change-layouts"

typedef struct {
    const char *name;     /* in the result */
    const char *old_name; /* of the value that it was converted from */
    Conversion conversion;
} LayoutChange;

typedef struct {
    VEC(LayoutChange) inputs, outputs, inner;
} LayoutChanges;

/* For the verifier; NULL unless the run changed layouts. */
static inline const LayoutChanges *layout_changes(const PassRun *run) { return PASS_STATE_IF_ANY(run, LayoutChanges); }

bool wants_layouts(const Policy *policy);
bool change_layouts(PassRun *run);

/* The changes between two models' interfaces, as their records and operators tell them. */
LayoutChanges layout_changes_between(Ctx *cx, const Model *original, const Model *result);
/* Converts at the inputs and outputs, and brings back inner values under their old names so that regions stay small.
 * The conversions run on a kernel of their own, so the models are good only for running. They are left inferred. */
bool layouts_adapt(Ctx *cx, Model *original, Model *result, const LayoutChanges *changes);
