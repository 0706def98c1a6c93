#include "server/http/routes.h"

#include "server/base/digest.h"
#include "server/store/records.h"

// clang-format off
static const Route routes[] = {
    {"POST",   "/optimize",                 FOR_TENANTS,    post_job, prepare_optimize},
    {"POST",   "/verify",                   FOR_TENANTS,    post_job, prepare_verify},
    {"POST",   "/rules/check",              FOR_TENANTS,    post_rule_check, prepare_rule_check},
    {"GET",    "/jobs",                     FOR_TENANTS,    list_jobs},
    {"GET",    "/jobs/{id}",                FOR_TENANTS,    get_job},
    {"DELETE", "/jobs/{id}",                FOR_TENANTS,    delete_job},
    {"POST",   "/jobs/{id}/cancel",         FOR_TENANTS,    cancel_job},
    {"GET",    "/jobs/{id}/model",          FOR_TENANTS,    get_model},
    {"GET",    "/jobs/{id}/graph",          FOR_TENANTS,    get_graph},
    {"GET",    "/jobs/{id}/counterexample", FOR_TENANTS,    get_counterexample},
    {"GET",    "/jobs/{id}/events",         FOR_TENANTS,    get_events},
    {"GET",    "/status",                   FOR_TENANTS,    get_status},
    {"GET",    "/passes",                   OPEN,           get_passes},
    {"GET",    "/options",                  OPEN,           get_options},
    {"GET",    "/openapi.json",             OPEN,           get_contract},
    {"GET",    "/metrics",                  OPEN,           get_metrics},
    {"GET",    "/",                         OPEN,           get_dashboard},
    {"GET",    "/assets/{file}",            OPEN,           get_asset},
    {"GET",    "/healthz",                  OPEN_TO_PROBES, get_health},
    {"GET",    "/readyz",                   OPEN_TO_PROBES, get_readiness},
};
// clang-format on

/* A slash at the end is forgiven. */
static bool path_matches(const char *pattern, const char *path, Str *id) {
    *id = (Str){0};
    while (*pattern) {
        if (*pattern == '{') {
            Str part = {path, strcspn(path, "/")};
            if (!part.size) return false;
            if (starts_with(pattern, "{id}")) *id = part;
            pattern = strchr(pattern, '}') + 1;
            path += part.size;
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return same(path, "") || same(path, "/");
}

static bool find_route(Request *request) {
    Ctx *cx = &request->cx;
    const char *method = same(request->method, "HEAD") ? "GET" : request->method;
    Names allowed = {0}, paths = {0};
    for (const Route *route = routes; route < routes + COUNT_OF(routes); route++) {
        Str id;
        PUSH(cx, paths, route->path);
        if (!path_matches(route->path, request->path, &id)) continue;
        if (same(route->method, method)) {
            request->route = route;
            request->job_id = id.data ? str_copy(cx, id) : NULL;
            return true;
        }
        PUSH(cx, allowed, same(route->method, "GET") ? "GET, HEAD" : route->method);
    }
    const char *shown = format(cx, "%.100s", request->path);
    if (!allowed.count)
        return refuse(request, MHD_HTTP_NOT_FOUND, "not-found", "there is nothing at %s%s", shown,
                      did_you_mean(cx, shown, paths));
    add_header(request, MHD_HTTP_HEADER_ALLOW, names_join(cx, allowed, ", "));
    return refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "wrong-method", "%s takes %s, not %.20s", shown,
                  names_join(cx, allowed, ", "), request->method);
}

bool route_request(Request *request) {
    return find_route(request) && check_access(request, request->route->access) &&
           (!request->route->prepare || request->route->prepare(request));
}

/* Another tenant's job looks the same as one that never was. */
static bool find_job(Request *request) {
    if (is_id(request->job_id))
        request->job = records_find(&request->cx, request->service->database, request->tenant, request->job_id);
    return request->job ||
           refuse(request, MHD_HTTP_NOT_FOUND, "not-found",
                  "you have no job '%.100s'; it may have been deleted or have expired", request->job_id);
}

bool handle_request(Request *request) {
    return (!request->job_id || find_job(request)) && request->route->handle(request);
}
