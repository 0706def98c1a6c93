/* Every input that the fuzzer has broken something with. The sanitizers are the judge. */
#include <glob.h>

#include "core/base/file.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/unit.h"

#define FINDINGS "tests/fuzz/findings/"

START_TEST(each_finding_stays_mended) {
    glob_t found;
    ck_assert_int_eq(glob(FINDINGS "*/*", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i], *folder = path + strlen(FINDINGS);
        const FuzzTarget *target = fuzz_target_named(str_copy(cx, (Str){folder, strcspn(folder, "/")}));
        ck_assert_msg(target, "%s is in no target's folder", path);
        Str input;
        ASSERT_OK(file_map(cx, path, &input));
        ck_assert_msg(fuzz_target_survives(target, input), "%s", path);
    }
    globfree(&found);
}
END_TEST

SUITE(findings, each_finding_stays_mended)
