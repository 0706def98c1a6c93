/* A job that starts from another's upload. */
#include "server/http/upload.h"
#include "server/store/records.h"

/* A model's file takes the place of one with its name. Samples, and weights, take the place of all earlier ones. */
static const char *place_of(Ctx *cx, const JobFile *file) {
    bool is_arrays = same(file->role, "samples") || same(file->role, "weights");
    return is_arrays ? file->role : format(cx, "%s/%s", file->role, file->name);
}

bool upload_add_earlier(Upload *upload, const char *role, const char *id) {
    Request *request = upload->request;
    Ctx *cx = &request->cx;
    const Job *earlier = is_id(id) ? records_find(cx, request->service->database, request->tenant, id) : NULL;
    if (!earlier)
        return refuse(request, MHD_HTTP_NOT_FOUND, "not-found", "you have no job '%.100s'; send the model itself", id);
    if (earlier->kind == JOB_VERIFY && upload->kind != JOB_VERIFY)
        return fail(cx, E_USAGE, "job %s compared two models; name a job that optimized one", id);
    Map sent = {0};
    EACH(file, upload->spool->files) map_put(cx, &sent, place_of(cx, file), file->name);
    EACH(file, earlier->inputs) {
        JobFile borrowed = *file;
        if (same(file->role, "model")) borrowed.role = role;
        bool comes_along = upload->kind == JOB_OPTIMIZE || (same(file->role, "samples") && same(role, "a"));
        if (!(same(borrowed.role, role) || comes_along) || map_get(&sent, place_of(cx, &borrowed))) continue;
        if (!spool_borrow(upload->spool, borrowed)) return false;
    }
    return true;
}
