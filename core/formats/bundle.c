#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "core/base/file.h"
#include "core/formats/format.h"

const char *path_inside(Ctx *cx, const char *path) {
    if (*path == '/' || *path == '\\' || (*path && path[1] == ':' && (path[2] == '/' || path[2] == '\\'))) return NULL;
    Text clean = {0};
    for (size_t size; *path; path += size + (path[size] != 0)) {
        Str part = {path, size = strcspn(path, "/\\")};
        if (str_equal(part, str_of(".."))) return NULL;
        if (!size || str_equal(part, str_of("."))) continue;
        if (clean.size) text_append(cx, &clean, str_of("/"));
        text_append(cx, &clean, part);
    }
    return text_string(&clean);
}

bool path_is_litter(const char *path) {
    const char *last = path_last_part(path);
    return starts_with(path, "__MACOSX") || strstr(path, "/__MACOSX") || starts_with(last, "._") ||
           same(last, ".DS_Store");
}

static const char *full_path(Ctx *cx, const Bundle *bundle, const char *name) {
    return format(cx, "%s/%s", bundle->root, name);
}

static void close_folder(void *folder) {
    if (*(DIR **)folder) closedir(*(DIR **)folder);
}

/* Hidden folders, such as .git, and links to folders are not entered. */
static void list_folder(Ctx *cx, Bundle *bundle, const char *prefix, Names *folders) {
    DIR **folder = NEW(cx, DIR *, 1);
    ctx_defer(cx, close_folder, folder);
    if (!(*folder = opendir(full_path(cx, bundle, prefix)))) return;
    for (struct dirent *entry; bundle->names.count + folders->count <= MAX_MODEL_FILES && (entry = readdir(*folder));) {
        const char *name = format(cx, "%s%s", prefix, entry->d_name);
        struct stat own, target;
        if (path_is_litter(name) || fstatat(dirfd(*folder), entry->d_name, &own, AT_SYMLINK_NOFOLLOW) != 0) continue;
        if (S_ISDIR(own.st_mode) && *entry->d_name != '.' && bundle->whole_folder)
            PUSH(cx, *folders, format(cx, "%s/", name));
        if (fstatat(dirfd(*folder), entry->d_name, &target, 0) == 0 && S_ISREG(target.st_mode))
            PUSH(cx, bundle->names, name);
    }
    closedir(*folder);
    *folder = NULL;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

Names bundle_names(Ctx *cx, Bundle *bundle) {
    if (bundle->names.count) return bundle->names;
    Names folders = {0};
    PUSH(cx, folders, "");
    for (int i = 0; i < folders.count; i++) list_folder(cx, bundle, folders.at[i], &folders);
    if (bundle->whole_folder && bundle->names.count + folders.count > MAX_MODEL_FILES) {
        fail(cx, E_LIMIT, "the folder is past the limit of %d files; name the model's own file or folder",
             MAX_MODEL_FILES);
        bundle->names.count = 0;
    }
    if (bundle->names.count) qsort(bundle->names.at, bundle->names.count, sizeof *bundle->names.at, compare_names);
    return bundle->names;
}

const MappedFile *bundle_peek(Ctx *cx, Bundle *bundle, const char *name) {
    MappedFile *file = map_get(&bundle->files, name);
    if (file) return file;
    file = COPY(cx, (&(MappedFile){name, .path = full_path(cx, bundle, name)}), 1);
    if (!file_map(cx, file->path, &file->contents)) return NULL;
    map_put(cx, &bundle->files, name, file);
    return file;
}

void bundle_use(Ctx *cx, Bundle *bundle, const MappedFile *file) {
    void **used = map_slot_by_address(cx, &bundle->used, file);
    if (*used) return;
    *used = (void *)file;
    PUSH(cx, bundle->result->files, *file);
    bundle->result->bytes += (int64_t)file->contents.size;
}

static const char *real_path(Ctx *cx, const char *path) {
    char real[PATH_MAX];
    return realpath(path, real) ? str_copy(cx, str_of(real)) : "";
}

/* A link may lead elsewhere under the root, or to a file beside the one that the model's own link leads to, which is
 * how a Hugging Face cache is laid out. */
static bool stays_inside(Ctx *cx, const Bundle *bundle, const char *name) {
    const char *real = real_path(cx, full_path(cx, bundle, name)), *root = real_path(cx, bundle->root);
    if (*root && starts_with(real, same(root, "/") ? root : format(cx, "%s/", root))) return true;
    const char *model = real_path(cx, full_path(cx, bundle, bundle->main));
    size_t folder = path_last_part(model) - model;
    return !bundle->options.uploaded && folder && path_last_part(real) == real + folder &&
           memcmp(real, model, folder) == 0;
}

static const MappedFile *open_part(Ctx *cx, Bundle *bundle, const char *name) {
    const MappedFile *file = map_get(&bundle->files, name);
    if (file && map_get_by_address(&bundle->used, file)) return file;
    if (!stays_inside(cx, bundle, name))
        fail(cx, E_BAD_MODEL, "'%s' is a link that leads outside the model's folder; put the file itself there", name);
    if (!ok(cx) || !(file = bundle_peek(cx, bundle, name))) return NULL;
    if (is_lfs_pointer(file->contents)) {
        fail(cx, E_BAD_MODEL, "'%s' is %s", name, lookalike_of(file->contents));
        return NULL;
    }
    bundle_use(cx, bundle, file);
    return file;
}

/* The name from the root of a file beside the main one; NULL if there is none. */
static const char *beside_main(Ctx *cx, const Bundle *bundle, const char *relative) {
    const char *name = format(cx, "%.*s%s", (int)(path_last_part(bundle->main) - bundle->main), bundle->main, relative);
    struct stat status;
    if (same(name, bundle->main)) return NULL;
    bool exists =
        map_get(&bundle->files, name) || (stat(full_path(cx, bundle, name), &status) == 0 && S_ISREG(status.st_mode));
    return exists ? name : NULL;
}

/* A form's file parts have no folders, so a file may have been sent flat. It can stand for one location only. */
static const char *locate(Ctx *cx, Bundle *bundle, const char *relative) {
    const char *name = beside_main(cx, bundle, relative);
    if (!name && bundle->options.uploaded) name = beside_main(cx, bundle, path_last_part(relative));
    if (!name) return NULL;
    void **stands_for = map_slot(cx, &bundle->flattened, name);
    if (!*stands_for) *stands_for = (void *)relative;
    return same(*stands_for, relative) ? name : NULL;
}

static const char *for_shell(Ctx *cx, const char *name) {
    const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-+/";
    return name[strspn(name, plain)] ? "FILE" : name;
}

static void fail_missing(Ctx *cx, Bundle *bundle, const char *name, const char *what) {
    const char *hint = "";
    Names names = bundle_names(cx, bundle);
    EACH(other, names)
        if (strcasecmp(path_last_part(*other), path_last_part(name)) == 0 && !same(*other, bundle->main))
            hint = format(cx, " (there is '%s', but the name must match exactly)", *other);
    if (!bundle->options.uploaded) {
        fail(cx, E_BAD_MODEL, "the %s file '%s' is missing%s; put it beside the model", what, name, hint);
        return;
    }
    /* A raw upload has lost its own name. */
    const char *main = path_last_part(bundle->main);
    if (!strchr(main, '.')) main = same(what, "external data") ? "model.onnx" : "MODEL";
    fail(cx, E_BAD_MODEL,
         "the %s file '%s' is missing%s; send it with the model: "
         "curl -f -F model=@%s -F model=@%s localhost:8080/optimize -o lean.onnx",
         what, name, hint, for_shell(cx, main), for_shell(cx, name));
}

const MappedFile *bundle_companion(Ctx *cx, Bundle *bundle, const char *location, const char *what) {
    const char *relative = path_inside(cx, location);
    if (!relative) {
        fail(cx, E_BAD_MODEL,
             "the %s file '%s' is outside the model's folder; save the model with a relative "
             "location that has no '..'",
             what, location);
        return NULL;
    }
    const char *name = locate(cx, bundle, relative);
    if (name) return open_part(cx, bundle, name);
    fail_missing(cx, bundle, relative, what);
    return NULL;
}

static size_t shared_prefix(const char *a, const char *b) {
    size_t size = 0;
    while (a[size] && a[size] == b[size]) size++;
    return size;
}

const MappedFile *bundle_find(Ctx *cx, Bundle *bundle, bool (*recognises)(Str), const char *what, const char *example) {
    Names names = bundle_names(cx, bundle), best = {0};
    const char *pointer = NULL;
    EACH(name, names) {
        const MappedFile *file = same(*name, bundle->main) ? NULL : bundle_peek(cx, bundle, *name);
        if (!file && !forgive(cx)) return NULL;
        if (file && is_lfs_pointer(file->contents)) pointer = *name;
        if (!file || !recognises(file->contents)) continue;
        size_t likeness = shared_prefix(*name, bundle->main);
        if (best.count && likeness < shared_prefix(best.at[0], bundle->main)) continue;
        if (best.count && likeness > shared_prefix(best.at[0], bundle->main)) best.count = 0;
        PUSH(cx, best, *name);
    }
    if (best.count == 1) return open_part(cx, bundle, best.at[0]);
    if (best.count)
        fail(cx, E_BAD_MODEL, "there are several %s files: %s; keep one with the model", what,
             names_join(cx, best, ", "));
    else if (example && pointer)
        open_part(cx, bundle, pointer);
    else if (example)
        fail_missing(cx, bundle, example, what);
    return NULL;
}
