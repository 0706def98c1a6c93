#include "server/cli/workspace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/cli/command.h"
#include "server/cli/paths.h"
#include "server/cli/terminal.h"

enum { WATCHER_STACK_BYTES = 256 << 10, REMOVAL_TRIES = 20 };

static sigset_t ending_signals;
/* Whoever holds the lock may make the folder, move files out of it or remove it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char folder[PATH_MAX];

static pthread_t watcher;
static atomic_uintptr_t lost_address;

bool fail_as_changed(Error *error, const char *path) {
    return error_set(error, E_USAGE, "%s changed while it was being read; wait until it is written, or work on a copy",
                     path);
}

/* Reading a mapped file past its new end raises SIGBUS. The thread that did so cannot go on. */
static void on_bus_error(int number, siginfo_t *cause, void *context) {
    lost_address = (uintptr_t)cause->si_addr;
    pthread_kill(watcher, SIGBUS);
    for (;;) pause();
}

static void tell_of_lost_file(void) {
    char line[PATH_MAX + 128], *name = NULL;
    FILE *maps = fopen("/proc/self/maps", "re");
    while (maps && !name && fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t begin = strtoumax(line, &rest, 16), end = strtoumax(rest + 1, NULL, 16);
        if (begin <= lost_address && lost_address < end) name = strchr(line, '/');
    }
    if (name) name[strcspn(name, "\n")] = '\0';
    Error error = {0};
    fail_as_changed(&error, name ? name : "a file");
    progress_line_clear();
    print_error(&error);
}

/* A thread and not a handler, because removing a tree is not safe inside one. */
static void *await_signal(void *unused) {
    int number;
    sigset_t awaited = ending_signals;
    sigaddset(&awaited, SIGBUS);
    sigwait(&awaited, &number);
    pthread_mutex_lock(&lock);
    /* The command is still at work, and may add a file meanwhile. */
    for (int tries = 0; tries < REMOVAL_TRIES && *folder && access(folder, F_OK) == 0; tries++) path_remove_all(folder);
    if (number == SIGBUS) {
        tell_of_lost_file();
        _exit(EXIT_BAD_INPUT);
    }
    pthread_sigmask(SIG_UNBLOCK, &ending_signals, NULL);
    raise(number);
    return NULL;
}

static void watch_signals(void) {
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigemptyset(&ending_signals);
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action; /* what nohup has told us to ignore stays ignored */
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&ending_signals, numbers[i]);
    }
    pthread_sigmask(SIG_BLOCK, &ending_signals, NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WATCHER_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigset_t all;
    sigfillset(&all);
    pthread_attr_setsigmask_np(&attributes, &all);
    if (pthread_create(&watcher, &attributes, await_signal, NULL) == 0)
        sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO}, NULL);
    else
        pthread_sigmask(SIG_UNBLOCK, &ending_signals, NULL);
    pthread_attr_destroy(&attributes);
}

/* Keeps a command whose folder was taken away by a signal from reporting that as its own error. */
static void wait_for_watcher(void *unused) {
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
}

bool workspace_open(Ctx *cx, const char *output) {
    watch_signals();
    const char *parent = !output || path_is_stream(output) ? NULL
                         : path_is_folder(output)          ? output
                                                           : path_folder(cx, output);
    ctx_defer(cx, wait_for_watcher, NULL);
    pthread_mutex_lock(&lock);
    cx->scratch_dir = folder_make_temporary(cx, parent);
    if (cx->scratch_dir) snprintf(folder, sizeof folder, "%s", cx->scratch_dir);
    pthread_mutex_unlock(&lock);
    return ok(cx);
}

static bool write_stream(Ctx *cx, Move move) {
    Str contents;
    if (!file_map(cx, move.from, &contents)) return false;
    int fd = open(move.to, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0) return error_from_errno(&cx->error, "cannot write %s", move.to);
    file_write(cx, fd, contents, move.to);
    close(fd);
    return ok(cx);
}

/* A file on its way: `arrival` is on the destination's file system, and `former` holds what it replaces. */
typedef struct {
    const char *to, *arrival, *former;
    bool arrived, replaces;
} Step;

static bool copy_beside(Ctx *cx, const char *from, const struct stat *source, Step *step) {
    Str contents;
    if (!file_map(cx, from, &contents)) return false;
    int fd = open(step->arrival, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, source->st_mode & ACCESSPERMS);
    step->arrived = fd >= 0;
    if (fd < 0) return error_from_errno(&cx->error, "cannot write %s", step->to);
    file_write(cx, fd, contents, step->to);
    if (close(fd) != 0) error_from_errno(&cx->error, "cannot write %s", step->to);
    return ok(cx);
}

static bool flush_to_disk(Ctx *cx, const Step *step) {
    int fd = open(step->arrival, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) != 0) error_from_errno(&cx->error, "cannot write %s", step->to);
    if (fd >= 0) close(fd);
    return ok(cx);
}

static bool prepare_step(Ctx *cx, const char *from, bool durably, Step *step) {
    struct stat source, old;
    if (stat(from, &source) != 0) return error_from_errno(&cx->error, "cannot write %s", step->to);
    /* A rename cannot leave a mount, and only trying tells. */
    step->arrived = rename(from, step->arrival) == 0;
    if (!step->arrived && !copy_beside(cx, from, &source, step)) return false;
    step->replaces = lstat(step->to, &old) == 0;
    if (stat(step->to, &old) == 0) chmod(step->arrival, old.st_mode & ACCESSPERMS); /* a private file stays private */
    return !durably || flush_to_disk(cx, step);
}

/* Every file but the last steps aside first, so that it can come back if a later one fails. */
static void take_steps(Ctx *cx, const Step steps[], int count) {
    int done = 0;
    for (; done < count; done++) {
        const Step *step = &steps[done];
        bool steps_aside = step->replaces && done < count - 1;
        if ((!steps_aside || rename(step->to, step->former) == 0) && rename(step->arrival, step->to) == 0) continue;
        error_from_errno(&cx->error, "cannot write %s", step->to);
        if (steps_aside) rename(step->former, step->to);
        break;
    }
    while (done--) {
        if (ok(cx))
            unlink(steps[done].former);
        else if (steps[done].replaces)
            rename(steps[done].former, steps[done].to);
        else
            unlink(steps[done].to);
    }
}

bool workspace_publish(Ctx *cx, const Move moves[], int count, bool durably) {
    Step *steps = NEW(cx, Step, count);
    const char **sources = NEW(cx, const char *, count);
    int files = 0;
    for (int i = 0; i < count && ok(cx); i++) {
        if (path_is_stream(moves[i].to)) {
            write_stream(cx, moves[i]);
            continue;
        }
        const char *stem = format(cx, "%s/%s-%d", path_folder(cx, moves[i].to), path_last_part(folder), i);
        sources[files] = moves[i].from;
        steps[files++] = (Step){moves[i].to, format(cx, "%s.new", stem), format(cx, "%s.old", stem)};
    }
    pthread_mutex_lock(&lock);
    for (int i = 0; i < files && ok(cx); i++) prepare_step(cx, sources[i], durably, &steps[i]);
    if (ok(cx)) take_steps(cx, steps, files);
    for (int i = 0; i < files && !ok(cx); i++)
        if (steps[i].arrived) unlink(steps[i].arrival);
    pthread_mutex_unlock(&lock);
    return ok(cx);
}
