/* Small jobs on a machine that runs out of memory or disk at each point in turn. The linker sends the library's calls
 * through the functions below (mk/test.mk). A point is a call with the few callers above it. */
#include <errno.h>
#include <execinfo.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "api/job/job.h"
#include "api/json/escape.h"
#include "api/options/options.h"
#include "core/base/file.h"
#include "tests/unit/unit.h"

enum { FRAMES = 10, MOST_POINTS = 1 << 14 };

static struct {
    enum { IDLE, LISTING, FAILING } mode;
    long calls, doomed;
    uintptr_t seen[2 * MOST_POINTS]; /* an open hash set */
    long first_calls[MOST_POINTS];
    int points;
} machine;

static void list_if_new(long call) {
    void *frames[FRAMES];
    uintptr_t key = 0;
    for (int i = backtrace(frames, FRAMES); i--;) key = key * 1000003 + (uintptr_t)frames[i];
    size_t slot = key % COUNT_OF(machine.seen);
    while (machine.seen[slot] && machine.seen[slot] != key) slot = (slot + 1) % COUNT_OF(machine.seen);
    if (machine.seen[slot]) return;
    if (machine.points == MOST_POINTS) abort();
    machine.seen[slot] = key;
    machine.first_calls[machine.points++] = call;
}

static bool fails_with(int cause) {
    if (machine.mode == IDLE) return false;
    if (machine.mode == LISTING) list_if_new(machine.calls);
    if (machine.calls++ != machine.doomed) return false;
    errno = cause;
    return true;
}

#define WRAP(Result, name, parameters, arguments, cause, failure) \
    Result __real_##name parameters;                              \
    Result __wrap_##name parameters;                              \
    Result __wrap_##name parameters { return fails_with(cause) ? (failure) : __real_##name arguments; }

/* clang-format off */
WRAP(void *, malloc, (size_t size), (size), ENOMEM, NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), ENOMEM, NULL)
WRAP(void *, arena_alloc, (Arena *arena, size_t size), (arena, size), ENOMEM, NULL)
WRAP(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset),
     (at, size, access, flags, fd, offset), ENOMEM, MAP_FAILED)
WRAP(ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size), ENOSPC, -1)
WRAP(char *, mkdtemp, (char *pattern), (pattern), ENOSPC, NULL)
/* clang-format on */

typedef struct {
    JobKind kind;
    const char *model, *other, *options;
} Job;

static const Job jobs[] = {
    {JOB_OPTIMIZE, "tests/unit/cases/shortage/net.onnxtxt",
     .options =
         "{\"external_data\": true, \"shapes\": \"n=1\", \"fold_limit\": \"2KiB\", \"skip\": [\"merge-equal-nodes\"],"
         "\"edits\": \"[{\\\"rename\\\": \\\"y\\\", \\\"to\\\": \\\"z\\\"}]\", \"labels\": \"run=1\","
         "\"rules\": \"rule twice match x + x emit x * 2\"}"},
    {JOB_VERIFY, "tests/e2e/cases/pairs/differ_transposed_weight.a.onnxtxt",
     "tests/e2e/cases/pairs/differ_transposed_weight.b.onnxtxt"},
    {JOB_GRAPH, "tests/unit/cases/shortage/net.onnxtxt"},
    {JOB_GRAPH, "tests/formats/cases/tensorflow/classes.tar.xz"},
};

static const char *const outputs[] = {JOB_MODEL_FILE, JOB_DATA_FILE, JOB_GRAPH_FILE, JOB_COUNTEREXAMPLE_FILE};

typedef struct {
    JobResult result;
    Str files[COUNT_OF(outputs)]; /* with no data if there is none */
    int entries, descriptors;
} Outcome;

static int count_entries(Ctx *scope, const char *folder) {
    glob_t found;
    glob(format(scope, "%s/*", folder), GLOB_PERIOD, NULL, &found);
    int count = (int)found.gl_pathc;
    globfree(&found);
    return count - 2; /* . and .. */
}

static void forget_times(json_t *report) {
    json_object_del(report, "seconds");
    json_t *passes = json_object_get(report, "passes");
    for (size_t i = json_array_size(passes); i--;) {
        json_object_del(json_array_get(passes, i), "seconds");
        if (!json_integer_value(json_object_get(json_array_get(passes, i), "rewrites"))) json_array_remove(passes, i);
    }
}

