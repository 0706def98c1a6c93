#include "api/json/escape.h"
#include "core/base/file.h"
#include "server/cli/local_job.h"
#include "server/cli/terminal.h"

static void print_graph(Ctx *cx, FILE *to, const json_t *finding, const char *side) {
    const char *text = json_string_value(json_object_get(finding, side));
    if (text) fprintf(to, "\n%s:\n%s", side, printable(cx, text, "\n"));
}

static void print_finding(Ctx *cx, FILE *to, const json_t *finding) {
    const char *status = shown(cx, finding, "status");
    Style style = same(status, "holds") ? GREEN : same(status, "wrong") ? RED : YELLOW;
    int graphs = (int)json_integer_value(json_object_get(finding, "graphs"));
    fprintf(to, "%s %s: %s\n", styled(cx, to, style, format(cx, "%-8s", status)), shown(cx, finding, "name"),
            style == GREEN ? format(cx, "on %d graph%s", graphs, graphs == 1 ? "" : "s")
                           : shown(cx, finding, "message"));
    if (style == GREEN && json_object_get(finding, "message"))
        fprintf(to, "%9s%s\n", "", shown(cx, finding, "message"));
    print_graph(cx, to, finding, "before");
    print_graph(cx, to, finding, "after");
}

static ExitCode check_rules(Ctx *cx, const Arguments *arguments) {
    Str text;
    if (!file_map(cx, arguments->operands.at[0], &text)) return EXIT_BAD_INPUT;
    json_t *given = json_kept(cx, json_object()), *rules = json_stringn(text.size ? text.data : "", text.size);
    if (!rules || memchr(json_string_value(rules), 0, text.size))
        fail(cx, E_USAGE, "%s is not UTF-8 text; save it as that", arguments->operands.at[0]);
    json_object_set_new(given, "rules", rules);
    if (flag_value(arguments, "thorough")) json_object_set_new(given, "verify", json_string("thorough"));
    if (flag_value(arguments, "seed")) json_object_set_new(given, "seed", json_string(flag_value(arguments, "seed")));
    LocalJob *job = ok(cx) ? local_job_new(cx, arguments, JOB_CHECK_RULES, NULL) : NULL;
    json_t *options = job ? options_normalize(given, &cx->error) : NULL;
    if (!options) return EXIT_BAD_INPUT;
    job->request.options = json_kept(cx, options);
    if (!local_job_run(job)) return EXIT_BAD_INPUT;
    size_t i;
    const json_t *finding;
    json_array_foreach(json_object_get(job->result.report, "rules"), i, finding) {
        print_finding(cx, local_job_screen(job), finding);
    }
    const char *status = shown(cx, job->result.report, "status");
    return same(status, "holds") ? EXIT_DONE : same(status, "wrong") ? EXIT_DIFFERS : EXIT_UNSURE;
}

const Command check_rules_command = {
    .name = "check-rules",
    .summary = "Try rewrite rules on small graphs built from their patterns",
    .details =
        "Each rule meets graphs of several types, ranks, opsets and attributes, and each result is verified.\n"
        "A rule that is wrong is shown with the graph that proves it. If a rule's guards are never met, suggest\n"
        "shapes and constants in a `given` clause.\n\n"
        "Exit code: 0 every rule holds, 1 one is wrong, 2 bad usage or a syntax error, 3 one could not be tested,\n"
        "4 no memory or disk space.\n\n"
        "Example:\n"
        "  graphlathe check-rules my.rules\n",
    .operands = OPERAND_NAMES("FILE"),
    .flags = FLAGS({"report", "FILE", "Write the findings there, as JSON"},
                   {"thorough", NULL, "Try twenty times as many graphs"}, {"seed", "N", "Try other graphs"}),
    .run = check_rules,
};
