#include "api/job/settings.h"

#include <stdlib.h>

#include "api/options/edits_json.h"
#include "api/options/options.h"
#include "core/base/file.h"
#include "core/formats/tensors.h"
#include "passes/convert/precision.h"
#include "passes/layout/layout.h"

#define DEFAULT_MAX_ERROR 0.1

static bool chosen(const json_t *options, const char *name, const char *choice) {
    const char *word = option_text(options, name);
    return word && same(word, choice);
}

/* `options_normalize` has checked the syntax. */
static GivenShape shape_of(Ctx *cx, const char *item) {
    const char *colon = strrchr(item, ':'), *equals = strrchr(item, '=');
    bool is_dimension = !colon || (equals && equals > colon);
    const char *sizes = (is_dimension ? equals : colon) + 1;
    VEC(int64_t) dims = {0};
    for (const char *at = sizes; *at; at += *at == 'x') {
        PUSH(cx, dims, *at == '?' ? -1 : strtoll(at, NULL, 10));
        at += strcspn(at, "x");
    }
    return (GivenShape){str_copy(cx, (Str){item, sizes - 1 - item}), is_dimension, {dims.at, dims.count}};
}

static GivenShapes option_shapes(Ctx *cx, const json_t *options, const char *name) {
    Names items = option_names(cx, options, name);
    GivenShapes shapes = {0};
    EACH(item, items) PUSH(cx, shapes, shape_of(cx, *item));
    return shapes;
}

static Preparation preparation_of(Ctx *cx, const json_t *options) {
    Names promises = option_names(cx, options, "assume");
    return (Preparation){
        .assumes = {names_have(promises, "names"), names_have(promises, "finite"), names_have(promises, "nonempty")},
        .overridable = chosen(options, "overridable", "keep")     ? OVERRIDABLE_KEEP
                       : chosen(options, "overridable", "freeze") ? OVERRIDABLE_FREEZE
                                                                  : OVERRIDABLE_BY_MODEL,
        .shapes = option_shapes(cx, options, "shapes"),
        .inputs = option_names(cx, options, "inputs"),
        .outputs = option_names(cx, options, "outputs"),
        .drop_outputs = option_names(cx, options, "drop_outputs"),
        .input_types = option_names(cx, options, "input_types"),
        .output_types = option_names(cx, options, "output_types"),
        .forbid = option_names(cx, options, "forbid"),
        .allow = option_names(cx, options, "allow"),
    };
}

static bool read_edits(Ctx *cx, const JobRequest *request, Preparation *preparation) {
    if (!edits_from_json(cx, option_json(request->options, "edits"), &preparation->edits)) return false;
    if (!request->weights) return true;
    if (!preparation->edits.count)
        return fail(cx, E_USAGE, "weights are for edits, and there are none; give `edits`, or leave the weights out");
    return npz_read(cx, request->weights, &preparation->weights) || error_prefix(&cx->error, "weights");
}

/* 0 if it is not given. A given 0, or one too large for an int, becomes INT32_MAX, which is refused later. */
static int option_version(const json_t *options, const char *name) {
    int64_t version = option_integer(options, name);
    return option_given(options, name) && (version == 0 || version > INT32_MAX) ? INT32_MAX : (int)version;
}

static QuantizeOptions quantization_of(const json_t *options) {
    static const char *const modes[] = {"", "int8", "int8-static", "int8-weights", "int4-weights"};
    QuantizeOptions q = {.is_symmetric = option_flag(options, "symmetric"),
                         .budget = {option_number(options, "max_error"), option_number(options, "min_agreement")}};
    for (QuantizeMode mode = QUANTIZE_INT8; mode <= QUANTIZE_INT4_WEIGHTS; mode++)
        if (chosen(options, "quantize", modes[mode])) q.mode = mode;
    if (q.mode && !option_given(options, "max_error")) q.budget.max_error = DEFAULT_MAX_ERROR;
    return q;
}

static Policy policy_of(Ctx *cx, const json_t *options) {
    return (Policy){
        .passes = option_names(cx, options, "passes"),
        .skip = option_names(cx, options, "skip"),
        .forbid = option_names(cx, options, "forbid"),
        .allow = option_names(cx, options, "allow"),
        .keep = option_names(cx, options, "keep"),
        .scope = option_names(cx, options, "scope"),
        .layout = option_names(cx, options, "layout"),
        .kernel_layout = option_names(cx, options, "kernel_layout"),
        .input_layouts = option_names(cx, options, "input_layouts"),
        .output_layouts = option_names(cx, options, "output_layouts"),
        .target = chosen(options, "target", "primitive")     ? TARGET_PRIMITIVE
                  : chosen(options, "target", "onnxruntime") ? TARGET_ONNXRUNTIME
                                                             : TARGET_PORTABLE,
        .precision = chosen(options, "precision", "fp16")   ? DT_FLOAT16
                     : chosen(options, "precision", "bf16") ? DT_BFLOAT16
                     : chosen(options, "precision", "fp32") ? DT_FLOAT
                                                            : DT_UNDEFINED,
        .keep_fp32 = option_names(cx, options, "keep_fp32"),
        .quantize = quantization_of(options),
        .opset = option_version(options, "opset"),
        .rules = option_text(options, "rules"),
        .functions = chosen(options, "functions", "keep")     ? FUNCTIONS_KEEP
                     : chosen(options, "functions", "inline") ? FUNCTIONS_INLINE
                                                              : FUNCTIONS_BY_COST,
        .fold_limit = option_integer(options, "fold_limit"),
        .gather_limit = option_integer(options, "gather_limit"),
        .strip = option_flag(options, "strip"),
    };
}

