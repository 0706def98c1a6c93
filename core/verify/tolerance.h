/* Whether a difference is rounding. No fixed multiple of a value's size tells right rewrites from faults, so the
 * tolerance is measured: it follows how far the original itself moves under jitter. */
#pragma once

#include "core/measure/gap.h"
#include "core/verify/region.h"

typedef struct {
    const Tensor *expected, *got;
    double slack;    /* a further share of the largest element that is allowed */
    bool by_channel; /* its small channels must agree at their own scale too */
    bool is_final;   /* an output of a free run, which no overflow excuses if the original's is finite */

    Truth agrees; /* UNSURE where the original is too unstable on these inputs to tell */
    Gap gap;
    double ceiling, allowed;
    double noise;             /* the furthest that jitter moved the original, if that was measured */
    bool is_close;            /* within rounding of the largest element, with no need to measure */
    bool overflows;           /* the original does, which is why it is UNSURE */
    const Channels *channels; /* the small ones, if the numbers here are of those alone */
} Comparison;

typedef struct {
    Runner runner; /* as the original runs in this trial */
    double rtol, atol;
    DType precision;      /* as in VerifyOptions */
    bool inputs_are_real; /* so a narrower type must hold all that comes of them */
    Names taken_apart;    /* as in VerifyOptions */
} Tolerance;

/* Measures the gap, and returns whether that is enough to see that they agree. Both take TEMP memory. */
bool compare_at_sight(const Tolerance *tolerance, Comparison *comparison);
/* Settles those that are not close. There is one comparison for each of the region's targets. */
bool compare_under_jitter(const Tolerance *tolerance, const Region *region, Comparison comparisons[]);

/* As where terms cancel: rounding alone could have made the value anything. */
static inline bool comparison_is_all_noise(const Comparison *c) {
    return c->agrees == YES && c->gap.worst > 0 && c->allowed >= c->gap.largest;
}

static inline double comparison_share(const Comparison *c) {
    return c->gap.worst > 0 ? c->gap.worst / (c->gap.largest > 0 ? c->gap.largest : c->gap.worst) : 0;
}
