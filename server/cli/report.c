#include "api/json/escape.h"
#include "server/cli/command.h"
#include "server/cli/report_text.h"

static ExitCode show_report(Ctx *cx, const Arguments *arguments) {
    const char *path = arguments->operands.at[0];
    json_error_t problem;
    json_t *document = same(path, "-") ? json_loadf(stdin, 0, &problem) : json_load_file(path, 0, &problem);
    if (!document) {
        fail(cx, E_USAGE, "cannot read %s as JSON: %s", path, problem.text);
        return EXIT_BAD_INPUT;
    }
    const json_t *inner = json_object_get(json_kept(cx, document), "report"), *report = inner ? inner : document;
    if (!report_status(report)) {
        fail(cx, E_USAGE, "%s holds no report; give what --report wrote, or a job that has reached a verdict", path);
        return EXIT_BAD_INPUT;
    }
    print_comparison(cx, stdout, report, "before", "after");
    print_findings(cx, stdout, report);
    print_verdict(cx, stdout, report);
    return EXIT_DONE;
}

const Command report_command = {
    .name = "report",
    .summary = "Print a saved report, or a job of the service, as a table",
    .details = "FILE is JSON, or - for standard input.\n\n"
               "Example:\n"
               "  curl -s localhost:8080/jobs/ID | graphlathe report -\n",
    .operands = OPERAND_NAMES("FILE"),
    .run = show_report,
};
