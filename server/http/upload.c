#include "server/http/upload.h"

#include <fnmatch.h>
#include <strings.h>

#include "api/options/options.h"
#include "core/base/limits.h"
#include "server/base/disk.h"
#include "server/base/json.h"

enum { LONGEST_MISTAKEN_PATH = 200 };

Names model_roles(JobKind kind) {
    static const char *one[] = {"model"}, *two[] = {"a", "b"};
    return kind == JOB_VERIFY ? (Names){two, 2} : (Names){one, kind == JOB_OPTIMIZE};
}

/* A list may come in pieces, as in ?skip=a&skip=b. */
bool upload_add_option(Upload *upload, const char *name, json_t *value) {
    Ctx *cx = &upload->request->cx;
    const json_t *earlier = json_object_get(upload->options, name);
    if (earlier && !(json_is_string(earlier) && json_is_string(value)))
        return fail(cx, E_USAGE, "the option '%.100s' is given twice; keep one", name);
    json_t *joined = earlier ? json_sprintf("%s%s%s", json_string_value(earlier), same(name, "rules") ? "\n" : ",",
                                            json_string_value(value))
                             : json_incref(value);
    return json_object_set_new(upload->options, name, joined) == 0 ||
           fail(cx, E_USAGE, "an option's name is not UTF-8");
}

bool upload_add_options(Upload *upload, json_t *options) {
    const char *name;
    json_t *value;
    json_object_foreach(options, name, value) {
        if (!upload_add_option(upload, name, value)) return false;
    }
    return true;
}

/* Parsed, each value takes some 70 times the room of "{},". */
static bool has_too_many_values(Str text) {
    size_t values = 0;
    bool quoted = false;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (quoted && c == '\\') i++;
        if (c == '"') quoted = !quoted;
        values += !quoted && (c == ',' || c == '{' || c == '[');
    }
    return values > MAX_JSON_VALUES;
}

json_t *parse_json_object(Ctx *cx, Str text, const char *what) {
    text = str_without_bom(text);
    if (has_too_many_values(text)) {
        fail(cx, E_LIMIT, "%s has more than %d values; send tensors as a 'weights' part", what, MAX_JSON_VALUES);
        return NULL;
    }
    json_error_t error;
    json_t *value = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (value) json_kept(cx, value);
    if (!value)
        fail(cx, E_USAGE, "%s is not valid JSON: %s, at line %d, column %d", what, error.text, error.line,
             error.column);
    else if (!json_is_object(value))
        fail(cx, E_USAGE, "%s must be a JSON object", what);
    return ok(cx) ? value : NULL;
}

static bool end_text_part(Upload *upload) {
    Ctx *cx = &upload->request->cx;
    const char *name = upload->part.name;
    Str text = str_without_bom((Str){text_string(&upload->part.text), upload->part.text.size});
    if (!text.size && *upload->part.file_name && !same(name, "rules"))
        return fail(cx, E_USAGE, "the file sent as '%s' is empty; if nothing is meant, leave the part out", name);
    if (!text.size) return true; /* a form's field that was left blank */
    if (same(name, "job") && upload->kind == JOB_OPTIMIZE) {
        if (upload->earlier_job) return fail(cx, E_USAGE, "'job' is given twice; keep one");
        upload->earlier_job = str_copy(cx, text);
        return true;
    }
    if (same(name, "options")) {
        json_t *options = parse_json_object(cx, text, "the 'options' part");
        return options && upload_add_options(upload, options);
    }
    json_t *value = json_stringn(text.data, text.size);
    if (!value || memchr(text.data, '\0', text.size)) {
        json_decref(value);
        return fail(cx, E_USAGE, "'%.100s' is not UTF-8 text; save it as UTF-8", name);
    }
    return upload_add_option(upload, name, json_kept(cx, value));
}

static bool end_part(Upload *upload) {
    bool was_open = upload->part.open;
    upload->part.open = false;
    return !was_open || (upload->part.is_file ? spool_end(upload->spool) : end_text_part(upload));
}

static bool refuse_file_part(Upload *upload, const char *name) {
    Ctx *cx = &upload->request->cx;
    if (upload->kind == JOB_CHECK_RULES)
        return fail(cx, E_USAGE, "unknown part '%.100s'; send the rules as -F rules=@FILE", name);
    return fail(cx, E_USAGE, "unknown file part '%.100s'; send %s, and if you need them options, samples%s", name,
                upload->kind == JOB_VERIFY ? "the two models as -F a=@FILE -F b=@FILE" : "the model as -F model=@FILE",
                upload->kind == JOB_VERIFY ? "" : ", rules, edits and weights");
}

