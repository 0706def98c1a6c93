/* What a user can say about trials. */
#pragma once

#include "core/types/named.h"

typedef VEC(NamedTensors) Samples;

typedef struct {
    bool thorough;
    uint64_t seed;
    Samples samples; /* the user's inputs; arrays named like outputs are expected results */
    GivenShapes test_shapes;
} TrialOptions;
