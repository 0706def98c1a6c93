#include "core/base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>

#include "core/base/heap.h"
#include "core/base/poison.h"

enum { FIRST_CHUNK = 32 << 10, LARGEST_CHUNK = 4 << 20, ALIGNMENT = alignof(max_align_t) };

struct ArenaChunk {
    ArenaChunk *older;
    size_t size;
    alignas(max_align_t) char bytes[];
};

static ArenaChunk *chunk_new(ArenaChunk *older, size_t needed) {
    size_t size = older ? older->size * 2 : FIRST_CHUNK;
    if (size > LARGEST_CHUNK) size = LARGEST_CHUNK;
    if (size < needed) size = needed;
    ArenaChunk *chunk = heap_alloc(sizeof *chunk + size);
    if (!chunk) return NULL;
    *chunk = (ArenaChunk){.older = older, .size = size};
    ASAN_POISON_MEMORY_REGION(chunk->bytes, size);
    return chunk;
}

void *arena_alloc(Arena *arena, size_t size) {
    if (size > PTRDIFF_MAX / 2) return NULL;
    size_t taken = (size + POISONED_GAP + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!arena->chunk || arena->chunk->size - arena->used < taken) {
        ArenaChunk *chunk = chunk_new(arena->chunk, taken);
        if (!chunk) return NULL;
        *arena = (Arena){.chunk = chunk};
    }
    char *start = arena->chunk->bytes + arena->used;
    arena->used += taken;
    ASAN_UNPOISON_MEMORY_REGION(start, size);
    return start;
}

void arena_rewind(Arena *arena, Arena earlier) {
    while (arena->chunk != earlier.chunk) {
        ArenaChunk *older = arena->chunk->older;
        free(arena->chunk);
        arena->chunk = older;
    }
    arena->used = earlier.used;
    if (arena->chunk) ASAN_POISON_MEMORY_REGION(arena->chunk->bytes + arena->used, arena->chunk->size - arena->used);
}

void arena_free(Arena *arena) { arena_rewind(arena, (Arena){0}); }