static bool begin_file_part(Upload *upload, const char *role, const char *file_name) {
    Ctx *cx = &upload->request->cx;
    if (same(role, "weights") && files_with_role(cx, upload->spool->files, role).count)
        return fail(cx, E_USAGE, "send one 'weights' part, with all the arrays in it");
    /* Samples from different folders often share a name, and nothing refers to them by it. */
    if (same(role, "samples") && upload->sample_count++)
        file_name = format(cx, "%d/%s", upload->sample_count, file_name);
    return spool_begin(upload->spool, role, file_name);
}

static bool open_part(Upload *upload) {
    const char *name = upload->part.name, *file_name = upload->part.file_name;
    bool is_file = names_have(model_roles(upload->kind), name) ||
                   (upload->kind != JOB_CHECK_RULES && same(name, "samples")) ||
                   (upload->kind == JOB_OPTIMIZE && same(name, "weights"));
    upload->part.open = true;
    upload->part.is_file = is_file;
    if (is_file) return begin_file_part(upload, name, *file_name ? file_name : name);
    bool may_be_file = same(name, "options") || same(name, "rules") || same(name, "edits");
    return !*file_name || may_be_file || refuse_file_part(upload, name);
}

/* A part with no file name is opened by its first bytes: a browser sends an empty one if no file was chosen. */
static bool begin_part(void *argument, const char *name, const char *file_name) {
    Upload *upload = argument;
    if (!end_part(upload)) return false;
    upload->part = (__typeof__(upload->part)){.name = name, .file_name = file_name};
    return !*file_name || open_part(upload);
}

static bool continue_part(void *argument, Str bytes) {
    Upload *upload = argument;
    Ctx *cx = &upload->request->cx;
    if (!upload->part.open && !open_part(upload)) return false;
    if (upload->part.is_file) return spool_write(upload->spool, bytes);
    if ((upload->text_bytes += bytes.size) > MAX_OPTION_BYTES)
        return fail(cx, E_LIMIT, "'%.100s' takes the options past %d MiB; a model goes in a part named %s",
                    upload->part.name, MAX_OPTION_BYTES >> 20, upload->kind == JOB_VERIFY ? "'a' or 'b'" : "'model'");
    text_append(cx, &upload->part.text, bytes);
    return true;
}

static bool begin_body(Upload *upload) {
    Ctx *cx = &upload->request->cx;
    if (upload->form == JSON_BODY) return spool_begin(upload->spool, "body", "body.json");
    if (upload->form == RAW_BODY && upload->kind == JOB_VERIFY)
        return refuse(upload->request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "wrong-media-type",
                      "send the two models as parts of a form: curl -F a=@FILE -F b=@FILE");
    if (upload->form == RAW_BODY)
        return begin_part(upload, upload->kind == JOB_OPTIMIZE ? "model" : "rules", "") && open_part(upload);
    const char *type = request_header(upload->request, MHD_HTTP_HEADER_CONTENT_TYPE);
    return (upload->parser = multipart_begin(cx, type, (PartReader){begin_part, continue_part, upload})) != NULL;
}

static BodyForm form_of(const Request *request) {
    const char *type = request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE);
    size_t length = type ? strcspn(type, "; ") : 0;
    const char *names[] = {[MULTIPART_BODY] = "multipart/form-data", [JSON_BODY] = "application/json"};
    for (BodyForm form = MULTIPART_BODY; form <= JSON_BODY; form++)
        if (length == strlen(names[form]) && strncasecmp(type, names[form], length) == 0) return form;
    return RAW_BODY;
}

static bool check_size(Upload *upload, int64_t size) {
    Ctx *cx = &upload->request->cx;
    const Service *service = upload->request->service;
    if (upload->form == JSON_BODY && size > MAX_JSON_BODY_BYTES)
        return fail(cx, E_LIMIT, "a JSON body may have at most %d MiB; send the model as a file: curl -F model=@FILE",
                    MAX_JSON_BODY_BYTES >> 20);
    return size <= service->settings->max_upload || fail_as_too_large(cx, service);
}

static json_t *normal_options(Upload *upload) {
    Ctx *cx = &upload->request->cx;
    json_t *options = options_normalize(upload->options, &cx->error);
    if (!options) return NULL;
    const char *data_name = json_string_at(json_kept(cx, options), "external_data");
    /* Some file systems, where the tar may be unpacked, ignore case. */
    if (data_name && strcasecmp(data_name, JOB_MODEL_FILE) == 0)
        fail(cx, E_USAGE, "the result's tar calls the graph " JOB_MODEL_FILE "; give 'external_data' another name");
    return ok(cx) ? options : NULL;
}

