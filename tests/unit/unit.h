/* Shared by the Check suites. A file declares its tests with START_TEST and ends with SUITE; nothing else lists it. */
#pragma once

#include <check.h>
#include <string.h>
#undef fail /* Check keeps this name for old programs, and we have a function by it */

#include "core/base/ctx.h"

/* A fresh context for each test. */
extern Ctx *const cx;

/* Fails with the context's error message. */
#define ASSERT_OK(condition) ck_assert_msg((condition) && ok(cx), "%s: %s", #condition, cx->error.message)
/* The call fails with this code and a message that holds `words`; the error is then cleared. */
#define ASSERT_FAILS(call, expected_code, words)                                                       \
    do {                                                                                               \
        ck_assert_msg(!(call), "%s succeeded", #call);                                                 \
        ck_assert_msg(cx->error.code == (expected_code) && strstr(cx->error.message, words), "%s: %s", \
                      error_name(cx->error.code), cx->error.message);                                  \
        error_clear(&cx->error);                                                                       \
    } while (0)

/* Adds a suite to the run, and returns the case that its tests go into. */
TCase *unit_suite(const char *name);

#define SUITE(name, ...)                                                          \
    __attribute__((constructor)) static void add_suite_##name(void) {             \
        const TTest *tests[] = {__VA_ARGS__};                                     \
        TCase *into = unit_suite(#name);                                          \
        for (int i = 0; i < COUNT_OF(tests); i++) tcase_add_test(into, tests[i]); \
    }
