#include "core/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "core/base/poison.h"

/* What follows a mapped file in its last page reads as zeros, which would hide an overrun from the sanitizer. */
#define REST_OF_PAGE(size) (-(size) % (size_t)getpagesize())

static void unmap(void *resource) {
    const Str *mapping = resource;
    ASAN_UNPOISON_MEMORY_REGION(mapping->data + mapping->size, REST_OF_PAGE(mapping->size));
    munmap((void *)mapping->data, mapping->size);
}

static bool map_descriptor(Ctx *cx, int fd, const char *path, Str *mapping) {
    struct stat status;
    if (fstat(fd, &status) != 0) return error_from_errno(&cx->error, "cannot read %s", path);
    if (!S_ISREG(status.st_mode)) return fail(cx, E_USAGE, "%s is not a regular file", path);
    *mapping = (Str){"", status.st_size};
    if (mapping->size) mapping->data = mmap(NULL, mapping->size, PROT_READ, MAP_SHARED, fd, 0);
    return mapping->data != MAP_FAILED || error_from_errno(&cx->error, "cannot map %s", path);
}

bool file_map(Ctx *cx, const char *path, Str *contents) {
    Str *mapping = NEW(cx, Str, 1);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return fail(cx, E_USAGE, "cannot open %s: %s", path, strerror(errno));
    bool mapped = map_descriptor(cx, fd, path, mapping);
    close(fd);
    if (!mapped) return false;
    ASAN_POISON_MEMORY_REGION(mapping->data + mapping->size, REST_OF_PAGE(mapping->size));
    if (mapping->size) ctx_defer(cx, unmap, mapping);
    *contents = *mapping;
    return true;
}

bool file_read(Ctx *cx, const char *path, size_t most, Str *contents) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return error_from_errno(&cx->error, "cannot open %s", path);
    Text text = {0};
    char block[16 << 10];
    ssize_t size = 0;
    while (text.size <= most && (size = read(fd, block, sizeof block)) > 0) text_append(cx, &text, (Str){block, size});
    if (size < 0) error_from_errno(&cx->error, "cannot read %s", path);
    if (text.size > most) fail(cx, E_LIMIT, "%s is over %zu MiB", path, most >> 20);
    close(fd);
    *contents = (Str){text_string(&text), text.size};
    return ok(cx);
}

static struct {
    bool applies;
    int64_t room_at_start, written, unchecked;
} share;

static int64_t room_on(const struct statfs *disk) { return (int64_t)disk->f_bavail * disk->f_bsize; }

void file_share_disk(const char *folder) {
    struct statfs disk;
    share.applies = statfs(folder, &disk) == 0 && disk.f_blocks;
    share.room_at_start = share.applies ? room_on(&disk) : 0;
}

/* What it holds is at most what it has written, and at most what the disk has lost: files come and go. */
bool file_may_grow(Ctx *cx, int fd, size_t bytes) {
    enum { BETWEEN_CHECKS = 1 << 20 };
    struct statfs disk;
    if (!share.applies) return true;
    share.written += (int64_t)bytes;
    if ((share.unchecked += (int64_t)bytes) < BETWEEN_CHECKS || fstatfs(fd, &disk) != 0) return true;
    share.unchecked = 0;
    int64_t left = room_on(&disk) - (int64_t)bytes;
    return share.written <= left || share.room_at_start - left <= left ||
           fail(cx, E_DISK_FULL, "the job would take more than half of the room on a disk that others need too");
}

bool file_write(Ctx *cx, int fd, Str bytes, const char *what) {
    if (!file_may_grow(cx, fd, bytes.size)) return false;
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = write(fd, bytes.data + done, bytes.size - done);
        if (written < 0 && errno != EINTR) return error_from_errno(&cx->error, "cannot write %s", what);
        if (written > 0) done += written;
    }
    return true;
}

static const char *scratch_dir(const Ctx *cx) {
    const char *folder = cx->scratch_dir ? cx->scratch_dir : getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

int file_open_scratch(Ctx *cx) {
    char *path = format(cx, "%s/.graphlathe-XXXXXX", scratch_dir(cx));
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        error_from_errno(&cx->error, "cannot make a scratch file in %s", scratch_dir(cx));
    else
        unlink(path);
    return fd;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    return remove(path);
}

static bool remove_tree(const char *path) { return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0; }

/* Tries twice, because the walk allocates, and often cleans up after a job that ran out of memory. */
bool path_remove_all(const char *path) { return remove_tree(path) || (errno == ENOMEM && remove_tree(path)); }

static void remove_folder(void *path) { path_remove_all(path); }

const char *folder_make_temporary(Ctx *cx, const char *parent) {
    if (!parent) parent = scratch_dir(cx);
    char *path = format(cx, "%s/.graphlathe-XXXXXX", parent);
    if (!mkdtemp(path)) {
        error_from_errno(&cx->error, "cannot make a folder in %s", parent);
        return NULL;
    }
    ctx_defer(cx, remove_folder, path);
    return path;
}

const char *path_last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
