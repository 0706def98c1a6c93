#include "server/cli/terminal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/json/escape.h"
#include "api/options/quantity.h"

#define CLEAR_LINE "\r\033[K"

enum { BAR_WIDTH = 20 };
static const double seconds_between_frames = 0.05;

static struct {
    double started_at, drawn_at;
    char stage[32];
    int descriptor;
} line;

static bool is_terminal(FILE *stream) {
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && !(kind && same(kind, "dumb"));
}

const char *styled(Ctx *cx, FILE *to, Style style, const char *text) {
    const char *no_colour = getenv("NO_COLOR");
    if (style == PLAIN || !is_terminal(to) || (no_colour && *no_colour)) return text;
    return format(cx, "\033[%dm%s\033[0m", style, text);
}

const char *shown(Ctx *cx, const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? printable(cx, text, "") : "";
}

const char *count_text(Ctx *cx, int64_t count) {
    if (count < 1000) return format(cx, "%" PRId64, count);
    return format(cx, "%s,%03d", count_text(cx, count / 1000), (int)(count % 1000));
}

const char *scaled_text(Ctx *cx, double amount, const char *unit) {
    if (amount < 1000) return format(cx, "%.0f%s%s", amount, *unit ? " " : "", unit);
    const char *prefix = "kMGTPE";
    for (amount /= 1000; amount >= 999.95 && prefix[1]; amount /= 1000) prefix++;
    return format(cx, "%.1f %c%s", amount, *prefix, unit);
}

void print_json(FILE *to, const json_t *value, bool indented) {
    size_t layout = indented ? JSON_INDENT(2) : JSON_COMPACT;
    json_dumpf(value, to, layout | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    fputc('\n', to);
}

/* Lines after the first are indented, so that no name in a message can pass for a message of its own. */
static bool print_message(Ctx *cx, void *message) {
    fprintf(stderr, "%s ", styled(cx, stderr, RED, "graphlathe:"));
    for (const char *at = printable(cx, message, "\n\t");; at++) {
        int length = (int)strcspn(at, "\n");
        fprintf(stderr, "%.*s\n%s", length, at, at[length] ? "  " : "");
        at += length;
        if (!*at) return true;
    }
}

void print_error(const Error *error) {
    Ctx cx = {0};
    if (!ctx_guard(&cx, print_message, (void *)error->message)) fprintf(stderr, "%s\n", error_name(error->code));
    ctx_close(&cx);
}

static void draw(void *listener, const char *stage, double fraction) {
    double now = seconds_now();
    char name[sizeof line.stage];
    snprintf(name, sizeof name, "%s", stage);
    for (char *at = name; *at; at++)
        if (*at < ' ' || *at > '~') *at = '?';
    if (same(name, line.stage) && now - line.drawn_at < seconds_between_frames) return;
    memcpy(line.stage, name, sizeof name);
    line.drawn_at = now;
    char bar[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++) bar[i] = i + 0.5 < fraction * BAR_WIDTH ? '#' : '.';
    fprintf(stderr, CLEAR_LINE "[%s] %5.1f s  %s", bar, now - line.started_at, name);
}

static void write_progress(void *listener, const char *stage, double fraction) {
    dprintf(line.descriptor, "%.3f %s\n", fraction, stage);
}

Progress progress_line(void) {
    const char *wanted = getenv("GRAPHLATHE_PROGRESS_FD"); /* by a caller that draws its own bar */
    int64_t descriptor;
    if (wanted && parse_count(wanted, &descriptor) && descriptor <= INT_MAX && fcntl((int)descriptor, F_GETFD) >= 0) {
        line.descriptor = (int)descriptor;
        return (Progress){write_progress};
    }
    line.started_at = seconds_now();
    return (Progress){is_terminal(stderr) ? draw : NULL};
}

void progress_line_clear(void) {
    if (*line.stage) fputs(CLEAR_LINE, stderr);
    *line.stage = '\0';
}
