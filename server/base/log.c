#include "server/base/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "server/base/json.h"

enum { FLAGS = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(6) };

static void print_words(FILE *line, const char *stamp, const char *event, json_t *fields) {
    fprintf(line, "%.8s %s", strchr(stamp, 'T') + 1, event);
    const char *key;
    json_t *value;
    json_object_foreach(fields, key, value) {
        fprintf(line, "  %s=", key);
        json_dumpf(value, line, FLAGS | JSON_ENSURE_ASCII);
    }
}

static void print_json(FILE *line, const char *stamp, const char *level, const char *event, json_t *fields) {
    json_t *entry = json_pack("{s:s, s:s, s:s}", "time", stamp, "level", level, "event", event);
    json_object_update(entry, fields);
    json_dumpf(entry, line, FLAGS);
    json_decref(entry);
}

static void log_event(const char *level, const char *event, json_t *fields) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char stamp[48];
    size_t length = strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &(struct tm){0}));
    snprintf(stamp + length, sizeof stamp - length, ".%03dZ", (int)(now.tv_nsec / 1000000));

    char *text = NULL; /* one write for the whole line, so that threads do not interleave */
    size_t size = 0;
    FILE *line = open_memstream(&text, &size);
    if (line) {
        if (isatty(STDERR_FILENO))
            print_words(line, stamp, event, fields);
        else
            print_json(line, stamp, level, event, fields);
        fputc('\n', line);
        if (fclose(line) == 0) fwrite(text, 1, size, stderr);
    }
    free(text);
    json_decref(fields);
}

void log_info(const char *event, const char *fields, ...) {
    va_list args;
    va_start(args, fields);
    log_event("info", event, json_vpack_ex(NULL, 0, fields, args));
    va_end(args);
}

void log_warning(const char *event, const char *fields, ...) {
    va_list args;
    va_start(args, fields);
    log_event("warning", event, json_vpack_ex(NULL, 0, fields, args));
    va_end(args);
}

void log_failure(const char *event, const char *job, const Error *error) {
    log_event("error", event,
              json_pack("{s:s*, s:s, s:o}", "job", job, "code", error_name(error->code), "detail",
                        json_of_text(error->message)));
}
