/* graphlathed: starts the stores, the pool and the HTTP server, and takes them down again in good order. */
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/base/digest.h"
#include "server/base/disk.h"
#include "server/base/json.h"
#include "server/base/log.h"
#include "server/daemon/flags.h"
#include "server/daemon/listener.h"
#include "server/daemon/machine.h"
#include "server/http/server.h"
#include "server/jobs/pool.h"

enum { TICK_MILLISECONDS = 250, DRAINING_TICK_MILLISECONDS = 20, EXIT_USAGE = 2, CLOSING_SECONDS = 4 };

/* For requests that were told of the shutdown to send their answers. */
static const double farewell_seconds = 1;

typedef struct {
    Ctx *cx;
    char **argv;
    ServeSettings settings;
    Listener listener;
    Tokens *tokens;
    Service *service;
    Pool *pool;
    HttpServer *server;
    uv_loop_t loop;
    uv_signal_t signals[3];
    uv_timer_t timer;
    double deadline; /* of the drain, and then of the farewell */
} Daemon;

static void leave_loop(Daemon *daemon) {
    uv_close((uv_handle_t *)&daemon->timer, NULL);
    for (int i = 0; i < COUNT_OF(daemon->signals); i++) uv_close((uv_handle_t *)&daemon->signals[i], NULL);
}

/* A store that hangs must not keep the daemon. Ending at any moment is safe: leases bring its jobs back. */
static void *cut_short(void *exit_code) {
    for (unsigned left = CLOSING_SECONDS; left;) left = sleep(left);
    log_warning("stopped", "{s:s}", "cause", "a store has not answered; what it was asked is left to the next start");
    _exit((int)(intptr_t)exit_code);
}

static void on_tick(uv_timer_t *timer) {
    Daemon *daemon = timer->data;
    Service *service = daemon->service;
    if (daemon->server) clients_sweep(daemon->server->clients);
    if (!service->draining) return;
    bool quiet = !daemon->server || daemon->server->requests == 0, late = seconds_now() >= daemon->deadline;
    if (!service->closing && (late || (quiet && pool_is_idle(daemon->pool)))) {
        service->closing = true;
        daemon->deadline = seconds_now() + farewell_seconds;
        events_wake_all(service->events);
        pool_close(daemon->pool);
        pthread_t watchdog;
        if (pthread_create(&watchdog, NULL, cut_short, (void *)(intptr_t)!ok(daemon->cx)) == 0)
            pthread_detach(watchdog);
    } else if (service->closing && (quiet || late)) {
        leave_loop(daemon);
    }
}

static void drain(Daemon *daemon, double seconds) {
    daemon->service->draining = true;
    daemon->deadline = seconds_now() + seconds;
    events_wake_all(daemon->service->events);
    uv_timer_start(&daemon->timer, on_tick, 0, DRAINING_TICK_MILLISECONDS);
}

static void reread_tokens(Daemon *daemon) {
    Error error = {0};
    if (tokens_reload(daemon->tokens, &error))
        log_info("tokens reread", "{}");
    else
        log_failure("tokens unchanged", NULL, &error);
    daemon->service->has_several_tenants = tokens_name_several(daemon->tokens);
}

/* A second signal does not wait for running jobs. Without tokens to reread, a hang-up ends the daemon as usual. */
static void on_signal(uv_signal_t *handle, int number) {
    Daemon *daemon = handle->data;
    if (number == SIGHUP && daemon->tokens) {
        reread_tokens(daemon);
        return;
    }
    double seconds = daemon->service->draining ? 0 : daemon->settings.drain;
    log_info("draining", "{s:f}", "seconds", seconds);
    drain(daemon, seconds);
}

static bool open_doors(Ctx *cx, void *argument) {
    Daemon *daemon = argument;
    Service *service = daemon->service;
    if (!(daemon->server = http_start(cx, service, daemon->tokens, daemon->listener.socket))) return false;
    json_t *confinement = json_object_get(json_restore(cx, service->worker_facts), "confinement");
    if (!json_is_true(json_object_get(confinement, "files")))
        log_warning("jobs are not confined to their folders", "{s:s}", "cause", "Landlock is not available");
    if (!json_is_true(json_object_get(confinement, "system_calls")))
        log_warning("jobs are not cut off from the network", "{s:s}", "cause", "seccomp is not available");
    log_info("listening", "{s:s, s:s, s:s, s:I, s:b}", "url", daemon->listener.url, "version", GRAPHLATHE_VERSION,
             "replica", service->replica, "workers", (json_int_t)daemon->settings.workers, "tokens",
             daemon->tokens != NULL);
    return true;
}