Upload *upload_begin(Request *request, JobKind kind, int64_t repeated) {
    Ctx *cx = &request->cx;
    const Service *service = request->service;
    int64_t length = request_length(request);
    Reservation *room = reservation_new(cx, service, request->tenant);
    room->repeated = repeated;
    restore_scratch(service);
    Upload *upload = NEW(cx, Upload, 1);
    *upload = (Upload){.request = request,
                       .kind = kind,
                       .form = form_of(request),
                       .options = json_kept(cx, json_object()),
                       .spool = spool_new(cx, room, length > 0 ? length : service->settings->max_upload)};
    EACH(pair, request->query)
        upload_add_option(upload, pair->name, json_kept(cx, json_string(pair->value ? pair->value : "true")));
    bool accepted = ok(cx) && normal_options(upload) && check_size(upload, length) &&
                    require_room(cx, service->scratch, length) && reserve(cx, room, length, false) &&
                    begin_body(upload);
    if (!accepted) reservation_end(room);
    return accepted ? upload : NULL;
}

bool upload_take(Upload *upload, Str bytes) {
    if (!check_size(upload, upload->request->received)) return false;
    if (upload->form == JSON_BODY) return spool_write(upload->spool, bytes);
    return upload->form == RAW_BODY ? continue_part(upload, bytes) : multipart_take(upload->parser, bytes);
}

static bool end_body(Upload *upload) {
    if (upload->form == JSON_BODY) {
        if (!spool_end(upload->spool)) return false;
        const char *path = upload->spool->files.at[0].path;
        upload->spool =
            spool_new(&upload->request->cx, upload->spool->room, upload->request->service->settings->max_upload);
        return read_json_body(upload, path);
    }
    return (!upload->parser || multipart_end(upload->parser)) && end_part(upload) &&
           (!upload->earlier_job || upload_add_earlier(upload, "model", upload->earlier_job));
}

/* Without the @, curl sends the name in place of the file. */
static bool is_only_a_name(Ctx *cx, const JobFile *file) {
    Str text;
    if (!file->path || file->size > LONGEST_MISTAKEN_PATH || !file_read(cx, file->path, SMALL_FILE_BYTES, &text))
        return false;
    const char *dot = strrchr(text.data, '.');
    return dot && strcasecmp(dot, ".onnx") == 0 && strlen(text.data) == text.size && !strchr(text.data, '\n');
}

static bool check_model(Ctx *cx, JobFiles inputs, const char *role) {
    JobFiles files = files_with_role(cx, inputs, role);
    if (!files.count) return fail(cx, E_USAGE, "the request has no '%s' part; send one with -F %s=@FILE", role, role);
    if (files.count > 1) return true;
    if (!files.at[0].size) return fail(cx, E_BAD_MODEL, "the model is empty; send its bytes, as in -F %s=@FILE", role);
    if (is_only_a_name(cx, files.at))
        return fail(cx, E_BAD_MODEL, "the model is only a file's name; with curl, put @ before it: -F %s=@FILE", role);
    return ok(cx);
}

/* By name alone, since only a worker reads models. */
static const JobFile *likeliest_graph(JobFiles files) {
    static const char *const globs[] = {"saved_model.pb*", "*.onnx", "*.onnxtxt",    "*.prototxt", "*.mindir",
                                        "*.mdl",           "*.raw",  "*symbol.json", "*.pb",       "*.pbtxt"};
    for (int i = 0; i < COUNT_OF(globs); i++)
        EACH(file, files)
            if (fnmatch(globs[i], path_last_part(file->name), FNM_CASEFOLD | FNM_PERIOD) == 0) return file;
    return files.at;
}

bool upload_finish(Upload *upload, Job *job) {
    Ctx *cx = &upload->request->cx;
    if (!end_body(upload) || !(job->options = normal_options(upload))) return false;
    if (json_dumpb(job->options, NULL, 0, JSON_COMPACT) > 2 * (size_t)MAX_OPTION_BYTES)
        return fail(cx, E_LIMIT, "the options have more than %d MiB", MAX_OPTION_BYTES >> 20);
    job->kind = upload->kind;
    /* Labels do not change the result, so jobs that differ only in them share one. */
    json_t *labels = json_object_get(job->options, "labels");
    job->labels = json_kept(cx, labels ? json_incref(labels) : json_object());
    json_object_del(job->options, "labels");

    /* Models first, and of each its graph, since the first file names the job. */
    Names roles = model_roles(upload->kind);
    EACH(role, roles) {
        if (!check_model(cx, upload->spool->files, *role)) return false;
        JobFiles files = files_with_role(cx, upload->spool->files, *role);
        const JobFile *graph = likeliest_graph(files);
        PUSH(cx, job->inputs, *graph);
        EACH(file, files)
            if (file != graph) PUSH(cx, job->inputs, *file);
    }
    EACH(file, upload->spool->files)
        if (!names_have(roles, file->role)) PUSH(cx, job->inputs, *file);
    return upload->kind != JOB_CHECK_RULES || json_object_get(job->options, "rules") ||
           fail(cx, E_USAGE, "the request is empty; send the rules as its body: curl --data-binary @FILE");
}
