/* Runs tests/graphs, one file a test. CASES picks some by name, and CASES_KEPT names a folder to leave their files in.
 */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "core/base/file.h"
#include "tests/unit/text_case.h"
#include "tests/unit/unit.h"

static glob_t files;

static bool run_case(Ctx *own, const char *path, const TextCase *c) {
    const char *kept = getenv("CASES_KEPT");
    const char *folder =
        kept ? format(own, "%s/%s-%d", kept, strrchr(path, '/') + 1, c->line) : folder_make_temporary(own, NULL);
    if (kept) mkdir(folder, 0700);
    return folder && text_case_run(own, c, folder);
}

START_TEST(cases_of_a_file) {
    const char *path = files.gl_pathv[_i], *wanted = getenv("CASES");
    TextCases cases = {0};
    ASSERT_OK(text_cases_read(cx, path, &cases));
    int failed = 0;
    EACH(c, cases) {
        if (wanted && !strstr(path, wanted) && !strstr(c->title, wanted)) continue;
        _mark_point(path, c->line); /* so that a crash is reported at the case */
        Ctx own = {0};
        if (!run_case(&own, path, c)) {
            fprintf(stderr, "%s:%d: %s\n%s\n\n", path, c->line, c->title, own.error.message);
            failed++;
        }
        ctx_close(&own);
    }
    ck_assert_msg(failed == 0, "%d of the %d cases in %s failed", failed, cases.count, path);
}
END_TEST

START_TEST(there_are_cases) { ck_assert_msg(files.gl_pathc > 0, "run this from the project's root"); }
END_TEST

__attribute__((constructor)) static void add_suite(void) {
    glob("tests/graphs/*.cases", 0, NULL, &files);
    TCase *tests = unit_suite("graphs");
    tcase_add_test(tests, there_are_cases);
    tcase_add_loop_test(tests, cases_of_a_file, 0, (int)files.gl_pathc);
}
