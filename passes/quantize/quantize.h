/* The `quantize` option. docs/quantization.md has the method, and study.h the parts.
 *
 *     Study *study = quantize_study(run, samples);      the float model is observed, and stays as it is
 *     quantize_search(study, &account);                 chooses a form for each layer
 *     policy.study = study;                             the pipeline, on a second copy, now ends with `quantize_layers`
 *
 * Another search aims lower than the one before. */
#pragma once

#include "passes/rewrite/rewrite.h"

typedef struct {
    const char *node, *output, *op_type, *form;
    const char *reason; /* why it is not in its cheapest form, or NULL */
    Names techniques;
    double error_share;
    int node_id;
} LayerAccount;

/* `time` and `size` are estimates, as ratios to the float model's. */
typedef struct {
    double error, time, size;
} TradeOff;

/* For the report. */
typedef struct {
    double max_error;
    int calibration_samples, search_samples, searches;
    TradeOff expected;
    VEC(LayerAccount) layers;
    VEC(TradeOff) curve;
    const char *advice; /* set if the budget allows no gain worth having; nothing is to be applied then */
} QuantizationAccount;

/* Makes the policy of the float stage suit the quantiser. */
bool quantize_prepare_policy(Ctx *cx, const Model *model, Policy *policy);
Study *quantize_study(PassRun *run, Samples samples);
bool quantize_search(Study *study, QuantizationAccount *account);
bool quantize_may_search_again(const Study *study);
bool quantize_layers(PassRun *run);
