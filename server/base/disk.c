#include "server/base/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { RESERVED_BYTES = 32 << 20, BALLAST_BYTES = 4 << 20 };

static void close_file(void *fd) { close((int)(intptr_t)fd); }

void close_with_context(Ctx *cx, int fd) { ctx_defer(cx, close_file, (void *)(intptr_t)fd); }

bool make_parents(Ctx *cx, const char *path) {
    char *parent = str_copy(cx, str_of(path));
    char *slash = strrchr(parent, '/');
    if (!slash || slash == parent) return true;
    *slash = '\0';
    if (mkdir(parent, 0700) == 0 || errno == EEXIST) return true;
    if (errno == ENOENT && make_parents(cx, parent) && (mkdir(parent, 0700) == 0 || errno == EEXIST)) return true;
    return error_from_errno(&cx->error, "cannot make the folder %s", parent);
}

bool sync_path(Ctx *cx, const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) != 0) error_from_errno(&cx->error, "cannot flush %s", path);
    if (fd >= 0) close(fd);
    return ok(cx);
}

int64_t room_in(const char *folder) {
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0 || !disk.f_blocks) return ENDLESS_ROOM;
    return (int64_t)(disk.f_bavail * disk.f_frsize) - RESERVED_BYTES;
}

bool require_room(Ctx *cx, const char *folder, int64_t bytes) {
    return room_in(folder) >= bytes || fail(cx, E_DISK_FULL, "the server's disk is full");
}

static const char *ballast_in(Ctx *cx, const char *folder) { return format(cx, "%s/graphlathe-ballast", folder); }

void ballast_keep(Ctx *cx, const char *folder) {
    const char *path = ballast_in(cx, folder);
    if (access(path, F_OK) == 0 || room_in(folder) < 0) return;
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0) return;
    if (posix_fallocate(fd, 0, BALLAST_BYTES) != 0) unlink(path);
    close(fd);
}

void ballast_drop(Ctx *cx, const char *folder) { unlink(ballast_in(cx, folder)); }

bool takes_files(Ctx *cx, const char *folder) {
    char *path = format(cx, "%s/probe-XXXXXX", folder);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0) return error_from_errno(&cx->error, "cannot write in %s", folder);
    close(fd);
    unlink(path);
    return true;
}

bool read_exactly(Ctx *cx, int fd, char *buffer, size_t size, int64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t more = pread(fd, buffer + done, size - done, offset + (int64_t)done);
        if (more < 0) return error_from_errno(&cx->error, "cannot read a scratch file");
        if (more == 0) return fail(cx, E_IO, "a scratch file was cut short");
        done += more;
    }
    return true;
}

int open_for_reading(Ctx *cx, const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        error_from_errno(&cx->error, "cannot open %s", path);
    else
        close_with_context(cx, fd);
    return fd;
}

bool write_new_file(Ctx *cx, const char *path, Str contents) {
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) return error_from_errno(&cx->error, "cannot make %s", path);
    if (!file_write(cx, fd, contents, path)) unlink(path);
    close(fd);
    return ok(cx);
}
