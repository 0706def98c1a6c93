#include "server/jobs/process.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { READ_BYTES = 16 << 10, MAX_VARIABLES = 32 };

struct WorkerProcess {
    uv_process_t process;
    uv_pipe_t input, output;
    int open_handles;
    WorkerEvents events;
    char *heard; /* an unfinished line */
    size_t heard_size;
};

static void forget_handle(uv_handle_t *handle) {
    WorkerProcess *worker = handle->data;
    if (--worker->open_handles) return;
    free(worker->heard);
    free(worker);
}

static void close_handles(WorkerProcess *worker) {
    uv_handle_t *handles[] = {(uv_handle_t *)&worker->process, (uv_handle_t *)&worker->input,
                              (uv_handle_t *)&worker->output};
    worker->open_handles = COUNT_OF(handles);
    for (int i = 0; i < COUNT_OF(handles); i++) uv_close(handles[i], forget_handle);
}

static void on_process_exit(uv_process_t *process, int64_t exit_code, int signal) {
    WorkerProcess *worker = process->data;
    close_handles(worker);
    worker->events.exited(worker->events.owner, exit_code, signal);
}

static void make_room(uv_handle_t *handle, size_t suggested, uv_buf_t *room) {
    WorkerProcess *worker = handle->data;
    char *larger = realloc(worker->heard, worker->heard_size + READ_BYTES);
    if (larger) worker->heard = larger;
    *room = larger ? uv_buf_init(larger + worker->heard_size, READ_BYTES) : uv_buf_init(NULL, 0);
}

static void on_output(uv_stream_t *stream, ssize_t size, const uv_buf_t *room) {
    WorkerProcess *worker = stream->data;
    if (size == UV_ENOBUFS) return; /* the loop asks for room again */
    if (size < 0) {
        uv_read_stop(stream);
        process_kill(worker);
        return;
    }
    char *line = worker->heard, *end = worker->heard + worker->heard_size + size;
    for (char *line_end; (line_end = memchr(line, '\n', end - line)); line = line_end + 1) {
        *line_end = '\0';
        worker->events.heard(worker->events.owner, line);
    }
    worker->heard_size = end - line;
    memmove(worker->heard, line, worker->heard_size);
}

static void choose_environment(char **chosen) {
    static const char *const passed_on[] = {"LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "UBSAN_OPTIONS=", "TSAN_OPTIONS="};
    int count = 0;
    for (char **variable = environ; *variable; variable++)
        for (int i = 0; i < COUNT_OF(passed_on); i++)
            if (starts_with(*variable, passed_on[i]) && count < MAX_VARIABLES) chosen[count++] = *variable;
    chosen[count] = NULL;
}

WorkerProcess *process_start(uv_loop_t *loop, const Service *service, WorkerEvents events, Error *error) {
    WorkerProcess *worker = calloc(1, sizeof *worker);
    if (!worker) {
        error_set(error, E_MEMORY, "out of memory");
        return NULL;
    }
    worker->events = events;
    uv_pipe_init(loop, &worker->input, false);
    uv_pipe_init(loop, &worker->output, false);
    char *environment[MAX_VARIABLES + 1];
    choose_environment(environment);
    uv_stdio_container_t streams[] = {
        {UV_CREATE_PIPE | UV_READABLE_PIPE, {.stream = (uv_stream_t *)&worker->input}},
        {UV_CREATE_PIPE | UV_WRITABLE_PIPE, {.stream = (uv_stream_t *)&worker->output}},
        {UV_INHERIT_FD, {.fd = STDERR_FILENO}},
    };
    uv_process_options_t options = {.file = service->program,
                                    .args = (char *[]){(char *)service->program, "worker", NULL},
                                    .env = environment,
                                    .cwd = service->data,
                                    .stdio = streams,
                                    .stdio_count = COUNT_OF(streams),
                                    .exit_cb = on_process_exit};
    int status = uv_spawn(loop, &worker->process, &options);
    worker->process.data = worker->input.data = worker->output.data = worker;
    if (status != 0) {
        error_set(error, E_IO, "cannot start %s: %s", service->program, uv_strerror(status));
        close_handles(worker);
        return NULL;
    }
    uv_read_start((uv_stream_t *)&worker->output, make_room, on_output);
    return worker;
}

void process_tell(WorkerProcess *worker, const char *format, ...) {
    char line[256];
    va_list args;
    va_start(args, format);
    uv_buf_t text = uv_buf_init(line, vsnprintf(line, sizeof line, format, args));
    va_end(args);
    /* At most three short lines are ever unread, so the pipe has room. */
    if (uv_try_write((uv_stream_t *)&worker->input, &text, 1) != (int)text.len) process_kill(worker);
}

void process_kill(WorkerProcess *worker) { uv_process_kill(&worker->process, SIGKILL); }
