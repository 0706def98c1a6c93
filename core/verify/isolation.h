/* Runs a changed region of both models by itself, on values made up from the original's inferred types. That can show
 * that they agree. A difference may only mean that the model never computes such values. */
#pragma once

#include "core/verify/verifier.h"

/* A symbol of shape inference. Those of one name are taken for one. */
typedef struct {
    int number;
    const char *name;
} SizeSymbol;

/* How the values are made up. */
typedef struct {
    int64_t size;      /* of every open dimension */
    int rank;          /* where it is unknown */
    bool zero_indices; /* every integer is 0, which indexes even an axis of size 1 */
    bool unrelated;    /* an open dimension has the size itself, and not what its expression makes of it */
    bool is_unmasked;  /* see unmask.h; nothing runs if there is no mask */
    double scale;      /* of floats; 0 for 1 */

    SizeSymbol enlarged; /* has `enlarged_size` instead, unless that is 0 */
    int64_t enlarged_size;
    double bound;           /* numbers lie around it, unless it is 0 */
    bool floats_only;       /* integers do not, since they may be indices */
    bool is_wide;           /* numbers are of every size */
    const Slot *index_slot; /* gets `entries`, unless it is NULL */
    Tensor entries;
} RegionInputs;

typedef struct {
    Verifier *verifier;
    Slot *cut;
    Region original, result;
    Slots made_up;                      /* the original's */
    int depth;                          /* how often it has gone back */
    const char *problem;                /* the end of a sentence on the last run that differed */
    const Slot *cut_with_linked_inputs; /* the last whose made-up values did not fit until they were derived */

    Slots targets;    /* the cut's partner, then those of the result's inputs that must be computed */
    int *computed;    /* by the original's Slot.id: the number of the last cut for which it is not to be made up */
    bool *is_made_up; /* likewise, while it looks for values that follow from others */
    int cut_number, runs;
} Isolation;

Isolation isolation_new(Verifier *verifier);
/* Finds the regions behind a value of the result. False if that reads a value for which the original has no partner. */
bool isolation_begin(Isolation *isolation, Slot *cut);
/* One model may read a value, and the other its transpose. This computes the one from the other. It fails as above. */
bool isolation_derive_dependent_inputs(Isolation *isolation);
/* Values that belong together in the model may not fit when they are made up apart. This starts the regions a step
 * earlier, and is false once that has been done often enough. */
bool isolation_go_back(Isolation *isolation);

double guessed_size(const RegionInputs *guess, Dim size);
/* How many elements the slot would have. */
double guessed_elements(const RegionInputs *guess, const Slot *slot);
/* Whether any value of the regions would be too large to compute. */
bool guess_is_too_large(const Isolation *isolation, const RegionInputs *guess);
/* Whether they agree. UNSURE if the original refuses the values, or gives nothing to compare. */
Truth isolation_run(Isolation *isolation, const RegionInputs *guess);
