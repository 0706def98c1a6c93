/* Which nodes of a float32 model would go wrong in 16 bits? The model runs on the verifier's own trials, and each node
 * runs once more on rounded inputs. */
#pragma once

#include "core/verify/verify.h"

/* From mild to grave. */
typedef enum { HAZARD_NONE, HAZARD_LOSS, HAZARD_OVERFLOW } Hazard;

typedef struct {
    DType narrow;
    Map hazards; /* by Node, or by the Function that it is part of */
} Survey;

/* Fills in `hazards`. It fails as `verify_models` does. Weights are not held against the type's range. */
bool survey_model(Ctx *cx, const Model *model, const VerifyOptions *options, Survey *survey);
static inline Hazard hazard_of(const Survey *survey, const void *node_or_function) {
    return (Hazard)(intptr_t)map_get_by_address(&survey->hazards, node_or_function);
}

/* Whether this input of a known operator changes type with the node's arithmetic, as the scales of a Resize do not. */
bool input_follows_precision(const Node *n, int position, DType dtype);
