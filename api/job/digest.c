#include "api/job/digest.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <pthread.h>
#include <stdatomic.h>

enum { BYTES_WORTH_A_THREAD = 1 << 20, BLOCK_BYTES = 4 << 20, STACK_BYTES = 256 << 10 };

struct FilesDigest {
    const MappedFile *files;
    int count;
    pthread_t thread;
    bool running;
    atomic_bool unwanted;
    char hex[2 * SHA256_DIGEST_SIZE + 1];
};

static void *compute(void *argument) {
    FilesDigest *digest = argument;
    struct sha256_ctx state;
    sha256_init(&state);
    for (int i = 0; i < digest->count; i++) {
        Str all = digest->files[i].contents;
        for (size_t at = 0; at < all.size && !digest->unwanted; at += BLOCK_BYTES)
            sha256_update(&state, all.size - at < BLOCK_BYTES ? all.size - at : BLOCK_BYTES,
                          (const uint8_t *)all.data + at);
    }
    uint8_t bytes[SHA256_DIGEST_SIZE];
    sha256_digest(&state, sizeof bytes, bytes);
    base16_encode_update(digest->hex, sizeof bytes, bytes);
    return NULL;
}

static void abandon(void *argument) {
    FilesDigest *digest = argument;
    digest->unwanted = true;
    if (digest->running) pthread_join(digest->thread, NULL);
}

FilesDigest *files_digest_start(Ctx *cx, const MappedFile files[], int count) {
    FilesDigest *digest = NEW(cx, FilesDigest, 1);
    digest->files = COPY(cx, files, count);
    digest->count = count;
    size_t bytes = 0;
    for (int i = 0; i < count; i++) bytes += files[i].contents.size;
    if (bytes < BYTES_WORTH_A_THREAD) return digest;

    ctx_defer(cx, abandon, digest);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES); /* a stack counts against the job's memory limit */
    digest->running = pthread_create(&digest->thread, &attributes, compute, digest) == 0;
    pthread_attr_destroy(&attributes);
    return digest;
}

const char *files_digest_finish(FilesDigest *digest) {
    if (digest->running) pthread_join(digest->thread, NULL);
    digest->running = false;
    if (!*digest->hex) compute(digest);
    return digest->hex;
}
