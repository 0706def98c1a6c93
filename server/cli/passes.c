#include "api/job/job.h"
#include "api/json/escape.h"
#include "server/cli/command.h"
#include "server/cli/terminal.h"

static void print_pass(Ctx *cx, const json_t *pass) {
    printf("%s %s\n", styled(cx, stdout, BOLD, format(cx, "%-34s", shown(cx, pass, "name"))),
           shown(cx, pass, "summary"));
    const json_t *rules = json_object_get(pass, "rules");
    for (size_t i = 0; i < json_array_size(rules); i++)
        printf("  %-32s %s\n", shown(cx, json_array_get(rules, i), "name"),
               shown(cx, json_array_get(rules, i), "summary"));
}

static ExitCode list_passes(Ctx *cx, const Arguments *arguments) {
    json_t *catalogue = json_kept(cx, passes_catalogue());
    const json_t *passes = json_object_get(catalogue, "passes");
    if (flag_value(arguments, "json"))
        print_json(stdout, catalogue, true);
    else
        for (size_t i = 0; i < json_array_size(passes); i++) print_pass(cx, json_array_get(passes, i));
    return EXIT_DONE;
}

const Command passes_command = {
    .name = "passes",
    .summary = "List the passes and their rules",
    .details = "--passes and --skip of `graphlathe optimize` take the name of either.\n",
    .flags = FLAGS({"json", NULL, "Print JSON, with the text of each rule"}),
    .run = list_passes,
};
