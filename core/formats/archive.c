/* tar, zip and compressed files. libarchive and the libraries that it needs take milliseconds to load, which is more
 * than a small job takes, so it is loaded on first use. */
#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>
#include <errno.h>
#include <locale.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/formats/format.h"
#include "core/formats/output.h"

#define LIBRARY_FILE "libarchive.so.13"
/* clang-format off */
#define LIBRARY_CALLS(CALL) \
    CALL(read_new) CALL(read_free) CALL(read_open_memory) CALL(read_next_header) CALL(read_data) \
    CALL(error_string) CALL(format) CALL(read_support_format_tar) CALL(read_support_format_zip) \
    CALL(read_support_format_raw) CALL(read_support_filter_gzip) CALL(read_support_filter_bzip2) \
    CALL(read_support_filter_xz) CALL(read_support_filter_zstd) CALL(entry_pathname) CALL(entry_filetype) \
    CALL(entry_hardlink) CALL(entry_size)
/* clang-format on */

static struct {
    bool loaded;
    locale_t utf8; /* libarchive gives names in the locale's encoding */
#define DECLARE(name) __typeof__(archive_##name) *name;
    LIBRARY_CALLS(DECLARE)
} library;

static bool load_library(void) {
    void *handle = library.loaded ? NULL : dlopen(LIBRARY_FILE, RTLD_LAZY);
    if (!handle) return library.loaded;
    bool complete = true;
#define LOOK_UP(name) complete &= (library.name = dlsym(handle, "archive_" #name)) != NULL;
    LIBRARY_CALLS(LOOK_UP)
    library.utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    return library.loaded = complete;
}

void formats_warm_up(void) { load_library(); }

bool is_archive(Str contents) {
    enum { TAR_MAGIC_OFFSET = 257 };
    static const char *const magics[] = {"PK\3\4", "PK\5\6", "\x1F\x8B\x08", "BZh", "\3757zXZ", "\x28\xB5\x2F\xFD"};
    for (int i = 0; i < COUNT_OF(magics); i++)
        if (str_starts(contents, magics[i])) return true;
    return contents.size > TAR_MAGIC_OFFSET &&
           str_starts((Str){contents.data + TAR_MAGIC_OFFSET, contents.size - TAR_MAGIC_OFFSET}, "ustar");
}

typedef struct {
    Ctx *cx;
    struct archive *archive;
    const char *folder;
    int64_t limit, unpacked;
    int entries;
} Unpacker;

static bool damaged(Unpacker *u) {
    const char *cause = library.error_string(u->archive);
    return fail(u->cx, E_BAD_MODEL, "the archive is truncated or damaged (%s); pack or download it again",
                cause ? cause : "it cannot be read");
}

static bool within_size(Unpacker *u, int64_t more) {
    if (more <= u->limit - u->unpacked) return true;
    return fail(u->cx, E_LIMIT,
                "the archive unpacks to more than %d MiB, the limit for one of its size; send the files "
                "uncompressed",
                (int)(u->limit >> 20));
}

static bool count_entry(Unpacker *u) {
    return ++u->entries <= MAX_MODEL_FILES ||
           fail(u->cx, E_LIMIT, "the archive is past the limit of %d files and folders", MAX_MODEL_FILES);
}

/* Makes the folders that lead to a new file. */
static bool make_way(Unpacker *u, char *path, const char *name) {
    for (char *slash = path + strlen(u->folder) + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = 0;
        if (mkdir(path, 0700) == 0 && !count_entry(u)) return false;
    }
    if (access(path, F_OK) == 0) return fail(u->cx, E_BAD_MODEL, "the archive holds '%s' twice; pack it again", name);
    return errno == ENOENT || fail(u->cx, E_BAD_MODEL, "the archive's entry '%s' cannot be a file's name", name);
}

static bool unpack_file(Unpacker *u, const char *name) {
    char *path = format(u->cx, "%s/%s", u->folder, name), chunk[128 << 10];
    Output *output = make_way(u, path, name) ? output_open(u->cx, path) : NULL;
    if (!output) return false;
    la_ssize_t size;
    while ((size = library.read_data(u->archive, chunk, sizeof chunk)) > 0 && within_size(u, size) && in_time(u->cx)) {
        output_write(output, chunk, size);
        u->unpacked += size;
    }
    if (size < 0) damaged(u);
    return output_close(output);
}

static bool unpack_entry(Unpacker *u, struct archive_entry *entry) {
    Ctx *cx = u->cx;
    const char *given = library.format(u->archive) == ARCHIVE_FORMAT_RAW ? "model" : library.entry_pathname(entry);
    if (!given) return fail(cx, E_BAD_MODEL, "a name in the archive is not UTF-8; rename the file and pack it again");
    const char *name = path_inside(cx, given);
    if (!name)
        return fail(cx, E_BAD_MODEL, "the archive's entry '%s' leads outside it; pack it with relative paths", given);
    if (!count_entry(u) || !within_size(u, library.entry_size(entry))) return false;
    if (library.entry_filetype(entry) == AE_IFDIR || path_is_litter(name)) {
        u->unpacked += library.entry_size(entry); /* skipping it is work too */
        return true;
    }
    if (library.entry_filetype(entry) != AE_IFREG || library.entry_hardlink(entry))
        return fail(cx, E_BAD_MODEL,
                    "the archive's entry '%s' is a link or a device; pack the files themselves, as "
                    "'tar --dereference --hard-dereference' does",
                    name);
    return unpack_file(u, name);
}

static bool unpack_all(Ctx *cx, void *argument) {
    Unpacker *u = argument;
    struct archive_entry *entry;
    for (int status; (status = library.read_next_header(u->archive, &entry)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return damaged(u);
        if (!unpack_entry(u, entry)) return false;
    }
    return true;
}

const char *archive_unpack(Ctx *cx, const MappedFile *file) {
    if (!load_library()) {
        fail(cx, E_UNSUPPORTED, "reading an archive needs " LIBRARY_FILE "; install libarchive13, or unpack it first");
        return NULL;
    }
    int64_t limit = (1 << 30) + MAX_ARCHIVE_GROWTH * (int64_t)file->contents.size;
    Unpacker u = {cx, .folder = folder_make_temporary(cx, NULL),
                  .limit = limit < MAX_UNPACKED_BYTES ? limit : MAX_UNPACKED_BYTES};
    if (!u.folder) return NULL;
    if (!(u.archive = library.read_new())) ctx_out_of_memory(cx);
    library.read_support_format_tar(u.archive);
    library.read_support_format_zip(u.archive);
    library.read_support_format_raw(u.archive);
    library.read_support_filter_gzip(u.archive);
    library.read_support_filter_bzip2(u.archive);
    library.read_support_filter_xz(u.archive);
    library.read_support_filter_zstd(u.archive);
    locale_t before = uselocale(library.utf8);
    if (library.read_open_memory(u.archive, file->contents.data, file->contents.size) == ARCHIVE_OK)
        ctx_guard(cx, unpack_all, &u);
    else
        damaged(&u);
    uselocale(before);
    library.read_free(u.archive);
    return ok(cx) ? u.folder : NULL;
}
