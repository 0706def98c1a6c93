#include "server/jobs/folder.h"

#include <errno.h>
#include <sys/stat.h>

#include "server/base/disk.h"
#include "server/base/json.h"
#include "server/jobs/integrity.h"
#include "server/worker/protocol.h"

enum { MAX_OUTCOME_BYTES = 32 << 20 };

/* Paths are relative to the folder, so the worker's messages show nothing of the server's own. */
static const char *place_of(Ctx *cx, const JobFile *file) { return format(cx, "%s/%s", file->role, file->name); }

/* The one file with this role, or the folder that holds several, or NULL. */
static const char *path_for(Ctx *cx, const Job *job, const char *role) {
    JobFiles files = files_with_role(cx, job->inputs, role);
    return files.count == 0 ? NULL : files.count == 1 ? place_of(cx, files.at) : role;
}

static const char *data_name_of(const Job *job) {
    const char *name = json_string_at(job->options, "external_data");
    return name ? name : JOB_DATA_FILE;
}

static json_t *describe_task(Ctx *cx, const Service *service, const Job *job, int threads) {
    json_t *samples = json_kept(cx, json_array());
    JobFiles sample_files = files_with_role(cx, job->inputs, "samples");
    EACH(file, sample_files) json_array_append_new(samples, json_string(place_of(cx, file)));
    const char *role = job->kind == JOB_VERIFY ? "a" : "model";
    JobFiles model = files_with_role(cx, job->inputs, role);
    return json_kept(cx, json_pack("{s:s, s:s*, s:s*, s:s*, s:O, s:s*, s:O, s:s, s:i, s:b}", "kind",
                                   job_kind_name(job->kind), "model", path_for(cx, job, role), "model_sha256",
                                   model.count == 1 ? model.at[0].sha256 : NULL, "other", path_for(cx, job, "b"),
                                   "samples", samples, "weights", path_for(cx, job, "weights"), "options", job->options,
                                   "data_name", data_name_of(job), "threads", threads, "shares_disk",
                                   (int)service->has_several_tenants));
}

bool folder_lay_out(Ctx *cx, Service *service, const Job *job, const char *folder, int threads,
                    const atomic_bool *unwanted) {
    if (!make_parents(cx, format(cx, "%s/" OUTCOME_FILE, folder)) || !files_vouch(cx, service, job, job->inputs))
        return false;
    EACH(file, job->inputs) {
        const char *path = format(cx, "%s/%s", folder, place_of(cx, file));
        if (!make_parents(cx, path) || !stored_fetch(cx, service, job, file, path, unwanted)) return false;
    }
    const char *task = json_print(cx, describe_task(cx, service, job, threads), JSON_COMPACT);
    return write_new_file(cx, format(cx, "%s/" TASK_FILE, folder), str_of(task));
}

bool folder_is_intact(Ctx *cx, const Job *job, const char *folder) {
    EACH(file, job->inputs)
        if (!checksums_fit(cx, file, format(cx, "%s/%s", folder, place_of(cx, file)))) return false;
    return true;
}

