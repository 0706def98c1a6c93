#include "server/http/spool.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "core/base/limits.h"
#include "server/base/brief.h"
#include "server/base/disk.h"
#include "server/base/json.h"
#include "server/store/references.h"

enum { BYTES_BETWEEN_FLUSHES = 8 << 20, SMALL_UPLOAD_BYTES = MAX_JSON_BODY_BYTES, FILES_BETWEEN_STORES = 64 };

/* Files that a job has come to refer to are safe from this. */
static bool take_back_stored(Ctx *cx, void *argument) {
    const Spool *spool = argument;
    const Service *service = spool->service;
    return files_disown(cx, service->database, spool->files) && service->blobs->folder &&
           blobs_sweep(cx, service->database, service->blobs);
}

static void close_spool(void *resource) {
    Spool *spool = resource;
    if (spool->fd >= 0) close(spool->fd);
    if (spool->has_stored) briefly(NULL, take_back_stored, spool);
    spool->fd = -1;
    spool->has_stored = false;
}

static void remove_file(void *path) { unlink(path); }

Spool *spool_new(Ctx *cx, Reservation *room, int64_t most) {
    Spool *spool = NEW(cx, Spool, 1);
    *spool = (Spool){.cx = cx, .service = room->service, .room = room, .most = most, .fd = -1};
    ctx_defer(cx, close_spool, spool);
    return spool;
}

/* Stores the files before the last, and what has come of the last if `with_last`. */
static bool store_so_far(Spool *spool, bool with_last) {
    const Service *service = spool->service;
    JobFiles whole = {spool->files.at, spool->files.count - 1};
    spool->has_stored = true;
    return files_store(spool->cx, service->database, service->blobs, whole) &&
           (!with_last || file_store_so_far(spool->cx, service->database, service->blobs, &spool->files.at[whole.count],
                                            spool->most));
}

static bool is_printable(const char *name) {
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        if (iscntrl(*at)) return false;
    return is_utf8(name);
}

/* Some clients send the whole path, and those on Windows with backslashes. */
static bool split_name(Ctx *cx, const char *name, Names *steps) {
    if (strlen(name) > MAX_UPLOAD_NAME_BYTES)
        return fail(cx, E_LIMIT, "a file's name has more than %d bytes", MAX_UPLOAD_NAME_BYTES);
    if (!is_printable(name)) return fail(cx, E_USAGE, "a file's name must be UTF-8, without control characters");
    char *rest = str_copy(cx, str_of(name));
    if (isalpha((unsigned char)rest[0]) && rest[1] == ':' && (rest[2] == '\\' || rest[2] == '/')) rest += 2;
    for (const char *step; (step = strtok_r(rest, "/\\", &rest));) {
        if (same(step, ".."))
            return fail(cx, E_USAGE,
                        "the file name '%s' leads out of the upload; name files from the model's folder down", name);
        if (strlen(step) > NAME_MAX) return fail(cx, E_LIMIT, "a file's name has more than %d bytes", NAME_MAX);
        if (!same(step, ".")) PUSH(cx, *steps, step);
    }
    if (steps->count > MAX_UPLOAD_NAME_DEPTH)
        return fail(cx, E_LIMIT, "the file '%s' is more than %d folders deep", name, MAX_UPLOAD_NAME_DEPTH - 1);
    return steps->count > 0 || fail(cx, E_USAGE, "'%s' is not a file's name", name);
}

/* A place is known by its own name and the address of its folder's key, so that no key holds a whole path. */
static bool claim_place(Spool *spool, const char *role, Names steps) {
    static char a_file;
    Ctx *cx = spool->cx;
    const void *folder = NULL;
    for (int depth = 1; depth <= steps.count; depth++) {
        bool is_file = depth == steps.count;
        char *key = format(cx, "%s %p %s", role, folder, steps.at[depth - 1]);
        void **holder = map_slot(cx, &spool->taken, key);
        if (*holder && (*holder == &a_file || is_file))
            return fail(cx, E_USAGE,
                        "two '%s' parts are named '%s'; give each its own, as in -F '%s=@FILE;filename=NAME'", role,
                        names_join(cx, (Names){steps.at, depth}, "/"), role);
        if (!*holder) *holder = is_file ? &a_file : key;
        folder = *holder;
    }
    return true;
}

