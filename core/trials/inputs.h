/* The generated inputs of one trial. */
#pragma once

#include "core/trials/roles.h"
#include "core/trials/sizes.h"

/* Each finds faults that the others miss: a clip at 6 needs large values, and a padded border negative ones. */
typedef enum {
    STYLE_NORMAL,
    STYLE_UNIFORM,
    STYLE_LARGE,
    STYLE_SMALL,
    STYLE_STRETCHES,
    STYLE_LARGE_UNIFORM,
    STYLE_NEGATIVE,
    STYLE_PIXELS,
    STYLE_SOUND,
    STYLE_NOT_FINITE,
    STYLE_GENTLE, /* what a choosy model is most likely to accept */
} Style;

typedef enum { KEEP_DEFAULTS, OVERRIDE_FLOATS, OVERRIDE_ALL } Overrides;

/* Where a trial is to look, for a client that knows where two models differ. Zero-initialised is nowhere. */
typedef struct {
    double bound;          /* numbers are drawn at this scale, and right next to it */
    const Tensor *entries; /* rows of a table, or keys: the inputs that look things up get them */
} Aim;

typedef struct {
    const OpenShapes *shapes;
    const Role *roles;
    const bool *overridable; /* for each input */
    const Tensor *settings;  /* for each input: what it is set to, or absent */
    const int64_t *sizes;
    Style style;
    bool gentle_integers; /* whatever the style */
    bool empty_optionals;
    Overrides overrides;
    Aim aim;
    uint64_t seed;
} Recipe;

/* One tensor for each input of the graph, which the caller owns even after a failure. */
bool inputs_make(Ctx *cx, const Recipe *recipe, Tensor inputs[]);
/* "N(0,1); batch=2; sr=16000" */
const char *recipe_text(Ctx *cx, const Recipe *recipe);
