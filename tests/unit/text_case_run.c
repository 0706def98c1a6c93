#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "api/job/job.h"
#include "api/job/load.h"
#include "api/options/options.h"
#include "core/base/file.h"
#include "core/base/random.h"
#include "core/infer/infer.h"
#include "tests/unit/text_case.h"

enum { MOST_ELEMENTS_SHOWN = 16 };

typedef struct {
    Ctx *cx;
    const TextCase *c;
    const char *folder;
    bool verifies;
    json_t *report;
    Model *result;
} Trial;

static Names words_of(Ctx *cx, const char *text) {
    Names words = {0};
    char *state = NULL;
    for (char *word = strtok_r(str_copy(cx, str_of(text ? text : "")), " ", &state); word;
         word = strtok_r(NULL, " ", &state))
        PUSH(cx, words, word);
    return words;
}

static bool make_weight(Ctx *cx, Graph *g, const char *name, Random *random) {
    bool positive = *name == '+';
    Value *input = NULL;
    EACH(each, g->inputs)
        if (same((*each)->name, name + positive)) input = *each;
    if (!input) return fail(cx, E_USAGE, "there is no input '%s' to make a weight of", name);
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < input->declared->rank; axis++) dims[axis] = input->declared->dims[axis].size;
    Tensor t;
    if (!tensor_alloc(cx, &t, input->declared->dtype, (Ints){dims, input->declared->rank})) return false;
    double spread = dtype_is_float(t.dtype) ? 1 : 8;
    for (int64_t i = 0; i < tensor_count(&t); i++)
        tensor_set_real(&t, i,
                        (0.5 + random_uniform(random)) * (positive || random_below(random, 2) ? spread : -spread));
    graph_set_default(cx, input, &t);
    graph_remove_input(g, input);
    tensor_release(&t);
    return true;
}

static bool save_model(Ctx *cx, const TextCase *c, const char *path) {
    Model *model = model_parse_at_opset(cx, str_of(c->model), c->opset);
    Names weights = words_of(cx, c->weights);
    Random random = {1};
    EACH(name, weights)
        if (model) make_weight(cx, model->graph, *name, &random);
    return ok(cx) && model_validate(cx, model) && infer_model(cx, model) &&
           model_write(cx, model, path, (WriteOptions){0}, NULL);
}

static void release_json(void *json) { json_decref(json); }

/* The report, or NULL with the job's error. Edits and cuts are not repeated in a second run. */
static json_t *optimize(const Trial *trial, const char *model, const char *folder, bool again) {
    Ctx *cx = trial->cx;
    json_t *given = json_object();
    ctx_defer(cx, release_json, given);
    EACH(option, trial->c->options)
        if (!again || !names_have(words_of(cx, "edits inputs outputs shapes scope"), option->key))
            json_object_set_new(given, option->key, json_string(option->value));
    if (again || !trial->verifies) json_object_set_new(given, "verify", json_string("off"));
    JobRequest request = {JOB_OPTIMIZE,         model,        .options = options_normalize(given, &cx->error),
                          .output_dir = folder, .threads = 1, .skips_digests = true};
    if (!request.options) return NULL;
    ctx_defer(cx, release_json, request.options);
    JobResult result = {0};
    bool done = run_job(&request, &result);
    ctx_defer(cx, release_json, result.report);
    cx->error = result.error;
    return done ? result.report : NULL;
}

static const char *dump(Ctx *cx, const json_t *json) {
    char *text = json_dumps(json, JSON_ENCODE_ANY | JSON_SORT_KEYS);
    ctx_defer(cx, free, text);
    return text ? text : "";
}

static Names rules_that_fired(Ctx *cx, const json_t *report) {
    Names names = {0};
    size_t i;
    const json_t *entry;
    json_array_foreach(json_object_get(report, "passes"), i, entry) {
        if (json_integer_value(json_object_get(entry, "rewrites")))
            PUSH(cx, names, json_string_value(json_object_get(entry, "name")));
    }
    return names;
}

static Names notes_of(const Trial *trial) {
    Names notes = {0};
    size_t i;
    const json_t *entry;
    json_array_foreach(json_object_get(trial->report, "notes"), i, entry) {
        PUSH(trial->cx, notes, json_string_value(entry));
    }
    return notes;
}

static const char *notes_text(const Trial *trial) { return names_join(trial->cx, notes_of(trial), "\n"); }

