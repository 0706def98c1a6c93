/* The caller shares out a loop, works on it too, and takes over any part that no helper has started. An OpenMP team
 * waits for all its threads, which made jobs ten times slower on a busy machine. OpenMP still keeps the thread count,
 * since oneDNN reads it there. */
#include "core/base/parallel.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/ctx.h"

/* From the OpenMP runtime; declared here because each compiler's omp.h is for that compiler alone. */
int omp_get_max_threads(void);
void omp_set_num_threads(int threads);

enum { WORK_WORTH_A_THREAD = 100000, HELPER_STACK_BYTES = 2 << 20 };

/* About what it takes to sleep and be woken. */
#define SECONDS_TO_SPIN 50e-6

/* A number that threads can wait on. */
typedef struct {
    atomic_int value, sleepers;
} Signal;

/* The loop's fields hold still from when a part is claimed until the last is finished. */
static struct {
    atomic_bool in_use;
    int helpers;
    ParallelBody *body;
    const void *job;
    int64_t count, parts;
    Signal unclaimed, unfinished;
} pool;

static void wait_while(Signal *signal, int value) {
    for (double end = seconds_now() + SECONDS_TO_SPIN; seconds_now() < end;)
        if (signal->value != value) return;
    signal->sleepers++;
    syscall(SYS_futex, &signal->value, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
    signal->sleepers--;
}

static void wake_all(Signal *signal) {
    if (signal->sleepers > 0) syscall(SYS_futex, &signal->value, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void do_unclaimed_parts(void) {
    for (int left; (left = pool.unclaimed.value) > 0;) {
        if (!atomic_compare_exchange_weak(&pool.unclaimed.value, &left, left - 1)) continue;
        int64_t part = pool.parts - left;
        pool.body(pool.job, pool.count * part / pool.parts, pool.count * (part + 1) / pool.parts);
        if (--pool.unfinished.value == 0) wake_all(&pool.unfinished);
    }
}

static void *help(void *unused) {
    omp_set_num_threads(1);
    for (;;) {
        do_unclaimed_parts();
        wait_while(&pool.unclaimed, 0);
    }
    return NULL;
}

static void forget_helpers(void) {
    pool.helpers = 0;
    pool.unclaimed.sleepers = 0;
}

__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, forget_helpers); }

/* With fewer than it wants, the others do more. */
static void start_helpers(int wanted) {
    pthread_attr_t attributes;
    if (pool.helpers >= wanted || pthread_attr_init(&attributes) != 0) return;
    pthread_attr_setstacksize(&attributes, HELPER_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    for (pthread_t thread; pool.helpers < wanted && pthread_create(&thread, &attributes, help, NULL) == 0;)
        pool.helpers++;
    pthread_attr_destroy(&attributes);
}

void parallel_for(int64_t count, int64_t item_cost, ParallelBody *body, const void *job) {
    if (count <= 0) return;
    double shares = (double)count * (double)item_cost / WORK_WORTH_A_THREAD;
    int parts = shares < 2 ? 1 : parallel_threads();
    if (parts > shares) parts = (int)shares;
    if (parts > count) parts = (int)count;
    if (parts <= 1 || atomic_exchange(&pool.in_use, true)) {
        body(job, 0, count);
        return;
    }
    int threads = parallel_set_threads(1);
    start_helpers(parts - 1);
    pool.body = body;
    pool.job = job;
    pool.count = count;
    pool.parts = parts;
    pool.unfinished.value = parts;
    pool.unclaimed.value = parts;
    wake_all(&pool.unclaimed);
    do_unclaimed_parts();
    for (int left; (left = pool.unfinished.value) > 0;) wait_while(&pool.unfinished, left);
    parallel_set_threads(threads);
    pool.in_use = false;
}

int parallel_threads(void) { return omp_get_max_threads(); }

int parallel_set_threads(int threads) {
    int before = parallel_threads();
    omp_set_num_threads(threads);
    return before;
}
