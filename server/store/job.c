#include "server/store/job.h"

#include "server/base/json.h"
#include "server/worker/protocol.h"

const char *const job_state_names[STATE_COUNT] = {"queued", "running", "succeeded", "failed", "cancelled"};

JobState job_state_named(const char *name) {
    JobState state = QUEUED;
    while (state < STATE_COUNT && !same(job_state_names[state], name)) state++;
    return state;
}

int64_t files_size(JobFiles files) {
    int64_t size = 0;
    EACH(file, files) size += file->size;
    return size;
}

JobFiles files_with_role(Ctx *cx, JobFiles files, const char *role) {
    JobFiles chosen = {0};
    EACH(file, files)
        if (same(file->role, role)) PUSH(cx, chosen, *file);
    return chosen;
}

const char *files_to_text(Ctx *cx, JobFiles files) {
    json_t *list = json_kept(cx, json_array());
    EACH(file, files) {
        json_t *entry = json_pack("{s:s, s:s, s:I, s:s*, s:s}", "role", file->role, "name", file->name, "bytes",
                                  (json_int_t)file->size, "sha256", file->sha256, "blob", file->blob);
        if (json_array_append_new(list, entry) != 0) ctx_out_of_memory(cx);
    }
    return json_canonical(cx, list);
}

JobFiles files_from_text(Ctx *cx, const char *text) {
    JobFiles files = {0};
    json_t *list = json_restore(cx, text), *entry;
    size_t index;
    json_array_foreach(list, index, entry) {
        PUSH(cx, files,
             (JobFile){.role = json_string_at(entry, "role"),
                       .name = json_string_at(entry, "name"),
                       .size = json_integer_value(json_object_get(entry, "bytes")),
                       .sha256 = json_string_at(entry, "sha256"),
                       .blob = json_string_at(entry, "blob")});
    }
    return files;
}

Job *job_from_row(Ctx *cx, const char **cells) {
    Job *job = NEW(cx, Job, 1);
    job->seq = cell_integer(*cells++);
    job->id = *cells++;
    job->tenant = *cells++;
    job->kind = job_kind_named(*cells++);
    job->state = job_state_named(*cells++);
    job->fingerprint = *cells++;
    job->cache_key = *cells++;
    job->reused = *cells++;
    job->attempts = (int)cell_integer(*cells++);
    job->crashes = (int)cell_integer(*cells++);
    job->lease = *cells++;
    job->stage = *cells++;
    job->fraction = (double)cell_integer(*cells++) / 1000;
    job->created_at = cell_integer(*cells++);
    job->started_at = cell_integer(*cells++);
    job->finished_at = cell_integer(*cells++);
    const char *error = *cells++;
    job->outcome.code = error ? error_named(error) : E_NONE;
    job->outcome.message = *cells++;
    job->name = *cells++;
    job->labels = json_restore(cx, *cells++);
    job->outcome.summary = *cells++;
    job->outcome.files = files_from_text(cx, *cells++);
    job->inputs = files_from_text(cx, *cells++);
    job->options = json_restore(cx, *cells++);
    job->outcome.report = *cells++;
    job->parent = *cells++;
    job->repairs = *cells++;
    job->is_long = cell_integer(*cells++);
    job->memory = cell_integer(*cells);
    return job;
}
