#include "core/base/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/heap.h"
#include "core/base/poison.h"

enum { ALIGNMENT = 64, LASTING_HEAP_BYTES = 160 << 20, SMALLEST_SPILL = 256 << 10 };

typedef enum { TRANSIENT, LASTING, SPILLED } Storage;

typedef struct BufferPool {
    Buffer *live;
    size_t lasting_bytes;
} BufferPool;

/* Heap data follows its header in one allocation. */
struct Buffer {
    BufferPool *pool;
    Buffer *previous, *next;
    void *data;
    size_t size;
    void (*finish)(void *data, size_t size);
    int references;
    Storage storage;
};

static void destroy(Buffer *buffer) {
    if (buffer->next) buffer->next->previous = buffer->previous;
    *(buffer->previous ? &buffer->previous->next : &buffer->pool->live) = buffer->next;
    if (buffer->storage == SPILLED) munmap(buffer->data, buffer->size);
    if (buffer->storage == LASTING) buffer->pool->lasting_bytes -= buffer->size;
    free(buffer);
}

static void free_pool(void *resource) {
    BufferPool *pool = resource;
    for (Buffer *buffer = pool->live, *next; buffer; buffer = next) {
        next = buffer->next;
        destroy(buffer);
    }
}

static BufferPool *pool_of(Ctx *cx) {
    if (!cx->buffers) {
        cx->buffers = NEW(cx, BufferPool, 1);
        ctx_defer(cx, free_pool, cx->buffers);
    }
    return cx->buffers;
}

Buffer *buffer_new(Ctx *cx, size_t size) {
    BufferPool *pool = pool_of(cx);
    Buffer *buffer = size > PTRDIFF_MAX / 2 ? NULL : heap_alloc(sizeof *buffer + ALIGNMENT + size);
    if (!buffer) {
        fail(cx, E_MEMORY, "out of memory for a tensor of %zu bytes; give the job more", size);
        return NULL;
    }
    char *data = (char *)(buffer + 1);
    data += -(uintptr_t)data % ALIGNMENT;
    ASAN_POISON_MEMORY_REGION(buffer + 1, ALIGNMENT + size); /* so that the padding hides no overrun */
    ASAN_UNPOISON_MEMORY_REGION(data, size);
    *buffer = (Buffer){.pool = pool, .next = pool->live, .data = data, .size = size, .references = 1};
    if (pool->live) pool->live->previous = buffer;
    return pool->live = buffer;
}

/* The space is reserved first: on a full disk, a write to the mapping would be a SIGBUS. */
static void *map_scratch(Ctx *cx, size_t size) {
    int fd = file_open_scratch(cx);
    if (fd < 0) return NULL;
    errno = file_may_grow(cx, fd, size) ? posix_fallocate(fd, 0, (off_t)size) : ENOSPC;
    void *data = errno ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED) error_from_errno(&cx->error, "cannot keep %zu bytes of weights in a scratch file", size);
    close(fd);
    return data == MAP_FAILED ? NULL : data;
}

static Buffer *buffer_new_spilled(Ctx *cx, size_t size) {
    Buffer *buffer = buffer_new(cx, 0);
    if (!buffer || !(buffer->data = map_scratch(cx, size))) {
        buffer_release(buffer);
        return NULL;
    }
    buffer->size = size;
    buffer->storage = SPILLED;
    return buffer;
}

static bool must_spill(const BufferPool *pool, size_t size) {
    return size >= SMALLEST_SPILL && pool->lasting_bytes + size > LASTING_HEAP_BYTES;
}

static Buffer *count_as_lasting(Buffer *buffer) {
    if (!buffer) return NULL;
    buffer->storage = LASTING;
    buffer->pool->lasting_bytes += buffer->size;
    return buffer;
}

Buffer *buffer_new_lasting(Ctx *cx, size_t size) {
    return must_spill(pool_of(cx), size) ? buffer_new_spilled(cx, size) : count_as_lasting(buffer_new(cx, size));
}

bool buffer_make_lasting(Ctx *cx, Buffer **buffer, void **data) {
    Buffer *old = *buffer;
    if (!old || old->storage != TRANSIENT) return true;
    if (!must_spill(old->pool, old->size) || old->finish) {
        count_as_lasting(old);
        return true;
    }
    Buffer *spilled = buffer_new_spilled(cx, old->size);
    if (!spilled) return false;
    memcpy(spilled->data, old->data, old->size);
    *data = (char *)spilled->data + ((char *)*data - (char *)old->data);
    *buffer = spilled;
    buffer_release(old);
    return true;
}

void *buffer_data(const Buffer *buffer) { return buffer->data; }

Buffer *buffer_retain(Buffer *buffer) {
    if (buffer) buffer->references++;
    return buffer;
}

void buffer_release(Buffer *buffer) {
    if (!buffer || --buffer->references > 0) return;
    if (buffer->finish) buffer->finish(buffer->data, buffer->size);
    destroy(buffer);
}

void buffer_on_release(Buffer *buffer, void (*finish)(void *data, size_t size)) { buffer->finish = finish; }
