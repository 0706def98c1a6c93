/* The parts of the report for a job with a budget. The caller owns each result. */
#pragma once

#include <jansson.h>

#include "core/verify/budget.h"
#include "passes/quantize/quantize.h"

/* `accuracy` */
json_t *accuracy_json(const Accuracy *accuracy, const Verdict *verdict);
/* `quantization`. The rest of the report gives the mode and the sizes. */
json_t *quantization_json(const QuantizationAccount *account, const json_t *report, const PassRun *run);
