/* tar, zip and compressed files. libarchive and the libraries that it needs take milliseconds to load, which is more
 * than a small job takes, so it is loaded on first use. A static program has the parts that it needs linked in.
 *
 * A compressed stream ends with its checksum, which a tar reader never gets to, and libarchive ignores gzip's. So the
 * decompressor here is a stage of its own that is read to its end, and gzip goes through zlib. */
#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>
#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <sys/stat.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "core/base/file.h"
#include "core/formats/format.h"
#include "core/formats/output.h"

#define GZIP_MAGIC "\x1F\x8B\x08"
#define LIBRARY_FILE "libarchive.so.13"
/* clang-format off */
#define LIBRARY_CALLS(CALL) \
    CALL(read_new) CALL(read_free) CALL(read_open) CALL(read_open_memory) CALL(read_next_header) CALL(read_data) \
    CALL(error_string) CALL(format) CALL(read_support_format_tar) CALL(read_support_format_zip) \
    CALL(read_support_format_raw) CALL(read_support_filter_bzip2) CALL(read_support_filter_xz) \
    CALL(read_support_filter_zstd) CALL(entry_pathname) CALL(entry_filetype) CALL(entry_hardlink) CALL(entry_size)
/* clang-format on */

static struct {
    bool loaded;
    locale_t utf8; /* libarchive gives names in the locale's encoding */
#define DECLARE(name) __typeof__(archive_##name) *name;
    LIBRARY_CALLS(DECLARE)
} library;

#ifdef LIBARCHIVE_IS_LINKED
static bool find_calls(void) {
#define TAKE(name) library.name = archive_##name;
    LIBRARY_CALLS(TAKE)
    return true;
}

/* libarchive asks for the locale's encoding through this, by the linker's --wrap. A static program may run where there
 * is no UTF-8 locale. */
char *__real_nl_langinfo(nl_item item);
char *__wrap_nl_langinfo(nl_item item);
char *__wrap_nl_langinfo(nl_item item) { return item == CODESET ? "UTF-8" : __real_nl_langinfo(item); }
#else
static bool find_calls(void) {
    void *handle = dlopen(LIBRARY_FILE, RTLD_LAZY);
    bool complete = handle;
#define LOOK_UP(name) complete = complete && (library.name = dlsym(handle, "archive_" #name));
    LIBRARY_CALLS(LOOK_UP)
    return complete;
}
#endif

static bool load_library(void) {
    if (library.loaded || !find_calls()) return library.loaded;
    library.utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    return library.loaded = true;
}

void formats_warm_up(void) { load_library(); }

static bool is_compressed(Str contents) {
    return str_starts(contents, GZIP_MAGIC) || str_starts(contents, "BZh") || str_starts(contents, "\3757zXZ") ||
           str_starts(contents, "\x28\xB5\x2F\xFD");
}

bool is_archive(Str contents) {
    enum { TAR_MAGIC_OFFSET = 257 };
    if (is_compressed(contents) || str_starts(contents, "PK\3\4") || str_starts(contents, "PK\5\6")) return true;
    return contents.size > TAR_MAGIC_OFFSET &&
           str_starts((Str){contents.data + TAR_MAGIC_OFFSET, contents.size - TAR_MAGIC_OFFSET}, "ustar");
}

enum { BLOCK_BYTES = 128 << 10 };

typedef struct {
    Ctx *cx;
    Str packed;
    struct archive *decompressor; /* NULL for gzip */
    z_stream gzip;
    bool gzip_ended;
    char *block; /* the latest that was decompressed */

    struct archive *archive;
    const char *folder;
    int64_t limit, unpacked;
    int entries;
} Unpacker;

static bool damaged_by(Unpacker *u, const char *cause) {
    return fail(u->cx, E_BAD_MODEL, "the archive is truncated or damaged (%s); pack or download it again",
                cause ? cause : "it cannot be read");
}

static bool damaged(Unpacker *u) { return damaged_by(u, library.error_string(u->archive)); }

/* Tapes pad a file with zeros, and some clients add a line break. */
static bool is_padding(Str rest) {
    for (size_t i = 0; i < rest.size; i++)
        if (rest.data[i] && rest.data[i] != '\r' && rest.data[i] != '\n') return false;
    return true;
}

static Str gzip_rest(const Unpacker *u) {
    const char *next = (const char *)u->gzip.next_in;
    return (Str){next, u->packed.data + u->packed.size - next};
}

