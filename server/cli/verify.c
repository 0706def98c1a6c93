#include "server/cli/local_job.h"
#include "server/cli/report_text.h"

static ExitCode verify(Ctx *cx, const Arguments *arguments) {
    LocalJob *job = local_job_new(cx, arguments, JOB_VERIFY, NULL);
    if (!job || !local_job_run(job)) return EXIT_BAD_INPUT;
    const json_t *report = job->result.report;
    if (!flag_value(arguments, "quiet")) {
        FILE *screen = local_job_screen(job);
        print_comparison(cx, screen, report, "A", "B");
        print_findings(cx, screen, report);
        print_verdict(cx, screen, report);
    }
    const char *status = report_status(report);
    if (same(status, "verified") || same(status, "approximate")) return EXIT_DONE;
    return same(status, "mismatch") ? EXIT_DIFFERS : EXIT_UNSURE;
}

const Command verify_command = {
    .name = "verify",
    .summary = "Test whether two models compute the same thing",
    .details = "A is the original, and B any other model, such as another optimiser's result. With --max-error\n"
               "or --min-agreement, B may be lossy: it is held to that budget on --samples, and its worst layers are "
               "named.\n\n"
               "Exit code: 0 they agree, 1 they differ, 2 bad usage or input, 3 it could not tell, or only in part,\n"
               "4 no memory or disk space.\n\n"
               "Examples:\n"
               "  graphlathe verify model.onnx slim.onnx --counterexample inputs.npz\n"
               "  graphlathe verify model.onnx int8.onnx --samples calibration/ --max-error 0.1\n",
    .operands = OPERAND_NAMES("A", "B"),
    .flags = FLAGS(JOB_FLAGS, {"quiet", NULL, "Print nothing but errors"}),
    .takes = VERIFY_OPTIONS,
    .run = verify,
};
