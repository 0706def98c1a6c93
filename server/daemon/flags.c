#include "server/daemon/flags.h"

#include <ctype.h>
#include <stdlib.h>

#include "api/options/command_line.h"
#include "api/options/quantity.h"
#include "server/daemon/machine.h"

typedef enum { TEXT, LIST, SWITCH, COUNT, SIZE, DURATION, QUOTAS } FlagType;

typedef struct {
    const char *name, *placeholder;
    FlagType type;
    size_t offset;
    const char *default_text; /* parsed like a given value */
    const char *help;
    double least, most;
} Flag;

#define AT(field) offsetof(ServeSettings, field)

/* An entry with no name is a heading. */
// clang-format off
static const Flag flags[] = {
    {.help = "Basics"},
    {"listen", "HOST:PORT", TEXT, AT(listen), "127.0.0.1:8080", "the address to serve on"},
    {"data", "DIR", TEXT, AT(data), "graphlathe-data", "where jobs, models and scratch files are kept"},
    {"workers", "N", COUNT, AT(workers), NULL, "jobs that run at once; 0 only takes them in (one a core)", 0, 1000},
    {"spare-workers", "N", COUNT, AT(spare_workers), "4", "more, for short jobs and for tenants that long jobs keep out", 0, 1000},

    {.help = "Access"},
    {"token-file", "FILE", TEXT, AT(token_file), NULL, "require bearer tokens, one NAME TOKEN a line; SIGHUP rereads it"},
    {"make-token", NULL, SWITCH, AT(make_token), NULL, "with no --token-file, make a token at first start and print it"},
    {"no-auth", NULL, SWITCH, AT(no_auth), NULL, "listen beyond loopback although anyone who connects gets in"},
    {"hosts", "NAME,...", LIST, AT(hosts), NULL, "without tokens, host names to answer to besides localhost"},
    {"tls-cert", "FILE", TEXT, AT(tls_cert), NULL, "serve HTTPS with this PEM certificate chain"},
    {"tls-key", "FILE", TEXT, AT(tls_key), NULL, "its private key"},

    {.help = "Cluster"},
    {"database", "URL", TEXT, AT(database), NULL, "postgresql://... for records and the queue (SQLite in --data)"},
    {"blobs", "PLACE", TEXT, AT(blobs), NULL, "s3://BUCKET[/PREFIX], or a shared folder, for models (in --data)"},
    {"s3-endpoint", "URL", TEXT, AT(s3_endpoint), NULL, "the S3 server (AWS_ENDPOINT_URL, or else Amazon's)"},
    {"s3-sources", "PREFIX,...", LIST, AT(s3_sources), NULL, "s3:// prefixes that requests may read; {tenant} is filled in"},
    {"lease", "TIME", DURATION, AT(lease), "30s", "silence after which a replica's jobs are taken over", 2},

    {.help = "Limits"},
    {"job-timeout", "TIME", DURATION, AT(job_timeout), "1h", "the longest that a job may run; 0 for no limit"},
    {"rule-timeout", "TIME", DURATION, AT(rule_timeout), "30s", "the same for a rule check, which others wait behind", 0.1},
    {"memory", "SIZE", SIZE, AT(memory), NULL, "the heap of all jobs together; 0 for no limit (85% of the machine or container)"},
    {"job-memory", "SIZE", SIZE, AT(job_memory), NULL, "one job's heap; 0 for no limit (16/17 of --memory)"},
    {"job-threads", "N", COUNT, AT(job_threads), NULL, "threads for each job (the cores, shared among running jobs)", 0, 1000},
    {"queue-limit", "N", COUNT, AT(queue_limit), "1000", "waiting jobs for each tenant", 1, 1e6},
    {"quota", "SIZE,NAME=SIZE", QUOTAS, AT(quotas), NULL, "what each tenant may store; 0 for no limit (with several, half the room)"},
    {"max-upload", "SIZE", SIZE, AT(max_upload), "32G", "the largest request", 1},
    {"max-connections", "N", COUNT, AT(max_connections), "1024", "open connections; three quarters may wait for jobs", 4, 1e5},
    {"client-timeout", "TIME", DURATION, AT(client_timeout), "60s", "how long a client may stall", 0.1},
    {"retention", "TIME", DURATION, AT(retention), "0", "delete jobs this long after they end; 0 keeps them"},
    {"cache", "on|off", SWITCH, AT(cache), "on", "answer an equal request with the earlier result"},
    {"drain", "TIME", DURATION, AT(drain), "25s", "how long running jobs get after SIGTERM before they are put back"},

    {.help = "Instead of serving"},
    {"check-health", NULL, SWITCH, AT(check_health), NULL, "exit 0 if a daemon with these settings answers"},
    {"help", NULL, SWITCH, AT(help), NULL, "show this"},
};
// clang-format on

