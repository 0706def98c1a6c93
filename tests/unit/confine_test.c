/* Check runs each test in a process of its own, but that one must still report, so the confined part is forked. */
#include "server/worker/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/file.h"
#include "tests/unit/unit.h"

static bool opens(const char *path, int flags) { return open(path, flags, 0600) >= 0; }
static void *do_nothing(void *unused) { return NULL; }

static bool read_the_upload(void) { return opens("model", O_RDONLY); }
static bool write_a_result(void) { return opens("output/result", O_WRONLY | O_CREAT); }
static bool start_a_thread(void) { return pthread_create(&(pthread_t){0}, NULL, do_nothing, NULL) == 0; }

static bool change_the_upload(void) { return opens("model", O_WRONLY); }
static bool remove_the_upload(void) { return unlink("model") == 0; }
static bool read_another_job(void) { return opens("../other", O_RDONLY); }
static bool list_other_jobs(void) { return opens("..", O_RDONLY); }
static bool write_outside(void) { return opens("../new", O_WRONLY | O_CREAT); }

static bool link_to_another_job(void) { return symlink("../../other", "output/link") == 0; }
static bool open_up_another_job(void) { return chmod("../other", 0666) == 0; }
static bool make_a_socket(void) { return socket(AF_INET, SOCK_STREAM, 0) >= 0; }
static bool signal_a_process(void) { return kill(getpid(), 0) == 0; }

static bool start_a_process(void) {
    pid_t child = fork();
    if (child == 0) _exit(0);
    return child > 0;
}

static const char *job_folder(void) {
    const char *top = folder_make_temporary(cx, NULL);
    ck_assert(mkdir(format(cx, "%s/job", top), 0700) == 0 && mkdir(format(cx, "%s/job/output", top), 0700) == 0);
    close(creat(format(cx, "%s/job/model", top), 0600));
    close(creat(format(cx, "%s/other", top), 0600));
    return format(cx, "%s/job", top);
}

/* A NULL confinement shows that the action is possible at all. */
static bool succeeds(bool (*action)(void), const Confinement *confinement) {
    enum { DONE, PREVENTED, NOT_CONFINED };
    const char *folder = job_folder();
    pid_t child = fork();
    if (child == 0) {
        if (chdir(folder) != 0 || (confinement && !confine(confinement, ".", "output", &cx->error)))
            _exit(NOT_CONFINED);
        _exit(action() ? DONE : PREVENTED);
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) != NOT_CONFINED);
    return WEXITSTATUS(status) == DONE;
}

START_TEST(a_job_can_do_its_work) {
    Confinement confinement = confinement_prepare();
    ck_assert(succeeds(read_the_upload, &confinement));
    ck_assert(succeeds(write_a_result, &confinement));
    ck_assert(succeeds(start_a_thread, &confinement));
    confinement_free(&confinement);
}

START_TEST(a_job_stays_in_its_folder) {
    bool (*actions[])(void) = {change_the_upload, remove_the_upload, read_another_job, list_other_jobs, write_outside};
    Confinement confinement = confinement_prepare();
    ck_assert_msg(confinement.landlock_version, "this kernel has no Landlock, so nothing keeps a job in its folder");
    for (int i = 0; i < COUNT_OF(actions); i++)
        ck_assert_msg(succeeds(actions[i], NULL) && !succeeds(actions[i], &confinement), "action %d", i);
    confinement_free(&confinement);
}

START_TEST(a_job_has_no_network_and_no_processes) {
    bool (*actions[])(void) = {link_to_another_job, open_up_another_job, make_a_socket, signal_a_process,
                               start_a_process};
    Confinement confinement = confinement_prepare();
    for (int i = 0; i < COUNT_OF(actions); i++)
        ck_assert_msg(succeeds(actions[i], NULL) && !succeeds(actions[i], &confinement), "action %d", i);
    confinement_free(&confinement);
}

SUITE(confine, a_job_can_do_its_work, a_job_stays_in_its_folder, a_job_has_no_network_and_no_processes)
