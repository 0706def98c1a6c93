#include "server/worker/child.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "api/json/escape.h"
#include "core/base/file.h"
#include "server/worker/share.h"

#ifdef __SANITIZE_ADDRESS__
static const bool can_limit_memory = false; /* the sanitizer's shadow memory counts as data */
#else
static const bool can_limit_memory = true;
#endif

static const double seconds_between_notes = 0.1;

typedef struct {
    int fd;
    Note last;
    double sent_at;
} Notes;

static void send_note(void *listener, const char *stage, double fraction) {
    Notes *notes = listener;
    Note note = {.permille = fraction > 0 && fraction <= 1 ? (int)(fraction * 1000) : 0};
    snprintf(note.stage, sizeof note.stage, "%s", stage);
    double now = seconds_now();
    if (same(note.stage, notes->last.stage) && now - notes->sent_at < seconds_between_notes) return;
    if (write(notes->fd, &note, sizeof note) == sizeof note) *notes = (Notes){notes->fd, note, now};
}

static bool limit_memory(int64_t bytes, Error *error) {
    /* If the whole machine runs short, the kernel should end this job and spare the daemon. */
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0) {
        dprintf(score, "1000");
        close(score);
    }
    struct rlimit limit;
    if (!can_limit_memory || !bytes || getrlimit(RLIMIT_DATA, &limit) != 0 || limit.rlim_cur <= (rlim_t)bytes)
        return true;
    return setrlimit(RLIMIT_DATA, &(struct rlimit){bytes, bytes}) == 0 ||
           error_from_errno(error, "cannot limit the job's memory");
}

/* The task is not freed: the process ends with the job. */
static void run_task(const Order *order, Notes *notes, JobResult *result) {
    json_t *task = json_load_file(TASK_FILE, JSON_ALLOW_NUL, NULL), *samples = json_object_get(task, "samples");
    const char **sample_paths = calloc(json_array_size(samples) + 1, sizeof *sample_paths);
    if (!task || !sample_paths) {
        free(sample_paths);
        error_set(&result->error, E_MEMORY, "the worker has too little memory to read the job; raise --job-memory");
        return;
    }
    for (size_t i = 0; i < json_array_size(samples); i++)
        sample_paths[i] = json_string_value(json_array_get(samples, i));
    if (json_is_true(json_object_get(task, "shares_disk"))) file_share_disk(OUTPUT_FOLDER);
    JobRequest request = {.kind = job_kind_named(json_string_at(task, "kind")),
                          .model = json_string_at(task, "model"),
                          .other = json_string_at(task, "other"),
                          .model_sha256 = json_string_at(task, "model_sha256"),
                          .options = json_object_get(task, "options"),
                          .samples = sample_paths,
                          .sample_count = (int)json_array_size(samples),
                          .weights = json_string_at(task, "weights"),
                          .output_dir = OUTPUT_FOLDER,
                          .data_name = json_string_at(task, "data_name"),
                          .uploaded = true,
                          .threads = (int)json_integer_value(json_object_get(task, "threads")),
                          .time_limit = order->seconds,
                          .progress = {send_note, notes}};
    run_job(&request, result);
    free(sample_paths);
}

int child_run(const Order *order, const Confinement *confinement, Pipes pipes) {
    JobResult result = {0};
    if (chdir(order->folder) != 0) return EXIT_FAILURE;
    setenv("TMPDIR", OUTPUT_FOLDER, true);
    share_follow_heap(order, pipes);
    if (limit_memory(order->memory, &result.error) && confine(confinement, ".", OUTPUT_FOLDER, &result.error))
        run_task(order, &(Notes){.fd = pipes.notes}, &result);
    json_t *outcome = json_pack("{s:s, s:o, s:o?}", "code", error_name(result.error.code), "message",
                                json_of_text(result.error.message), "report", result.report);
    if (json_dump_file(outcome, OUTCOME_FILE, JSON_COMPACT) == 0) return EXIT_SUCCESS;
    return errno == ENOSPC || errno == EDQUOT ? EXIT_DISK_FULL : EXIT_FAILURE;
}
