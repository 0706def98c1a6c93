#include "passes/pipeline/schedule.h"
#include "tests/unit/unit.h"

START_TEST(the_table_satisfies_its_own_orderings) {
    Schedule schedule = {0};
    ASSERT_OK(schedule_passes(cx, (Rules){0}, &schedule));
    for (int i = 0; pass_table[i].name; i++) {
        ck_assert_str_eq(schedule.at[i].pass.name, pass_table[i].name);
        ck_assert_int_eq(schedule.at[i].pass.phase, pass_table[i].phase);
    }
}

START_TEST(passes_stand_in_the_order_in_which_they_first_run) {
    int first_turn[PHASE_LAST + 1] = {0}, turn = 0;
    for (const PipelineStage *stage = stage_table; stage->kind != END_OF_STAGES; stage++) {
        for (Phase phase = stage->first; phase <= stage->last; phase++)
            if (!first_turn[phase]) first_turn[phase] = ++turn;
        if (stage->then_simplify && !first_turn[PHASE_SIMPLIFY]) first_turn[PHASE_SIMPLIFY] = ++turn;
    }
    int latest = 1;
    for (const Pass *pass = pass_table; pass->name; pass++) {
        ck_assert_msg(first_turn[pass->phase] >= latest, "%s runs before the pass above it, or never", pass->name);
        latest = first_turn[pass->phase];
    }
}

SUITE(pipeline, the_table_satisfies_its_own_orderings, passes_stand_in_the_order_in_which_they_first_run)
