/* operator-probe schemas
 * operator-probe shapes|hostile ROUNDS FOLDER...     each folder is a case in the layout of ONNX's test data */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/job/load.h"
#include "core/base/parallel.h"
#include "core/formats/tensors.h"
#include "core/interp/interp.h"
#include "tests/conformance/probe/probe.h"

typedef struct {
    const char *folder;
    int rounds;
    bool hostile;
} Case;

const char *current_attempt = "";

static bool read_inputs(Ctx *cx, const char *folder, const Graph *g, Tensor values[], Bindings *bindings) {
    int number = 0;
    EACH(input, g->inputs) {
        const Value *v = *input;
        NamedTensor sample;
        if (v->weight) continue;
        if (!tensor_pb_read(cx, format(cx, "%s/test_data_set_0/input_%d.pb", folder, number++), &v->type, &sample))
            return false;
        values[v->id] = sample.tensor;
        for (int axis = 0; axis < v->type.rank && sample.tensor.kind == KIND_TENSOR; axis++)
            if (!dim_is_number(v->type.dims[axis]))
                PUSH(cx, *bindings, (Binding){v->type.dims[axis], sample.tensor.dims[axis]});
    }
    return true;
}

static bool probe_node(Ctx *cx, const Case *c, const Node *n, Tensor values[], Bindings bindings) {
    Tensor *in = NEW(cx, Tensor, n->in_count), *out = NEW(cx, Tensor, n->out_count);
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i]) in[i] = n->in[i]->weight ? *n->in[i]->weight : values[n->in[i]->id];
    if (!interp_run_node(cx, n, in, out)) return false;
    for (int i = 0; i < n->out_count; i++) {
        values[n->out[i]->id] = out[i];
        if (node_has_output(n, i) && !type_is_true_of(cx, &n->out[i]->type, &out[i], bindings)) return false;
    }
    if (!n->op || node_has_flag(n, OP_CONTROL)) return true;
    Random random = {hash_mix(fingerprint(basename(c->folder), strlen(basename(c->folder))), n->id)};
    for (int round = 0; round < c->rounds; round++)
        if (!(c->hostile ? survives_spoiling : shape_rule_is_sound)(cx, &random, &(Run){n, in, out})) return false;
    return true;
}

/* Stops at a node that cannot run alone. */
static bool probe_case(Ctx *cx, void *argument) {
    const Case *c = argument;
    Model *model = model_load(cx, format(cx, "%s/model.onnx", c->folder), (ReadOptions){0}, NULL);
    if (!model) return false;
    Tensor *values = NEW(cx, Tensor, model->value_count);
    Bindings bindings = {0};
    if (!read_inputs(cx, c->folder, model->graph, values, &bindings)) return false;
    EACH_NODE(n, model->graph) {
        if ((!n->op && !n->function) || node_captures(cx, n).count) break;
        if (!probe_node(cx, c, n, values, bindings)) return error_prefix(&cx->error, "%s", n->op_type);
    }
    return true;
}

static void report_attempt(int signal_number) {
    const char *parts[] = {signal_number == SIGALRM ? "hang in " : "crash in ", current_attempt, "\n"};
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0) break; /* NOLINT(bugprone-signal-handler) */
    _exit(1);
}

/* In a process of its own, so that one crash hides no other. */
static bool passes(Case c) {
    if (fork() == 0) {
        Ctx cx = {0};
        signal(SIGABRT, report_attempt);
        signal(SIGALRM, report_attempt);
        bool passed = ctx_guard(&cx, probe_case, &c);
        if (!passed) fprintf(stderr, "%s\n", cx.error.message);
        _exit(!passed);
    }
    int status = 1;
    wait(&status);
    if (status != 0) fprintf(stderr, "FAILED %s\n", c.folder);
    return status == 0;
}

int main(int argc, char **argv) {
    if (argc == 2 && same(argv[1], "schemas")) {
        print_schemas();
        return 0;
    }
    if (argc < 4) return 2;
    parallel_set_threads(1);
    bool all_passed = true;
    for (int i = 3; i < argc; i++)
        all_passed &= passes((Case){argv[i], (int)strtol(argv[2], NULL, 10), same(argv[1], "hostile")});
    return !all_passed;
}
