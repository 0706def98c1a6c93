/* One request, from its headers to its answer. It has a thread to itself, so a handler may block.
 * A handler either calls one of the `reply_` functions, or fails; an error becomes problem+json. */
#pragma once

#include <microhttpd.h>

#include "server/http/clients.h"
#include "server/http/tokens.h"
#include "server/jobs/service.h"
#include "server/store/job.h"

typedef struct HttpServer {
    Service *service;
    Tokens *tokens; /* NULL if none are needed */
    Clients *clients;
    struct MHD_Daemon *daemon;
    const char *contract;          /* openapi.yaml as JSON */
    struct MHD_Response *shortage; /* for a request that has no memory for an answer of its own */
    atomic_int requests;
    pthread_mutex_t seating;
    struct Seat *seats; /* of the requests that wait for a job */
} HttpServer;

typedef struct {
    const char *name, *value;
} Pair;

typedef VEC(Pair) Pairs;

typedef struct Request {
    Ctx cx;
    HttpServer *server;
    Service *service;
    struct MHD_Connection *connection;
    Client *client;
    const char *method, *path;
    Pairs query; /* valid UTF-8; a name without "=" has a NULL value */
    const struct Route *route;
    const char *tenant;
    const char *job_id;
    Job *job; /* the one in the path, or the one that the request made */
    struct Upload *upload;
    int64_t received, discarded;

    unsigned status;
    Pairs headers;
    struct MHD_Response *response;
    const char *problem_code; /* with `status`, for a refusal that no ErrorCode describes */
    bool job_failed;          /* the error is `job`'s own */
    bool abandoned;           /* the client left while it was waiting */
} Request;

const char *request_header(const Request *request, const char *name);
const char *request_parameter(const Request *request, const char *name);
/* Refuses a parameter that is not among the space-separated names. */
bool expect_parameters(Request *request, const char *names);
/* -1 if the body comes in chunks. */
int64_t request_length(const Request *request);

/* Fails with a status of HTTP's own. `code` is the stable name that clients see. */
bool refuse(Request *request, unsigned status, const char *code, const char *format, ...) PRINTF_LIKE(4, 5);
/* Fails with the error of `request->job`, which has failed or was cancelled. */
bool refuse_as_job_did(Request *request);
/* The RFC 9457 object for a job's error. */
json_t *problem_of_job(Ctx *cx, const Job *job);

void add_header(Request *request, const char *name, const char *value);
/* `body` must last as long as the request. */
bool reply_bytes(Request *request, unsigned status, const char *media_type, Str body);
bool reply_json(Request *request, unsigned status, const json_t *body);
/* `produce` is called for each block, until the request ends. `size` may be MHD_SIZE_UNKNOWN. */
bool reply_stream(Request *request, unsigned status, const char *media_type, uint64_t size,
                  MHD_ContentReaderCallback produce, void *source);
/* Replaces any reply with the request's error. */
bool reply_problem(Request *request);
/* NULL if there is no memory even now. */
struct MHD_Response *shortage_response(void);
/* As replies print it. */
const char *json_for_clients(Ctx *cx, const json_t *value);

#ifdef __clang_analyzer__
#define refuse(request, ...) FAILS(&(request)->cx.error, refuse(request, __VA_ARGS__))
#endif
