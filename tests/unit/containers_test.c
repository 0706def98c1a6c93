#include "core/base/buffer.h"
#include "core/base/map.h"
#include "core/base/mincut.h"
#include "core/base/random.h"
#include "core/base/text.h"
#include "tests/unit/unit.h"

START_TEST(a_map_keeps_every_key_as_it_grows) {
    Map map = {0};
    for (intptr_t i = 1; i <= 5000; i++) map_put(cx, &map, format(cx, "key%d", (int)i), (void *)i);
    for (intptr_t i = 1; i <= 5000; i++) ck_assert_ptr_eq(map_get(&map, format(cx, "key%d", (int)i)), (void *)i);
    ck_assert_ptr_null(map_get(&map, "key0"));
}
END_TEST

START_TEST(text_grows_past_its_line_buffer) {
    const char *text = format(cx, "<%1000d>", 7);
    ck_assert_uint_eq(strlen(text), 1002);
    ck_assert_str_eq(text + 1000, "7>");
}
END_TEST

START_TEST(the_nearest_name_is_suggested) {
    Names known = {(const char *[]){"seed", "target", "strip"}, 3};
    ck_assert_str_eq(did_you_mean(cx, "Targte", known), "; did you mean 'target'?");
    ck_assert_str_eq(did_you_mean(cx, "anything", (Names){0}), "");
}
END_TEST

static bool ask_for_too_much(Ctx *context, void *reached) {
    NEW(context, char, SIZE_MAX / 2);
    return *(bool *)reached = true;
}

START_TEST(a_failed_allocation_leaves_for_the_guard) {
    bool reached = false;
    ck_assert(!ctx_guard(cx, ask_for_too_much, &reached));
    ck_assert(!reached);
    ck_assert_int_eq(cx->error.code, E_MEMORY);
    ck_assert(!forgive(cx));
}
END_TEST

START_TEST(the_first_error_wins_and_takes_a_prefix) {
    fail(cx, E_USAGE, "first");
    fail(cx, E_IO, "second");
    error_prefix(&cx->error, "edit %d", 2);
    ck_assert_str_eq(cx->error.message, "edit 2: first");
    ck_assert(forgive(cx) && ok(cx));
}
END_TEST

START_TEST(a_lasting_buffer_keeps_its_contents_when_it_spills) {
    const size_t size = 1 << 20;
    ASSERT_OK(buffer_new_lasting(cx, 160 << 20)); /* uses up the share of the heap */
    Buffer *buffer = buffer_new(cx, size);
    void *data = memset(buffer_data(buffer), 7, size), *before = data;
    ASSERT_OK(buffer_make_lasting(cx, &buffer, &data));
    ck_assert_ptr_ne(data, before);
    ck_assert_int_eq(((char *)data)[size - 1], 7);
}
END_TEST

enum { VERTICES = 9, TIES = 10, PINS = 3 };

typedef struct {
    int pins[PINS], count;
    int64_t weight;
} Tie;

static int64_t weight_of(const Tie ties[], unsigned with_source) {
    int64_t total = 0;
    for (const Tie *tie = ties; tie < ties + TIES; tie++) {
        int inside = 0;
        for (int i = 0; i < tie->count; i++) inside += with_source >> tie->pins[i] & 1;
        if (inside > 0 && inside < tie->count) total += tie->weight;
    }
    return total;
}

START_TEST(a_minimum_cut_agrees_with_trying_every_labelling) {
    Random random = {1};
    for (int round = 0; round < 200; round++) {
        MinCut *cut = mincut_new(cx);
        for (int i = 2; i < VERTICES; i++) mincut_add_vertex(cut);
        Tie ties[TIES];
        for (Tie *tie = ties; tie < ties + TIES; tie++) {
            *tie = (Tie){.count = 2 + random_below(&random, 2), .weight = 1 + random_below(&random, 9)};
            for (int i = 0; i < tie->count; i++) tie->pins[i] = random_below(&random, VERTICES);
            mincut_tie(cut, tie->pins, tie->count, tie->weight);
        }
        int64_t least = INT64_MAX;
        for (unsigned labels = 1 << CUT_SOURCE; labels < 1 << VERTICES; labels += 4)
            if (weight_of(ties, labels) < least) least = weight_of(ties, labels);
        ck_assert_int_eq(mincut_solve(cut), least);
        unsigned chosen = 0;
        for (int i = 0; i < VERTICES; i++) chosen |= (unsigned)mincut_with_source(cut, i) << i;
        ck_assert_int_eq(weight_of(ties, chosen), least);
    }
}
END_TEST

SUITE(containers, a_map_keeps_every_key_as_it_grows, text_grows_past_its_line_buffer, the_nearest_name_is_suggested,
      a_failed_allocation_leaves_for_the_guard, the_first_error_wins_and_takes_a_prefix,
      a_lasting_buffer_keeps_its_contents_when_it_spills, a_minimum_cut_agrees_with_trying_every_labelling)
