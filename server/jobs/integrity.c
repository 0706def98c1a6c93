#include "server/jobs/integrity.h"

#include <fcntl.h>
#include <unistd.h>

#include "server/base/brief.h"
#include "server/base/digest.h"
#include "server/base/disk.h"
#include "server/base/json.h"
#include "server/base/log.h"
#include "server/store/ledger.h"
#include "server/store/records.h"

static const double examination_seconds = 4;

/* What the steps below work on, each in a context of its own. */
typedef struct {
    Service *service;
    const Job *job;
    const JobFile *file;
    double deadline;
    const char *path;
    const atomic_bool *unwanted;
} Subject;

Job *repair_of(Ctx *cx, Service *service, const Job *job) {
    const char *lost = job->outcome.files.at[0].blob;
    /* Jobs that share the outputs share the repair, unless one has an upload of its own. No client's key has a tab. */
    const char *key = format(cx, "%s\t%s", lost, job->inputs.at[0].blob);
    Job repair = {.id = random_id(cx),
                  .tenant = job->tenant,
                  .kind = job->kind,
                  .parent = job->id,
                  .repairs = lost,
                  .name = job->name,
                  .options = job->options,
                  .labels = json_kept(cx, json_object()),
                  .inputs = job->inputs,
                  .idempotency_key = key,
                  .fingerprint = lost};
    records_add(cx, service->database, &repair, INT64_MAX);
    return records_find_by_key(cx, service->database, job->tenant, key);
}

static bool is_output_of(const Job *job, const JobFile *file) {
    EACH(output, job->outcome.files)
        if (same(output->blob, file->blob)) return true;
    return false;
}

typedef struct {
    Subject subject;
    const char *cause;
} Loss;

static bool record_loss(Ctx *cx, void *argument) {
    const Loss *loss = argument;
    Service *service = loss->subject.service;
    const Job *job = loss->subject.job;
    JobFile file = *loss->subject.file;
    file.damaged = true;
    if (ledger_update(cx, service->database, job->tenant, &file) || !ok(cx)) {
        log_warning("stored file damaged", "{s:s, s:s, s:s, s:s, s:s}", "job", job->parent ? job->parent : job->id,
                    "tenant", job->tenant, "role", file.role, "blob", file.blob, "cause", loss->cause);
        metrics_record(service->metrics, METRIC_DAMAGED, "", 1);
    }
    if (is_listed(job) && is_output_of(job, &file)) repair_of(cx, service, job);
    return ok(cx);
}

/* The context holds the cause. */
static bool lose(Ctx *cx, Service *service, const Job *job, const JobFile *file) {
    Error cause = cx->error;
    briefly(NULL, record_loss, &(Loss){{service, job, file}, cause.message});
    error_clear(&cx->error);
    return fail(cx, E_INTERNAL, "the stored file '%s' is %s; send the model again", file->name, cause.message);
}

StoredReader stored_open(Ctx *cx, Service *service, const Job *job, const JobFile *file, int64_t begin, int64_t end) {
    return (StoredReader){service, job, file, blocks_open(cx, service->blobs, file, begin, end)};
}

bool stored_next(Ctx *cx, const StoredReader *reader, Str *bytes) {
    return blocks_next(cx, reader->blocks, bytes) ||
           (cx->error.code == E_INTERNAL && lose(cx, reader->service, reader->job, reader->file));
}

static StoredReader open_whole(Ctx *cx, const Subject *subject) {
    return stored_open(cx, subject->service, subject->job, subject->file, 0, subject->file->size);
}

static bool read_through(Ctx *cx, void *argument) {
    const Subject *subject = argument;
    cx->deadline = subject->deadline;
    StoredReader reader = open_whole(cx, subject);
    for (Str bytes; in_time(cx) && stored_next(cx, &reader, &bytes);) continue;
    return ok(cx);
}

typedef struct {
    Subject subject;
    JobFiles files;
    const char *sha256; /* of them all, one after the other; NULL if there is none */
} OldFiles;

