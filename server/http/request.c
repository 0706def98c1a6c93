#include "server/http/request.h"

#include <stdlib.h>

#include "server/base/json.h"
#include "server/base/log.h"

#define PROBLEM_TYPE "application/problem+json"
#define RETRY_SECONDS "2"
#define SHORT_OF_MEMORY "the server is short of memory; try again shortly"

enum { STREAM_BLOCK_BYTES = 128 << 10, UNPROCESSABLE = 422 };

const char *request_header(const Request *request, const char *name) {
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_parameter(const Request *request, const char *name) {
    EACH(pair, request->query)
        if (same(pair->name, name)) return pair->value ? pair->value : "";
    return NULL;
}

bool expect_parameters(Request *request, const char *names) {
    Ctx *cx = &request->cx;
    Names known = {0}, seen = {0};
    for (char *rest = str_copy(cx, str_of(names)); rest;) PUSH(cx, known, strsep(&rest, " "));
    EACH(pair, request->query) {
        if (!names_have(known, pair->name))
            return fail(cx, E_USAGE, "unknown parameter '%.100s'%s", pair->name, did_you_mean(cx, pair->name, known));
        if (names_have(seen, pair->name)) return fail(cx, E_USAGE, "give the parameter '%s' only once", pair->name);
        PUSH(cx, seen, pair->name);
    }
    return true;
}

int64_t request_length(const Request *request) {
    const char *length = request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (length) return strtoll(length, NULL, 10);
    return request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING) ? -1 : 0;
}

bool(refuse)(Request *request, unsigned status, const char *code, const char *format, ...) {
    if (!ok(&request->cx)) return false;
    request->status = status;
    request->problem_code = code;
    va_list args;
    va_start(args, format);
    error_vset(&request->cx.error, E_USAGE, format, args);
    va_end(args);
    return false;
}

bool refuse_as_job_did(Request *request) {
    if (request->job->state == CANCELLED)
        return refuse(request, MHD_HTTP_CONFLICT, "cancelled", "the job was cancelled");
    request->job_failed = true;
    return fail(&request->cx, request->job->outcome.code, "%s", request->job->outcome.message);
}

/* A job that ran out of time or memory would do so again, but a daemon that cannot reach its store may soon. */
static unsigned status_for(ErrorCode code, bool of_job) {
    switch (code) {
    case E_USAGE: return MHD_HTTP_BAD_REQUEST;
    case E_LIMIT: return 413;
    case E_BAD_MODEL:
    case E_BAD_DATA:
    case E_UNSUPPORTED:
    case E_DIFFERS:
    case E_UNCHECKED:
    case E_TIMEOUT: return UNPROCESSABLE;
    case E_MEMORY: return of_job ? UNPROCESSABLE : MHD_HTTP_SERVICE_UNAVAILABLE;
    case E_IO: return of_job ? MHD_HTTP_INTERNAL_SERVER_ERROR : MHD_HTTP_SERVICE_UNAVAILABLE;
    case E_DISK_FULL: return MHD_HTTP_INSUFFICIENT_STORAGE;
    case E_NONE:
    case E_INTERNAL: break;
    }
    return MHD_HTTP_INTERNAL_SERVER_ERROR;
}

static json_t *problem(Ctx *cx, unsigned status, const char *code, const char *detail) {
    return json_kept(cx, json_pack("{s:s, s:s, s:i, s:s, s:o}", "type", "about:blank", "title",
                                   MHD_get_reason_phrase_for(status), "status", (int)status, "code", code, "detail",
                                   json_of_text(detail)));
}

json_t *problem_of_job(Ctx *cx, const Job *job) {
    return problem(cx, status_for(job->outcome.code, true), error_name(job->outcome.code), job->outcome.message);
}

/* The daemon's own failures name its paths and hosts, so those words go to the log alone. */
static json_t *problem_of_request(Request *request) {
    Ctx *cx = &request->cx;
    const Error *error = &cx->error;
    if (request->job_failed) return problem_of_job(cx, request->job);
    if (request->problem_code) return problem(cx, request->status, request->problem_code, error->message);
    const char *detail = error->message;
    if (error_is_fatal(error->code)) log_failure("request failed", request->job ? request->job->id : NULL, error);
    if (error->code == E_MEMORY) detail = SHORT_OF_MEMORY;
    if (error->code == E_IO && !(detail = s3_complaint_for_clients(cx, error->message)))
        detail = "the server cannot reach its store just now; try again shortly";
    if (error->code == E_DISK_FULL)
        detail = "the server's disk is full, so nothing was changed; delete old jobs, or give it more room";
    return problem(cx, status_for(error->code, false), error_name(error->code), detail);
}

void add_header(Request *request, const char *name, const char *value) {
    PUSH(&request->cx, request->headers, (Pair){name, value});
}

static bool reply(Request *request, unsigned status, const char *media_type, struct MHD_Response *response) {
    if (!response) ctx_out_of_memory(&request->cx);
    if (request->response) MHD_destroy_response(request->response);
    request->response = response;
    request->status = status;
    if (media_type && !MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, media_type))
        ctx_out_of_memory(&request->cx);
    return true;
}

bool reply_bytes(Request *request, unsigned status, const char *media_type, Str body) {
    return reply(request, status, media_type,
                 MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_PERSISTENT));
}

const char *json_for_clients(Ctx *cx, const json_t *value) {
    return json_print(cx, value, JSON_COMPACT | JSON_REAL_PRECISION(15));
}

static Str json_line(Ctx *cx, const json_t *value) { return str_of(format(cx, "%s\n", json_for_clients(cx, value))); }

bool reply_json(Request *request, unsigned status, const json_t *body) {
    return reply_bytes(request, status, "application/json", json_line(&request->cx, body));
}

bool reply_stream(Request *request, unsigned status, const char *media_type, uint64_t size,
                  MHD_ContentReaderCallback produce, void *source) {
    size_t block = size == MHD_SIZE_UNKNOWN ? 4096 : size < STREAM_BLOCK_BYTES ? size + 1 : STREAM_BLOCK_BYTES;
    return reply(request, status, media_type, MHD_create_response_from_callback(size, block, produce, source, NULL));
}

bool reply_problem(Request *request) {
    Ctx *cx = &request->cx;
    json_t *body = problem_of_request(request);
    unsigned status = (unsigned)json_integer_value(json_object_get(body, "status"));
    const Job *job = request->job;
    if (job && lane_of(job->kind) == MAIN_LANE) json_object_set_new(body, "job", json_string(job->id));
    if (job && request->job_failed && job->outcome.report)
        json_object_set(body, "report", json_restore(cx, job->outcome.report));
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        add_header(request, MHD_HTTP_HEADER_RETRY_AFTER, RETRY_SECONDS);
    return reply_bytes(request, status, PROBLEM_TYPE, json_line(cx, body));
}

struct MHD_Response *shortage_response(void) {
    static const char body[] = "{\"type\":\"about:blank\",\"title\":\"Service Unavailable\",\"status\":503,"
                               "\"code\":\"out-of-memory\",\"detail\":\"" SHORT_OF_MEMORY "\"}\n";
    struct MHD_Response *response = MHD_create_response_from_buffer(strlen(body), (void *)body, MHD_RESPMEM_PERSISTENT);
    if (!response || (MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, PROBLEM_TYPE) &&
                      MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, RETRY_SECONDS)))
        return response;
    MHD_destroy_response(response);
    return NULL;
}
