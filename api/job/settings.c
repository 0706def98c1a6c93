#include "api/job/settings.h"

#include <stdlib.h>

#include "api/options/edits_json.h"
#include "api/options/options.h"
#include "core/formats/tensors.h"
#include "passes/convert/precision.h"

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
        PUSH(cx, checks->samples, arrays);
    }
    return true;
}

static bool options_agree(Ctx *cx, const JobRequest *request, const Settings *settings) {
    for (const Option *option = option_table; request->kind == JOB_VERIFY && option->name; option++)
        if (!(option->use & ALSO_VERIFY) && option_given(request->options, option->name))
            return fail(cx, E_USAGE, "option '%s' is for optimising, and means nothing to a comparison; leave it out",
                        option->name);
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