#define EACH_FLAG(flag) for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)

void flags_print_help(FILE *out) {
    fputs("Usage: graphlathe serve [FLAGS]\n\n"
          "Runs the daemon. Send it a model:\n"
          "  curl -f -F model=@model.onnx localhost:8080/optimize -o lean.onnx\n",
          out);
    EACH_FLAG(flag) {
        if (!flag->name) {
            fprintf(out, "\n%s:\n", flag->help);
            continue;
        }
        int width = fprintf(out, "  --%s %s", flag->name, flag->placeholder ? flag->placeholder : "");
        fprintf(out, "%*s%s", 28 - width, "", flag->help);
        if (flag->default_text) fprintf(out, " (%s)", flag->default_text);
        fputc('\n', out);
    }
    fputs("\nDefaults are in brackets. A SIZE is like 512M or 4G, and a TIME like 90s, 15m, 12h or 7d.\n"
          "Each flag is also an environment variable: --token-file is GRAPHLATHE_TOKEN_FILE.\n"
          "S3's region and credentials come from the usual AWS_ variables: keys, a web identity, a file or a "
          "container.\n",
          out);
}

static bool in_range(Ctx *cx, const Flag *flag, const char *text, double number) {
    double most = flag->most ? flag->most : flag->type == SIZE ? 0x1p60 : 100 * 365 * 86400.0;
    return (number >= flag->least && number <= most) ||
           fail(cx, E_USAGE, "%s is outside the range from %.15g to %.15g", text, flag->least, most);
}

static bool set_integer(Ctx *cx, const Flag *flag, const char *text, int64_t *place) {
    if (!(flag->type == SIZE ? parse_size : parse_count)(text, place))
        return fail(cx, E_USAGE, "'%s' is not %s", text, flag->type == SIZE ? "a size such as 4G" : "a whole number");
    return in_range(cx, flag, text, (double)*place);
}

static bool set_duration(Ctx *cx, const Flag *flag, const char *text, double *place) {
    if (!parse_time(text, place)) return fail(cx, E_USAGE, "'%s' is not a time such as 90s, 15m or 7d", text);
    /* Days that were taken for seconds would delete every job. */
    if (flag->offset == AT(retention) && *place && !strpbrk(text, "smhd"))
        return fail(cx, E_USAGE, "%s needs a unit, as in %sd or %sh", text, text, text);
    return in_range(cx, flag, text, *place);
}

static bool set_switch(Ctx *cx, const char *text, bool *place) {
    return parse_switch(text, place) || fail(cx, E_USAGE, "'%s' is neither on nor off", text);
}

static Names split_list(Ctx *cx, const char *text) {
    Names items = {0};
    char *rest = str_copy(cx, str_of(text));
    for (const char *item; (item = strtok_r(rest, ", ", &rest));) PUSH(cx, items, item);
    return items;
}

static bool set_quotas(Ctx *cx, const char *text, Quotas *quotas) {
    *quotas = (Quotas){0};
    Names items = split_list(cx, text);
    EACH(item, items) {
        const char *equals = strchr(*item, '=');
        Quota quota = {equals ? str_copy(cx, (Str){*item, equals - *item}) : NULL};
        if (!set_integer(cx, &(Flag){.type = SIZE}, equals ? equals + 1 : *item, &quota.bytes)) return false;
        PUSH(cx, *quotas, quota);
    }
    return true;
}

