/* Every limit on what a model or a request may hold. docs/limits.md states them for users. */
#pragma once

#include <stdint.h>

#define MAX_RANK 12
#define MAX_TENSOR_BYTES (INT64_C(1) << 36)
#define MAX_NODES 5000000
#define MAX_GRAPH_DEPTH 32 /* subgraphs and function calls inside one another */
#define MAX_SEQUENCE_LENGTH 1000000
#define MAX_LABELS 32
#define MAX_LABEL_LENGTH 256 /* bytes in a key, and in a value */
#define MAX_FILE_NAME 200
#define MAX_LOOP_TRIPS 10000000
#define MAX_ROI_SAMPLES 4096     /* of RoiAlign, across one bin */
#define MAX_REGEX_STEPS 10000000 /* of RegexFullMatch, for one string */
#define MAX_EDITS 1000
