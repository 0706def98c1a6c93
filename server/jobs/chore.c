#include "server/jobs/chore.h"

#include "api/json/json_memory.h"
#include "server/base/log.h"

/* An outage is logged when it begins, and not at every tick. */
static void end(Chore *chore) {
    if (!ok(&chore->cx) && !chore->failing) log_failure(chore->failure, NULL, &chore->cx.error);
    chore->failing = !ok(&chore->cx);
    ctx_close(&chore->cx);
    chore->cx = (Ctx){0};
    chore->busy = false;
}

static void work(uv_work_t *request) {
    Chore *chore = request->data;
    json_guard(&chore->cx, chore->work, chore->owner);
}

static void after_work(uv_work_t *request, int status) {
    Chore *chore = request->data;
    if (chore->done) chore->done(chore->owner);
    end(chore);
}

void chore_begin(uv_loop_t *loop, Chore *chore, bool (*prepare)(Ctx *cx, void *owner)) {
    if (chore->busy) return;
    chore->busy = true;
    chore->request.data = chore;
    if (!prepare || ctx_guard(&chore->cx, prepare, chore->owner))
        uv_queue_work(loop, &chore->request, work, after_work);
    else
        end(chore);
}
