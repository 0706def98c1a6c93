#include "tests/fuzz/targets.h"

#include <stdio.h>
#include <sys/stat.h>

#include "api/job/job.h"
#include "api/job/load.h"
#include "api/json/escape.h"
#include "api/options/options.h"
#include "core/base/file.h"
#include "core/formats/output.h"
#include "core/formats/protobuf/protobuf.h"
#include "core/formats/tensorflow/tensorflow.pb-c.h"
#include "core/formats/tensors.h"
#include "passes/engine/rules.h"

enum { MOST_PARTS = 5, JOB_SECONDS = 1, MOST_ELEMENTS_PRINTED = 16 };

typedef struct {
    const FuzzTarget *target;
    Str input;
    Str parts[MOST_PARTS];
    const char *folder;
} Trial;

struct FuzzTarget {
    const char *name;
    bool (*run)(Ctx *cx, const Trial *trial);
    /* Each part of an input is saved as the file of this name, or is the value of this --option. */
    const char *parts[MOST_PARTS];
};

static bool is_option(const char *part) { return starts_with(part, "--"); }

static const char *first_file(Ctx *cx, const Trial *trial) {
    return format(cx, "%s/%s", trial->folder, trial->target->parts[0]);
}

static bool read_model(Ctx *cx, const Trial *trial) {
    Model *model = model_load(cx, trial->folder, (ReadOptions){.uploaded = true}, NULL);
    return model && model_print(cx, model, (PrintOptions){MOST_ELEMENTS_PRINTED});
}

static bool read_text_protobuf(Ctx *cx, const Trial *trial) {
    const void *message = proto_parse_text(cx, &tf__graph__descriptor, trial->input);
    return message && !proto_unknown_field(cx, message);
}

/* Writing them again touches every element. */
static bool read_arrays(Ctx *cx, const Trial *trial) {
    NamedTensors arrays = {0};
    return npz_read(cx, first_file(cx, trial), &arrays) && npz_write(cx, format(cx, "%s/copy", trial->folder), arrays);
}

static json_t *options_of_parts(Ctx *cx, const Trial *trial) {
    json_t *given = json_kept(cx, json_object());
    for (int i = 0; i < MOST_PARTS && trial->parts[i].data; i++) {
        const char *name = trial->target->parts[i];
        if (is_option(name)) json_object_set_new(given, name + 2, json_of_bytes(trial->parts[i]));
    }
    return given;
}

static bool optimize_with(Ctx *cx, const Trial *trial, json_t *given) {
    JobRequest request = {.model = first_file(cx, trial),
                          .options = options_normalize(given, &cx->error),
                          .uploaded = true,
                          .threads = 1,
                          .time_limit = JOB_SECONDS};
    if (!request.options) return false;
    json_kept(cx, request.options);
    if (!(request.output_dir = folder_make_temporary(cx, NULL))) return false;
    JobResult result;
    run_job(&request, &result);
    json_decref(result.report);
    cx->error = result.error;
    return ok(cx);
}

/* The job does only what the options ask for, so that the time goes to them. */
static bool apply_options(Ctx *cx, const Trial *trial, const char *passes) {
    json_t *given = options_of_parts(cx, trial);
    json_object_set_new(given, "passes", json_string(passes));
    json_object_set_new(given, "verify", json_false());
    return optimize_with(cx, trial, given);
}

static bool apply_alone(Ctx *cx, const Trial *trial) { return apply_options(cx, trial, "none"); }

static bool apply_rules(Ctx *cx, const Trial *trial) {
    Rules rules = {0};
    Names names = {0};
    if (!rules_parse(cx, "rules", trial->parts[1], &rules) || !rules.count) return false;
    EACH(rule, rules) PUSH(cx, names, (*rule)->name);
    return apply_options(cx, trial, names_join(cx, names, ","));
}

static bool optimize(Ctx *cx, const Trial *trial) {
    json_t *given = json_loadb(trial->parts[1].data, trial->parts[1].size, JSON_ALLOW_NUL, NULL);
    return optimize_with(cx, trial, given ? json_kept(cx, given) : NULL);
}

/* The daemon stores options in their canonical form, and must get the same from reading that. */
static bool normalize_options(Ctx *cx, const Trial *trial) {
    json_t *given = json_loadb(trial->input.data, trial->input.size, JSON_ALLOW_NUL, NULL);
    json_t *once = given ? options_normalize(json_kept(cx, given), &cx->error) : NULL;
    if (!once) return false;
    json_t *twice = options_normalize(json_kept(cx, once), &(Error){0});
    return (twice && json_equal(once, json_kept(cx, twice))) || fail(cx, E_INTERNAL, "canonical options change again");
}

static const FuzzTarget targets[] = {
    {"onnx", read_model, {"model.onnx", "model.onnx.data"}},
    {"onnx-text", read_model, {"model.onnxtxt"}},
    {"text-protobuf", read_text_protobuf},
    {"tensorflow",
     read_model,
     {"saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"}},
    {"caffe", read_model, {"net.prototxt", "net.caffemodel"}},
    {"mxnet", read_model, {"net-symbol.json", "net-0000.params"}},
    {"nnvm", read_model, {"net.json", "net.params"}},
    {"kaldi", read_model, {"final.raw"}},
    {"mindir", read_model, {"net.mindir", "net_variables/data_0"}},
    {"npy", read_arrays, {"arrays"}},
    {"options", normalize_options},
    {"rules", apply_rules, {"model", "--rules"}},
    {"edits", apply_alone, {"model", "--edits"}},
    {"layouts", apply_alone, {"model", "--input_layouts", "--output_layouts", "--layout", "--kernel_layout"}},
    {"job", optimize, {"model", "options.json"}},
};

const FuzzTarget *fuzz_target_named(const char *name) {
    for (int i = 0; i < COUNT_OF(targets); i++)
        if (same(targets[i].name, name)) return &targets[i];
    return NULL;
}

static bool save_part(Ctx *cx, const Trial *trial, const char *name, Str contents) {
    const char *slash = strchr(name, '/');
    if (slash) mkdir(format(cx, "%s/%.*s", trial->folder, (int)(slash - name), name), 0700);
    Output *output = output_open(cx, format(cx, "%s/%s", trial->folder, name));
    if (output) output_write(output, contents.data, contents.size);
    return output && output_close(output);
}

static bool run_trial(Ctx *cx, void *argument) {
    Trial *trial = argument;
    const char *const *names = trial->target->parts;
    if (names[0] && !(trial->folder = folder_make_temporary(cx, NULL))) return false;
    Str rest = trial->input;
    for (int i = 0; i < MOST_PARTS && names[i] && rest.size; i++) {
        const char *end = memmem(rest.data, rest.size, PART_SEPARATOR, strlen(PART_SEPARATOR));
        trial->parts[i] = (Str){rest.data, end ? (size_t)(end - rest.data) : rest.size};
        size_t taken = trial->parts[i].size + (end ? strlen(PART_SEPARATOR) : 0);
        rest = (Str){rest.data + taken, rest.size - taken};
        if (!is_option(names[i]) && !save_part(cx, trial, names[i], trial->parts[i])) return false;
    }
    return trial->target->run(cx, trial);
}

bool fuzz_target_survives(const FuzzTarget *target, Str input) {
    Ctx cx = {0};
    ctx_guard(&cx, run_trial, &(Trial){target, input});
    ctx_close(&cx);
    if (cx.error.code != E_INTERNAL) return true;
    fprintf(stderr, "internal error: %s\n", cx.error.message);
    return false;
}
