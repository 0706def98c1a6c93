/*     preamble CRLF --BOUNDARY CRLF headers CRLF contents CRLF --BOUNDARY CRLF ... CRLF --BOUNDARY-- epilogue
 *
 * The delimiter is CRLF --BOUNDARY. At the start of the body, and of a part with no contents, its CRLF is implied. */
#include "server/http/multipart.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "core/base/limits.h"

enum { LINE_BYTES = 8 << 10, LINE_BREAK_BYTES = 2 };

typedef enum { PREAMBLE, AFTER_DELIMITER, HEADERS, CONTENTS, EPILOGUE } Place;

struct Multipart {
    Ctx *cx;
    PartReader reader;
    Str delimiter;
    Place place;
    size_t matched, implied; /* of the delimiter, at the end of the bytes so far */
    char line[LINE_BYTES];
    size_t line_size;
    char disposition[LINE_BYTES];
    int parts;
};

static bool ends_value(const char *at) { return !*(at += strspn(at, " \t")) || *at == ';'; }

/* Browsers send a Windows path's backslashes as they are, so only one before an inner quote is an escape.
 * `value` has room for all of `at`. Returns where the value ended. */
static const char *read_value(const char *at, char *value) {
    at += strspn(at, " \t");
    if (*at == '"') {
        for (at++; *at && *at != '"'; at++) {
            if (starts_with(at, "\\\"") && !ends_value(at + 2)) at++;
            *value++ = *at;
        }
    } else {
        size_t size = strcspn(at, ";");
        while (size && isblank((unsigned char)at[size - 1])) size--;
        value = mempcpy(value, at, size);
    }
    *value = '\0';
    return at;
}

/* Of a header such as `form-data; name=model`; NULL if it has none. */
static const char *parameter_of(Ctx *cx, const char *header, const char *name) {
    char value[LINE_BYTES];
    if (strlen(header) >= sizeof value) return NULL;
    for (const char *at = header; (at = strchr(at, ';'));) {
        at += 1 + strspn(at + 1, " \t");
        size_t length = strcspn(at, "=; \t");
        bool wanted = length == strlen(name) && strncasecmp(at, name, length) == 0;
        at += strcspn(at, "=;");
        if (*at != '=') continue;
        at = read_value(at + 1, value);
        if (wanted) return str_copy(cx, str_of(value));
    }
    return NULL;
}

/* .NET gives a name that is not ASCII as filename*=utf-8''r%C3%A9seau.onnx, beside a `filename` for mail programs. */
static const char *file_name_of(Ctx *cx, const char *disposition) {
    const char *extended = parameter_of(cx, disposition, "filename*");
    const char *at = extended && strncasecmp(extended, "utf-8'", strlen("utf-8'")) == 0
                         ? strchr(extended + strlen("utf-8'"), '\'')
                         : NULL;
    if (!at) return parameter_of(cx, disposition, "filename");
    char *name = NEW(cx, char, strlen(at)), *end = name;
    for (at++; *at; at++) {
        bool escaped = *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        long byte = escaped ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : 0;
        *end++ = (char)(byte ? byte : *at);
        if (byte) at += 2;
    }
    return name;
}

Multipart *multipart_begin(Ctx *cx, const char *content_type, PartReader reader) {
    const char *boundary = parameter_of(cx, content_type, "boundary");
    if (!boundary || !*boundary || strchr(boundary, '\r')) {
        fail(cx, E_USAGE, "the Content-Type multipart/form-data has no boundary; let your client set that header");
        return NULL;
    }
    Multipart *form = NEW(cx, Multipart, 1);
    form->cx = cx;
    form->reader = reader;
    form->delimiter = str_of(format(cx, "\r\n--%s", boundary));
    form->matched = form->implied = LINE_BREAK_BYTES;
    return form;
}

static bool fail_as_malformed(Ctx *cx) {
    return fail(cx, E_USAGE,
                "the multipart body is truncated, or does not use the boundary that its Content-Type gives");
}

