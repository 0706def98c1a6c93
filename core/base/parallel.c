#include "core/base/parallel.h"

/* From the OpenMP runtime; declared here because each compiler's omp.h is for that compiler alone. */
int omp_get_max_threads(void);
int omp_in_parallel(void);
void omp_set_num_threads(int threads);

enum { WORK_WORTH_A_THREAD = 100000 };

void parallel_for(int64_t count, int64_t item_cost, ParallelBody *body, const void *job) {
    if (count <= 0) return;
    double shares = (double)count * (double)item_cost / WORK_WORTH_A_THREAD;
    int64_t parts = shares < 2 || omp_in_parallel() ? 1 : parallel_threads();
    if (parts > count) parts = count;
    if (parts == 1) {
        body(job, 0, count);
        return;
    }
#pragma omp parallel for schedule(static)
    for (int64_t part = 0; part < parts; part++) body(job, count * part / parts, count * (part + 1) / parts);
}

int parallel_threads(void) { return omp_get_max_threads(); }

int parallel_set_threads(int threads) {
    int before = parallel_threads();
    omp_set_num_threads(threads);
    return before;
}
