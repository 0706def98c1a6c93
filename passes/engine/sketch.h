/* A built-in rule's pattern without its names, attributes and guards. It rules out most nodes in a few steps, so a job
 * parses and matches only the rules that its model gives a chance. tools/sketch_rules.c draws them during the build. */
#pragma once

#include "core/ops/op.h"

enum { SKETCHED_OPERANDS = 4 };

typedef enum { SKETCH_ABSENT, SKETCH_CONSTANT, SKETCH_NUMBER, SKETCH_OPERATOR, SKETCH_EITHER } SketchKind;

/* A place in `sketches`, and not a pointer, so that the loader need not touch the table. Everything fits the first. */
typedef uint16_t SketchId;
enum { ANY_SKETCH = 0 };

typedef struct {
    SketchKind kind;
    union {
        double number;
        Opcode opcode;
    };
    SketchId parts[SKETCHED_OPERANDS]; /* an operator's first operands, or the two alternatives */
} Sketch;

extern const Sketch sketches[];

/* False only if the pattern cannot match. `v` is NULL for an omitted input. */
bool sketch_fits(SketchId id, const Value *v);
