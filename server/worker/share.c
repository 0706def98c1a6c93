#include "server/worker/share.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/heap.h"

enum {
    UNCOUNTED_BYTES = 32 << 20, /* so that the smallest jobs never ask, and never wait */
    STEP_BYTES = 8 << 20,
    WORTH_RETURNING = 64 << 20,
};

static struct {
    pthread_mutex_t lock;
    const Order *order;
    Pipes pipes;
    int statm;
    int64_t at_start, granted;
} share = {PTHREAD_MUTEX_INITIALIZER};

/* What RLIMIT_DATA counts: memory that was allocated, whether or not it has been touched. */
static int64_t data_bytes(void) {
    enum { DATA_FIELD = 5 };
    char line[128] = "", *at = line;
    int64_t pages = 0;
    if (pread(share.statm, line, sizeof line - 1, 0) > 0)
        for (int field = 0; field <= DATA_FIELD; field++) pages = strtoll(at, &at, 10);
    return pages * getpagesize();
}

static void ask_for(int64_t bytes) {
    Note note = {.is_need = true, .bytes = bytes};
    if (write(share.pipes.notes, &note, sizeof note) != sizeof note || read(share.pipes.answers, &(char){0}, 1) != 1)
        _exit(EXIT_FAILURE);
    share.granted = bytes;
}

static void before_growth(size_t size) {
    int64_t limit = share.order->memory ? share.order->memory : INT64_MAX / 4, least = share.order->granted;
    pthread_mutex_lock(&share.lock);
    int64_t used = data_bytes() - share.at_start;
    bool will_fail = size > (size_t)limit || used + (int64_t)size > limit; /* and need not wait for that */
    int64_t needed = used + (will_fail ? 0 : (int64_t)size) - UNCOUNTED_BYTES;
    int64_t ample = needed > 0 ? needed + needed / 16 + STEP_BYTES : 0;
    ample = ample > limit ? limit : ample < least ? least : ample;
    if ((needed > share.granted && ample > share.granted) || ample + WORTH_RETURNING < share.granted / 2)
        ask_for(ample);
    pthread_mutex_unlock(&share.lock);
}

void share_follow_heap(const Order *order, Pipes pipes) {
    share.order = order;
    share.pipes = pipes;
    share.granted = order->granted;
    share.statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    share.at_start = data_bytes();
    heap_watch(before_growth);
}
