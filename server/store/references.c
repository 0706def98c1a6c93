#include "server/store/references.h"

#include "server/base/digest.h"

bool files_store(Ctx *cx, Database *database, Blobs *blobs, JobFiles files) {
    Session *session = session_begin(cx, database, WRITING_LAZILY);
    EACH(file, files) {
        if (!file->path) continue;
        file->blob = random_id(cx);
        SQL(session, "INSERT INTO loose_blobs (blob, due) VALUES ($1, now_us() + 86400000000)", file->blob);
    }
    session_end(session);
    EACH(file, files)
        if (file->path && ok(cx)) blobs->put(cx, blobs, file->blob, file->path);
    return ok(cx);
}

bool files_disown(Ctx *cx, Database *database, JobFiles files) {
    Session *session = session_begin(cx, database, WRITING_LAZILY);
    EACH(file, files)
        if (file->path && file->blob) SQL(session, "UPDATE loose_blobs SET due = 0 WHERE blob = $1", file->blob);
    return session_end(session);
}

int blobs_sweep(Ctx *cx, Database *database, Blobs *blobs) {
    Session *session = session_begin(cx, database, READING);
    Rows loose = SQL(session, "SELECT seq, blob, (SELECT job FROM job_blobs WHERE blob = loose_blobs.blob LIMIT 1)"
                              " FROM loose_blobs WHERE due < now_us() LIMIT 200");
    if (!session_end(session) || !loose.count) return 0;
    EACH(row, loose) {
        const char *blob = (*row)[1], *holder = (*row)[2];
        if (!holder && !blobs->remove(cx, blobs, blob)) return 0;
    }
    session = session_begin(cx, database, WRITING_LAZILY);
    EACH(row, loose) SQL(session, "DELETE FROM loose_blobs WHERE seq = $1", (*row)[0]);
    return session_end(session) ? loose.count : 0;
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
