#include "server/http/s3_source.h"

enum { BLOCK_BYTES = 64 << 10 };

/* A server that resolves such steps could be led out of the prefix. */
static bool has_plain_steps(Ctx *cx, const char *key) {
    for (char *rest = str_copy(cx, str_of(key)); rest;) {
        const char *step = strsep(&rest, "/");
        if (same(step, "") || same(step, ".") || same(step, "..") || strchr(step, '\\')) return false;
    }
    return true;
}

/* A prefix is a whole folder: s3://b/team does not admit s3://b/team-two/model.onnx. */
static const char *as_folder(Ctx *cx, const char *prefix) {
    return prefix[strlen(prefix) - 1] == '/' ? prefix : format(cx, "%s/", prefix);
}

static const char *prefix_for(Ctx *cx, const char *listed, const char *tenant) {
    const char *hole = strstr(listed, "{tenant}");
    if (hole) listed = format(cx, "%.*s%s%s", (int)(hole - listed), listed, tenant, hole + strlen("{tenant}"));
    return as_folder(cx, listed);
}

/* The daemon's own store holds every tenant's models, so a prefix around it leaves it out. */
static bool admits(Ctx *cx, const char *prefix, const char *address, const char *blobs) {
    const char *store = blobs ? as_folder(cx, blobs) : NULL;
    return starts_with(address, prefix) && !(store && starts_with(store, prefix) && starts_with(address, store));
}

static bool check_address(Request *request, const char *address, S3Object *object) {
    Ctx *cx = &request->cx;
    if (!s3_parse_address(cx, address, object)) return false;
    if (!has_plain_steps(cx, object->key))
        return fail(cx, E_USAGE, "'%.200s' must name one object, with no empty, '.' or '..' step", address);
    Names prefixes = {0};
    EACH(listed, request->service->settings->s3_sources) PUSH(cx, prefixes, prefix_for(cx, *listed, request->tenant));
    EACH(prefix, prefixes)
        if (admits(cx, *prefix, address, request->service->settings->blobs)) return true;
    return refuse(request, MHD_HTTP_FORBIDDEN, "forbidden-source",
                  "the daemon may not read '%.200s'; its --s3-sources allows %s, and never its own store", address,
                  prefixes.count ? names_join(cx, prefixes, ", ") : "nothing");
}

static bool copy_object(Request *request, Spool *spool, S3Object object) {
    Ctx *cx = &request->cx;
    S3Call call = {.method = "GET", .object = object};
    S3Answer *answer = s3_send(cx, request->service->s3, &call);
    if (!answer && call.status && s3_trouble(call.status, call.code) == S3_LASTING) {
        const char *told = s3_complaint_for_clients(cx, cx->error.message);
        error_clear(&cx->error);
        return fail(cx, E_BAD_MODEL, "s3://%s/%s %s", object.bucket, object.key,
                    call.status == MHD_HTTP_NOT_FOUND || !told ? "does not exist"
                                                               : format(cx, "cannot be read; %s", told));
    }
    if (!answer) return false;
    char block[BLOCK_BYTES];
    ssize_t size;
    while ((size = s3_read(answer, block, sizeof block)) > 0 && spool_write(spool, (Str){block, size})) continue;
    s3_close(answer);
    return size < 0 ? fail(cx, E_IO, "S3: the download of %s broke off", object.key) : spool_end(spool);
}

bool spool_from_s3(Request *request, Spool *spool, const char *role, Names addresses) {
    S3Object *objects = NEW(&request->cx, S3Object, addresses.count);
    for (int i = 0; i < addresses.count; i++)
        if (!check_address(request, addresses.at[i], &objects[i])) return false;
    size_t folder = strrchr(addresses.at[0], '/') + 1 - addresses.at[0];
    for (int i = 0; i < addresses.count; i++) {
        const char *address = addresses.at[i];
        bool beside = strncmp(address, addresses.at[0], folder) == 0;
        if (!spool_begin(spool, role, beside ? address + folder : strrchr(address, '/') + 1) ||
            !copy_object(request, spool, objects[i]))
            return false;
    }
    return true;
}
