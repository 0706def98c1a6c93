/* The records and their offsets are those of PKWARE's APPNOTE, section 4.3. */
#include "core/formats/npz/zip.h"

#include <libdeflate.h>

#include "core/base/buffer.h"
#include "core/base/limits.h"

enum {
    LOCAL_HEADER = 0x04034B50,
    CENTRAL_HEADER = 0x02014B50,
    END_RECORD = 0x06054B50,
    END_RECORD_64 = 0x06064B50,
    END_LOCATOR_64 = 0x07064B50,
    EXTRA_64 = 1,
    VERSION_64 = 45,
    STORED = 0,
    DEFLATED = 8,
    IS_ENCRYPTED = 1,
    NAME_IS_UTF8 = 1 << 11,
    FIRST_DATE = 0x21, /* 1980-01-01, so that equal arrays give equal files */
    MOST_DEFLATION = 1040,
};

/* 0 for what lies past the end, which no signature equals. */
static uint64_t number_at(Str bytes, uint64_t offset, size_t size) {
    uint64_t number = 0;
    if (offset <= bytes.size && size <= bytes.size - offset) memcpy(&number, bytes.data + offset, size);
    return number;
}

static Str part_at(Str bytes, uint64_t offset, uint64_t size) {
    return offset <= bytes.size && size <= bytes.size - offset ? (Str){bytes.data + offset, size} : (Str){0};
}

static bool damaged(Ctx *cx) { return fail(cx, E_BAD_DATA, "the file is truncated or damaged; save or copy it again"); }

static bool find_directory(Str archive, uint64_t *offset, uint64_t *count) {
    enum { END_BYTES = 22, LOCATOR_BYTES = 20, LONGEST_COMMENT = 0xFFFF };
    for (size_t back = END_BYTES; back <= archive.size && back <= END_BYTES + LONGEST_COMMENT; back++) {
        uint64_t end = archive.size - back;
        if (number_at(archive, end, 4) != END_RECORD) continue;
        *count = number_at(archive, end + 10, 2);
        *offset = number_at(archive, end + 16, 4);
        if (number_at(archive, end - LOCATOR_BYTES, 4) != END_LOCATOR_64) return true;
        end = number_at(archive, end - LOCATOR_BYTES + 8, 8);
        *count = number_at(archive, end + 32, 8);
        *offset = number_at(archive, end + 48, 8);
        return number_at(archive, end, 4) == END_RECORD_64;
    }
    return false;
}

typedef struct {
    uint64_t size, stored_size, offset;
} Extent;

/* A field that is all ones has its value in the zip64 block. */
static void widen(Extent *extent, Str extra) {
    uint64_t at = 0;
    while (at + 4 <= extra.size && number_at(extra, at, 2) != EXTRA_64) at += 4 + number_at(extra, at + 2, 2);
    uint64_t *fields[] = {&extent->size, &extent->stored_size, &extent->offset};
    for (int i = 0, taken = 0; i < COUNT_OF(fields); i++)
        if (*fields[i] == UINT32_MAX) *fields[i] = number_at(extra, at + 4 + UINT64_C(8) * taken++, 8);
}

static bool inflate_member(Ctx *cx, Str *contents, uint64_t size) {
    Buffer *buffer = buffer_new_lasting(cx, size);
    if (!buffer) return false;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    if (!inflater) ctx_out_of_memory(cx);
    enum libdeflate_result result =
        libdeflate_deflate_decompress(inflater, contents->data, contents->size, buffer_data(buffer), size, NULL);
    libdeflate_free_decompressor(inflater);
    *contents = (Str){buffer_data(buffer), size};
    return result == LIBDEFLATE_SUCCESS || damaged(cx);
}

static uint32_t checksum(uint32_t so_far, Str bytes) {
    return bytes.size ? libdeflate_crc32(so_far, bytes.data, bytes.size) : so_far;
}

static bool read_member(Ctx *cx, Str archive, uint64_t *at, int64_t *bytes_left, ZipMember *member) {
    uint64_t header = *at, name_size = number_at(archive, header + 28, 2),
             extra_size = number_at(archive, header + 30, 2);
    uint64_t method = number_at(archive, header + 10, 2);
    Str name = part_at(archive, header + 46, name_size);
    if (number_at(archive, header, 4) != CENTRAL_HEADER || !name.data) return damaged(cx);
    *at += 46 + name_size + extra_size + number_at(archive, header + 32, 2);
    Extent extent = {number_at(archive, header + 24, 4), number_at(archive, header + 20, 4),
                     number_at(archive, header + 42, 4)};
    widen(&extent, part_at(archive, header + 46 + name_size, extra_size));
    uint64_t start =
        extent.offset + 30 + number_at(archive, extent.offset + 26, 2) + number_at(archive, extent.offset + 28, 2);
    *member = (ZipMember){str_copy(cx, name), part_at(archive, start, extent.stored_size)};
    if (number_at(archive, extent.offset, 4) != LOCAL_HEADER || !member->contents.data ||
        extent.size / MOST_DEFLATION > extent.stored_size)
        return damaged(cx);
    if ((number_at(archive, header + 8, 2) & IS_ENCRYPTED) || (method != STORED && method != DEFLATED))
        return fail(cx, E_BAD_DATA, "'%s' is encrypted or oddly compressed; save it with numpy.savez", member->name);
    if ((*bytes_left -= (int64_t)(extent.size + extent.stored_size)) < 0)
        return fail(cx, E_LIMIT, "it unpacks to more than the limit for a file of its size; save it with numpy.savez");
    if (method == DEFLATED && !inflate_member(cx, &member->contents, extent.size)) return false;
    return checksum(0, member->contents) == number_at(archive, header + 16, 4) || damaged(cx);
}

