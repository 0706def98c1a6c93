/* A program that lets the Python tests look inside the operator table. */
#pragma once

#include "core/base/random.h"
#include "core/ops/op.h"

/* One node that has run, with a tensor for each of its own inputs and outputs. */
typedef struct {
    const Node *node;
    const Tensor *in, *out;
} Run;

/* Every operator's schema at each opset, as JSON on standard output. */
void print_schemas(void);

/* The sizes that symbols stand for in one run. */
typedef struct {
    Dim symbol;
    int64_t size;
} Binding;
typedef VEC(Binding) Bindings;

/* Fails if `type` says anything that is untrue of `t`. A symbol without a binding may be any size. */
bool type_is_true_of(Ctx *cx, const Type *type, const Tensor *t, Bindings bindings);
/* Hides some of what is known about the operands, and fails if the shape rule then fails or says something untrue. */
bool shape_rule_is_sound(Ctx *cx, Random *random, const Run *run);

/* Runs the node with spoilt attributes, shapes or elements. That may end in an error, but not in a crash or a hang. */
bool survives_spoiling(Ctx *cx, Random *random, const Run *run);
/* What is being tried, for the report of a crash. */
extern const char *current_attempt;
