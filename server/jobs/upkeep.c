#include "server/jobs/upkeep.h"

#include "server/base/disk.h"
#include "server/base/log.h"
#include "server/store/ledger.h"
#include "server/store/queue.h"
#include "server/store/records.h"
#include "server/store/references.h"

/* A rule check is removed once it is answered; this is for one whose daemon died first. */
static const double side_job_seconds = 3600;
static const double sweep_seconds = 1;

bool recover_jobs(Ctx *cx, Service *service, const char *dead_replica) {
    Names ids = queue_recover(cx, service->database, dead_replica);
    EACH(id, ids) log_warning("job recovered", "{s:s}", "job", *id);
    metrics_record(service->metrics, METRIC_RECOVERED, "", ids.count);
    return ok(cx);
}

bool remove_job(Ctx *cx, Service *service, const char *id) {
    if (records_remove(cx, service->database, id) || cx->error.code != E_DISK_FULL) return ok(cx);
    error_clear(&cx->error);
    ballast_drop(cx, service->data);
    return records_remove(cx, service->database, id);
}

static void expire(Ctx *cx, Service *service, Lane lane, double seconds) {
    Names ids = records_older_than(cx, service->database, lane, seconds);
    EACH(id, ids)
        if (remove_job(cx, service, *id)) log_info("job expired", "{s:s}", "job", *id);
}

bool upkeep(Ctx *cx, Service *service) {
    ballast_keep(cx, service->data);
    recover_jobs(cx, service, NULL);
    if (service->settings->retention > 0) expire(cx, service, MAIN_LANE, service->settings->retention);
    expire(cx, service, SIDE_LANE, side_job_seconds);
    ledger_compact(cx, service->database);
    double until = seconds_now() + sweep_seconds;
    while (service->stock_cursor >= 0 && ledger_take_stock(cx, service->database, &service->stock_cursor) &&
           seconds_now() < until)
        continue;
    while (blobs_sweep(cx, service->database, service->blobs) > 0 && seconds_now() < until) continue;
    return ok(cx);
}
