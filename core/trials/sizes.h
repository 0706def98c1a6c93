/* Sizes for the open dimensions of a model's inputs, found from the model alone. */
#pragma once

#include "core/trials/work.h"
#include "core/types/named.h"

typedef struct {
    const char *name;
    bool is_batch;
    int64_t pinned; /* by `test_shapes`, or -1 */
} Symbol;

typedef struct {
    int rank;
    int64_t dims[MAX_RANK];
    int symbols[MAX_RANK]; /* -1 where `dims` holds the size */
} InputShape;

typedef struct {
    const Graph *graph;
    VEC(Symbol) symbols;
    InputShape *inputs;
    bool guesses_rank; /* some input declares none */
    Map axes;          /* by the number of a symbol of inference: the first axis of an input that has it */
} OpenShapes;

/* One for each symbol, in the arena. */
typedef int64_t *Sizes;

/* symbols.c */

/* Fails with E_USAGE if a given shape does not belong to the graph. */
bool open_shapes_of(Ctx *cx, const Graph *g, GivenShapes given, int guessed_rank, OpenShapes *shapes);
/* A copy in which this axis has a symbol of its own, the last; NULL if it has that already. With `alike`, the same axis
 * of each input of the same type goes with it, as in the tensors of a cache. */
OpenShapes *shapes_with_axis_apart(Ctx *cx, const OpenShapes *shapes, int input, int axis, bool alike);
Ints input_dims(const OpenShapes *shapes, int input, const int64_t *sizes, int64_t dims[MAX_RANK]);
/* What an inferred size comes to; NaN unless it follows from the inputs' sizes alone. */
double size_in_trial(const OpenShapes *shapes, const int64_t *sizes, Dim size);
/* "batch=2, sequence=5" */
const char *sizes_text(Ctx *cx, const OpenShapes *shapes, const int64_t *sizes);
static inline bool symbol_is_length(const Symbol *symbol) { return !symbol->is_batch && symbol->pinned < 0; }

/* sizes.c: type inference on a copy of the graph rules out sizes far sooner than a run would. */

typedef struct SizeSearch SizeSearch;

/* `known` has a tensor for each input whose contents may decide what sizes fit, and an absent one for the others. */
SizeSearch *size_search_new(Ctx *cx, const OpenShapes *shapes, const Tensor known[]);
/* The next sizes that are worth a run, the smallest first, but those last that leave a window a single output. NULL
 * when there are no more. */
Sizes size_search_next(SizeSearch *search);
/* Changes sizes other than that of `held`, which may be -1, until inference finds no fault with them. */
bool sizes_repair(SizeSearch *search, Sizes sizes, int held);
/* Whether inference finds no fault with these sizes of other shapes of the same graph. */
bool sizes_pass(SizeSearch *search, const OpenShapes *shapes, const int64_t *sizes);
/* As `sizes_repair`, but only to sizes that follow from the others. */
bool sizes_relate(SizeSearch *search, Sizes sizes, int held);
/* The work of a run; infinite if inference finds fault with the sizes. */
Work sizes_work(SizeSearch *search, const int64_t *sizes);
/* The first fault that inference found, or NULL. */
const char *size_search_objection(const SizeSearch *search);
/* Whether a convolution or a pool slides along an open dimension. */
bool size_search_has_windows(SizeSearch *search);
