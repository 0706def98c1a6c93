#include "core/base/parallel.h"

#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/unit.h"

enum { ROWS = 7, COLUMNS = 13, COSTLY = 1000000, ROUNDS = 500 };

static void count_visits(const void *job, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) ((int *)job)[i]++;
}

static void visit_rows(const void *job, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) parallel_for(COLUMNS, COSTLY, count_visits, (int *)job + row * COLUMNS);
}

static bool visits_each_once_a_round(void) {
    int visits[ROWS * COLUMNS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        parallel_set_threads(1 + round % 5);
        parallel_for(ROWS, COSTLY, visit_rows, visits);
    }
    for (int i = 0; i < COUNT_OF(visits); i++)
        if (visits[i] != ROUNDS) return false;
    return true;
}

START_TEST(nested_loops_do_each_item_once_also_after_a_fork) {
    int threads = parallel_threads(), status;
    ck_assert(visits_each_once_a_round());
    pid_t child = fork();
    if (child == 0) _exit(!visits_each_once_a_round());
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    parallel_set_threads(threads);
}

SUITE(parallel, nested_loops_do_each_item_once_also_after_a_fork)
