/* Computes sizes at run time in few nodes, from the tensors that have them and the lists that hold them already. */
#pragma once

#include "passes/rewrite/rewrite.h"

/* Zero-initialised, with a context, is empty. Offer values in the order in which they are made. */
typedef struct {
    Ctx *cx;
    Map by_contents; /* small integer tensors */
    Map by_shape;    /* the earliest tensor of each shape */
    Map holders;     /* by Poly: the earliest tensors and lists that have it */
} Sizes;

/* Whether `v` is an integer tensor that is not constant, but whose every element is a known expression. */
bool is_size_arithmetic(const Value *v);

/* Its shape may be read. */
void sizes_offer_shape(Sizes *sizes, Value *tensor);
/* Its contents, which are size arithmetic, may be used. */
void sizes_offer_contents(Sizes *sizes, Value *v);
/* An offered value with these contents that is ready at `place`, or NULL. */
Value *sizes_find(const Sizes *sizes, const Type *contents, const Node *place);
/* A value with these contents, which it also offers. NULL, with no error, if it finds no way. */
Value *sizes_build(Sizes *sizes, Builder *b, const Type *contents);
