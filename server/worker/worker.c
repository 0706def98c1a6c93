#include "server/worker/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/text.h"
#include "server/worker/child.h"

#define MOST_BYTES (INT64_C(1) << 50)

/* A job gets this long past its limit to stop by itself, which gives the better message. */
static const double grace_seconds = 1;

/* Byte by byte, so that poll never overlooks a line that sits in a buffer. False once the daemon is gone. */
static bool read_line(char *line, size_t size) {
    for (size_t length = 0; length < size && read(STDIN_FILENO, &line[length], 1) == 1; length++) {
        if (line[length] != '\n') continue;
        line[length] = '\0';
        return true;
    }
    return false;
}

/* False once the child has closed its end, which it does by exiting. */
static bool relay_note(int notes) {
    Note note;
    if (read(notes, &note, sizeof note) != sizeof note) return false;
    if (note.is_need)
        return dprintf(STDOUT_FILENO, "need %" PRId64 "\n",
                       note.bytes < 0 || note.bytes > MOST_BYTES ? MOST_BYTES : note.bytes) > 0;
    note.stage[STAGE_SIZE - 1] = '\0';
    for (char *at = note.stage; *at; at++)
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\') *at = '?';
    dprintf(STDOUT_FILENO, "stage %d %s\n", note.permille, note.stage);
    return true;
}

/* False for anything but leave to go on. */
static bool relay_answer(int answers) {
    char line[8];
    return read_line(line, sizeof line) && same(line, "go") && write(answers, "", 1) == 1;
}

/* Returns when the child has ended, is to be stopped, or is late; true for the last. */
static bool watch(int notes, int answers, double seconds) {
    double deadline = seconds_now() + seconds + grace_seconds;
    struct pollfd sources[] = {{.fd = STDIN_FILENO, .events = POLLIN}, {.fd = notes, .events = POLLIN}};
    while (seconds == 0 || seconds_now() < deadline) {
        if (poll(sources, COUNT_OF(sources), 250) <= 0) continue;
        if (!(sources[0].revents ? relay_answer(answers) : relay_note(notes))) return false;
    }
    return true;
}

static _Noreturn void become_child(const Order *order, const Confinement *confinement, pid_t parent, Pipes pipes) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(EXIT_FAILURE);
    /* The lines to and from the daemon are the parent's alone. */
    int nothing = open("/dev/null", O_RDWR);
    if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(nothing, STDOUT_FILENO) < 0) _exit(EXIT_FAILURE);
    close(nothing);
    _exit(child_run(order, confinement, pipes));
}

static bool run_order(const Order *order, const Confinement *confinement) {
    int notes[2], answers[2];
    if (pipe(notes) != 0 || pipe(answers) != 0) return false;
    pid_t parent = getpid(), child = fork();
    if (child < 0) return false;
    if (child == 0) {
        close(notes[0]);
        close(answers[1]);
        become_child(order, confinement, parent, (Pipes){notes[1], answers[0]});
    }
    close(notes[1]);
    fcntl(answers[1], F_SETFL, O_NONBLOCK); /* a child that never reads must not stall its watcher */
    bool late = watch(notes[0], answers[1], order->seconds);
    kill(child, SIGKILL); /* a child that is already exiting keeps its own status */
    close(notes[0]);
    close(answers[0]); /* only now, so that an answer to a child that has just died raises no SIGPIPE */
    close(answers[1]);
    int status;
    if (waitpid(child, &status, 0) != child) return false;
    return (late ? dprintf(STDOUT_FILENO, "ended late\n") : dprintf(STDOUT_FILENO, "ended %d\n", status)) > 0;
}

static bool parse_order(char *line, Order *order) {
    if (!starts_with(line, "run ")) return false;
    order->seconds = strtod(line + strlen("run "), &line);
    order->memory = strtoll(line, &line, 10);
    order->granted = strtoll(line, &line, 10);
    order->folder = line + strspn(line, " ");
    return true;
}

static bool announce(const Confinement *confinement) {
    json_t *facts = json_pack("{s:o, s:{s:b, s:b}}", "passes", passes_catalogue(), "confinement", "files",
                              confinement->landlock_version > 0, "system_calls", confinement->filter.len > 0);
    char *text = json_dumps(facts, JSON_COMPACT);
    bool sent = text && dprintf(STDOUT_FILENO, "ready %s\n", text) > 0;
    free(text);
    json_decref(facts);
    return sent;
}

int worker_main(int argc, char **argv) {
    if (argc > 1 || isatty(STDIN_FILENO)) {
        fputs("graphlathe worker is started by the daemon; run `graphlathe serve`\n", stderr);
        return 2;
    }
    closefrom(STDERR_FILENO + 1);
    /* These reach the whole process group, and it is for the daemon to drain. The worker ends when its input does. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* a core file would hold a tenant's weights */

    job_warm_up();
    Confinement confinement = confinement_prepare();
    bool healthy = announce(&confinement);
    char line[256];
    for (Order order; healthy && read_line(line, sizeof line);)
        if (parse_order(line, &order)) healthy = run_order(&order, &confinement);
    if (!healthy && errno != EPIPE) perror("graphlathe worker");
    confinement_free(&confinement);
    return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
