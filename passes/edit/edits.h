/* A user's edits of the graph. docs/edits.md describes them. */
#pragma once

#include "core/graph/graph.h"
#include "core/types/named.h"

typedef enum { EDIT_ERASE, EDIT_BEFORE, EDIT_AFTER, EDIT_REPLACE, EDIT_CONNECT, EDIT_RENAME, EDIT_SET } EditKind;

typedef struct {
    EditKind kind;
    const char *place; /* a node or a module; EDIT_RENAME takes a tensor too */
    const char *text;  /* the expression to build, the tensor to connect to, or the new name */
    const char *name;  /* for the last new node, or NULL */
    int port;          /* which of the place's inputs or outputs */
    Attr attr;         /* to set; of kind ATTR_OTHER to remove it */
} Edit;

typedef VEC(Edit) Edits;

/* Applies them in order to an inferred model, and leaves it inferred. `weights` are what `$name` reads. Any failure is
 * E_USAGE and names the edit, and the model is then of no further use. */
bool edits_apply(Ctx *cx, Model *model, Edits edits, NamedTensors weights);
