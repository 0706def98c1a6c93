/* A hash table in the arena. Zero-initialised is empty; nothing is removed, but a value can be set to NULL.
 * Use one kind of key for each map. There is no iteration, so no result can depend on the hash. */
#pragma once

#include "core/base/ctx.h"

typedef struct {
    struct MapEntry *entries;
    size_t count, capacity;
} Map;

/* For keys alone, since it differs from one process to the next. */
uint64_t hash_bytes(const void *data, size_t size);
/* These two are the same in every process, and so serve for seeds and for what is written out. */
uint64_t fingerprint(const void *data, size_t size);
uint64_t hash_mix(uint64_t hash, uint64_t more);

/* Keys are strings, which must outlive the map. A `_slot` is NULL at first, and valid until the next is made. */
void *map_get(const Map *map, const char *key);
void **map_slot(Ctx *cx, Map *map, const char *key);
static inline void map_put(Ctx *cx, Map *map, const char *key, const void *value) {
    *map_slot(cx, map, key) = (void *)value;
}

/* Keys are addresses. */
void *map_get_by_address(const Map *map, const void *key);
void **map_slot_by_address(Ctx *cx, Map *map, const void *key);

/* Keys are anything that the caller can hash and compare. */
typedef bool KeysEqual(const void *a, const void *b);
void *map_get_hashed(const Map *map, const void *key, uint64_t hash, KeysEqual *equal);
void **map_slot_hashed(Ctx *cx, Map *map, const void *key, uint64_t hash, KeysEqual *equal);
