/* A searchable list of runs of a tensor's elements, such as the keys of a table or a pool of n-grams. */
#pragma once

#include "core/types/tensor.h"

typedef struct {
    const Tensor *of;
    int64_t first, stride, length;
    int64_t number; /* the caller's name for it */
} Phrase;

void lexicon_sort(Phrase *phrases, int64_t count);
/* Each element as a phrase, whose number is its place; sorted, and TEMP memory. */
Phrase *lexicon_of_elements(Ctx *cx, const Tensor *t);
/* The lowest number among the sorted phrases that equal `wanted`, which has their element type; else -1. */
int64_t lexicon_find(const Phrase *phrases, int64_t count, const Phrase *wanted);