static void pass_on(Multipart *form, Str bytes) {
    if (form->place == CONTENTS && bytes.size) form->reader.take(form->reader.owner, bytes);
}

/* How many bytes come before a delimiter, or before what could become one. Its only CR is its first byte. */
static size_t plain_bytes(Str bytes, Str delimiter) {
    const char *found = memmem(bytes.data, bytes.size, delimiter.data, delimiter.size);
    size_t tail = bytes.size < delimiter.size ? bytes.size : delimiter.size;
    if (!found) found = memrchr(bytes.data + bytes.size - tail, '\r', tail);
    return found ? (size_t)(found - bytes.data) : bytes.size;
}

/* These return how many bytes they took. */
static size_t read_contents(Multipart *form, Str bytes) {
    Str delimiter = form->delimiter;
    size_t taken = form->matched ? 0 : plain_bytes(bytes, delimiter);
    pass_on(form, (Str){bytes.data, taken});
    for (; taken < bytes.size && form->matched < delimiter.size && bytes.data[taken] == delimiter.data[form->matched];
         taken++)
        form->matched++;
    if (form->matched == delimiter.size)
        form->place = AFTER_DELIMITER;
    else if (taken < bytes.size)
        pass_on(form, (Str){delimiter.data + form->implied, form->matched - form->implied});
    else
        return taken;
    form->matched = form->implied = 0;
    return taken;
}

static bool begin_contents(Multipart *form) {
    Ctx *cx = form->cx;
    if (++form->parts > 2 * MAX_UPLOAD_FILES)
        return fail(cx, E_LIMIT, "the upload has more than %d parts", 2 * MAX_UPLOAD_FILES);
    const char *name = parameter_of(cx, form->disposition, "name");
    if (!name) return fail(cx, E_USAGE, "a part has no name, as in Content-Disposition: form-data; name=\"model\"");
    const char *file_name = file_name_of(cx, form->disposition);
    *form->disposition = '\0';
    form->place = CONTENTS;
    form->matched = form->implied = LINE_BREAK_BYTES;
    return form->reader.begin(form->reader.owner, name, file_name ? file_name : "");
}

static bool end_line(Multipart *form) {
    char *line = form->line;
    line[strcspn(line, "\r\n")] = '\0';
    form->line_size = 0;
    if (form->place == AFTER_DELIMITER) {
        form->place = HEADERS;
        return !line[strspn(line, " \t")] || fail_as_malformed(form->cx);
    }
    if (strncasecmp(line, "Content-Disposition:", strlen("Content-Disposition:")) == 0)
        memcpy(form->disposition, line, strlen(line) + 1);
    return *line || begin_contents(form);
}

static size_t read_line(Multipart *form, Str bytes) {
    size_t taken = 0;
    for (bool ended = false; !ended && taken < bytes.size;) {
        if (form->line_size == LINE_BYTES - 1) {
            fail(form->cx, E_LIMIT, "a part's header has more than %d bytes", LINE_BYTES);
            break;
        }
        ended = (form->line[form->line_size++] = bytes.data[taken++]) == '\n';
        form->line[form->line_size] = '\0';
        if (form->place == AFTER_DELIMITER && same(form->line, "--")) {
            form->place = EPILOGUE;
            break;
        }
        if (ended) end_line(form);
    }
    return taken;
}

bool multipart_take(Multipart *form, Str bytes) {
    while (bytes.size && form->place != EPILOGUE && ok(form->cx)) {
        size_t taken =
            form->place == PREAMBLE || form->place == CONTENTS ? read_contents(form, bytes) : read_line(form, bytes);
        bytes = (Str){bytes.data + taken, bytes.size - taken};
    }
    return ok(form->cx);
}

bool multipart_end(Multipart *form) { return form->place == EPILOGUE || fail_as_malformed(form->cx); }