/* -1 for anything but a regular file. */
static int64_t size_of(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

static bool take(Ctx *cx, const char *folder, const char *written_as, JobFile file, Outcome *outcome) {
    file.path = format(cx, "%s/" OUTPUT_FOLDER "/%s", folder, written_as);
    file.size = size_of(file.path);
    if (file.size >= 0) PUSH(cx, outcome->files, file);
    return file.size >= 0;
}

/* The largest figure under `key` among the outputs, or NULL. One that is not finite is a string. */
static json_t *largest_of(const json_t *outputs, const char *key) {
    json_t *largest = NULL;
    for (size_t i = 0; i < json_array_size(outputs) && !json_is_string(largest); i++) {
        json_t *figure = json_object_get(json_array_get(outputs, i), key);
        if (json_is_string(figure) ||
            (json_is_number(figure) && json_number_value(figure) >= json_number_value(largest)))
            largest = figure;
    }
    return largest;
}

static void summarize_errors(json_t *summary, const json_t *report) {
    const json_t *accuracy = json_object_get(report, "accuracy"),
                 *verification = json_object_get(report, "verification");
    json_t *budget = json_object_get(accuracy, "max_error");
    if (json_is_number(budget)) json_object_set(summary, "max_error", budget);
    json_object_set(summary, "within_budget", json_object_get(accuracy, "within_budget"));
    json_object_set(summary, "error", largest_of(json_object_get(accuracy, "outputs"), "error"));
    json_t *time = json_object_get(json_object_get(report, "quantization"), "expected_time");
    json_object_set(summary, "expected_time", time);
    /* The trials of a quantised model are those of the float model that it was made from. */
    const json_t *outputs = json_object_get(verification, "outputs");
    if (!(time && accuracy) && json_integer_value(largest_of(outputs, "trials")))
        json_object_set(summary, "max_rel_error", largest_of(outputs, "max_rel_error"));
}

/* The few figures that a list of jobs shows. */
static const char *summarize(Ctx *cx, const json_t *report) {
    json_t *summary = json_kept(cx, json_object());
    const char *sides[] = {"before", "after"}, *figures[] = {"nodes", "bytes"};
    for (int side = 0; side < COUNT_OF(sides); side++) {
        for (int figure = 0; figure < COUNT_OF(figures); figure++) {
            json_t *value = json_object_get(json_object_get(report, sides[side]), figures[figure]);
            if (json_is_integer(value))
                json_object_set(summary, format(cx, "%s_%s", figures[figure], sides[side]), value);
        }
    }
    const json_t *verification = json_object_get(report, "verification");
    json_t *status = json_object_get(verification, "status");
    if (json_is_string(status)) json_object_set(summary, "verification", status);
    json_int_t rollbacks = (json_int_t)json_array_size(json_object_get(verification, "rolled_back"));
    json_object_set_new(summary, "rolled_back", json_integer(rollbacks));
    summarize_errors(summary, report);
    return json_canonical(cx, summary);
}

bool folder_collect(Ctx *cx, const Job *job, const char *folder, Outcome *outcome) {
    const char *path = format(cx, "%s/" OUTCOME_FILE, folder);
    int64_t size = size_of(path);
    if (size > MAX_OUTCOME_BYTES) {
        *outcome = (Outcome){.code = E_LIMIT};
        outcome->message = format(cx, "the report passes %d MiB; use the command line", MAX_OUTCOME_BYTES >> 20);
        return true;
    }
    errno = 0;
    json_t *written = size > 0 ? json_load_file(path, JSON_ALLOW_NUL, NULL) : NULL;
    if (!written && errno == ENOMEM) ctx_out_of_memory(cx);
    if (!written) return false;
    const json_t *report = json_object_get(json_kept(cx, written), "report");
    const char *code = json_string_at(written, "code"), *message = json_string_at(written, "message");
    if (!code || !message) return false;

    *outcome = (Outcome){.code = error_named(code)};
    if (json_is_object(report) || json_is_array(report)) {
        outcome->report = json_print(cx, report, JSON_COMPACT);
        outcome->summary = summarize(cx, report);
    }
    take(cx, folder, JOB_COUNTEREXAMPLE_FILE, (JobFile){"counterexample", JOB_COUNTEREXAMPLE_FILE}, outcome);
    if (outcome->code != E_NONE) {
        outcome->message = message;
        return true;
    }
    if (job->kind == JOB_GRAPH) return take(cx, folder, JOB_GRAPH_FILE, (JobFile){"graph", JOB_GRAPH_FILE}, outcome);
    if (job->kind != JOB_OPTIMIZE) return outcome->report != NULL;
    if (!take(cx, folder, JOB_MODEL_FILE, (JobFile){"result", JOB_MODEL_FILE}, outcome)) return false;
    take(cx, folder, JOB_DATA_FILE, (JobFile){"result", data_name_of(job)}, outcome);
    return true;
}