bool text_case_try(Ctx *cx, const TextCase *c, const char *folder, Effects *effects) {
    Trial trial = {cx, c, folder_make_temporary(cx, folder)};
    if (!trial.folder) return false;
    const char *path = format(cx, "%s/before.onnx", trial.folder);
    if (!save_model(cx, c, path) || !(trial.report = optimize(&trial, path, trial.folder, false))) return false;
    *effects = (Effects){rules_that_fired(cx, trial.report), notes_of(&trial)};
    return true;
}

static bool check_verdict(const Trial *trial) {
    const TextCase *c = trial->c;
    const json_t *verification = json_object_get(trial->report, "verification");
    const json_t *undone = json_object_get(verification, "rolled_back");
    const char *status = json_string_value(json_object_get(verification, "status"));
    if (c->undone ? !strstr(dump(trial->cx, undone), c->undone) : json_array_size(undone) > 0)
        return fail(trial->cx, E_DIFFERS, "rolled back: %s", dump(trial->cx, undone));
    return same(status, c->status ? c->status : "verified") ||
           fail(trial->cx, E_UNCHECKED, "%s", dump(trial->cx, verification));
}

static bool check_operators(const Trial *trial) {
    Ctx *cx = trial->cx;
    const json_t *found = json_object_get(json_object_get(trial->report, "after"), "operators");
    Names wanted = words_of(cx, trial->c->operators);
    bool equal = (size_t)wanted.count == json_object_size(found);
    EACH(word, wanted) {
        const char *sign = strchr(*word, '='), *name = sign ? str_copy(cx, (Str){*word, sign - *word}) : *word;
        equal &= json_integer_value(json_object_get(found, name)) == (sign ? strtol(sign + 1, NULL, 10) : 1);
    }
    return equal || fail(cx, E_DIFFERS, "expected %s, but found %s", trial->c->operators, dump(cx, found));
}

static bool check_structure(const Trial *trial) {
    Ctx *cx = trial->cx;
    Model *expected = model_parse_at_opset(cx, str_of(trial->c->expected), opset_version(trial->result->opsets, ""));
    if (!expected || !model_validate(cx, expected) || !infer_model(cx, expected))
        return error_prefix(&cx->error, "the expected graph");
    return graphs_match(cx, trial->result->graph, expected->graph);
}

static bool check_second_run(const Trial *trial, const char *result_path) {
    Ctx *cx = trial->cx;
    const char *folder = format(cx, "%s/again", trial->folder);
    mkdir(folder, 0700);
    const json_t *report = optimize(trial, result_path, folder, true);
    if (!report) return error_prefix(&cx->error, "the second run");
    Names fired = rules_that_fired(cx, report);
    return !fired.count || fail(cx, E_DIFFERS, "a second run changes more: %s", names_join(cx, fired, ", "));
}

static bool check_result(Trial *trial) {
    Ctx *cx = trial->cx;
    const TextCase *c = trial->c;
    const char *path = format(cx, "%s/%s", trial->folder, JOB_MODEL_FILE);
    if (!(trial->result = model_load(cx, path, (ReadOptions){0}, NULL))) return false;
    if (c->refusal) return fail(cx, E_DIFFERS, "it was not refused");
    EACH(words, c->notes)
        if (!strstr(notes_text(trial), *words)) return fail(cx, E_DIFFERS, "no note says '%s'", *words);
    Names fired = rules_that_fired(cx, trial->report);
    if (c->miss && fired.count) return fail(cx, E_DIFFERS, "it was changed by %s", names_join(cx, fired, ", "));
    if (c->miss) return (!c->status || check_verdict(trial)) && check_near_miss(cx, c, trial->folder);
    return check_verdict(trial) && (!c->operators || check_operators(trial)) &&
           (!c->expected || check_structure(trial)) &&
           (c->once || c->undone || property_get(c->options, "scope") || check_second_run(trial, path));
}

bool text_case_run(Ctx *cx, const TextCase *c, const char *folder) {
    const char *path = format(cx, "%s/before.onnx", folder);
    if (!save_model(cx, c, path)) return false;
    Trial trial = {cx, c, folder, .verifies = !c->miss || c->status};
    trial.report = optimize(&trial, path, folder, false);
    if (!trial.report) return c->refusal && strstr(cx->error.message, c->refusal) && forgive(cx);
    if (check_result(&trial)) return true;
    Error error = cx->error;
    error_clear(&cx->error);
    PrintOptions brief = {MOST_ELEMENTS_SHOWN, .no_header = true, .no_value_info = true};
    const char *shown = trial.result ? model_print(cx, trial.result, brief) : NULL;
    return fail(cx, error.code, "%s\n%s\n%s", error.message, notes_text(&trial), shown ? shown : "");
}
