/* What the user allows the passes to do, and what an earlier attempt has ruled out. */
#pragma once

#include "core/measure/deviation.h"
#include "core/verify/verify.h"
#include "passes/targets/target.h"

typedef enum { FUNCTIONS_BY_COST, FUNCTIONS_KEEP, FUNCTIONS_INLINE } FunctionPolicy;

typedef enum {
    QUANTIZE_OFF,
    QUANTIZE_INT8,
    QUANTIZE_INT8_STATIC,
    QUANTIZE_INT8_WEIGHTS,
    QUANTIZE_INT4_WEIGHTS
} QuantizeMode;

typedef struct {
    QuantizeMode mode;
    bool is_symmetric; /* static pairs are signed, with a zero point of 0 */
    Budget budget;
} QuantizeOptions;

typedef struct Study Study; /* passes/quantize/quantize.h */

enum { EVERYWHERE = -1 };

typedef struct {
    const char *rule;
    int lineage; /* of the node at which the rule may not fire, or EVERYWHERE */
} Ban;
typedef VEC(Ban) Bans;

/* At any node. */
static inline bool bans_have(Bans bans, const char *rule) {
    EACH(ban, bans)
        if (same(ban->rule, rule)) return true;
    return false;
}

/* Zero-initialised, with a `fold_limit`, is the default. */
typedef struct {
    Names passes, skip; /* of passes or rules; no `passes` is all of them, and "none" is none */
    Names forbid,
        allow;   /* operator types, and forms; no `allow` is any, and "original" stands for those that the model has */
    Names keep;  /* globs over value names */
    Names scope; /* module paths; see passes/pipeline/scope.h */
    Names layout, kernel_layout, input_layouts, output_layouts; /* as the options give them */
    const char *rules;                                          /* the user's, as text; or NULL */
    Target target;
    int opset;                   /* 0 for the model's own */
    DType precision;             /* of the floats inside the model, or DT_UNDEFINED */
    Names keep_fp32;             /* operator types and modules */
    const VerifyOptions *trials; /* on which `precision` tries each node */
    QuantizeOptions quantize;
    Study *study; /* with a plan for quantising, once the float result has been verified */
    FunctionPolicy functions;
    int64_t fold_limit;
    int64_t gather_limit; /* the most indices that one Gather may have, or 0 */
    bool strip;

    bool defers_packing; /* until the other rewrites are verified, since it leaves no inner value to compare them at */
    Bans bans;
    Names amplifiers; /* values of the original, which must come out bit for bit as they did */
    Names kept_wide;  /* values of the original that failed their check in 16 bits */
    bool stops_early; /* after `most_rewrites`, so that a faulty rewrite can be found by bisection */
    int most_rewrites;
} Policy;

#define DEFAULT_FOLD_LIMIT (1 << 20)

static inline bool changes_precision(const Policy *policy) { return policy->precision != DT_UNDEFINED; }
static inline bool narrows_floats(const Policy *policy) {
    return changes_precision(policy) && policy->precision != DT_FLOAT;
}
