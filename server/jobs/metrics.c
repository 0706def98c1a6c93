#include "server/jobs/metrics.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

enum { MAX_SERIES = 32, LABEL_SIZE = 48 };

static const double bounds[] = {0.005, 0.025, 0.1, 0.5, 2, 10, 60, 300, 1800};

static const struct {
    const char *name, *label, *help;
    bool histogram;
    const char *known[7]; /* shown from the start, so that a first occurrence counts as an increase */
} definitions[METRIC_COUNT] = {
    [METRIC_ACCEPTED] = {"jobs_accepted_total", "kind", "Jobs accepted.", .known = {"optimize", "verify"}},
    [METRIC_FINISHED] = {"jobs_finished_total", "state", "Jobs that ended.",
                         .known = {"succeeded", "failed", "cancelled"}},
    [METRIC_FAILURES] = {"job_failures_total", "code", "Failed jobs, by cause.", .known = {"internal", "disk-full"}},
    [METRIC_VERDICTS] = {"verdicts_total", "status", "Verification verdicts.",
                         .known = {"verified", "approximate", "partial", "unverified", "mismatch", "inconclusive"}},
    [METRIC_ROLLBACKS] = {"rollbacks_total", NULL, "Rewrites that verification undid.", .known = {""}},
    [METRIC_REUSED] = {"results_reused_total", NULL, "Jobs that shared an equal job's result.", .known = {""}},
    [METRIC_CRASHES] = {"worker_crashes_total", NULL, "Attempts that ended with a dead process.", .known = {""}},
    [METRIC_RECOVERED] = {"jobs_recovered_total", NULL, "Jobs taken back from a dead replica.", .known = {""}},
    [METRIC_DAMAGED] = {"damaged_files_total", NULL, "Stored files found missing or damaged.", .known = {""}},
    [METRIC_REPAIRS] = {"repairs_total", "state", "Jobs run again for a lost result.",
                        .known = {"succeeded", "failed"}},
    [METRIC_DISPLACED] = {"jobs_displaced_total", "cause", "Jobs put back to make way for others.",
                          .known = {"time", "memory"}},
    [METRIC_RESPONSES] = {"http_responses_total", "status", "HTTP responses.", .known = {"200", "429", "503", "507"}},
    [METRIC_UPLOADED] = {"uploaded_bytes_total", NULL, "Bytes of request bodies.", .known = {""}},
    [METRIC_WAIT] = {"job_wait_seconds", NULL, "Time from acceptance to a worker.", true, {""}},
    [METRIC_RUN] = {"job_run_seconds", NULL, "Time from a worker to the stored result.", true, {""}},
    [METRIC_STAGE] = {"job_stage_seconds", "stage", "Time in each stage of a job.", true},
};

typedef struct {
    char label[LABEL_SIZE];
    double sum;
    int64_t count, within[COUNT_OF(bounds)];
} Series;

typedef struct {
    Series at[MAX_SERIES];
    int count;
} Family;

struct Metrics {
    pthread_mutex_t lock;
    Family families[METRIC_COUNT];
};

/* NULL once the family is full. */
static Series *series_of(Family *family, const char *label) {
    for (Series *series = family->at; series < family->at + family->count; series++)
        if (strncmp(series->label, label, LABEL_SIZE - 1) == 0) return series;
    if (family->count == MAX_SERIES || strpbrk(label, "\"\\\n")) return NULL;
    snprintf(family->at[family->count].label, LABEL_SIZE, "%s", label);
    return &family->at[family->count++];
}

Metrics *metrics_new(Ctx *cx) {
    Metrics *metrics = NEW(cx, Metrics, 1);
    pthread_mutex_init(&metrics->lock, NULL);
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        for (const char *const *label = definitions[metric].known; *label; label++)
            series_of(&metrics->families[metric], *label);
    return metrics;
}

void metrics_record(Metrics *metrics, Metric metric, const char *label, double amount) {
    pthread_mutex_lock(&metrics->lock);
    Series *series = series_of(&metrics->families[metric], label);
    if (series) {
        series->sum += amount;
        series->count++;
        for (int i = 0; i < COUNT_OF(bounds); i++) series->within[i] += amount <= bounds[i];
    }
    pthread_mutex_unlock(&metrics->lock);
}

static void print_header(Ctx *cx, Text *out, const char *name, const char *help, const char *type) {
    text_printf(cx, out, "# HELP graphlathe_%s %s\n# TYPE graphlathe_%s %s\n", name, help, name, type);
}

static void print_series(Ctx *cx, Text *out, Metric metric, const Series *series) {
    const char *name = definitions[metric].name, *key = definitions[metric].label;
    const char *pair = key ? format(cx, "%s=\"%s\"", key, series->label) : "";
    const char *braced = key ? format(cx, "{%s}", pair) : "";
    if (!definitions[metric].histogram) {
        text_printf(cx, out, "graphlathe_%s%s %.0f\n", name, braced, series->sum);
        return;
    }
    const char *bucket = format(cx, "graphlathe_%s_bucket{%s%sle=", name, pair, key ? "," : "");
    for (int i = 0; i < COUNT_OF(bounds); i++)
        text_printf(cx, out, "%s\"%g\"} %" PRId64 "\n", bucket, bounds[i], series->within[i]);
    text_printf(cx, out, "%s\"+Inf\"} %" PRId64 "\n", bucket, series->count);
    text_printf(cx, out, "graphlathe_%s_sum%s %.6f\n", name, braced, series->sum);
    text_printf(cx, out, "graphlathe_%s_count%s %" PRId64 "\n", name, braced, series->count);
}

void metrics_print(Ctx *cx, Metrics *metrics, Text *out) {
    Family *families = NEW(cx, Family, METRIC_COUNT);
    pthread_mutex_lock(&metrics->lock);
    memcpy(families, metrics->families, sizeof metrics->families);
    pthread_mutex_unlock(&metrics->lock);
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        print_header(cx, out, definitions[metric].name, definitions[metric].help,
                     definitions[metric].histogram ? "histogram" : "counter");
        for (int i = 0; i < families[metric].count; i++) print_series(cx, out, metric, &families[metric].at[i]);
    }
}

void metrics_print_gauge(Ctx *cx, Text *out, const char *name, const char *help, double value) {
    print_header(cx, out, name, help, "gauge");
    text_printf(cx, out, "graphlathe_%s %.15g\n", name, value);
}