static void on_pool_started(void *owner, const Error *error) {
    Daemon *daemon = owner;
    if (error) daemon->cx->error = *error;
    if (error || !ctx_guard(daemon->cx, open_doors, daemon)) drain(daemon, 0);
}

/* Written under another name first, so that a crash cannot leave an empty file that stops every later start. */
static bool make_first_token(Ctx *cx, const char *path) {
    const char *token = format(cx, "%s%s", random_id(cx), random_id(cx)), *draft = format(cx, "%s.new", path);
    unlink(draft);
    if (!write_new_file(cx, draft, str_of(format(cx, DEFAULT_TENANT " %s\n", token))) || !sync_path(cx, draft))
        return false;
    if (rename(draft, path) != 0) return error_from_errno(&cx->error, "cannot make %s", path);
    printf("Made a token, kept in %s. Send it with each request:\nAuthorization: Bearer %s\n", path, token);
    fflush(stdout);
    return true;
}

static bool load_tokens(Ctx *cx, Daemon *daemon) {
    const ServeSettings *settings = &daemon->settings;
    const char *path = settings->token_file;
    if (!path && settings->make_token && !settings->no_auth) {
        path = format(cx, "%s/tokens", settings->data);
        if (access(path, F_OK) != 0 && !make_first_token(cx, path)) return false;
    }
    if (!path || (daemon->tokens = tokens_load(cx, path))) return true;
    cx->error.code = E_USAGE;
    return false;
}

static void prepare_process(void) {
    umask(0077); /* models are their owners' business */
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(0);     /* before there are threads */
    mallopt(M_ARENA_MAX, 4); /* or memory would follow the number of connections that were ever open at once */
    mallopt(M_MMAP_THRESHOLD, 256 << 10);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static void run_loop(Ctx *cx, Daemon *daemon) {
    static const int signals[COUNT_OF(daemon->signals)] = {SIGTERM, SIGINT, SIGHUP};
    struct sigaction on_hangup;
    sigaction(SIGHUP, NULL, &on_hangup);
    uv_loop_init(&daemon->loop);
    for (int i = 0; i < COUNT_OF(signals); i++) {
        uv_signal_init(&daemon->loop, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
        bool under_nohup = signals[i] == SIGHUP && !daemon->tokens && on_hangup.sa_handler == SIG_IGN;
        if (!under_nohup) uv_signal_start(&daemon->signals[i], on_signal, signals[i]);
    }
    uv_timer_init(&daemon->loop, &daemon->timer);
    daemon->timer.data = daemon;
    uv_timer_start(&daemon->timer, on_tick, TICK_MILLISECONDS, TICK_MILLISECONDS);
    daemon->pool = pool_start(cx, &daemon->loop, daemon->service, on_pool_started, daemon);
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    uv_loop_close(&daemon->loop);
}

static bool serve(Ctx *cx, void *argument) {
    Daemon *daemon = argument;
    ServeSettings *settings = &daemon->settings;
    if (!flags_read(cx, daemon->argv, settings)) return false;
    if (settings->help) {
        flags_print_help(stdout);
        return true;
    }
    if (settings->check_health) return check_health(cx, settings);
    prepare_process();
    if (!listener_open(cx, settings, &daemon->listener) ||
        !(daemon->service = service_open(cx, settings, machine_cores(cx))) || !load_tokens(cx, daemon))
        return false;
    daemon->service->has_several_tenants = daemon->tokens && tokens_name_several(daemon->tokens);
    run_loop(cx, daemon);
    if (daemon->server) http_stop(daemon->server);
    if (ok(cx)) log_info("stopped", "{}");
    return ok(cx);
}

int main(int argc, char **argv) {
    Ctx cx = {0};
    bool served = ctx_guard(&cx, serve, &(Daemon){.cx = &cx, .argv = argv});
    ctx_close(&cx);
    if (served) return 0;
    fprintf(stderr, "graphlathe serve: %s\n", cx.error.message);
    return cx.error.code == E_USAGE ? EXIT_USAGE : 1;
}
