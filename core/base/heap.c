#include "core/base/heap.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20,
    LARGEST_KEPT_BLOCK = 32 << 20, /* the most that glibc permits */
    MOST_KEPT_IDLE = 128 << 20,
    SMALLEST_WORTH_A_CHECK = 32 << 10,
    BETWEEN_WATCHES = 4 << 20,
};

/* From where on the heap has yet to be advised; 0 if it is not ours to tune. */
static atomic_uintptr_t advised_end;

static void advise_huge_pages(uintptr_t begin, uintptr_t end) {
    begin += -begin % (uintptr_t)getpagesize();
    if (begin < end) madvise((void *)begin, end - begin, MADV_HUGEPAGE);
}

void heap_keep_freed_memory(int growth) {
    struct rlimit limit; /* the last step before it fails whole */
    if (getrlimit(RLIMIT_DATA, &limit) == 0 && limit.rlim_cur / 32 < (rlim_t)growth)
        growth = (int)(limit.rlim_cur / 32);
    malloc_trim(0); /* what is left of the first small pages would be used first */
    mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK);
    mallopt(M_TRIM_THRESHOLD, MOST_KEPT_IDLE);
    mallopt(M_TOP_PAD, growth);
    mallopt(M_ARENA_MAX, 1); /* or each thread's heap would keep idle memory of its own */
    advised_end = (uintptr_t)sbrk(0);
    /* malloc writes at the start of new memory before it can be advised, so that lies just before a huge page. */
    sbrk((intptr_t)(-(advised_end + SMALLEST_WORTH_A_CHECK + 2 * getpagesize()) % HUGE_PAGE));
    free(heap_alloc(SMALLEST_WORTH_A_CHECK));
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
    void *block = malloc(size);
    if (!block || size < SMALLEST_WORTH_A_CHECK || !advised_end) return block;
    if (size >= LARGEST_KEPT_BLOCK) advise_huge_pages((uintptr_t)block, (uintptr_t)block + size);
    uintptr_t end = (uintptr_t)sbrk(0);
    if (end != advised_end) advise_huge_pages(atomic_exchange(&advised_end, end), end);
    return block;
}
