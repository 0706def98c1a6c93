#include "core/formats/tensorflow/snappy.h"

#include "tests/unit/unit.h"

#define BYTES(literal) ((Str){literal, sizeof(literal) - 1})

START_TEST(every_kind_of_element_expands) {
    Str bytes = BYTES("\x0E"                   /* the size */
                      "\x04xy\x05\x02"         /* a literal, and a near copy that overlaps itself */
                      "\xF0\x01zw\x06\x04\x00" /* a literal with its length after it, and a 16-bit copy */
                      "\x0B\x05\x00\x00\x00");
    ck_assert(snappy_expand(cx, &bytes));
    ck_assert_str_eq(str_copy(cx, bytes), "xyxyxyxzwyxxzw");
}

START_TEST(damage_is_refused) {
    ck_assert(!snappy_expand(cx, &BYTES("\x05\x00x\x01\x02"))); /* copies from before the start */
    ck_assert(!snappy_expand(cx, &BYTES("\x02\x08xyz")));       /* longer than it says */
    ck_assert(!snappy_expand(cx, &BYTES("\x04\x04xy")));        /* shorter */
    ck_assert(!snappy_expand(cx, &BYTES("\xFF\xFF\xFF\x7F\x00x")));
}

SUITE(snappy, every_kind_of_element_expands, damage_is_refused)
