#include "api/json/json_memory.h"

#include <jansson.h>
#include <stdlib.h>

#include "core/base/heap.h"

static _Thread_local JsonMark failures;
static _Thread_local Ctx *guarded;

void *json_allocate(size_t size) {
    heap_expect(size);
    void *memory = malloc(size);
    if (!memory && guarded) ctx_out_of_memory(guarded);
    failures += !memory;
    return memory;
}

__attribute__((constructor)) static void watch_allocations(void) { json_set_alloc_funcs(json_allocate, free); }

JsonMark json_mark(void) { return failures; }

bool json_whole_since(JsonMark mark, Error *error) {
    if (failures == mark) return true;
    error_clear(error);
    return error_set(error, E_MEMORY, "out of memory; give the job more, or send a smaller model");
}

bool json_guard(Ctx *cx, bool (*body)(Ctx *, void *), void *argument) {
    Ctx *outer = guarded;
    guarded = cx;
    bool done = ctx_guard(cx, body, argument);
    guarded = outer;
    return done;
}
