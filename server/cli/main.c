#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "api/json/json_memory.h"
#include "core/base/heap.h"
#include "server/cli/command.h"
#include "server/cli/terminal.h"
#include "server/worker/worker.h"

static const Command worker_command = {.name = "worker", .main = worker_main};

static const Command *const commands[] = {
    &optimize_command,    &verify_command, &inspect_command, &run_command,    &passes_command,
    &check_rules_command, &report_command, &serve_command,   &worker_command,
};

typedef struct {
    int argc;
    char **argv; /* from the command's name on */
    int exit_code;
} Invocation;

static void print_overview(FILE *to) {
    fputs("graphlathe makes neural-network graphs leaner, and shows that they still compute the same thing.\n\n"
          "Usage: graphlathe COMMAND [ARGUMENTS]\n\nCommands:\n",
          to);
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (commands[i]->summary) fprintf(to, "  %-12s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`graphlathe COMMAND --help` describes one, and `graphlathe --version` prints the version.\n\n"
          "Example:\n  graphlathe optimize model.onnx lean.onnx\n",
          to);
}

static const Command *find_command(Ctx *cx, const char *name) {
    Names known = {0};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        if (same(commands[i]->name, name)) return commands[i];
        if (commands[i]->summary) PUSH(cx, known, commands[i]->name);
    }
    fail(cx, E_USAGE, "there is no command '%s'%s", name, did_you_mean(cx, name, known));
    return NULL;
}

static bool dispatch(Ctx *cx, void *argument) {
    Invocation *call = argument;
    const Command *command = find_command(cx, call->argv[0]);
    if (!command) return false;
    if (command->main) {
        call->exit_code = command->main(call->argc, call->argv);
        return true;
    }
    /* Failing the write instead lets the command remove its scratch files. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    Arguments arguments = {0};
    if (!arguments_parse(cx, command, call->argv, &arguments)) return false;
    if (arguments.wants_help)
        print_command_help(cx, command);
    else
        call->exit_code = command->run(cx, &arguments);
    if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE) error_from_errno(&cx->error, "cannot print");
    return ok(cx);
}

static ExitCode exit_code_of(ErrorCode code) {
    if (code == E_DIFFERS) return EXIT_DIFFERS;
    if (code == E_UNCHECKED) return EXIT_UNSURE;
    return error_is_fatal(code) ? EXIT_MACHINE : EXIT_BAD_INPUT;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_BAD_INPUT;
    }
    if (same(argv[1], "--version")) return puts("graphlathe " GRAPHLATHE_VERSION) < 0;
    Invocation call = {argc - 1, argv + 1};
    char *asking_for_help[] = {argv[2], "--help", NULL};
    if (same(argv[1], "help") || same(argv[1], "--help") || same(argv[1], "-h")) {
        if (argc == 2) {
            print_overview(stdout);
            return EXIT_DONE;
        }
        call = (Invocation){2, asking_for_help};
    }
    /* Workers share a budget, which counts memory that they have not touched. */
    heap_keep_freed_memory(same(argv[1], worker_command.name) ? 8 << 20 : 32 << 20);
    Ctx cx = {0};
    JsonMark mark = json_mark();
    ctx_guard(&cx, dispatch, &call);
    ctx_close(&cx);
    if (json_whole_since(mark, &cx.error) && ok(&cx)) return call.exit_code;
    print_error(&cx.error);
    return exit_code_of(cx.error.code);
}
