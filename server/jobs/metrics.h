/* This replica's counters and histograms, in Prometheus's text format. None names a tenant or a model. */
#pragma once

#include "core/base/text.h"

typedef struct Metrics Metrics;

typedef enum {
    METRIC_ACCEPTED,
    METRIC_FINISHED,
    METRIC_FAILURES,
    METRIC_VERDICTS,
    METRIC_ROLLBACKS,
    METRIC_REUSED,
    METRIC_CRASHES,
    METRIC_RECOVERED,
    METRIC_DAMAGED,
    METRIC_REPAIRS,
    METRIC_DISPLACED,
    METRIC_RESPONSES,
    METRIC_UPLOADED,
    METRIC_WAIT,
    METRIC_RUN,
    METRIC_STAGE,
    METRIC_COUNT,
} Metric;

Metrics *metrics_new(Ctx *cx);
/* Adds to a counter, or gives a histogram one observation. `label` is "" for a metric that has none. */
void metrics_record(Metrics *metrics, Metric metric, const char *label, double amount);
void metrics_print(Ctx *cx, Metrics *metrics, Text *out);
void metrics_print_gauge(Ctx *cx, Text *out, const char *name, const char *help, double value);
