#include "server/cli/paths.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

bool output_check(Ctx *cx, const char *path, const char *what) {
    if (!*path) return fail(cx, E_USAGE, "%s is empty; give a file's name", what);
    if (path_is_stream(path)) return true;
    if (path_is_folder(path) || !*path_last_part(path))
        return fail(cx, E_USAGE, "%s is a folder: %s; give a file's name", what, path);
    const char *parent = path_folder(cx, path);
    return access(format(cx, "%s/.", parent), W_OK) == 0 ||
           fail(cx, E_USAGE, "cannot write %s in the folder %s: %s", what, parent, strerror(errno));
}

bool path_is_stream(const char *path) {
    /* These lead to whatever the shell has opened, which may be a plain file. */
    if (starts_with(path, "/dev/std") || starts_with(path, "/dev/fd/") || starts_with(path, "/proc/")) return true;
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

bool path_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool same_inode(const char *a, const char *b) {
    struct stat one, other;
    return stat(a, &one) == 0 && stat(b, &other) == 0 && one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static bool same_entry(Ctx *cx, const char *a, const char *b) {
    return same(path_last_part(a), path_last_part(b)) && same_inode(path_folder(cx, a), path_folder(cx, b));
}

bool same_file(Ctx *cx, const char *a, const char *b) { return a && b && (same_inode(a, b) || same_entry(cx, a, b)); }

/* Where a file system ignores case, one entry has several spellings. */
static bool is_only_name_of_both(const char *a, const char *b) {
    struct stat one, other;
    return lstat(a, &one) == 0 && lstat(b, &other) == 0 && one.st_nlink == 1 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

bool path_leads_through(Ctx *cx, const char *path, const char *entry) {
    enum { MOST_LINKS = 40 };
    for (int links = 0; links < MOST_LINKS; links++) {
        if (same_entry(cx, path, entry) || is_only_name_of_both(path, entry)) return true;
        char target[PATH_MAX];
        int size = (int)readlink(path, target, sizeof target);
        if (size <= 0) break;
        path = format(cx, "%s/%.*s", *target == '/' ? "" : path_folder(cx, path), size, target);
    }
    return false;
}

const char *path_folder(Ctx *cx, const char *path) { return dirname(str_copy(cx, str_of(path))); }
