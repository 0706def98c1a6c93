#include "server/store/references.h"

#include "server/base/digest.h"
#include "server/store/checksums.h"
#include "server/store/ledger.h"

enum { FILES_AT_ONCE = 8 };

static const double sweep_seconds = 1;

typedef struct Storing {
    BlobWriter *writer; /* NULL before the first bytes, and after a failure */
    Text checksums;
    bool done;
} Storing;

static bool give_keys(Ctx *cx, Database *database, JobFiles files) {
    JobFiles fresh = {0};
    EACH(file, files)
        if (file->path && !file->storing) PUSH(cx, fresh, (JobFile){.blob = file->blob = random_id(cx)});
    if (!fresh.count) return ok(cx);
    Session *session = session_begin(cx, database, WRITING_LAZILY);
    EACH(file, fresh)
        SQL(session, "INSERT INTO loose_blobs (blob, due) VALUES ($1, now_us() + 86400000000)", file->blob);
    if (!session_end(session)) return false;
    EACH(file, files)
        if (file->path && !file->storing) file->storing = NEW(cx, Storing, 1);
    return true;
}

static bool send_file(Ctx *cx, Blobs *blobs, JobFile *file, int64_t most, bool is_all) {
    Storing *storing = file->storing;
    if (!storing->writer && !(storing->writer = blobs->create(cx, blobs, file->blob, file->path, most))) return false;
    return storing->writer->send(cx, storing->writer, file->size, is_all) &&
           checksums_extend(cx, &storing->checksums, file->path, file->size, is_all);
}

bool file_store_so_far(Ctx *cx, Database *database, Blobs *blobs, JobFile *file, int64_t most) {
    return give_keys(cx, database, (JobFiles){file, 1}) && send_file(cx, blobs, file, most, false);
}

static bool is_pending(const JobFile *file) { return file->storing && !file->storing->done; }

bool files_store(Ctx *cx, Database *database, Blobs *blobs, JobFiles files) {
    give_keys(cx, database, files);
    /* Even after a failure what was sent is waited for, or it could arrive after its removal. */
    for (int sent = 0, finished = 0; finished < (ok(cx) ? files.count : sent);) {
        bool sends = ok(cx) && sent < files.count && sent - finished < FILES_AT_ONCE;
        JobFile *file = &files.at[sends ? sent++ : finished++];
        if (!is_pending(file)) continue;
        if (sends)
            send_file(cx, blobs, file, file->size, true);
        else if (file->storing->writer)
            file->storing->done = file->storing->writer->finish(cx, file->storing->writer);
    }
    EACH(file, files) {
        if (file->storing) file->checksums = text_string(&file->storing->checksums);
        if (is_pending(file)) file->storing->writer = NULL;
    }
    return ok(cx);
}

bool files_disown(Ctx *cx, Database *database, JobFiles files) {
    bool has_any = false;
    EACH(file, files) has_any |= file->storing != NULL;
    if (!has_any) return ok(cx);
    Session *session = session_begin(cx, database, WRITING_LAZILY);
    EACH(file, files)
        if (file->storing) SQL(session, "UPDATE loose_blobs SET due = 0 WHERE blob = $1", file->blob);
    return session_end(session);
}

/* A blob that cannot be removed, such as one under Object Lock, waits for a later round behind all the others. */
int blobs_sweep(Ctx *cx, Database *database, Blobs *blobs) {
    enum { SEQ, BLOB, HOLDER };
    Session *session = session_begin(cx, database, READING);
    Rows loose = SQL(session, "SELECT seq, blob, (SELECT job FROM job_blobs WHERE blob = loose_blobs.blob LIMIT 1)"
                              " FROM loose_blobs WHERE due < now_us() ORDER BY due LIMIT 200");
    if (!session_end(session) || !loose.count) return 0;
    bool *stays = NEW(cx, bool, loose.count);
    Error failure = {0};
    int seen = 0;
    for (double until = seconds_now() + sweep_seconds; seen < loose.count && seconds_now() < until; seen++) {
        stays[seen] = !loose.at[seen][HOLDER] && !blobs->remove(cx, blobs, loose.at[seen][BLOB]);
        if (stays[seen]) failure = cx->error;
        error_clear(&cx->error);
    }
    session = session_begin(cx, database, WRITING_LAZILY);
    for (int i = 0; i < loose.count; i++) {
        if (!loose.at[i][HOLDER]) ledger_forget(cx, session, loose.at[i][BLOB]);
        if (i >= seen) continue;
        SQL(session,
            stays[i] ? "UPDATE loose_blobs SET due = now_us() + 30000000 WHERE seq = $1"
                     : "DELETE FROM loose_blobs WHERE seq = $1",
            loose.at[i][SEQ]);
    }
    if (session_end(session)) cx->error = failure;
    return ok(cx) ? seen : 0;
}

bool references_add(Ctx *cx, Database *database, Session *session, const char *job, JobFiles files) {
    /* Holding another job's reference keeps that job from being removed before ours is visible. */
    const char *hold =
        format(cx, "SELECT 1 FROM job_blobs WHERE blob = $1 LIMIT 1%s", database_dialect(database)->for_share);
    EACH(file, files) {
        if (file->path)
            SQL(session, "DELETE FROM loose_blobs WHERE blob = $1", file->blob);
        else if (!SQL(session, hold, file->blob).count)
            return false;
        SQL(session, "INSERT INTO job_blobs VALUES ($1, $2) ON CONFLICT DO NOTHING", job, file->blob);
    }
    return true;
}

void references_drop(Session *session, const char *job) {
    SQL(session, "INSERT INTO loose_blobs (blob, due) SELECT blob, 0 FROM job_blobs WHERE job = $1", job);
    SQL(session, "DELETE FROM job_blobs WHERE job = $1", job);
}

void references_drop_files(Session *session, const char *job, JobFiles files) {
    EACH(file, files) {
        SQL(session, "INSERT INTO loose_blobs (blob, due) VALUES ($1, 0)", file->blob);
        SQL(session, "DELETE FROM job_blobs WHERE job = $1 AND blob = $2", job, file->blob);
    }
}
