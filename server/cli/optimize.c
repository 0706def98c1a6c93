#include <unistd.h>

#include "api/json/escape.h"
#include "server/cli/local_job.h"
#include "server/cli/neighbours.h"
#include "server/cli/paths.h"
#include "server/cli/report_text.h"
#include "server/cli/terminal.h"

typedef struct {
    LocalJob *job;
    const char *in, *out, *data;
    int given_inputs; /* how many of the job's inputs came from the command line; the model's own files follow */
} Paths;

/* IN, or once the job has read it, the model in the folder IN. */
static const char *graph_file(const Paths *paths) {
    const LocalJob *job = paths->job;
    bool is_known = path_is_folder(paths->in) && job->inputs.count > paths->given_inputs;
    return is_known ? job->inputs.at[paths->given_inputs].path : paths->in;
}

/* OUT is the input, under this name or another. */
static bool replaces_input(const Paths *paths) { return same_file(paths->job->cx, paths->out, graph_file(paths)); }

static bool check_data_path(Ctx *cx, const Paths *paths) {
    if (path_is_stream(paths->out))
        return fail(cx, E_USAGE, "the result is two files, which cannot go to %s; give a file's name", paths->out);
    /* Replacing a link to the input leaves the input itself, which still needs its weights. */
    bool input_is_replaced = path_leads_through(cx, graph_file(paths), paths->out);
    bool taken = local_job_reads(paths->job, paths->data) && !input_is_replaced;
    for (int i = 0; i < paths->given_inputs; i++) taken |= same_file(cx, paths->job->inputs.at[i].path, paths->data);
    EACH(output, paths->job->outputs) taken |= same_file(cx, *output, paths->data);
    const char *user = "this job";
    if (!taken && !find_other_user(cx, paths->data, paths->out, &user)) return false;
    if (user)
        return fail(cx, E_USAGE,
                    "the result's weights would replace %s, which %s needs; choose another OUT, or name their "
                    "file with --external-data NAME",
                    paths->data, user);
    return output_check(cx, paths->data, "the file of weights");
}

static bool publish_model(Ctx *cx, const Paths *paths, bool has_data) {
    if (local_job_reads(paths->job, paths->out) && !replaces_input(paths))
        return fail(cx, E_USAGE, "OUT would replace %s, which this job reads; choose another name", paths->out);
    if (has_data && !check_data_path(cx, paths)) return false;
    Move moves[] = {{format(cx, "%s/" JOB_DATA_FILE, cx->scratch_dir), paths->data},
                    {format(cx, "%s/" JOB_MODEL_FILE, cx->scratch_dir), paths->out}};
    return workspace_publish(cx, has_data ? moves : moves + 1, has_data ? 2 : 1, replaces_input(paths));
}

/* In a model's locations a backslash separates folders, and ONNX takes any two dots for a way out of them. */
static const char *data_name_for(Ctx *cx, const char *out) {
    char *name = format(cx, "%s.data", path_last_part(out));
    for (char *at = name; *at; at++)
        if (*at == '\\' || starts_with(at, "..")) *at = '_';
    return name;
}

static bool optimize_model(Ctx *cx, const Arguments *arguments) {
    Paths paths = {.in = arguments->operands.at[0], .out = arguments->operands.at[1]};
    LocalJob *job = paths.job = local_job_new(cx, arguments, JOB_OPTIMIZE, paths.out);
    if (!job) return false;
    paths.given_inputs = job->inputs.count;
    const char *data_name = json_string_value(option_json(arguments->options, "external_data"));
    job->request.data_name = data_name ? data_name : data_name_for(cx, paths.out);
    paths.data = format(cx, "%.*s%s", (int)(path_last_part(paths.out) - paths.out), paths.out, job->request.data_name);

    FILE *screen = local_job_screen(job);
    if (!local_job_run(job)) {
        if (job->result.report) print_findings(cx, stderr, job->result.report);
        return false;
    }
    bool has_data = access(format(cx, "%s/" JOB_DATA_FILE, cx->scratch_dir), F_OK) == 0;
    if (!publish_model(cx, &paths, has_data)) return false;
    if (flag_value(arguments, "quiet")) return true;

    print_comparison(cx, screen, job->result.report, "before", "after");
    print_findings(cx, screen, job->result.report);
    const char *written = has_data ? format(cx, "%s and %s", paths.out, paths.data) : paths.out;
    fprintf(screen, "Wrote %s in %.2f s.\n", printable(cx, written, ""),
            json_number_value(json_object_get(json_object_get(job->result.report, "seconds"), "total")));
    print_verdict(cx, screen, job->result.report);
    return true;
}

static ExitCode optimize(Ctx *cx, const Arguments *arguments) {
    optimize_model(cx, arguments);
    return EXIT_DONE;
}

const Command optimize_command = {
    .name = "optimize",
    .summary = "Make a model leaner, and check that it computes the same",
    .details =
        "IN is a model, an archive, or a folder that holds one model. OUT is replaced only on success, and may be\n"
        "IN. Weights that go to a second file go to OUT.data.\n\n"
        "Exit code: 0 done, 1 the result differed or was over its budget,\n"
        "2 bad usage or input, 3 the verdict is below --require, 4 no memory or disk space.\n\n"
        "Examples:\n"
        "  graphlathe optimize model.onnx lean.onnx\n"
        "  graphlathe optimize model.onnx lean.onnx --shapes batch=1 --samples real.npz --report report.json\n"
        "  graphlathe optimize model.onnx small.onnx --quantize int8 --samples calibration/ --max-error 0.05\n",
    .operands = OPERAND_NAMES("IN", "OUT"),
    .flags = FLAGS(JOB_FLAGS, {"weights", "FILE.npz", "Arrays that --edits refers to as $NAME"},
                   {"brief", NULL, "Leave the digests and the provenance out of the report, which saves time"},
                   {"quiet", NULL, "Print nothing but errors"}),
    .takes = ALL_OPTIONS,
    .run = optimize,
};
