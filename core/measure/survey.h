/* Which nodes of a float32 model would go wrong in 16 bits? The model runs on its trials, and each node
 * runs once more on rounded inputs. */
#pragma once

#include "core/graph/graph.h"
#include "core/trials/options.h"

/* From mild to grave. */
typedef enum { HAZARD_NONE, HAZARD_LOSS, HAZARD_OVERFLOW } Hazard;

typedef struct {
    DType narrow;
    Map hazards; /* by Node, or by the Function that it is part of */
} Survey;

/* Fills in `hazards`. It fails as the trials do. Weights are not held against the type's range. */
bool survey_model(Ctx *cx, const Model *model, TrialOptions options, Survey *survey);
static inline Hazard hazard_of(const Survey *survey, const void *node_or_function) {
    return (Hazard)(intptr_t)map_get_by_address(&survey->hazards, node_or_function);
}

/* Whether this input of a known operator changes type with the node's arithmetic, as the scales of a Resize do not. */
bool input_follows_precision(const Node *n, int position, DType dtype);
