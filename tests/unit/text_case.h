/* The cases of tests/graphs, whose README gives the format. */
#pragma once

#include "core/graph/graph.h"

typedef struct {
    const char *title;
    int line;
    const char *model, *weights;
    int opset;
    Properties options;
    const char *expected, *operators, *refusal, *status, *undone;
    Names notes;
    bool unchanged, once;
} TextCase;

typedef VEC(TextCase) TextCases;

bool text_cases_read(Ctx *cx, const char *path, TextCases *cases);

/* Runs it as a job in `folder`, which is left with before.onnx and, if the job succeeds, model.onnx. A failure has the
 * reason, the report's notes and the result as its message. */
bool text_case_run(Ctx *cx, const TextCase *c, const char *folder);

/* Fails with the first difference. An input that only `expected` has stands for any constant of its type. */
bool graphs_match(Ctx *cx, const Graph *found, const Graph *expected);
