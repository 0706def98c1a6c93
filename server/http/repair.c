#include "server/http/repair.h"

#include "server/http/wait.h"
#include "server/jobs/integrity.h"

static bool has_outputs(const Job *job, const char *first_blob) {
    return job->outcome.files.count && same(job->outcome.files.at[0].blob, first_blob);
}

/* Gives `request->job` its new outputs. */
static bool await_repair(Request *request, double seconds) {
    Ctx *cx = &request->cx;
    Database *database = request->service->database;
    const char *lost = request->job->outcome.files.at[0].blob;
    const Job *repair = repair_of(cx, request->service, request->job);
    if (repair && !is_final(repair->state) && seconds > 0 && take_seat(request) &&
        wait_for_end(request, repair->id, seconds, false))
        repair = records_find(cx, database, request->tenant, repair->id);
    Job *latest = records_find(cx, database, request->tenant, request->job->id);
    if (!latest) return refuse(request, MHD_HTTP_NOT_FOUND, "not-found", "the job was deleted just now");
    request->job = latest;
    if (!has_outputs(latest, lost)) return true;

    /* Unless the model itself is to blame, the next request tries afresh. */
    bool failed = repair && repair->state == FAILED;
    if (repair && is_final(repair->state) && (!failed || error_is_fatal(repair->outcome.code)))
        records_remove(cx, database, repair->id);
    if (failed)
        return fail(cx, E_INTERNAL, "the stored result is lost, and running the job again failed: %s",
                    repair->outcome.message);
    return refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "repairing",
                  "the stored result is missing or damaged, so the job is being run again; try again shortly");
}

bool reply_or_repair(Request *request, bool (*reply)(Request *), double seconds) {
    Ctx *cx = &request->cx;
    if (reply(request) || cx->error.code != E_INTERNAL) return ok(cx);
    error_clear(&cx->error);
    return await_repair(request, preferred_wait(request, seconds)) && reply(request);
}
