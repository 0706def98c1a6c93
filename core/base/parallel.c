/* The caller shares out a loop, works on it too, and takes over any part that no helper thread has started. So it never
 * waits for a thread that the system has not scheduled, as OpenMP and pthreadpool do. */
#include "core/base/parallel.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "core/base/ctx.h"

enum { WORK_WORTH_A_THREAD = 100000, HELPER_STACK_BYTES = 2 << 20 };

/* About what it takes to sleep and be woken. */
#define SECONDS_TO_SPIN 50e-6

/* A number that threads can wait on. */
typedef struct {
    atomic_int value, sleepers;
} Futex;

/* How many threads the loops that this thread starts may use; 0 until it is first asked for. */
static _Thread_local int thread_limit;

/* The loop's fields do not change from when a part is claimed until the last is finished. */
static struct {
    atomic_bool in_use;
    int helpers;
    ParallelBody *body;
    const void *job;
    int64_t count, parts;
    Futex unclaimed, unfinished;
} pool;

static void wait_while(Futex *futex, int value) {
    for (double end = seconds_now() + SECONDS_TO_SPIN; seconds_now() < end;)
        if (futex->value != value) return;
    futex->sleepers++;
    syscall(SYS_futex, &futex->value, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
    futex->sleepers--;
}

static void wake_all(Futex *futex) {
    if (futex->sleepers > 0) syscall(SYS_futex, &futex->value, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void do_unclaimed_parts(void) {
    for (int left; (left = pool.unclaimed.value) > 0;) {
        if (!atomic_compare_exchange_weak(&pool.unclaimed.value, &left, left - 1)) continue;
        int64_t part = pool.parts - left;
        pool.body(pool.job, pool.count * part / pool.parts, pool.count * (part + 1) / pool.parts);
        if (--pool.unfinished.value == 0) wake_all(&pool.unfinished);
    }
}

static void *helper_main(void *unused) {
    thread_limit = 1;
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

/* If a thread cannot be started, the others take its share. */
static void start_helpers(int wanted) {
    pthread_attr_t attributes;
    if (pool.helpers >= wanted || pthread_attr_init(&attributes) != 0) return;
    pthread_attr_setstacksize(&attributes, HELPER_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    for (pthread_t thread; pool.helpers < wanted && pthread_create(&thread, &attributes, helper_main, NULL) == 0;)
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

/* Batch systems and users limit every numeric library at once through OMP_NUM_THREADS. */
static int default_threads(void) {
    const char *variable = getenv("OMP_NUM_THREADS");
    long wanted = variable ? strtol(variable, NULL, 10) : 0;
    if (wanted > 0 && wanted <= CPU_SETSIZE) return (int)wanted;
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : get_nprocs();
}

int parallel_threads(void) {
    if (!thread_limit) thread_limit = default_threads();
    return thread_limit;
}

int parallel_set_threads(int threads) {
    int before = parallel_threads();
    thread_limit = threads;
    return before;
}