static bool give_checksums(Ctx *cx, void *argument) {
    const OldFiles *old = argument;
    Service *service = old->subject.service;
    const Job *job = old->subject.job;
    JobFiles files = {COPY(cx, old->files.at, old->files.count), old->files.count};
    Text *checksums = NEW(cx, Text, files.count);
    struct sha256_ctx hash;
    sha256_init(&hash);
    for (int i = 0; i < files.count; i++) {
        StoredReader reader = stored_open(cx, service, job, &files.at[i], 0, files.at[i].size);
        for (Str block; stored_next(cx, &reader, &block);) {
            sha256_update(&hash, block.size, (const uint8_t *)block.data);
            checksums_add(cx, &checksums[i], block);
        }
        if (!ok(cx)) return false;
    }
    if (files.count && old->sha256 && !same(old->sha256, digest_finish(cx, &hash))) {
        fail(cx, E_INTERNAL, "damaged: its SHA-256 is wrong");
        return lose(cx, service, job, &files.at[files.count - 1]);
    }
    for (int i = 0; i < files.count; i++) {
        files.at[i].checksums = text_string(&checksums[i]);
        files.at[i].damaged = false;
        ledger_update(cx, service->database, job->tenant, &files.at[i]);
    }
    return ok(cx);
}

/* Schema 1 kept the SHA-256 of each upload, and in the report that of the result. */
static bool vouch_for_old(Ctx *cx, Service *service, const Job *job, JobFile *file) {
    OldFiles old = {{service, job}, {file, 1}, file->sha256};
    bool is_graphs_source = !file->sha256 && same(file->role, "model");
    if (is_graphs_source && !(job = records_find(cx, service->database, job->tenant, job->parent)))
        return fail(cx, E_IO, "the job was removed just now");
    if (is_graphs_source || same(file->role, "result")) {
        old.subject.job = job;
        old.files = files_with_role(cx, job->outcome.files, "result");
        old.sha256 = json_string_at(json_object_get(json_restore(cx, job->outcome.report), "after"), "sha256");
    }
    if (!briefly(&cx->error, give_checksums, &old) || !ledger_look_up(cx, service->database, (JobFiles){file, 1}))
        return false;
    return file->checksums || fail(cx, E_IO, "the file %s was removed just now", file->blob);
}

bool files_vouch(Ctx *cx, Service *service, const Job *job, JobFiles files) {
    ledger_look_up(cx, service->database, files);
    for (JobFile *file = files.at; ok(cx) && file < files.at + files.count; file++) {
        if (!file->checksums && file > files.at) ledger_look_up(cx, service->database, (JobFiles){file, 1});
        if (!file->checksums) {
            vouch_for_old(cx, service, job, file);
        } else if (file->damaged && briefly(&cx->error, read_through, &(Subject){service, job, file})) {
            file->damaged = false;
            if (ledger_update(cx, service->database, job->tenant, file))
                log_info("stored file is back", "{s:s}", "blob", file->blob);
        }
    }
    return ok(cx);
}

static bool fetch(Ctx *cx, void *argument) {
    const Subject *subject = argument;
    Blobs *blobs = subject->service->blobs;
    if (blobs->link(cx, blobs, subject->file->blob, subject->path)) {
        if (checksums_fit(cx, subject->file, subject->path) || !ok(cx)) return ok(cx);
        unlink(subject->path); /* the copy will tell what is wrong */
    }
    int fd = open(subject->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (fd < 0) return error_from_errno(&cx->error, "cannot make %s", subject->path);
    close_with_context(cx, fd);
    StoredReader reader = open_whole(cx, subject);
    for (Str bytes; ok(cx) && !*subject->unwanted && stored_next(cx, &reader, &bytes);)
        file_write(cx, fd, bytes, subject->path);
    return ok(cx);
}

bool stored_fetch(Ctx *cx, Service *service, const Job *job, const JobFile *file, const char *path,
                  const atomic_bool *unwanted) {
    return briefly(&cx->error, fetch, &(Subject){service, job, file, .path = path, .unwanted = unwanted});
}

Soundness files_examine(Ctx *cx, Service *service, const Job *job, JobFiles files) {
    double deadline = seconds_now() + examination_seconds;
    if (!ledger_look_up(cx, service->database, files)) return UNUSABLE;
    EACH(file, files)
        if (file->damaged || !file->checksums) return UNUSABLE;
    Error error = {0};
    EACH(file, files)
        if (!error.code) briefly(&error, read_through, &(Subject){service, job, file, deadline});
    /* A store that is quick to refuse one file, such as an archived one, may well take a new one. */
    if (error.code == E_MEMORY || (error.code == E_IO && seconds_now() > deadline)) cx->error = error;
    return error.code == E_NONE ? WHOLE : error.code == E_TIMEOUT ? TOO_LARGE_TO_TELL : UNUSABLE;
}
