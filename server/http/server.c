#include "server/http/server.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "server/base/disk.h"
#include "server/base/json.h"
#include "server/base/log.h"
#include "server/http/contract.h"
#include "server/http/routes.h"
#include "server/http/upload.h"

enum {
    CONNECTION_BYTES = 64 << 10,
    STACK_BYTES = 1 << 20,
    SPARE_CONNECTIONS = 64, /* for newcomers, while those that they displace are closing */
    /* Many clients read no answer until they have sent everything, so a refused body is read to its end: up to here. */
    DISCARDED_BYTES = 256 << 20,
    CLIENT_LEFT = 499, /* nginx's status for it, in metrics and the log alone */
};

static void on_connection(void *argument, struct MHD_Connection *connection, void **client,
                          enum MHD_ConnectionNotificationCode event) {
    HttpServer *server = argument;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED)
        client_leaves(*client);
    else
        *client = client_arrives(server->clients,
                                 MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
}

/* Only here is the address seen before it is decoded, and cut short at a NUL. */
static void *on_request_line(void *argument, const char *address, struct MHD_Connection *connection) {
    HttpServer *server = argument;
    Request *request = calloc(1, sizeof *request);
    if (!request) return NULL;
    request->server = server;
    request->service = server->service;
    request->connection = connection;
    request->client = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (address && strstr(address, "%00")) fail(&request->cx, E_USAGE, "the address holds a NUL byte (%%00)");
    return request;
}

static void on_completed(void *argument, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how) {
    Request *request = *state;
    if (!request) return;
    *state = NULL;
    if (request->response) MHD_destroy_response(request->response);
    ctx_close(&request->cx);
    client_enters(request->client, AWAITING_HEADERS);
    if (request->method) request->server->requests--;
    free(request);
}

static enum MHD_Result note_parameter(void *argument, enum MHD_ValueKind kind, const char *name, const char *value) {
    Request *request = argument;
    if (!is_utf8(name) || (value && !is_utf8(value))) fail(&request->cx, E_USAGE, "the query is not UTF-8");
    if (*name || value) PUSH(&request->cx, request->query, (Pair){name, value});
    return MHD_YES;
}

static enum MHD_Result count_framing(void *count, enum MHD_ValueKind kind, const char *name, const char *value) {
    *(int *)count += strcasecmp(name, MHD_HTTP_HEADER_CONTENT_LENGTH) == 0 ||
                     strcasecmp(name, MHD_HTTP_HEADER_TRANSFER_ENCODING) == 0;
    return MHD_YES;
}

/* A proxy might read such a body's length differently, so the connection cannot be trusted any further. */
static bool is_ambiguous(const Request *request) {
    int count = 0;
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, count_framing, &count);
    const char *coding = request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    return count > 1 || (coding && strcasecmp(coding, "chunked") != 0);
}

static bool read_headers(Ctx *cx, void *argument) {
    Request *request = argument;
    if (is_ambiguous(request))
        return fail(cx, E_USAGE, "send either one Content-Length or 'Transfer-Encoding: chunked'");
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, note_parameter, request);
    return ok(cx) && route_request(request);
}

typedef struct {
    Request *request;
    Str bytes;
} Chunk;

static bool read_chunk(Ctx *cx, void *argument) {
    const Chunk *chunk = argument;
    return upload_take(chunk->request->upload, chunk->bytes);
}

static bool take_body(Request *request, Str bytes) {
    request->received += (int64_t)bytes.size;
    if (ok(&request->cx) && request->upload) {
        json_guard(&request->cx, read_chunk, &(Chunk){request, bytes});
    } else {
        request->discarded += (int64_t)bytes.size;
        client_is_unwanted(request->client);
    }
    /* A body that was announced and accepted is read on whatever its size, so that its sender learns of a full disk. */
    return request->discarded <= DISCARDED_BYTES || (request->upload && request_length(request) >= 0);
}

static bool handle(Ctx *cx, void *request) { return handle_request(request); }

/* A guard's answer is false after any error, so this says whether the reply was made. */
typedef struct {
    Request *request;
    bool made;
} Explanation;

static bool explain(Ctx *cx, void *argument) {
    Explanation *explanation = argument;
    return explanation->made = reply_problem(explanation->request);
}

static bool add_default_header(struct MHD_Response *response, const char *name, const char *value) {
    return MHD_get_response_header(response, name) || MHD_add_response_header(response, name, value);
}

static bool complete_headers(const Request *request) {
    struct MHD_Response *response = request->response;
    EACH(header, request->headers)
        if (!MHD_add_response_header(response, header->name, header->value)) return false;
    return add_default_header(response, "X-Content-Type-Options", "nosniff") &&
           add_default_header(response, "Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'") &&
           add_default_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
}

