#include <stdlib.h>

#include "core/formats/formats.h"
#include "core/infer/infer.h"
#include "core/interp/interp.h"
#include "tests/unit/unit.h"

/* y = 4 * x if x starts above 0, and else -4 * x. */
static const char MODEL[] =
    "g (float[2] x) => (float[2] y) <int64 trips = {2}, bool go = {1}, int64 first = {0}, float zero = {0}> {"
    "  four = Loop(trips, go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {"
    "    d = Identity(c)  w = Add(v, v) }>"
    "  head = Gather(x, first)  above = Greater(head, zero)"
    "  y = If(above) <then_branch = t () => (float[2] a) { a = Identity(four) },"
    "                 else_branch = e () => (float[2] n) { n = Neg(four) }> }";

static Session *opened(void) {
    Model *model = model_parse_at_opset(cx, str_of(MODEL), 18);
    ASSERT_OK(model && model_validate(cx, model) && infer_model(cx, model));
    Session *session = interp_open(cx, model);
    ASSERT_OK(session);
    return session;
}

static double first_result(Session *session, float first) {
    float x[] = {first, 1};
    Tensor y;
    ASSERT_OK(session_run(session, &(Tensor){KIND_TENSOR, DT_FLOAT, 1, {2}, x}, &y));
    double result = tensor_real(&y, 0);
    tensor_release(&y);
    return result;
}

START_TEST(a_thousand_runs_take_the_memory_of_one) {
    Session *session = opened();
    first_result(session, 1);
    Arena arena = cx->arena, temp = cx->temp;
    for (int run = 0; run < 1000; run++) ck_assert(first_result(session, (float)(run - 500)) == 4 * abs(run - 500));
    ck_assert_mem_eq(&arena, &cx->arena, sizeof arena);
    ck_assert_mem_eq(&temp, &cx->temp, sizeof temp);
    EACH(slot, session->program->slots) ck_assert((*slot)->constant || !is_ready(session, *slot));
}
END_TEST

START_TEST(sessions_of_one_program_do_not_share_state) {
    Session *one = opened(), *other = session_open(cx, one->program);
    const Block *main = one->program->main;
    float x[] = {3, 1};
    Machine machine = {cx, one, kernel_run, block_run};
    block_begin(one, main, &(Tensor){KIND_TENSOR, DT_FLOAT, 1, {2}, x});
    EACH(step, main->steps) {
        ASSERT_OK(step_run(&machine, *step));
        step_finish(one, main, *step);
        ck_assert(first_result(other, -5) == 20);
    }
    Tensor y;
    ASSERT_OK(block_end(one, main, &y));
    ck_assert(tensor_real(&y, 0) == 12);
}
END_TEST

START_TEST(a_later_run_with_other_types_is_held_against_the_schema_again) {
    Session *session = opened();
    first_result(session, 1);
    bool x[] = {true, false};
    ASSERT_FAILS(session_run(session, &(Tensor){KIND_TENSOR, DT_BOOL, 1, {2}, x}, &(Tensor){0}), E_UNSUPPORTED,
                 "cannot be bool");
}
END_TEST

SUITE(sessions, a_thousand_runs_take_the_memory_of_one, sessions_of_one_program_do_not_share_state,
      a_later_run_with_other_types_is_held_against_the_schema_again)
