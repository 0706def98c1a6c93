#include "server/cli/local_job.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/json/json_memory.h"
#include "server/cli/paths.h"
#include "server/cli/terminal.h"

static void remember_input(void *reader, const char *path) {
    LocalJob *job = reader;
    Input input = {str_copy(job->cx, str_of(path))};
    if (stat(path, &input.status) != 0) input.status.st_mode = 0;
    PUSH(job->cx, job->inputs, input);
}

static bool has_changed(const Input *input) {
    const struct stat *then = &input->status;
    struct stat now;
    return S_ISREG(then->st_mode) && stat(input->path, &now) == 0 &&
           (now.st_ino != then->st_ino || now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
            now.st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}

/* Otherwise the job may have seen parts of two files, and neither its verdict nor its error means anything. */
static bool inputs_unchanged(const LocalJob *job) {
    EACH(input, job->inputs)
        if (has_changed(input)) return fail_as_changed(&job->cx->error, input->path);
    return true;
}

static void release_report(void *job) { json_decref(((LocalJob *)job)->result.report); }

bool local_job_reads(const LocalJob *job, const char *path) {
    EACH(input, job->inputs)
        if (same_file(job->cx, input->path, path)) return true;
    return false;
}

static bool overwrites_no_input(LocalJob *job, const char *path, const char *flag) {
    return !local_job_reads(job, path) ||
           fail(job->cx, E_USAGE, "%s would replace the input %s; choose another name", flag, path);
}

static bool add_output(LocalJob *job, const char *path, const char *what) {
    if (!path) return true;
    EACH(other, job->outputs)
        if (same_file(job->cx, *other, path) && !path_is_stream(path))
            return fail(job->cx, E_USAGE, "%s is named for two outputs; give %s another name", path, what);
    PUSH(job->cx, job->outputs, path);
    return output_check(job->cx, path, what);
}

static bool evidence_overwrites_no_input(LocalJob *job) {
    return overwrites_no_input(job, job->report_path, "--report") &&
           overwrites_no_input(job, job->counterexample_path, "--counterexample");
}

static int is_sample(const struct dirent *entry) {
    return entry->d_name[0] != '.' && fnmatch("*.npz", entry->d_name, FNM_CASEFOLD) == 0;
}

/* A folder stands for the .npz files in it, in the order of their names. */
static bool list_samples(Ctx *cx, Names given, Names *files) {
    EACH(path, given) {
        struct dirent **entries;
        if (!path_is_folder(*path)) {
            PUSH(cx, *files, *path);
            continue;
        }
        int count = scandir(*path, &entries, is_sample, alphasort);
        if (count < 0) return fail(cx, E_USAGE, "cannot read the folder of samples %s: %s", *path, strerror(errno));
        ctx_defer(cx, free, entries);
        for (int i = 0; i < count; i++) ctx_defer(cx, free, entries[i]);
        for (int i = 0; i < count; i++) PUSH(cx, *files, format(cx, "%s/%s", *path, entries[i]->d_name));
        if (!count)
            return fail(cx, E_USAGE,
                        "the folder %s holds no .npz file; give the one that has the samples directly in it", *path);
    }
    return true;
}

LocalJob *local_job_new(Ctx *cx, const Arguments *arguments, JobKind kind, const char *output) {
    LocalJob *job = NEW(cx, LocalJob, 1);
    Names samples = {0};
    if (!list_samples(cx, flag_values(cx, arguments, "samples"), &samples)) return NULL;
    *job = (LocalJob){cx, .report_path = flag_value(arguments, "report"),
                      .counterexample_path = flag_value(arguments, "counterexample")};
    job->request = (JobRequest){.kind = kind,
                                .model = arguments->operands.at[0],
                                .other = kind == JOB_VERIFY ? arguments->operands.at[1] : NULL,
                                .options = arguments->options,
                                .samples = samples.at,
                                .sample_count = samples.count,
                                .weights = flag_value(arguments, "weights"),
                                .skips_digests = !job->report_path || flag_value(arguments, "brief"),
                                .on_file = remember_input,
                                .reader = job};
    ctx_defer(cx, release_report, job);
    remember_input(job, job->request.model);
    if (job->request.other) remember_input(job, job->request.other);
    if (job->request.weights) remember_input(job, job->request.weights);
    EACH(path, samples) remember_input(job, *path);

    bool ready = flag_threads(cx, arguments, &job->request.threads) && add_output(job, output, "OUT") &&
                 add_output(job, job->report_path, "--report") &&
                 add_output(job, job->counterexample_path, "--counterexample") && evidence_overwrites_no_input(job) &&
                 workspace_open(cx, output);
    job->request.output_dir = cx->scratch_dir;
    return ready ? job : NULL;
}

static bool write_report(Ctx *cx, const char *path, const json_t *report) {
    FILE *file = fopen(path, "we");
    if (!file) return error_from_errno(&cx->error, "cannot write the report");
    JsonMark mark = json_mark();
    print_json(file, report, true);
    bool failed = ferror(file);
    if (fclose(file) != 0 || failed) return error_from_errno(&cx->error, "cannot write the report");
    return json_whole_since(mark, &cx->error);
}

static bool save_evidence(LocalJob *job) {
    Ctx *cx = job->cx;
    Move moves[2];
    int count = 0;
    if (job->report_path && job->result.report) {
        moves[count] = (Move){format(cx, "%s/report.json", cx->scratch_dir), job->report_path};
        if (!write_report(cx, moves[count++].from, job->result.report)) return false;
    }
    const char *counterexample = format(cx, "%s/" JOB_COUNTEREXAMPLE_FILE, cx->scratch_dir);
    if (job->counterexample_path && access(counterexample, F_OK) == 0)
        moves[count++] = (Move){counterexample, job->counterexample_path};
    return evidence_overwrites_no_input(job) && workspace_publish(cx, moves, count, false);
}

bool local_job_run(LocalJob *job) {
    job->request.progress = progress_line();
    run_job(&job->request, &job->result);
    progress_line_clear();
    if (inputs_unchanged(job) && save_evidence(job)) job->cx->error = job->result.error;
    return ok(job->cx);
}

FILE *local_job_screen(const LocalJob *job) {
    EACH(path, job->outputs)
        if (path_is_stream(*path) && same_file(job->cx, *path, "/dev/stdout")) return stderr;
    return stdout;
}
