#include "core/base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const char *const names[] = {
    [E_NONE] = "none",
    [E_USAGE] = "usage",
    [E_BAD_MODEL] = "bad-model",
    [E_BAD_DATA] = "bad-data",
    [E_UNSUPPORTED] = "unsupported",
    [E_LIMIT] = "limit",
    [E_DIFFERS] = "differs",
    [E_UNCHECKED] = "unchecked",
    [E_MEMORY] = "out-of-memory",
    [E_TIMEOUT] = "timeout",
    [E_DISK_FULL] = "disk-full",
    [E_IO] = "io",
    [E_INTERNAL] = "internal",
};

bool error_vset(Error *error, ErrorCode code, const char *format, va_list args) {
    if (error->code != E_NONE) return false;
    error->code = code;
    vsnprintf(error->message, sizeof error->message, format, args);
    return false;
}

bool(error_set)(Error *error, ErrorCode code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    error_vset(error, code, format, args);
    va_end(args);
    return false;
}

static void append_clause(Error *error, const char *clause) {
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, ": %.*s", (int)(sizeof error->message - used),
             clause);
}

static ErrorCode code_of_errno(int cause) {
    if (cause == ENOSPC || cause == EDQUOT) return E_DISK_FULL;
    return cause == ENOMEM ? E_MEMORY : E_IO;
}

bool(error_from_errno)(Error *error, const char *format, ...) {
    int cause = errno;
    if (error->code != E_NONE) return false;
    va_list args;
    va_start(args, format);
    error_vset(error, code_of_errno(cause), format, args);
    va_end(args);
    append_clause(error, strerror(cause));
    return false;
}

bool(error_prefix)(Error *error, const char *format, ...) {
    Error placed = {0};
    va_list args;
    va_start(args, format);
    error_vset(&placed, error->code, format, args);
    va_end(args);
    append_clause(&placed, error->message);
    *error = placed;
    return false;
}

const char *error_name(ErrorCode code) { return names[code]; }

ErrorCode error_named(const char *name) {
    for (ErrorCode code = E_NONE; code < E_INTERNAL; code++)
        if (strcmp(names[code], name) == 0) return code;
    return E_INTERNAL;
}
