/* Conversions are first put into the graph as placeholders, wherever one might be needed, and settled at the end. */
#pragma once

#include "core/infer/layouts.h"
#include "passes/layout/layout.h"

#define TRANSFORM "LayoutTransform"

typedef struct {
    Ctx *cx;
    Model *model;
    Layouts layouts;
    LayoutChanges *changes;
    Map routes;    /* by value: what it is a conversion of */
    Map functions; /* by what they do */
    Map renamed;   /* by value that a rebuilt node makes: its LayoutChange, still to be named */
    Values rebuilt;
} Converter;

static inline bool node_is_transform(const Node *n) {
    return n && same(n->domain, OWN_DOMAIN) && starts_with(n->op_type, TRANSFORM);
}
static inline Conversion conversion_back(const Conversion *conversion) {
    return (Conversion){conversion->to, conversion->from};
}

/* What a placeholder, or a call of a transform, says that it does. False if that does not fit its values. */
bool stated_conversion(Ctx *cx, const Node *n, Conversion *conversion);
/* Whether the node only converts its input, which has the layout `input`. `result` then comes in the same letters. */
bool node_converts(Ctx *cx, const Node *n, const Layout *input, Layout *result);
/* The inferred layout, or else one with letters that mean nothing. Rank 0 for a value with no known axes. */
Layout layout_or_any(const Layouts *layouts, const Value *v);

Node *placeholder_add(Ctx *cx, Graph *g, Node *before, Value *x, const Conversion *conversion);
/* From now on `v` comes in the new layout, and its readers get a conversion back, whose node is returned. */
Node *convert_at_source(Ctx *cx, Value *v, const Conversion *conversion);
/* The same for an input of the model, which keeps its name; and the reverse for an output. */
Node *convert_input(Ctx *cx, Value *v, const Conversion *conversion);
Node *convert_output(Ctx *cx, Value *v, const Conversion *conversion);

/* `x` in the new layout, ready before `reader`. A constant is repacked at once. NULL on failure. */
Value *converted_for(Converter *converter, Node *reader, Value *x, const Conversion *conversion);
/* Notes that `made` holds what was called `old_name`, converted. */
void remember_rebuilt(Converter *converter, Value *made, const char *old_name, const Conversion *conversion);
/* The same for what `old` holds, which may have been noted itself. */
void remember_successor(Converter *converter, Value *made, const Value *old, const Conversion *conversion);
bool conversions_settle(Converter *converter);
