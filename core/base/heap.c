#include "core/base/heap.h"

#include <malloc.h>
#include <stdlib.h>

enum {
    GROWTH = 8 << 20,
    LARGEST_KEPT_BLOCK = 32 << 20, /* the most that glibc permits */
    MOST_KEPT_IDLE = 128 << 20,
    BETWEEN_WATCHES = 4 << 20,
};

void heap_keep_freed_memory(void) {
    mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK);
    mallopt(M_TRIM_THRESHOLD, MOST_KEPT_IDLE);
    mallopt(M_TOP_PAD, GROWTH);
    mallopt(M_ARENA_MAX, 1); /* or each thread's heap would keep idle memory of its own */
}

static void (*watcher)(size_t size);
static _Thread_local size_t unwatched;

void heap_watch(void (*before_growth)(size_t size)) { watcher = before_growth; }

void heap_expect(size_t size) {
    if (!watcher || (unwatched += size) < BETWEEN_WATCHES) return;
    unwatched = 0;
    watcher(size);
}

void *heap_alloc(size_t size) {
    heap_expect(size);
    return malloc(size);
}
