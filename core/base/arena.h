/* Bump allocation: many small objects that die together. Use it through NEW and TEMP in ctx.h. */
#pragma once

#include <stddef.h>

typedef struct ArenaChunk ArenaChunk;

/* Zero-initialised is empty. */
typedef struct {
    ArenaChunk *chunk;
    size_t used;
} Arena;

/* Uninitialised and aligned for any type; NULL when memory ends. */
void *arena_alloc(Arena *arena, size_t size);
/* Frees everything allocated since `earlier`, a copy of the arena, was taken. */
void arena_rewind(Arena *arena, Arena earlier);
void arena_free(Arena *arena);
