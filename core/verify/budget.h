/* Is a lossy model within a budget? Both models run on real samples, and only their outputs count. */
#pragma once

#include "core/interp/session.h"
#include "core/measure/deviation.h"
#include "core/verify/verify.h"

/* A node of the original, at whose result the error grows. */
typedef struct {
    const char *node, *op_type, *value;
    double error, error_before; /* each against its value's own spread; the second is the worst on the way there */
} ErrorSource;

typedef VEC(ErrorSource) ErrorSources;

typedef struct {
    Budget budget;
    int samples;
    VEC(OutputAccuracy) outputs;
    ErrorSources sources; /* the worst first */
} Accuracy;

typedef enum { SOURCES_IF_OVER, SOURCES_ALWAYS, SOURCES_NEVER } WhenToTrace;

typedef struct {
    Budget budget;
    Samples samples;
    WhenToTrace traces;
} BudgetOptions;

/* Sets the verdict's status and explains it: STATUS_APPROXIMATE if every output is within the budget with its margin,
 * STATUS_MISMATCH if one is over, and STATUS_INCONCLUSIVE between the two. The rest of the verdict stays. */
bool verify_budget(Ctx *cx, const Model *original, const Model *result, BudgetOptions options, Accuracy *accuracy,
                   Verdict *verdict);

/* overflow.c: says so if the model's integer products give other results on some processors. */
void note_overflows(Ctx *cx, const Model *model);

/* error_sources.c: runs both once, and compares the values that they name alike. */
bool find_error_sources(Session *const sessions[2], Tensor *const inputs[2], ErrorSources *sources);
