#include "core/base/heap.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20,
    BEFORE_ADVICE = 192 << 10,
    GROWTH = 8 << 20,
    LARGEST_KEPT_BLOCK = 32 << 20, /* the most that glibc permits */
    MOST_KEPT_IDLE = 128 << 20,
    SMALLEST_WORTH_A_CHECK = 32 << 10,
};

/* Where the heap ended when it was last advised; 0 if it is not ours to tune. */
static atomic_uintptr_t advised_end;

void heap_keep_freed_memory(void) {
    mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK);
    mallopt(M_TRIM_THRESHOLD, MOST_KEPT_IDLE);
    mallopt(M_TOP_PAD, GROWTH);
    mallopt(M_ARENA_MAX, 1); /* other threads' heaps would have small pages */
    /* A page that malloc touches before the advice stays small, so the heap resumes a little short of a huge one. */
    sbrk((intptr_t)(-((uintptr_t)sbrk(0) + BEFORE_ADVICE) % HUGE_PAGE));
    advised_end = (uintptr_t)sbrk(0);
}

static void advise(uintptr_t begin, uintptr_t end) {
    begin += -begin % (uintptr_t)getpagesize();
    if (begin < end) madvise((void *)begin, end - begin, MADV_HUGEPAGE);
}

void *heap_alloc(size_t size) {
    void *block = malloc(size);
    if (!block || size < SMALLEST_WORTH_A_CHECK || !advised_end) return block;
    if (size >= LARGEST_KEPT_BLOCK) advise((uintptr_t)block, (uintptr_t)block + size);
    uintptr_t end = (uintptr_t)sbrk(0), before = atomic_exchange(&advised_end, end);
    if (end > before) advise(before, end);
    return block;
}