static bool admit(Spool *spool, const char *role, const char *name, Names *steps) {
    if (spool->files.count == MAX_UPLOAD_FILES)
        return fail(spool->cx, E_LIMIT, "the upload has more than %d files; send them as one tar", MAX_UPLOAD_FILES);
    return split_name(spool->cx, name, steps) && claim_place(spool, role, *steps);
}

bool spool_borrow(Spool *spool, JobFile file) {
    if (!admit(spool, file.role, file.name, &(Names){0})) return false;
    PUSH(spool->cx, spool->files, file);
    return true;
}

bool spool_begin(Spool *spool, const char *role, const char *name) {
    Ctx *cx = spool->cx;
    Names steps = {0};
    if (!admit(spool, role, name, &steps)) return false;
    char *path = format(cx, "%s/upload-%s", spool->service->scratch, random_id(cx));
    ctx_defer(cx, remove_file, path);
    PUSH(cx, spool->files, (JobFile){.role = role, .name = names_join(cx, steps, "/"), .path = path});
    bool each_file_is_a_call = !spool->service->blobs->folder;
    if (each_file_is_a_call && spool->files.count % FILES_BETWEEN_STORES == 0 && !store_so_far(spool, false))
        return false;
    sha256_init(&spool->hash);
    spool->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return spool->fd >= 0 || error_from_errno(&cx->error, "cannot make %s", path);
}

bool fail_as_too_large(Ctx *cx, const Service *service) {
    return fail(cx, E_LIMIT,
                "the upload is larger than %" PRId64 " bytes, the limit that the daemon's --max-upload sets",
                service->settings->max_upload);
}

/* Frees the space now: the rest of the body may take long to arrive, and others need the disk. */
static bool give_up(Spool *spool) {
    close_spool(spool);
    reservation_end(spool->room);
    EACH(file, spool->files)
        if (file->path) unlink(file->path);
    return false;
}

bool spool_write(Spool *spool, Str bytes) {
    Ctx *cx = spool->cx;
    spool->files.at[spool->files.count - 1].size += (int64_t)bytes.size;
    spool->total += (int64_t)bytes.size;
    spool->unflushed += (int64_t)bytes.size;
    if (spool->total > spool->service->settings->max_upload) fail_as_too_large(cx, spool->service);
    if (ok(cx) && reserve(cx, spool->room, spool->room->written + (int64_t)bytes.size, true))
        file_write(cx, spool->fd, bytes, "the upload");
    spool->room->written += (int64_t)bytes.size;
    if (bytes.size) sha256_update(&spool->hash, bytes.size, (const uint8_t *)bytes.data);
    if (ok(cx) && spool->unflushed >= BYTES_BETWEEN_FLUSHES) {
        spool->unflushed = 0;
        sync_file_range(spool->fd, 0, 0, SYNC_FILE_RANGE_WRITE); /* so that little is left for the final fsync */
        if (require_room(cx, spool->service->scratch, 0) && spool->total > SMALL_UPLOAD_BYTES)
            store_so_far(spool, true);
    }
    return ok(cx) || give_up(spool);
}

bool spool_end(Spool *spool) {
    if (spool->fd < 0) return ok(spool->cx);
    int closed = close(spool->fd);
    spool->fd = -1;
    if (closed != 0) return error_from_errno(&spool->cx->error, "cannot write the upload");
    spool->files.at[spool->files.count - 1].sha256 = digest_finish(spool->cx, &spool->hash);
    return true;
}
