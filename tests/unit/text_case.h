/* The cases of tests/graphs, whose README gives the format. */
#pragma once

#include "core/graph/graph.h"

typedef struct TextCase {
    const char *title;
    int line;
    const char *model, *weights;
    int opset;
    Properties options;
    const char *expected, *operators, *refusal, *status, *undone;
    Names notes;
    bool once;
    const char *miss;              /* the words after `unchanged`, or NULL if it expects a change */
    VEC(struct TextCase) controls; /* of an unchanged case: almost equal ones in which something must fire */
} TextCase;

typedef VEC(TextCase) TextCases;

bool text_cases_read(Ctx *cx, const char *path, TextCases *cases);
/* The same job with options of its own, and with no expectations. */
TextCase text_case_copy(Ctx *cx, const TextCase *c);
/* The text before `separator`; `rest` is left after it, or empty. */
const char *text_before(Ctx *cx, const char **rest, const char *separator);

/* Runs it as a job in `folder`, which is left with before.onnx and, if the job succeeds, model.onnx. A failure has the
 * reason, the report's notes and the result as its message. */
bool text_case_run(Ctx *cx, const TextCase *c, const char *folder);

typedef struct {
    Names fired, notes;
} Effects;

/* Runs the passes alone, and checks nothing. */
bool text_case_try(Ctx *cx, const TextCase *c, const char *folder, Effects *effects);
bool check_near_miss(Ctx *cx, const TextCase *c, const char *folder);

/* Fails with the first difference. An input that only `expected` has stands for any constant of its type. */
bool graphs_match(Ctx *cx, const Graph *found, const Graph *expected);
