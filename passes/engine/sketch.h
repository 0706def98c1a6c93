/* A built-in rule's pattern without its names, attributes and guards. It rules out most nodes in a few steps, so a job
 * parses and matches only the rules that its model gives a chance. tools/sketch_rules.c draws them during the build. */
#pragma once

#include "core/graph/graph.h"

enum { SKETCHED_OPERANDS = 4 };

typedef enum { SKETCH_ABSENT, SKETCH_CONSTANT, SKETCH_NUMBER, SKETCH_OPERATOR, SKETCH_EITHER } SketchKind;

/* NULL is the sketch that everything fits. */
typedef struct Sketch {
    SketchKind kind;
    union {
        double number;
        const char *op_type;
    };
    const struct Sketch *parts[SKETCHED_OPERANDS]; /* an operator's first operands, or the two alternatives */
} Sketch;

/* False only if the pattern cannot match. `v` is NULL for an omitted input. */
bool sketch_fits(const Sketch *sketch, const Value *v);
