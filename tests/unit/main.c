#include <stdlib.h>

#include "tests/unit/unit.h"

enum { SECONDS_BEFORE_A_HANG = 300 };

static Ctx context;
Ctx *const cx = &context;
static SRunner *runner;

static void open_context(void) { context = (Ctx){0}; }
static void close_context(void) { ctx_close(cx); }

TCase *unit_suite(const char *name) {
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, open_context, close_context);
    tcase_set_tags(tests, name); /* for CK_EXCLUDE_TAGS */
    tcase_set_timeout(tests, SECONDS_BEFORE_A_HANG);
    Suite *suite = suite_create(name);
    suite_add_tcase(suite, tests);
    if (!runner) runner = srunner_create(NULL);
    srunner_add_suite(runner, suite);
    return tests;
}

int main(void) {
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
