#include <stdlib.h>
#include <unistd.h>

#include "api/job/load.h"
#include "api/json/escape.h"
#include "api/report/graph_json.h"
#include "api/report/report.h"
#include "server/cli/command.h"
#include "server/cli/module_tree.h"
#include "server/cli/report_text.h"
#include "server/cli/terminal.h"
#include "server/cli/workspace.h"

enum { MOST_ELEMENTS_PRINTED = 64 };

static void print_heading(Ctx *cx, const char *heading) { printf("\n%s\n", styled(cx, stdout, BOLD, heading)); }

static void print_values(Ctx *cx, const char *heading, const json_t *values, const json_t *layouts) {
    print_heading(cx, heading);
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *entry = json_array_get(values, i);
        const char *layout =
            json_string_value(json_object_get(layouts, json_string_value(json_object_get(entry, "name"))));
        printf("  %-30s %s%s%s\n", shown(cx, entry, "name"), shown(cx, entry, "type"), layout ? "  " : "",
               layout ? layout : "");
    }
}

static int64_t count_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static void print_overview(Ctx *cx, Model *model, const ReadResult *read) {
    const json_t *summary = json_kept(cx, model_summary(cx, model, read->format, read->bytes));
    json_t *opsets = json_object_get(summary, "opsets"), *operators = json_object_get(summary, "operators"), *number;
    const char *name;
    printf("%-12s %s, IR %d", "format", shown(cx, summary, "format"), (int)count_at(summary, "ir_version"));
    json_object_foreach(opsets, name, number) printf(", %s %lld", printable(cx, name, ""), json_integer_value(number));
    printf("\n%-12s %s\n", "size", scaled_text(cx, count_at(summary, "bytes"), "B"));
    printf("%-12s %s\n", "nodes", count_text(cx, count_at(summary, "nodes")));
    printf("%-12s %s\n", "parameters", count_text(cx, count_at(summary, "parameters")));
    printf("%-12s %s%s\n", "FLOPs", flops_text(cx, summary), flops_remark(summary));
    const json_t *layouts = json_kept(cx, layouts_json(cx, model));
    print_values(cx, "Inputs", json_object_get(summary, "inputs"), layouts);
    print_values(cx, "Outputs", json_object_get(summary, "outputs"), layouts);
    print_heading(cx, "Operators");
    json_object_foreach(operators, name, number)
        printf("  %-30s %7s\n", printable(cx, name, ""), count_text(cx, json_integer_value(number)));
    print_module_tree(cx, model);
}

static void print_text(Ctx *cx, Model *model, bool whole) {
    const char *text = model_print(cx, model, (PrintOptions){.most_elements = whole ? 0 : MOST_ELEMENTS_PRINTED});
    /* In a file the names must stay exact, so that the text reads back. */
    if (text) fputs(isatty(STDOUT_FILENO) ? printable(cx, text, "\n") : text, stdout);
}

static ExitCode inspect(Ctx *cx, const Arguments *arguments) {
    bool as_json = flag_value(arguments, "json"), whole = flag_value(arguments, "weights");
    bool as_text = whole || flag_value(arguments, "text");
    if (as_json && as_text) fail(cx, E_USAGE, "give --json or --text, not both");
    ReadResult read;
    ReadOptions options = {.signature = flag_value(arguments, "signature")};
    Model *model =
        ok(cx) && workspace_open(cx, NULL) ? model_load(cx, arguments->operands.at[0], options, &read) : NULL;
    if (!model) return EXIT_BAD_INPUT;
    if (as_json)
        graph_json_write(cx, model, &read, stdout);
    else if (as_text)
        print_text(cx, model, whole);
    else
        print_overview(cx, model, &read);
    EACH(sentence, cx->notes) fprintf(stderr, "Note: %s\n", printable(cx, *sentence, ""));
    return EXIT_DONE;
}

const Command inspect_command = {
    .name = "inspect",
    .summary = "Show a model's interface, operators, modules, parameters and FLOPs",
    .details = "MODEL is a model, an archive, or a folder that holds one model.\n",
    .operands = OPERAND_NAMES("MODEL"),
    .flags =
        FLAGS({"json", NULL, "Print the totals and the whole graph as JSON, without large weights"},
              {"text", NULL, "Print the graph in ONNX's text syntax, without large weights"},
              {"weights", NULL, "The same with every weight, so that the text reads back as a model"}, SIGNATURE_FLAG),
    .run = inspect,
};
