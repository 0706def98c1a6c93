#include "core/base/ctx.h"

#include <assert.h>
#include <limits.h>
#include <string.h>
#include <time.h>

#include "core/base/text.h"

enum { MAX_NOTES = 100 };

typedef struct Deferred {
    struct Deferred *earlier;
    void (*release)(void *);
    void *resource;
} Deferred;

bool ctx_guard(Ctx *cx, bool (*body)(Ctx *, void *), void *argument) {
    jmp_buf here;
    jmp_buf *outer = cx->escape;
    cx->escape = &here;
    if (setjmp(here)) {
        cx->escape = outer;
        return false;
    }
    bool done = body(cx, argument);
    cx->escape = outer;
    return done && ok(cx);
}

void ctx_out_of_memory(Ctx *cx) {
    fail(cx, E_MEMORY, "out of memory; give the job more, or send a smaller model");
    assert(cx->escape && "allocate only inside ctx_guard");
    longjmp(*cx->escape, 1);
}

void ctx_defer(Ctx *cx, void (*release)(void *), void *resource) {
    Deferred *entry = arena_alloc(&cx->arena, sizeof *entry);
    if (!entry) {
        release(resource);
        ctx_out_of_memory(cx);
    }
    *entry = (Deferred){.earlier = cx->deferred, .release = release, .resource = resource};
    cx->deferred = entry;
}

void ctx_close(Ctx *cx) {
    for (Deferred *entry = cx->deferred; entry; entry = entry->earlier) entry->release(entry->resource);
    arena_free(&cx->temp);
    arena_free(&cx->arena);
    *cx = (Ctx){.error = cx->error};
}

bool(fail)(Ctx *cx, ErrorCode code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    error_vset(&cx->error, code, format, args);
    va_end(args);
    return false;
}

bool forgive(Ctx *cx) {
    if (error_is_fatal(cx->error.code)) return false;
    error_clear(&cx->error);
    return true;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool in_time(Ctx *cx) {
    if (cx->deadline > 0 && seconds_now() > cx->deadline) fail(cx, E_TIMEOUT, "the job passed its time limit");
    return ok(cx);
}

void note(Ctx *cx, const char *format, ...) {
    if (cx->notes.count == MAX_NOTES) return;
    Text sentence = {0};
    va_list args;
    va_start(args, format);
    text_vprintf(cx, &sentence, format, args);
    va_end(args);
    if (!names_have(cx->notes, text_string(&sentence))) PUSH(cx, cx->notes, text_string(&sentence));
}

void progress(Ctx *cx, const char *stage, double fraction) {
    if (cx->progress.report) cx->progress.report(cx->progress.listener, stage, fraction);
}

static void *allocate(Ctx *cx, Arena *arena, size_t count, size_t size) {
    size_t bytes;
    void *memory = __builtin_mul_overflow(count, size, &bytes) ? NULL : arena_alloc(arena, bytes);
    if (!memory) ctx_out_of_memory(cx);
    return memory;
}

void *ctx_alloc(Ctx *cx, Arena *arena, size_t count, size_t size) {
    return memset(allocate(cx, arena, count, size), 0, count * size);
}

void *ctx_copy(Ctx *cx, const void *items, size_t count, size_t size) {
    void *copy = allocate(cx, &cx->arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

void *ctx_grow(Ctx *cx, const void *items, int *capacity, size_t size) {
    if (*capacity > INT_MAX / 2) ctx_out_of_memory(cx);
    int larger = *capacity ? *capacity * 2 : 4;
    void *moved = allocate(cx, &cx->arena, larger, size);
    if (*capacity) memcpy(moved, items, *capacity * size);
    *capacity = larger;
    return moved;
}

Arena temp_mark(Ctx *cx) {
    if (!cx->temp.chunk) allocate(cx, &cx->temp, 1, 1); /* or every release would free the first chunk */
    return cx->temp;
}

void temp_release(Ctx *cx, Arena mark) { arena_rewind(&cx->temp, mark); }