/* The outcome lasts as long as `scope`. */
static Outcome run(Ctx *scope, const Job *job, int mode, long doomed) {
    json_t *given = job->options ? json_kept(scope, json_loads(job->options, 0, NULL)) : NULL;
    JobRequest request = {job->kind, job->model, job->other, .output_dir = folder_make_temporary(scope, NULL),
                          .threads = 1};
    Outcome outcome = {0};
    machine.mode = mode;
    machine.calls = 0;
    machine.doomed = doomed;
    if ((request.options = options_normalize(given, &outcome.result.error))) run_job(&request, &outcome.result);
    machine.mode = IDLE;
    json_decref(request.options);
    if (outcome.result.report) forget_times(json_kept(scope, outcome.result.report));
    outcome.entries = count_entries(scope, request.output_dir);
    outcome.descriptors = count_entries(scope, "/proc/self/fd");
    for (int i = 0; i < COUNT_OF(outputs); i++) {
        const char *path = format(scope, "%s/%s", request.output_dir, outputs[i]);
        if (access(path, F_OK) == 0) file_map(scope, path, &outcome.files[i]);
    }
    return outcome;
}

/* The verifier may go on without a trial that it has no memory for, if it says so. */
static bool skipped_a_trial(const json_t *report) {
    json_t *gaps = json_object_get(json_object_get(report, "verification"), "not_checked");
    const char *why = json_string_value(json_object_get(json_array_get(gaps, 0), "why"));
    return why && strstr(why, "memory");
}

/* It fails with the true cause, or gives all that it would have. Either way, what it leaves is whole. */
static void assert_clean(const Outcome *found, const Outcome *whole, const char *when) {
    const Error *error = &found->result.error;
    bool failed = error->code != E_NONE;
    ck_assert_msg(!failed || error->code == E_MEMORY || error->code == E_DISK_FULL || error->code == E_IO, "%s: %s",
                  when, error->message);
    json_t *report = found->result.report;
    bool other_trials = skipped_a_trial(report);
    if (other_trials) json_object_set(report, "verification", json_object_get(whole->result.report, "verification"));
    ck_assert_msg(report ? json_equal(report, whole->result.report) : failed || !whole->result.report,
                  "%s: the report is not whole", when);
    int files = 0;
    for (int i = 0; i < COUNT_OF(outputs); i++) {
        Str file = found->files[i], wanted = whole->files[i];
        bool is_evidence = same(outputs[i], JOB_COUNTEREXAMPLE_FILE), there = file.data;
        bool is_whole = is_evidence && other_trials ? file.size == wanted.size : str_equal(file, wanted);
        ck_assert_msg(!failed || !there || is_evidence, "%s: %s stays after '%s'", when, outputs[i], error->message);
        ck_assert_msg((failed && !there) || is_whole, "%s: %s differs", when, outputs[i]);
        files += there;
    }
    ck_assert_msg(found->entries == files, "%s: a scratch file stays", when);
    ck_assert_msg(found->descriptors == whole->descriptors, "%s: a file stays open", when);
}

static Outcome undisturbed(const Job *job) {
    Outcome whole = run(cx, job, IDLE, -1);
    ck_assert_msg(whole.result.error.code == E_NONE && whole.entries > 0, "%s", whole.result.error.message);
    return whole;
}

START_TEST(each_allocation_and_write_may_fail) {
    job_warm_up();
    for (const Job *job = jobs; job < jobs + COUNT_OF(jobs); job++) {
        Outcome whole = undisturbed(job);
        int first = machine.points, failures = 0;
        run(cx, job, LISTING, -1);
        for (int point = first; point < machine.points; point++) {
            Ctx scope = {0};
            Outcome found = run(&scope, job, FAILING, machine.first_calls[point]);
            assert_clean(&found, &whole, format(&scope, "%s, call %ld", job->model, machine.doomed));
            failures += found.result.error.code != E_NONE;
            ctx_close(&scope);
        }
        ck_assert_int_gt(failures, (machine.points - first) / 2);
    }
}
END_TEST

/* The kernel cuts these writes short, inside the C library too. */
START_TEST(a_file_may_end_anywhere) {
    enum { STEP = 61 };
    struct rlimit plenty;
    getrlimit(RLIMIT_FSIZE, &plenty);
    signal(SIGXFSZ, SIG_IGN);
    job_warm_up();
    for (const Job *job = jobs; job < jobs + COUNT_OF(jobs); job++) {
        Outcome whole = undisturbed(job);
        bool fits = false;
        for (rlim_t size = 0; !fits; size += STEP) {
            Ctx scope = {0};
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, plenty.rlim_max});
            Outcome found = run(&scope, job, IDLE, -1);
            setrlimit(RLIMIT_FSIZE, &plenty);
            assert_clean(&found, &whole, format(&scope, "%s, %d bytes", job->model, (int)size));
            fits = found.result.error.code == E_NONE;
            ck_assert(size > 0 || !fits);
            ctx_close(&scope);
        }
    }
}
END_TEST

SUITE(shortage, each_allocation_and_write_may_fail, a_file_may_end_anywhere)