static bool set(Ctx *cx, const Flag *flag, const char *source, const char *text, ServeSettings *settings) {
    void *place = (char *)settings + flag->offset;
    if (!*text)
        fail(cx, E_USAGE, "it needs a value");
    else if (flag->type == TEXT)
        *(const char **)place = text;
    else if (flag->type == LIST)
        *(Names *)place = split_list(cx, text);
    else if (flag->type == QUOTAS)
        set_quotas(cx, text, place);
    else if (flag->type == SWITCH)
        set_switch(cx, text, place);
    else if (flag->type == DURATION)
        set_duration(cx, flag, text, place);
    else
        set_integer(cx, flag, text, place);
    return ok(cx) || error_prefix(&cx->error, "%s", source);
}

static const char *variable_of(Ctx *cx, const Flag *flag) {
    char *name = format(cx, "GRAPHLATHE_%s", flag->name);
    for (char *at = name; *at; at++) *at = *at == '-' ? '_' : (char)toupper((unsigned char)*at);
    return name;
}

static bool read_arguments(Ctx *cx, char **argv, ServeSettings *settings) {
    CommandSyntax syntax = {"serve"};
    EACH_FLAG(flag) {
        if (flag->name)
            PUSH(cx, syntax.flags, (FlagSyntax){flag->name, flag->placeholder ? VALUE_REQUIRED : VALUE_OPTIONAL});
    }
    CommandLine line;
    if (!command_line_parse(cx, &syntax, argv + 1, &line)) return false;
    if (line.operands.count)
        return fail(cx, E_USAGE, "unexpected '%s'; usage: graphlathe serve [FLAGS]", line.operands.at[0]);
    settings->help |= line.wants_help;
    EACH(given, line.flags) {
        EACH_FLAG(flag) {
            if (flag->name == given->name) set(cx, flag, flag_spelling(cx, flag->name), given->value, settings);
        }
        if (!ok(cx)) return false;
    }
    return true;
}

static bool check_together(Ctx *cx, const ServeSettings *settings) {
    const char *database = settings->database, *blobs = settings->blobs;
    if (!settings->tls_cert != !settings->tls_key) return fail(cx, E_USAGE, "give --tls-cert and --tls-key together");
    if (settings->token_file && settings->no_auth) return fail(cx, E_USAGE, "give --token-file or --no-auth, not both");
    if (database && !starts_with(database, "postgresql://") && !starts_with(database, "postgres://"))
        return fail(cx, E_USAGE, "--database takes a postgresql:// URL; leave it out for SQLite");
    if (database && !blobs)
        return fail(cx, E_USAGE, "--database needs --blobs too, so that every replica can reach every model");
    if (blobs && strstr(blobs, "://") && !starts_with(blobs, "s3://"))
        return fail(cx, E_USAGE, "--blobs takes s3://BUCKET or a folder; the server's URL goes in --s3-endpoint");
    EACH(prefix, settings->s3_sources)
        if (!starts_with(*prefix, "s3://") || !(*prefix)[strlen("s3://")])
            return fail(cx, E_USAGE, "--s3-sources takes prefixes like s3://BUCKET/FOLDER, not '%s'", *prefix);
    return true;
}

static void settle_memory(Ctx *cx, ServeSettings *settings) {
    int64_t usual = machine_memory(cx) / 20 * MEMORY_PARTS;
    if (settings->memory == UNSET) settings->memory = usual;
    int64_t shared = settings->memory ? settings->memory : usual;
    if (settings->job_memory == UNSET) settings->job_memory = shared - shared / MEMORY_PARTS;
}

bool flags_read(Ctx *cx, char **argv, ServeSettings *settings) {
    *settings = (ServeSettings){.workers = machine_cores(cx), .memory = UNSET, .job_memory = UNSET};
    EACH_FLAG(flag) {
        if (!flag->name) continue;
        const char *variable = variable_of(cx, flag), *value = getenv(variable);
        if (!value || !*value) value = flag->default_text;
        if (value && !set(cx, flag, variable, value, settings)) return false;
    }
    if (!read_arguments(cx, argv, settings)) return false;
    settle_memory(cx, settings);
    if (!settings->workers) settings->spare_workers = 0;
    return settings->help || check_together(cx, settings);
}
