/* The layout of each value, as far as the operators and the model's own records tell it. */
#pragma once

#include "core/graph/graph.h"
#include "core/types/layout.h"

typedef struct {
    Map by_value;
    Values known;
} Layouts;

/* The model's types must be up to date. It does not look inside functions. */
Layouts layouts_infer(Ctx *cx, const Model *model);
/* NULL if it has none. */
static inline const Layout *layout_of(const Layouts *layouts, const Value *v) {
    return map_get_by_address(&layouts->by_value, v);
}

/* Stores the layout of one of the model's inputs or outputs in its metadata. */
void layout_declare(Ctx *cx, const Value *v, const Layout *layout);
/* False if there is no such record, or it does not fit the value. */
bool layout_declared(Ctx *cx, const Value *v, Layout *layout);
