/* What the fuzzer feeds, and what the unit tests replay its findings on. tests/fuzz/README.md says how to run it. */
#pragma once

#include "core/base/text.h"

/* Stands between the parts of an input, such as a graph and its weights. */
#define PART_SEPARATOR "\n-----\n"

typedef struct FuzzTarget FuzzTarget;

/* NULL if there is none. */
const FuzzTarget *fuzz_target_named(const char *name);

/* Any refusal is a pass. It fails only on an error that no input should cause, which it prints. */
bool fuzz_target_survives(const FuzzTarget *target, Str input);
