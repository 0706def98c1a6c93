/* Blobs as files. They come and go by hard links, so nothing is copied unless the folder is on another disk. */
#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/base/disk.h"
#include "server/store/blobs.h"

typedef struct {
    Blobs blobs;
    const char *root;
} FolderBlobs;

static const char *root_of(const Blobs *blobs) { return ((const FolderBlobs *)blobs)->root; }

static const char *shelf_of(Ctx *cx, const Blobs *blobs, const char *key) {
    return format(cx, "%s/%.2s", root_of(blobs), key);
}

static const char *path_of(Ctx *cx, const Blobs *blobs, const char *key) {
    return format(cx, "%s/%s", shelf_of(cx, blobs, key), key);
}

static bool link_or_copy(Ctx *cx, const char *from, const char *to) {
    if (link(from, to) == 0) return true;
    int source = open(from, O_RDONLY | O_CLOEXEC);
    int target = source < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    ssize_t copied = target < 0 ? -1 : 1;
    while (copied > 0) copied = sendfile(target, source, NULL, 1 << 30);
    if (copied < 0) error_from_errno(&cx->error, "cannot copy %s to %s", from, to);
    if (source >= 0) close(source);
    if (target >= 0) close(target);
    return ok(cx);
}

static bool put_blob(Ctx *cx, Blobs *blobs, const char *key, const char *path) {
    const char *shelf = shelf_of(cx, blobs, key), *place = path_of(cx, blobs, key);
    if (mkdir(shelf, 0700) == 0 && !sync_path(cx, root_of(blobs))) return false;
    chmod(path, 0400);
    if (link_or_copy(cx, path, place) && sync_path(cx, place) && sync_path(cx, shelf)) return true;
    unlink(place);
    return false;
}

static bool exists(Ctx *cx, const char *path, const char *key) {
    return access(path, F_OK) == 0 || errno != ENOENT ||
           fail(cx, E_INTERNAL, "the stored file %s is missing from the blob folder; send the model again", key);
}

static bool fetch_blob(Ctx *cx, Blobs *blobs, const char *key, const char *path) {
    const char *place = path_of(cx, blobs, key);
    return exists(cx, place, key) && link_or_copy(cx, place, path);
}

static ssize_t read_file(void *fd, char *buffer, size_t size) { return read((int)(intptr_t)fd, buffer, size); }

static bool open_blob(Ctx *cx, Blobs *blobs, const char *key, int64_t offset, int64_t size, BlobReader *reader) {
    const char *place = path_of(cx, blobs, key);
    if (!exists(cx, place, key)) return false;
    int fd = open(place, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return error_from_errno(&cx->error, "cannot open %s", place);
    *reader = (BlobReader){read_file, (void *)(intptr_t)fd};
    close_with_context(cx, fd);
    return lseek(fd, offset, SEEK_SET) >= 0 || error_from_errno(&cx->error, "cannot seek in %s", place);
}

static bool remove_blob(Ctx *cx, Blobs *blobs, const char *key) {
    const char *place = path_of(cx, blobs, key);
    return unlink(place) == 0 || errno == ENOENT || error_from_errno(&cx->error, "cannot remove %s", place);
}

static bool is_reachable(Ctx *cx, Blobs *blobs) {
    return access(root_of(blobs), W_OK) == 0 || error_from_errno(&cx->error, "cannot write in %s", root_of(blobs));
}

Blobs *blobs_in_folder(Ctx *cx, const char *folder) {
    FolderBlobs *store = NEW(cx, FolderBlobs, 1);
    *store = (FolderBlobs){{put_blob, fetch_blob, open_blob, remove_blob, is_reachable}, folder};
    return make_parents(cx, format(cx, "%s/", folder)) ? &store->blobs : NULL;
}
