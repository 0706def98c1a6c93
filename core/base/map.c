#include "core/base/map.h"

#include <string.h>
#include <sys/auxv.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct MapEntry {
    const void *key; /* NULL while the entry is free */
    uint64_t hash;
    void *value;
} MapEntry;

/* Differs from run to run, so that an upload cannot choose names that collide. */
static uint64_t seed;

__attribute__((constructor)) static void choose_seed(void) { seed = XXH3_64bits((void *)getauxval(AT_RANDOM), 16); }

uint64_t fingerprint(const void *data, size_t size) { return XXH3_64bits(data, size); }

uint64_t hash_bytes(const void *data, size_t size) {
    return size <= 240 ? XXH3_64bits_withSeed(data, size, seed) : hash_mix(seed, fingerprint(data, size));
}

uint64_t hash_mix(uint64_t hash, uint64_t more) { return XXH3_64bits_withSeed(&more, sizeof more, hash); }

/* The entry that holds the key, or the free one where it belongs. */
static MapEntry *probe(const Map *map, const void *key, uint64_t hash, KeysEqual *equal) {
    for (size_t i = hash;; i++) {
        MapEntry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && equal(entry->key, key))) return entry;
    }
}

static bool same_address(const void *a, const void *b) { return a == b; }
static bool same_string(const void *a, const void *b) { return strcmp(a, b) == 0; }

static void grow(Ctx *cx, Map *map) {
    Map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    larger.entries = NEW(cx, MapEntry, larger.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const MapEntry *entry = &map->entries[i];
        if (entry->key) *probe(&larger, entry->key, entry->hash, same_address) = *entry;
    }
    *map = larger;
}

void *map_get_hashed(const Map *map, const void *key, uint64_t hash, KeysEqual *equal) {
    return map->count ? probe(map, key, hash, equal)->value : NULL;
}

void **map_slot_hashed(Ctx *cx, Map *map, const void *key, uint64_t hash, KeysEqual *equal) {
    if (map->count * 4 >= map->capacity * 3) grow(cx, map);
    MapEntry *entry = probe(map, key, hash, equal);
    if (!entry->key) {
        *entry = (MapEntry){.key = key, .hash = hash};
        map->count++;
    }
    return &entry->value;
}

void *map_get(const Map *map, const char *key) {
    return map_get_hashed(map, key, hash_bytes(key, strlen(key)), same_string);
}

void **map_slot(Ctx *cx, Map *map, const char *key) {
    return map_slot_hashed(cx, map, key, hash_bytes(key, strlen(key)), same_string);
}

void *map_get_by_address(const Map *map, const void *key) {
    return map_get_hashed(map, key, hash_mix(seed, (uintptr_t)key), same_address);
}

void **map_slot_by_address(Ctx *cx, Map *map, const void *key) {
    return map_slot_hashed(cx, map, key, hash_mix(seed, (uintptr_t)key), same_address);
}
