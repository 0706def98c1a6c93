#include "core/ops/order/lexicon.h"

#include <stdlib.h>

#include "core/ops/order/keys.h"

static int compare_phrases(const Phrase *a, const Phrase *b) {
    if (a->length != b->length) return a->length < b->length ? -1 : 1;
    int order = 0;
    for (int64_t i = 0; i < a->length && order == 0; i++)
        order = compare_elements(a->of, a->first + i * a->stride, b->of, b->first + i * b->stride);
    return order;
}

static int by_phrase(const void *one, const void *other) {
    const Phrase *a = one, *b = other;
    int order = compare_phrases(a, b);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

void lexicon_sort(Phrase *phrases, int64_t count) {
    if (count > 0) qsort(phrases, count, sizeof *phrases, by_phrase);
}

Phrase *lexicon_of_elements(Ctx *cx, const Tensor *t) {
    int64_t count = tensor_count(t);
    Phrase *phrases = TEMP(cx, Phrase, count);
    for (int64_t i = 0; i < count; i++) phrases[i] = (Phrase){t, i, 1, 1, i};
    lexicon_sort(phrases, count);
    return phrases;
}

int64_t lexicon_find(const Phrase *phrases, int64_t count, const Phrase *wanted) {
    int64_t low = 0;
    for (int64_t high = count; low < high;) {
        int64_t middle = (low + high) / 2;
        if (compare_phrases(&phrases[middle], wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && compare_phrases(&phrases[low], wanted) == 0 ? phrases[low].number : -1;
}