static enum MHD_Result answer_shortage(HttpServer *server, struct MHD_Connection *connection) {
    metrics_record(server->service->metrics, METRIC_RESPONSES, "503", 1);
    return MHD_queue_response(connection, MHD_HTTP_SERVICE_UNAVAILABLE, server->shortage);
}

static void tell_of(const Request *request) {
    unsigned status = request->abandoned ? CLIENT_LEFT : request->status;
    char label[8];
    snprintf(label, sizeof label, "%u", status);
    metrics_record(request->service->metrics, METRIC_RESPONSES, label, 1);
    if (request->upload) metrics_record(request->service->metrics, METRIC_UPLOADED, "", (double)request->received);
    bool is_probe =
        request->route && request->route->access == OPEN_TO_PROBES; /* its cause is logged once, elsewhere */
    if (ok(&request->cx) || request->job_failed || is_probe || error_is_fatal(request->cx.error.code)) return;
    log_info("request refused", "{s:s?, s:i, s:s*, s:s*, s:o}", "route", request->route ? request->route->path : NULL,
             "status", (int)status, "tenant", request->tenant, "job", request->job ? request->job->id : NULL, "detail",
             json_of_text(request->cx.error.message));
}

static enum MHD_Result answer(Request *request) {
    Explanation explanation = {request};
    bool handled = ok(&request->cx) && json_guard(&request->cx, handle, request);
    if (!handled) json_guard(&request->cx, explain, &explanation);
    if (!(handled || explanation.made) || !complete_headers(request))
        return answer_shortage(request->server, request->connection);
    tell_of(request);
    return MHD_queue_response(request->connection, request->status, request->response);
}

/* An answer before the body closes the connection, so it is given only where it saves a transfer. */
static bool refuses_at_once(const Request *request) {
    return !ok(&request->cx) && (request_header(request, MHD_HTTP_HEADER_EXPECT) ||
                                 request_length(request) > DISCARDED_BYTES || is_ambiguous(request));
}

/* Called once with the headers, once for each piece of the body, and once at its end. */
static enum MHD_Result on_request(void *argument, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data, size_t *size,
                                  void **state) {
    Request *request = *state;
    if (!request) return answer_shortage(argument, connection);
    enum MHD_Result result = MHD_YES;
    size_t moved = *size;
    client_enters(request->client, BEING_SERVED);
    if (!request->method) {
        request->server->requests++;
        request->method = method;
        request->path = path;
        json_guard(&request->cx, read_headers, request);
        if (refuses_at_once(request)) result = answer(request);
    } else if (moved) {
        *size = 0;
        if (!take_body(request, (Str){data, moved})) result = MHD_NO;
    } else if (!request->response) {
        result = answer(request);
    }
    client_moved(request->client, moved);
    return result;
}

static bool read_certificate(Ctx *cx, const ServeSettings *settings, struct MHD_OptionItem *options) {
    Str certificate, key;
    if (!file_read(cx, settings->tls_cert, SMALL_FILE_BYTES, &certificate) ||
        !file_read(cx, settings->tls_key, SMALL_FILE_BYTES, &key))
        return false;
    options[0] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)certificate.data};
    options[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)key.data};
    options[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"};
    return true;
}

static void destroy_response(void *response) { MHD_destroy_response(response); }

HttpServer *http_start(Ctx *cx, Service *service, Tokens *tokens, int socket) {
    const ServeSettings *settings = service->settings;
    HttpServer *server = NEW(cx, HttpServer, 1);
    server->service = service;
    server->tokens = tokens;
    pthread_mutex_init(&server->seating, NULL);
    server->clients = clients_new(cx, (int)settings->max_connections, settings->client_timeout);
    if (!(server->shortage = shortage_response())) ctx_out_of_memory(cx);
    ctx_defer(cx, destroy_response, server->shortage);
    struct MHD_OptionItem tls[4] = {{MHD_OPTION_END}};
    if (!(server->contract = contract_as_json(cx)) || (settings->tls_cert && !read_certificate(cx, settings, tls)))
        return NULL;
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    // clang-format off
    server->daemon = MHD_start_daemon(flags | (settings->tls_cert ? MHD_USE_TLS : 0), 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)settings->max_connections + SPARE_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    // clang-format on
    if (server->daemon) return server;
    if (settings->tls_cert)
        fail(cx, E_USAGE, "cannot serve TLS; %s and %s must be a PEM certificate and its unencrypted key",
             settings->tls_cert, settings->tls_key);
    fail(cx, E_INTERNAL, "cannot start the HTTP server");
    return NULL;
}

void http_stop(HttpServer *server) { MHD_stop_daemon(server->daemon); }
