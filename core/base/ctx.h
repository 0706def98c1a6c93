/* The context of one job: its memory, its first error, its deadline and its notes.
 *
 * Functions that can fail return false or NULL after `fail`. Arena allocation is the exception: it never returns
 * NULL, but jumps to the nearest `ctx_guard` with E_MEMORY. That is safe because the context owns everything, so
 * hand any other resource to `ctx_defer`. A context belongs to one thread. */
#pragma once

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>

#include "core/base/arena.h"
#include "core/base/error.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* A growing array in the arena; zero-initialised is empty. */
#define VEC(T)               \
    struct {                 \
        T *at;               \
        int count, capacity; \
    }

typedef VEC(const char *) Names;

/* Told which stage a job is in; `fraction` is how much of that stage is done. */
typedef struct {
    void (*report)(void *listener, const char *stage, double fraction);
    void *listener;
} Progress;

/* Zero-initialise it, set what you need of the first three fields, and end with `ctx_close`. */
typedef struct Ctx {
    double deadline;         /* in `seconds_now` time; 0 for none */
    const char *scratch_dir; /* for unpacked archives and spilled weights; NULL for the system's */
    Progress progress;

    Error error;
    Names notes;
    Arena arena, temp;
    jmp_buf *escape;
    struct Deferred *deferred;
    struct BufferPool *buffers;
    struct DimTable *dims;
} Ctx;

/* Runs `body`, and returns false if it failed or memory ended. Guards nest. */
bool ctx_guard(Ctx *cx, bool (*body)(Ctx *, void *), void *argument);
/* Calls `release(resource)` when the context closes, the latest first. */
void ctx_defer(Ctx *cx, void (*release)(void *), void *resource);
/* Frees everything. `cx->error` stays readable. */
void ctx_close(Ctx *cx);

static inline bool ok(const Ctx *cx) { return cx->error.code == E_NONE; }
/* The message names the cause and, where there is one, the remedy. Returns false. */
bool fail(Ctx *cx, ErrorCode code, const char *format, ...) PRINTF_LIKE(3, 4);
/* Clears the error of an attempt that was allowed to fail. A fatal error stays, and the answer is false. */
bool forgive(Ctx *cx);
/* Fails with E_TIMEOUT once the deadline has passed. */
bool in_time(Ctx *cx);
double seconds_now(void);

/* A sentence for the report's `notes`; a repeat is dropped. */
void note(Ctx *cx, const char *format, ...) PRINTF_LIKE(2, 3);
void progress(Ctx *cx, const char *stage, double fraction);

/* Zeroed objects that live as long as the context. */
#define NEW(cx, T, count) ((T *)ctx_alloc(cx, &(cx)->arena, count, sizeof(T)))
#define COPY(cx, items, count) ctx_copy(cx, items, count, sizeof *(items))
/* Zeroed objects that live until the enclosing `temp_release`. Kernels and shape rules are called inside one. */
#define TEMP(cx, T, count) ((T *)ctx_alloc(cx, &(cx)->temp, count, sizeof(T)))
Arena temp_mark(Ctx *cx);
void temp_release(Ctx *cx, Arena mark);

#define PUSH(cx, vec, ...)                                                                                     \
    do {                                                                                                       \
        __typeof__(*(vec).at) pushed_ = __VA_ARGS__;                                                           \
        if ((vec).count == (vec).capacity) (vec).at = ctx_grow(cx, (vec).at, &(vec).capacity, sizeof pushed_); \
        (vec).at[(vec).count++] = pushed_;                                                                     \
    } while (0)

/* `item` points at each element of anything with `at` and `count`. Do not push onto it meanwhile. */
#define EACH(item, vec) for (__typeof__(&*(vec).at) item = (vec).at; item && item < (vec).at + (vec).count; item++)

void *ctx_alloc(Ctx *cx, Arena *arena, size_t count, size_t size);
void *ctx_copy(Ctx *cx, const void *items, size_t count, size_t size);
void *ctx_grow(Ctx *cx, const void *items, int *capacity, size_t size);
/* For a library's allocation that failed where there is no way to return. */
_Noreturn void ctx_out_of_memory(Ctx *cx);

#ifdef __clang_analyzer__
#define fail(cx, ...) FAILS(&(cx)->error, fail(cx, __VA_ARGS__))
#endif
