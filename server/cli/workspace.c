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
static atomic_uintptr_t faulting_address;

bool fail_as_changed(Error *error, const char *path) {
    return error_set(error, E_USAGE, "%s changed while it was being read; wait until it is written, or work on a copy",
                     path);
}

/* Reading a mapped file past its new end raises SIGBUS. The thread that did so cannot go on. */
static void on_bus_error(int number, siginfo_t *cause, void *context) {
    faulting_address = (uintptr_t)cause->si_addr;
    pthread_kill(watcher, SIGBUS);
    for (;;) pause();
}

static void report_truncated_file(void) {
    char line[PATH_MAX + 128], *name = NULL;
    FILE *maps = fopen("/proc/self/maps", "re");
    while (maps && !name && fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t begin = strtoumax(line, &rest, 16), end = strtoumax(rest + 1, NULL, 16);
        if (begin <= faulting_address && faulting_address < end) name = strchr(line, '/');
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
        report_truncated_file();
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

/* After a signal the watcher removes the folder and ends the process. Waiting for that keeps the command from
 * reporting the missing folder as an error. */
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

/* One output file. `staged` is its new contents, on the destination's file system; `backup` is what it replaces. */
typedef struct {
    const char *to, *staged, *backup;
    bool is_staged, replaces;
} Transfer;

static bool copy_beside(Ctx *cx, const char *from, const struct stat *source, Transfer *transfer) {
    Str contents;
    if (!file_map(cx, from, &contents)) return false;
    int fd = open(transfer->staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, source->st_mode & ACCESSPERMS);
    transfer->is_staged = fd >= 0;
    if (fd < 0) return error_from_errno(&cx->error, "cannot write %s", transfer->to);
    file_write(cx, fd, contents, transfer->to);
    if (close(fd) != 0) error_from_errno(&cx->error, "cannot write %s", transfer->to);
    return ok(cx);
}

static bool flush_to_disk(Ctx *cx, const Transfer *transfer) {
    int fd = open(transfer->staged, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) != 0) error_from_errno(&cx->error, "cannot write %s", transfer->to);
    if (fd >= 0) close(fd);
    return ok(cx);
}

static bool stage_file(Ctx *cx, const char *from, bool durably, Transfer *transfer) {
    struct stat source, old;
    if (stat(from, &source) != 0) return error_from_errno(&cx->error, "cannot write %s", transfer->to);
    /* A rename fails across mounts, even within one file system, so try it and else copy. */
    transfer->is_staged = rename(from, transfer->staged) == 0;
    if (!transfer->is_staged && !copy_beside(cx, from, &source, transfer)) return false;
    transfer->replaces = lstat(transfer->to, &old) == 0;
    if (stat(transfer->to, &old) == 0)
        chmod(transfer->staged, old.st_mode & ACCESSPERMS); /* a private file stays private */
    return !durably || flush_to_disk(cx, transfer);
}

/* Renames all the staged files into place. The old files are kept as backups until the last rename, so that a failure
 * can restore them: a model must not end up beside another model's weights. */
static void commit_files(Ctx *cx, const Transfer transfers[], int count) {
    int done = 0;
    for (; done < count; done++) {
        const Transfer *transfer = &transfers[done];
        bool needs_backup = transfer->replaces && done < count - 1;
        if ((!needs_backup || rename(transfer->to, transfer->backup) == 0) &&
            rename(transfer->staged, transfer->to) == 0)
            continue;
        error_from_errno(&cx->error, "cannot write %s", transfer->to);
        if (needs_backup) rename(transfer->backup, transfer->to);
        break;
    }
    while (done--) {
        if (ok(cx))
            unlink(transfers[done].backup);
        else if (transfers[done].replaces)
            rename(transfers[done].backup, transfers[done].to);
        else
            unlink(transfers[done].to);
    }
}

bool workspace_publish(Ctx *cx, const Move moves[], int count, bool durably) {
    Transfer *transfers = NEW(cx, Transfer, count);
    const char **sources = NEW(cx, const char *, count);
    int files = 0;
    for (int i = 0; i < count && ok(cx); i++) {
        if (path_is_stream(moves[i].to)) {
            write_stream(cx, moves[i]);
            continue;
        }
        const char *stem = format(cx, "%s/%s-%d", path_folder(cx, moves[i].to), path_last_part(folder), i);
        sources[files] = moves[i].from;
        transfers[files++] = (Transfer){moves[i].to, format(cx, "%s.new", stem), format(cx, "%s.old", stem)};
    }
    pthread_mutex_lock(&lock);
    for (int i = 0; i < files && ok(cx); i++) stage_file(cx, sources[i], durably, &transfers[i]);
    if (ok(cx)) commit_files(cx, transfers, files);
    for (int i = 0; i < files && !ok(cx); i++)
        if (transfers[i].is_staged) unlink(transfers[i].staged);
    pthread_mutex_unlock(&lock);
    return ok(cx);
}
