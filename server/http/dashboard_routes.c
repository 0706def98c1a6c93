/* The dashboard's files, which the build compiles in (mk/dashboard.mk). */
#include <inttypes.h>

#include "core/base/embedded.h"
#include "core/base/map.h"
#include "server/http/routes.h"

extern const EmbeddedFile dashboard_files[];

/* Nothing inline and nothing from elsewhere, so a name from a model cannot become code even through a fault of ours. */
static const char policy[] = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                             "connect-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none'; "
                             "frame-ancestors 'none'";

static const char *media_type_of(const char *name) {
    static const Pair types[] = {{".html", "text/html; charset=utf-8"},
                                 {".js", "text/javascript; charset=utf-8"},
                                 {".css", "text/css; charset=utf-8"},
                                 {".svg", "image/svg+xml"}};
    for (int i = 0; i < COUNT_OF(types); i++)
        if (same(strrchr(name, '.'), types[i].name)) return types[i].value;
    return "text/plain; charset=utf-8";
}

static bool reply_file(Request *request, const char *name) {
    const EmbeddedFile *file = dashboard_files;
    while (file->name && !same(file->name, name)) file++;
    if (!file->name)
        return refuse(request, MHD_HTTP_NOT_FOUND, "not-found", "the dashboard has no file '%.100s'", name);

    const char *tag = format(&request->cx, "\"%016" PRIx64 "\"", fingerprint(file->data, file->size));
    const char *cached = request_header(request, MHD_HTTP_HEADER_IF_NONE_MATCH);
    add_header(request, MHD_HTTP_HEADER_ETAG, tag);
    add_header(request, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache");
    add_header(request, "Content-Security-Policy", policy);
    return reply_bytes(request, cached && strstr(cached, tag) ? MHD_HTTP_NOT_MODIFIED : MHD_HTTP_OK,
                       media_type_of(file->name), (Str){file->data, file->size});
}

bool get_dashboard(Request *request) {
    if (dashboard_files[0].name) return reply_file(request, "index.html");
    return reply_bytes(request, MHD_HTTP_OK, "text/plain; charset=utf-8",
                       str_of("graphlathe " GRAPHLATHE_VERSION
                              " was built without its dashboard. Run `make dashboard`, "
                              "and start it again.\nThe API works all the same, and /openapi.json describes it.\n"));
}

bool get_asset(Request *request) { return reply_file(request, request->path + strlen("/assets/")); }