/* A file may have several members, as bgzip writes them. */
static la_ssize_t inflate_block(Unpacker *u) {
    z_stream *gzip = &u->gzip;
    gzip->next_out = (Bytef *)u->block;
    gzip->avail_out = BLOCK_BYTES;
    while (gzip->avail_out && !u->gzip_ended && in_time(u->cx)) {
        size_t left = gzip_rest(u).size;
        gzip->avail_in = left < 1 << 30 ? (uInt)left : 1 << 30;
        int status = inflate(gzip, Z_NO_FLUSH);
        if (status == Z_MEM_ERROR) fail(u->cx, E_MEMORY, "out of memory for unpacking the archive");
        if (status != Z_OK && status != Z_STREAM_END) damaged_by(u, gzip->msg ? gzip->msg : "it ends early");
        if (status == Z_STREAM_END && !(u->gzip_ended = is_padding(gzip_rest(u)))) inflateReset(gzip);
    }
    return ok(u->cx) ? (la_ssize_t)(BLOCK_BYTES - gzip->avail_out) : -1;
}

static la_ssize_t decompress_block(struct archive *reader, void *argument, const void **block) {
    Unpacker *u = argument;
    *block = u->block;
    if (!u->decompressor) return inflate_block(u);
    la_ssize_t size = library.read_data(u->decompressor, u->block, BLOCK_BYTES);
    if (size < 0) damaged_by(u, library.error_string(u->decompressor));
    return size;
}

static bool open_decompressor(Unpacker *u) {
    enum { GZIP_WRAPPER = 16 };
    if (str_starts(u->packed, GZIP_MAGIC)) {
        u->gzip.next_in = (const Bytef *)u->packed.data;
        if (inflateInit2(&u->gzip, GZIP_WRAPPER + MAX_WBITS) != Z_OK) ctx_out_of_memory(u->cx);
        return true;
    }
    if (!(u->decompressor = library.read_new())) ctx_out_of_memory(u->cx);
    library.read_support_format_raw(u->decompressor);
    library.read_support_filter_bzip2(u->decompressor);
    library.read_support_filter_xz(u->decompressor);
    library.read_support_filter_zstd(u->decompressor);
    return (library.read_open_memory(u->decompressor, u->packed.data, u->packed.size) == ARCHIVE_OK &&
            library.read_next_header(u->decompressor, &(struct archive_entry *){0}) == ARCHIVE_OK) ||
           damaged_by(u, library.error_string(u->decompressor));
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
    char *path = format(u->cx, "%s/%s", u->folder, name), chunk[BLOCK_BYTES];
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

static bool open_archive(Unpacker *u) {
    if (!(u->archive = library.read_new())) ctx_out_of_memory(u->cx);
    library.read_support_format_tar(u->archive);
    library.read_support_format_zip(u->archive);
    library.read_support_format_raw(u->archive);
    if (!is_compressed(u->packed))
        return library.read_open_memory(u->archive, u->packed.data, u->packed.size) == ARCHIVE_OK || damaged(u);
    u->block = NEW(u->cx, char, BLOCK_BYTES);
    return open_decompressor(u) &&
           (library.read_open(u->archive, u, NULL, decompress_block, NULL) == ARCHIVE_OK || damaged(u));
}

static bool read_to_checksum(Unpacker *u) {
    const void *block;
    for (la_ssize_t size; (size = decompress_block(NULL, u, &block)) > 0 && within_size(u, size) && in_time(u->cx);)
        u->unpacked += size;
    return ok(u->cx);
}

static bool unpack_all(Ctx *cx, void *argument) {
    Unpacker *u = argument;
    struct archive_entry *entry;
    if (!open_archive(u)) return false;
    for (int status; (status = library.read_next_header(u->archive, &entry)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return damaged(u);
        if (!unpack_entry(u, entry)) return false;
    }
    return !is_compressed(u->packed) || read_to_checksum(u);
}

const char *archive_unpack(Ctx *cx, const MappedFile *file) {
    if (!load_library()) {
        fail(cx, E_UNSUPPORTED, "reading an archive needs " LIBRARY_FILE "; install libarchive13, or unpack it first");
        return NULL;
    }
    int64_t limit = (1 << 30) + MAX_ARCHIVE_GROWTH * (int64_t)file->contents.size;
    Unpacker u = {cx, file->contents, .folder = folder_make_temporary(cx, NULL),
                  .limit = limit < MAX_UNPACKED_BYTES ? limit : MAX_UNPACKED_BYTES};
    if (!u.folder) return NULL;
    locale_t before = uselocale(library.utf8);
    ctx_guard(cx, unpack_all, &u);
    uselocale(before);
    library.read_free(u.archive);
    library.read_free(u.decompressor);
    inflateEnd(&u.gzip);
    return ok(cx) ? u.folder : NULL;
}
