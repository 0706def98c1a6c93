/* Changed bytes mostly break a text's syntax, so that little gets past its parser. These changes keep the syntax. */
#include <ctype.h>
#include <stdlib.h>

#include "core/base/text.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

enum { LONGEST_WORD = 64 };

static const char *const edge_numbers[] = {"0",
                                           "0",
                                           "1",
                                           "1",
                                           "2",
                                           "3",
                                           "4",
                                           "5",
                                           "13",
                                           "-1",
                                           "-2",
                                           "65536",
                                           "1000000",
                                           "2147483647",
                                           "2147483648",
                                           "-2147483648",
                                           "4294967296",
                                           "4611686018427387904",
                                           "9223372036854775807",
                                           "-9223372036854775808",
                                           "1e38",
                                           "1,1",
                                           "1,0,2"};

static bool is_in_word(char c) { return isalnum((unsigned char)c) || c == '_'; }

static bool starts_as_text(const uint8_t *data, size_t size) {
    for (size_t i = 0; i < size && i < LONGEST_WORD; i++)
        if (iscntrl(data[i]) && !isspace(data[i])) return false;
    return true;
}

/* The first number or name from a random place on; empty if there is none. */
static Str pick_word(Str text, bool number, unsigned *seed) {
    for (size_t at = rand_r(seed) % text.size; at < text.size; at++) {
        bool starts = is_in_word(text.data[at]) && (at == 0 || !is_in_word(text.data[at - 1]));
        if (!starts || (isdigit((unsigned char)text.data[at]) != 0) != number) continue;
        Str word = {text.data + at, 0};
        while (at + word.size < text.size && word.size < LONGEST_WORD && is_in_word(word.data[word.size])) word.size++;
        return word;
    }
    return (Str){text.data, 0};
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    enum { NUMBER, ANOTHER_NUMBER, NAME, BYTES, KINDS } kind = rand_r(&seed) % KINDS;
    if (!size || !starts_as_text(data, size) || kind == BYTES) return LLVMFuzzerMutate(data, size, capacity);
    Str text = {(const char *)data, size}, old = pick_word(text, kind != NAME, &seed);
    Str new =
        kind == NAME ? pick_word(text, false, &seed) : str_of(edge_numbers[rand_r(&seed) % COUNT_OF(edge_numbers)]);
    if (!old.size || size - old.size + new.size > capacity) return LLVMFuzzerMutate(data, size, capacity);
    char kept[LONGEST_WORD];
    size_t at = old.data - text.data;
    memcpy(kept, new.data, new.size);
    memmove(data + at + new.size, data + at + old.size, size - at - old.size);
    memcpy(data + at, kept, new.size);
    return size - old.size + new.size;
}
