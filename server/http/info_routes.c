/* Catalogues, status, probes and metrics. */
#include <stdio.h>
#include <unistd.h>

#include "api/options/options.h"
#include "server/base/json.h"
#include "server/http/routes.h"
#include "server/jobs/health.h"
#include "server/jobs/quota.h"
#include "server/store/ledger.h"

bool get_contract(Request *request) {
    return reply_bytes(request, MHD_HTTP_OK, "application/json", str_of(request->server->contract));
}

static json_t *worker_fact(Request *request, const char *name) {
    return json_object_get(json_restore(&request->cx, request->service->worker_facts), name);
}

bool get_passes(Request *request) { return reply_json(request, MHD_HTTP_OK, worker_fact(request, "passes")); }

bool get_options(Request *request) {
    return reply_json(request, MHD_HTTP_OK, json_kept(&request->cx, options_catalogue()));
}

static json_t *per_minute(const int64_t counts[THROUGHPUT_MINUTES]) {
    json_t *list = json_array();
    for (int i = 0; i < THROUGHPUT_MINUTES; i++) json_array_append_new(list, json_integer(counts[i]));
    return list;
}

bool get_status(Request *request) {
    Ctx *cx = &request->cx;
    Service *service = request->service;
    const ServeSettings *settings = service->settings;
    QueueDepth depth;
    Throughput finished;
    if (!queue_depth(cx, service->database, request->tenant, &depth) ||
        !queue_throughput(cx, service->database, request->tenant, &finished))
        return false;
    int64_t stored = ledger_usage(cx, service->database, request->tenant);
    if (!ok(cx)) return false;
    // clang-format off
    json_t *status = json_pack("{s:s, s:s, s:b, s:{s:I, s:I, s:f}, s:{s:s, s:I, s:I, s:I, s:f, s:o, s:I, s:I},"
                               " s:{s:I, s:i, s:i, s:I, s:i}, s:{s:I, s:o}, s:{s:I, s:I, s:I, s:f, s:f}, s:O}",
        "version", GRAPHLATHE_VERSION, "replica", service->replica, "draining", (int)service->draining,
        "queue", "queued", (json_int_t)depth.queued, "running", (json_int_t)depth.running,
                 "longest_wait_seconds", depth.longest_wait,
        "tenant", "name", request->tenant, "queued", (json_int_t)depth.tenant_queued,
                  "running", (json_int_t)depth.tenant_running, "queue_limit", (json_int_t)settings->queue_limit,
                  "longest_wait_seconds", depth.tenant_longest_wait, "per_minute", per_minute(finished.of_tenant),
                  "stored_bytes", (json_int_t)stored,
                  "quota_bytes", (json_int_t)quota_of(service, request->tenant, stored),
        "workers", "total", (json_int_t)settings->workers, "ready", (int)service->ready_workers,
                   "busy", (int)service->busy_workers, "spare", (json_int_t)settings->spare_workers,
                   "spare_busy", (int)service->busy_spares,
        "throughput", "last_minute", (json_int_t)finished.of_all[THROUGHPUT_MINUTES - 1],
                      "per_minute", per_minute(finished.of_all),
        "limits", "upload_bytes", (json_int_t)settings->max_upload, "job_bytes", (json_int_t)settings->job_memory,
                  "memory_bytes", (json_int_t)settings->memory,
                  "job_seconds", settings->job_timeout, "retention_seconds", settings->retention,
        "confinement", worker_fact(request, "confinement"));
    // clang-format on
    return reply_json(request, MHD_HTTP_OK, json_kept(cx, status));
}

bool get_health(Request *request) {
    return reply_bytes(request, MHD_HTTP_OK, "application/json", str_of("{\"status\":\"ok\"}\n"));
}

bool get_readiness(Request *request) {
    if (request->service->draining)
        return refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "draining", "the daemon is shutting down");
    Health health = health_check(request->service);
    if (!health.database.code && !health.files.code) return get_health(request);
    const char *told = s3_complaint_for_clients(&request->cx, health.files.code ? health.files.message : "");
    return refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "io", "the store of %s cannot be used; %s",
                  health.database.code ? "jobs" : "files", told ? told : "the daemon's log has the cause");
}

static double resident_bytes(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file) return 0;
    const char *resident = fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    fclose(file);
    return (double)cell_integer(resident) * getpagesize();
}

/* It answers while the store is down, which is when it is needed most. */
bool get_metrics(Request *request) {
    Ctx *cx = &request->cx;
    Service *service = request->service;
    Text out = {0};
    Health health = health_check(service);
    QueueDepth depth = health.depth;
    metrics_print_gauge(cx, &out, "database_up", "Whether the job store takes jobs.", !health.database.code);
    metrics_print_gauge(cx, &out, "files_up", "Whether the blob store and the scratch folder take files.",
                        !health.files.code);
    if (health.has_depth) {
        metrics_print_gauge(cx, &out, "queue_depth", "Jobs waiting, in the whole cluster.", (double)depth.queued);
        metrics_print_gauge(cx, &out, "jobs_running", "Jobs running, in the whole cluster.", (double)depth.running);
        metrics_print_gauge(cx, &out, "queue_longest_wait_seconds", "Age of the oldest waiting job.",
                            depth.longest_wait);
    }
    metrics_print_gauge(cx, &out, "workers", "Workers that this replica should have.",
                        (double)service->settings->workers);
    metrics_print_gauge(cx, &out, "workers_ready", "Workers that are up.", service->ready_workers);
    metrics_print_gauge(cx, &out, "workers_busy", "Workers that have a job.", service->busy_workers);
    metrics_print_gauge(cx, &out, "spare_workers_busy", "Spare workers that have a job.", service->busy_spares);
    metrics_print_gauge(cx, &out, "job_memory_bytes", "What running jobs hold of --memory.",
                        (double)service->granted_memory);
    metrics_print_gauge(cx, &out, "jobs_waiting_for_memory", "Running jobs that wait for room.",
                        service->short_of_memory);
    metrics_print_gauge(cx, &out, "http_requests_open", "Requests in progress.", request->server->requests);
    metrics_print_gauge(cx, &out, "resident_bytes", "The daemon's memory, without its workers.", resident_bytes());
    metrics_print(cx, service->metrics, &out);
    return reply_bytes(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", (Str){out.data, out.size});
}
