/* A trial reads a few dozen of a table's 30,000 rows, so one wrong row would pass. The same goes for an expert, and for
 * a key among many labels. Here the region runs on every entry that the two models do not hold alike. */
#pragma once

#include "core/verify/isolation.h"

/* For the cut that the isolation has begun. */
void check_lookups(Isolation *isolation);
/* Whether it only moves or casts elements. */
bool step_keeps_numbers(const Step *step);
/* Whether it picks entries from a constant, by indices, keys or scores. */
bool step_looks_up(const Step *step);
/* Whether the constants that both read are the same but for rounding. */
bool have_close_constants(const Verifier *verifier, const Step *original, const Step *step);