bool zip_read(Ctx *cx, Str archive, ZipMembers *members) {
    uint64_t at, count;
    int64_t bytes_left = (1 << 30) + MAX_ARCHIVE_GROWTH * (int64_t)archive.size;
    if (!find_directory(archive, &at, &count)) return damaged(cx);
    if (count > MAX_MODEL_FILES) return fail(cx, E_LIMIT, "it is past the limit of %d arrays", MAX_MODEL_FILES);
    for (uint64_t i = 0; i < count; i++) {
        ZipMember member = {0};
        if (!read_member(cx, archive, &at, &bytes_left, &member)) return false;
        PUSH(cx, *members, member);
    }
    return true;
}

/* Sizes and offsets always go in the zip64 block, as NumPy's own do. */

typedef struct __attribute__((packed)) {
    uint16_t version_needed, flags, method, time, date;
    uint32_t crc, stored_size, size;
    uint16_t name_size, extra_size;
} Description;

typedef struct __attribute__((packed)) {
    uint16_t tag, length;
    uint64_t size, stored_size, offset;
} Extra;

#define BYTES_OF(record) ((Str){(const char *)&(record), sizeof(record)})

void zip_add(ZipWriter *zip, const char *name, Str head, Str body) {
    uint64_t size = head.size + body.size;
    if (strlen(name) > UINT16_MAX) fail(zip->cx, E_LIMIT, "an array's name is too long for an .npz file");
    Extra extra = {EXTRA_64, sizeof extra - 4, size, size, output_size(zip->output)};
    Description description = {
        VERSION_64, NAME_IS_UTF8, STORED,       0,           FIRST_DATE, checksum(checksum(0, head), body),
        UINT32_MAX, UINT32_MAX,   strlen(name), sizeof extra};
    struct __attribute__((packed)) {
        uint32_t signature;
        uint16_t version;
        Description description;
        uint16_t comment_size, disk, inner_attributes;
        uint32_t outer_attributes, offset;
    } central = {CENTRAL_HEADER, VERSION_64, description, .offset = UINT32_MAX};
    text_append(zip->cx, &zip->directory, BYTES_OF(central));
    text_append(zip->cx, &zip->directory, str_of(name));
    text_append(zip->cx, &zip->directory, BYTES_OF(extra));
    zip->count++;

    uint32_t signature = LOCAL_HEADER;
    extra.length -= sizeof extra.offset;
    description.extra_size -= sizeof extra.offset;
    Str parts[] = {
        BYTES_OF(signature), BYTES_OF(description), str_of(name), {(char *)&extra, description.extra_size}, head, body};
    for (int i = 0; i < COUNT_OF(parts); i++) output_write(zip->output, parts[i].data, parts[i].size);
}

bool zip_finish(ZipWriter *zip) {
    uint64_t offset = output_size(zip->output), size = zip->directory.size;
    struct __attribute__((packed)) {
        uint32_t signature;
        uint64_t length;
        uint16_t version, version_needed;
        uint32_t disks[2];
        uint64_t count_here, count, size, offset;
        uint32_t locator_signature, locator_disk;
        uint64_t own_offset;
        uint32_t disk_count;
    } end64 = {END_RECORD_64, 44,     VERSION_64,     VERSION_64, {0},           zip->count, zip->count,
               size,          offset, END_LOCATOR_64, 0,          offset + size, 1};
    uint16_t count = zip->count < UINT16_MAX ? zip->count : UINT16_MAX;
    struct __attribute__((packed)) {
        uint32_t signature, disks;
        uint16_t count_here, count;
        uint32_t size, offset;
        uint16_t comment_size;
    } end = {END_RECORD, 0, count, count, size, offset < UINT32_MAX ? offset : UINT32_MAX};
    output_write(zip->output, zip->directory.data, size);
    if (zip->count) output_write(zip->output, &end64, sizeof end64); /* NumPy knows an empty file by its first bytes */
    output_write(zip->output, &end, sizeof end);
    return output_close(zip->output);
}
