/* Blobs as files. They come and go by hard links, so nothing is copied unless the folder is on another disk. */
#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/base/brief.h"
#include "server/base/disk.h"
#include "server/store/blobs.h"

typedef struct {
    BlobWriter writer;
    const char *source, *shelf, *place;
    bool linked;
    off_t copied;
    int64_t size;
} FolderWriter;

static const char *shelf_of(Ctx *cx, const Blobs *blobs, const char *key) {
    return format(cx, "%s/%.2s", blobs->folder, key);
}

static const char *path_of(Ctx *cx, const Blobs *blobs, const char *key) {
    return format(cx, "%s/%s", shelf_of(cx, blobs, key), key);
}

static bool copy_more(Ctx *cx, void *argument) {
    FolderWriter *file = argument;
    int source = open_for_reading(cx, file->source);
    int target = source < 0 ? -1 : open(file->place, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (target >= 0) close_with_context(cx, target);
    bool going = target >= 0 && lseek(target, file->copied, SEEK_SET) >= 0;
    while (going && file->copied < file->size)
        going = sendfile(target, source, &file->copied, file->size - file->copied) > 0;
    if (!going) return error_from_errno(&cx->error, "cannot copy %s to %s", file->source, file->place);
    sync_file_range(target, 0, 0, SYNC_FILE_RANGE_WRITE);
    return true;
}

static bool send_file(Ctx *cx, BlobWriter *writer, int64_t size, bool is_all) {
    FolderWriter *file = (FolderWriter *)writer;
    file->size = size;
    return file->linked || briefly(&cx->error, copy_more, file);
}

static bool finish_file(Ctx *cx, BlobWriter *writer) {
    const FolderWriter *file = (FolderWriter *)writer;
    chmod(file->place, 0400);
    return sync_path(cx, file->place) && sync_path(cx, file->shelf);
}

static BlobWriter *create_blob(Ctx *cx, Blobs *blobs, const char *key, const char *path, int64_t most) {
    FolderWriter *file = NEW(cx, FolderWriter, 1);
    *file = (FolderWriter){{send_file, finish_file}, path, shelf_of(cx, blobs, key), path_of(cx, blobs, key)};
    if (mkdir(file->shelf, 0700) == 0 && !sync_path(cx, blobs->folder)) return NULL;
    file->linked =
        link(path, file->place) == 0 || (errno == EEXIST && unlink(file->place) == 0 && link(path, file->place) == 0);
    return &file->writer;
}

static bool link_blob(Ctx *cx, Blobs *blobs, const char *key, const char *path) {
    return link(path_of(cx, blobs, key), path) == 0;
}

/* What the disk cannot read is as lost as what is not there. */
static ssize_t read_file(void *fd, char *buffer, size_t size) {
    ssize_t given = read((int)(intptr_t)fd, buffer, size);
    return given < 0 && (errno == EIO || errno == EBADMSG) ? 0 : given;
}

static bool open_blob(Ctx *cx, Blobs *blobs, const char *key, int64_t offset, int64_t size, BlobReader *reader) {
    const char *place = path_of(cx, blobs, key);
    int fd = open(place, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && access(blobs->folder, F_OK) == 0)
        return fail(cx, E_INTERNAL, "missing from the blob folder");
    if (fd < 0) return error_from_errno(&cx->error, "cannot open %s", place);
    *reader = (BlobReader){read_file, (void *)(intptr_t)fd};
    close_with_context(cx, fd);
    return lseek(fd, offset, SEEK_SET) >= 0 || error_from_errno(&cx->error, "cannot seek in %s", place);
}

static bool remove_blob(Ctx *cx, Blobs *blobs, const char *key) {
    const char *place = path_of(cx, blobs, key);
    return unlink(place) == 0 || errno == ENOENT || error_from_errno(&cx->error, "cannot remove %s", place);
}

static bool is_usable(Ctx *cx, Blobs *blobs) {
    return access(blobs->folder, W_OK) == 0 || error_from_errno(&cx->error, "cannot write in %s", blobs->folder);
}

Blobs *blobs_in_folder(Ctx *cx, const char *folder) {
    Blobs *blobs = NEW(cx, Blobs, 1);
    *blobs = (Blobs){create_blob, open_blob, link_blob, remove_blob, is_usable, folder};
    return make_parents(cx, format(cx, "%s/", folder)) ? blobs : NULL;
}