static WriteOptions writing_of(Ctx *cx, const JobRequest *request) {
    const char *named = json_string_value(option_json(request->options, "external_data"));
    return (WriteOptions){
        .ir_version = option_version(request->options, "ir_version"),
        .external_data = option_flag(request->options, "external_data"),
        .data_path = format(cx, "%s/" JOB_DATA_FILE, request->output_dir),
        .data_name = request->data_name ? request->data_name : named,
        .strip = option_flag(request->options, "strip"),
    };
}

static bool read_checks(Ctx *cx, const JobRequest *request, VerifyOptions *checks) {
    const json_t *options = request->options;
    *checks = (VerifyOptions){
        .names_trusted = request->kind == JOB_OPTIMIZE,
        .thorough = chosen(options, "verify", "thorough"),
        .seed = option_integer(options, "seed"),
        .rtol = option_number(options, "rtol"),
        .atol = option_number(options, "atol"),
        .test_shapes = option_shapes(cx, options, "test_shapes"),
    };
    for (int i = 0; i < request->sample_count; i++) {
        NamedTensors arrays = {0};
        if (!npz_read(cx, request->samples[i], &arrays)) return error_prefix(&cx->error, "samples");
        EACH(array, arrays) array->file = path_last_part(request->samples[i]);
        PUSH(cx, checks->samples, arrays);
    }
    return true;
}

/* Returns why the options for a lossy result do not go together, or NULL. */
static const char *budget_conflict(const JobRequest *request, const Settings *settings) {
    const Policy *policy = &settings->policy;
    QuantizeOptions q = policy->quantize;
    if (option_given(request->options, "max_error") && q.budget.max_error == 0)
        return "max_error must be above 0; for a result without loss, leave it and quantize out";
    if (option_given(request->options, "min_agreement") && !(q.budget.min_agreement > 0 && q.budget.min_agreement <= 1))
        return "min_agreement is a share above 0 and up to 1, such as 0.98";
    if (q.is_symmetric && q.mode != QUANTIZE_INT8_STATIC)
        return "symmetric is for quantize=int8-static; give that, or leave it out";
    if (!has_budget(settings)) return NULL;
    if (request->kind == JOB_OPTIMIZE && !q.mode && !narrows_floats(policy))
        return "max_error and min_agreement are budgets for quantize, or for precision=fp16 or bf16; give one, or "
               "leave them out";
    if (q.mode && narrows_floats(policy)) return "quantize works on float32; leave it or `precision` out";
    if (q.mode && wants_layouts(policy)) return "quantize does not go with a change of layout; leave one out";
    if (!settings->verifies) return "a budget cannot be checked with verify=off; leave that out";
    if (settings->required == STATUS_VERIFIED)
        return "a result within a budget is 'approximate', so leave require=verified out";
    return NULL;
}

static bool options_agree(Ctx *cx, const JobRequest *request, const Settings *settings) {
    for (const Option *option = option_table; request->kind == JOB_VERIFY && option->name; option++)
        if (!(option->use & ALSO_VERIFY) && option_given(request->options, option->name))
            return fail(cx, E_USAGE, "option '%s' is for optimising, and means nothing to a comparison; leave it out",
                        option->name);
    if (budget_conflict(request, settings)) return fail(cx, E_USAGE, "%s", budget_conflict(request, settings));
    if (settings->verifies) return true;
    if (request->kind == JOB_VERIFY)
        return fail(cx, E_USAGE, "verify=off leaves a comparison nothing to do; leave it out");
    if (settings->required == STATUS_VERIFIED)
        return fail(cx, E_USAGE, "require=verified cannot be met with verify=off; leave one out");
    if (request->sample_count && !narrows_floats(&settings->policy))
        note(cx, "The samples were not used, because verification is off.");
    return true;
}

bool settings_read(Ctx *cx, const JobRequest *request, Settings *settings) {
    const json_t *options = request->options;
    Preparation preparation = preparation_of(cx, options);
    if (!read_edits(cx, request, &preparation)) return false;
    *settings = (Settings){
        .reading = {request->uploaded, option_text(options, "signature"), .inputs = preparation.inputs,
                    .outputs = preparation.outputs, .shapes = preparation.shapes},
        .preparation = preparation,
        .edits_model = changes_meaning(&preparation),
        .policy = policy_of(cx, options),
        .writing = writing_of(cx, request),
        .verifies = !chosen(options, "verify", "off"),
        .required = chosen(options, "require", "verified") ? STATUS_VERIFIED : STATUS_PARTIAL,
    };
    if (!options_agree(cx, request, settings) || !read_checks(cx, request, &settings->checks)) return false;
    settings->preparation.opset = settings->policy.opset;
    settings->checks.precision = settings->policy.precision;
    settings->policy.trials = &settings->checks;
    return true;
}
