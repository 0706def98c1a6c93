/* A job's progress as server-sent events: `progress` whenever it moves, and at last `done` with the whole job. */
#include "server/base/json.h"
#include "server/http/job_view.h"
#include "server/http/routes.h"
#include "server/http/wait.h"

#define MEDIA_TYPE "text/event-stream; charset=utf-8"

static const double seconds_between_looks = 1;
/* Proxies close a stream that says nothing. */
static const double longest_silence = 15;

typedef struct {
    Request *request;
    Watch *watch;
    JobProgress told;
    Ctx event; /* holds the text of one event */
    Str unsent;
    bool ended;
} EventStream;

static bool has_moved(const JobProgress *told, const JobProgress *now) {
    return !told->exists || told->state != now->state || told->fraction != now->fraction ||
           !same(told->stage, now->stage);
}

static void set_event(Ctx *cx, EventStream *stream, const char *name, const json_t *data) {
    stream->unsent = str_of(format(cx, "event: %s\ndata: %s\n\n", name, json_for_clients(cx, data)));
}

static bool tell_of_end(Ctx *cx, EventStream *stream) {
    const Request *request = stream->request;
    const Job *job = records_find(cx, request->service->database, request->tenant, request->job->id);
    stream->ended = true;
    if (job) set_event(cx, stream, "done", job_as_json(cx, request->service->settings, job));
    return job != NULL;
}

/* False ends the stream with no `done`, and the client asks again to learn why. */
static bool next_event(Ctx *cx, void *argument) {
    EventStream *stream = argument;
    const Request *request = stream->request;
    for (double since = seconds_now(); seconds_now() - since < longest_silence;) {
        JobProgress now;
        if (!peek_at_job(request->service, request->job->id, &now, &cx->error) || !now.exists) return false;
        if (is_final(now.state)) return tell_of_end(cx, stream);
        if (has_moved(&stream->told, &now)) {
            stream->told = now;
            set_event(
                cx, stream, "progress",
                json_kept(cx, json_pack("{s:s, s:s?, s:f}", "state", job_state_names[now.state], "stage",
                                        *now.stage ? now.stage : NULL, "fraction", *now.stage ? now.fraction : 0)));
            return true;
        }
        if (request->service->draining || client_has_left(request->client)) return false;
        watch_wait(stream->watch, seconds_between_looks);
    }
    stream->unsent = str_of(": waiting\n\n");
    return true;
}

static ssize_t produce(void *source, uint64_t position, char *buffer, size_t room) {
    EventStream *stream = source;
    client_enters(stream->request->client, BEING_SERVED);
    if (!stream->unsent.size) {
        ctx_close(&stream->event);
        if (stream->ended || !json_guard(&stream->event, next_event, stream)) stream->unsent.size = 0;
    }
    size_t size = stream->unsent.size < room ? stream->unsent.size : room;
    client_moved(stream->request->client, size);
    if (!size) return MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(buffer, stream->unsent.data, size);
    stream->unsent = (Str){stream->unsent.data + size, stream->unsent.size - size};
    return (ssize_t)size;
}

static void close_stream(void *stream) { ctx_close(&((EventStream *)stream)->event); }

bool get_events(Request *request) {
    Ctx *cx = &request->cx;
    /* Given a stream of unknown size, the library ends even the answer to HEAD with a last chunk. */
    if (same(request->method, "HEAD")) return reply_bytes(request, MHD_HTTP_OK, MEDIA_TYPE, str_of(""));
    if (!is_final(request->job->state) && !require_seat(request)) return false;
    EventStream *stream = NEW(cx, EventStream, 1);
    stream->request = request;
    stream->watch = watch_job(cx, request->service->events, request->job->id);
    ctx_defer(cx, close_stream, stream);
    add_header(request, "X-Accel-Buffering", "no"); /* or nginx holds events back */
    return reply_stream(request, MHD_HTTP_OK, MEDIA_TYPE, MHD_SIZE_UNKNOWN, produce, stream);
}
