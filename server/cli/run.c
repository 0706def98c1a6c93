#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/job/load.h"
#include "api/json/escape.h"
#include "core/base/parallel.h"
#include "core/formats/tensors.h"
#include "core/interp/interp.h"
#include "server/cli/command.h"
#include "server/cli/paths.h"
#include "server/cli/terminal.h"
#include "server/cli/workspace.h"

enum { ELEMENTS_SHOWN = 6 };

/* Those without a default come first, which is how ONNX's test data numbers them. */
static Values inputs_in_feed_order(Ctx *cx, const Graph *g) {
    Values inputs = {0};
    EACH(input, g->inputs)
        if (!(*input)->weight) PUSH(cx, inputs, *input);
    EACH(input, g->inputs)
        if ((*input)->weight) PUSH(cx, inputs, *input);
    return inputs;
}

static bool read_numbered_files(Ctx *cx, const char *folder, const Graph *g, NamedTensors *feed) {
    Values inputs = inputs_in_feed_order(cx, g);
    for (int i = 0; i < inputs.count; i++) {
        const char *path = format(cx, "%s/input_%d.pb", folder, i);
        if (inputs.at[i]->weight && access(path, F_OK) != 0) break;
        NamedTensor sample;
        if (!tensor_pb_read(cx, path, &inputs.at[i]->type, &sample)) return false;
        sample.name = inputs.at[i]->name;
        PUSH(cx, *feed, sample);
    }
    return true;
}

/* NumPy saves the floats that it lacks as raw bytes, which are read as unsigned integers. */
static void restore_dtype(Tensor *t, DType declared) {
    bool numpy_lacks = dtype_in(declared, ONLY(BFLOAT16) | FLOAT8S);
    if (numpy_lacks && dtype_in(t->dtype, UNSIGNED) && dtype_size(t->dtype) == dtype_size(declared))
        t->dtype = declared;
}

static bool read_arrays(Ctx *cx, const char *path, const Graph *g, NamedTensors *feed) {
    NamedTensors arrays = {0};
    if (!npz_read(cx, path, &arrays)) return false;
    Values inputs = inputs_in_feed_order(cx, g);
    EACH(array, arrays) {
        if (!*array->name && inputs.count) array->name = inputs.at[0]->name;
        const Value *input = values_find(g->inputs, array->name);
        if (input) restore_dtype(&array->tensor, input->type.dtype);
        bool is_expected_result = !input && values_find(graph_outputs(g), array->name);
        if (!is_expected_result) PUSH(cx, *feed, *array);
    }
    return true;
}

static bool save_numbered_files(Ctx *cx, const char *folder, const Graph *g, NamedTensors results) {
    Move *moves = NEW(cx, Move, results.count);
    for (int i = 0; i < results.count; i++) {
        moves[i] = (Move){format(cx, "%s/output_%d.pb", cx->scratch_dir, i), format(cx, "%s/output_%d.pb", folder, i)};
        if (!tensor_pb_write(cx, moves[i].from, &graph_outputs(g).at[i]->type, &results.at[i])) return false;
    }
    if (mkdir(folder, ACCESSPERMS) != 0 && errno != EEXIST)
        return error_from_errno(&cx->error, "cannot make %s", folder);
    return workspace_publish(cx, moves, results.count, false);
}

static bool save_arrays(Ctx *cx, const char *path, NamedTensors results) {
    Move move = {format(cx, "%s/outputs.npz", cx->scratch_dir), path};
    return npz_write(cx, move.from, results) && workspace_publish(cx, &move, 1, false);
}

static void print_result(Ctx *cx, const NamedTensor *result) {
    const Tensor *t = &result->tensor;
    Type type = type_of_tensor(t);
    printf("%s  %s", printable(cx, result->name, ""), type_text(cx, &type));
    bool numeric = t->kind == KIND_TENSOR && !dtype_in(t->dtype, COMPLEX | ONLY(STRING));
    for (int64_t i = 0; numeric && i < tensor_count(t) && i <= ELEMENTS_SHOWN; i++)
        printf(i == ELEMENTS_SHOWN ? "  ..." : "  %g", tensor_real(t, i));
    putchar('\n');
}

static bool run_once(Ctx *cx, const Model *model, NamedTensors feed, NamedTensors *results) {
    Values named = graph_outputs(model->graph);
    Tensor *inputs = NEW(cx, Tensor, model->graph->inputs.count), *outputs = NEW(cx, Tensor, named.count);
    Session *session = interp_bind(cx, model->graph, feed, inputs) ? interp_open(cx, model) : NULL;
    if (!session || !session_run(session, inputs, outputs)) return false;
    for (int i = 0; i < named.count; i++) PUSH(cx, *results, {named.at[i]->name, outputs[i]});
    return true;
}

static bool run_model(Ctx *cx, const Arguments *arguments) {
    const char *samples = flag_value(arguments, "samples"), *save = flag_value(arguments, "save");
    bool reads_folder = samples && path_is_folder(samples);
    bool saves_folder = save && (path_is_folder(save) || (reads_folder && !strstr(path_last_part(save), ".npz")));
    int threads;
    if (!flag_threads(cx, arguments, &threads) || (save && !saves_folder && !output_check(cx, save, "--save")))
        return false;
    if (threads) parallel_set_threads(threads);
    if (!workspace_open(cx, save)) return false;

    ReadResult read;
    Model *model = model_load(cx, arguments->operands.at[0],
                              (ReadOptions){.signature = flag_value(arguments, "signature")}, &read);
    if (!model) return false;
    bool overwrites = same_file(cx, save, samples) || same_file(cx, save, arguments->operands.at[0]);
    EACH(file, read.files) overwrites |= same_file(cx, save, file->path);
    if (overwrites && !saves_folder)
        return fail(cx, E_USAGE, "--save would replace the input %s; choose another", save);

    NamedTensors feed = {0}, results = {0};
    if (samples && !(reads_folder ? read_numbered_files : read_arrays)(cx, samples, model->graph, &feed)) return false;
    if (!run_once(cx, model, feed, &results)) return false;
    if (save)
        return saves_folder ? save_numbered_files(cx, save, model->graph, results) : save_arrays(cx, save, results);
    EACH(result, results) print_result(cx, result);
    return true;
}

static ExitCode run(Ctx *cx, const Arguments *arguments) {
    run_model(cx, arguments);
    return EXIT_DONE;
}

const Command run_command = {
    .name = "run",
    .summary = "Run a model on the reference interpreter",
    .details = "Examples:\n"
               "  graphlathe run model.onnx --samples inputs.npz --save outputs.npz\n"
               "  graphlathe run model.onnx --samples test_data_set_0 --save results\n",
    .operands = OPERAND_NAMES("MODEL"),
    .flags = FLAGS({"samples", "PATH", "The inputs: an .npz file of arrays named like them, or a folder of input_N.pb"},
                   {"save", "PATH",
                    "Where the outputs go: an .npz file, or a folder for output_N.pb. Without it, their first "
                    "elements are printed"},
                   SIGNATURE_FLAG, THREADS_FLAG),
    .run = run,
};
