/* Limits on what a model or a request may hold. docs/limits.md states these, and those that one reader keeps itself. */
#pragma once

#include <stdint.h>

#define MAX_RANK 12
#define MAX_TENSOR_BYTES (INT64_C(1) << 36)
#define OPEN_SIZE_LIMIT                                                                          \
    1000000000 /* an open size is less: exporters write "to the end" as this number, or a larger \
                */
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
#define MAX_GATHER_PARTS 4096 /* how many times `gather_limit` the indices of one Gather may be */

/* Requests to the daemon. */
#define MAX_UPLOAD_FILES 4096
#define MAX_UPLOAD_NAME_BYTES 1024
#define MAX_UPLOAD_NAME_DEPTH 16
#define MAX_JSON_BODY_BYTES (16 << 20)
#define MAX_JSON_VALUES 200000
#define MAX_OPTION_BYTES (1 << 20) /* all the options of a request, with its rules and edits */
#define MAX_RULES_BYTES (1 << 20)
#define MAX_RULES 500            /* in one file, with the definitions */
#define MAX_RULE_TERMS 2000      /* in one rule, once its definitions are expanded */
#define MAX_RULE_DEPTH 100       /* of nesting in one rule */
#define MAX_MATCH_STEPS 200000   /* for one rule at one node */
#define MAX_RULE_STEPS 200000    /* for the guards and the result of one match */
#define FREE_RULE_STEPS 1000     /* for one rule at one node */
#define MAX_RULE_RESERVE 4000000 /* steps beyond those, for one rule in one job; a large model has more */
#define MAX_RULE_GENERATIONS 32  /* rewrites of rewrites, with no other node taken in */

#define MAX_ATTRIBUTES 1000                   /* of one node */
#define MAX_OPSETS 1000                       /* that one model or function imports */
#define MAX_MESSAGE_DEPTH 128                 /* protobuf messages inside one another */
#define MAX_MESSAGE_GROWTH 32                 /* the memory of a file's messages, over the file's size */
#define MAX_EXPANDED_BYTES (INT64_C(1) << 32) /* of all the constants that a file gives as sparse or filled */
#define MAX_TF_PARTS 65536                    /* that one TensorFlow node splits or unpacks into */
#define MAX_TUPLE_ITEMS 65536                 /* in one MindIR tuple, with those in the tuples inside it */
#define MAX_MODEL_FILES 20000                 /* in a folder or an archive */
#define MAX_UNPACKED_BYTES (INT64_C(1) << 36)
#define MAX_ARCHIVE_GROWTH 100      /* what an archive unpacks to beyond 1 GiB, over its own size */
#define MAX_SYMBOL_BYTES (16 << 20) /* of MXNet's or NNVM's graph as JSON */
