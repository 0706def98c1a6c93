#include "server/store/ledger.h"

enum { ENTRIES_WORTH_SUMMING = 64, STOCK_ROWS = 500 };

/* Does nothing for a blob that is known, or that no job holds. */
static int64_t enter(Ctx *cx, Session *session, const char *tenant, const JobFile *file) {
    Rows added = SQL(session,
                     "INSERT INTO blobs (blob, tenant, bytes, checksums) SELECT $1, $2, $3, $4"
                     " WHERE EXISTS (SELECT 1 FROM job_blobs WHERE blob = $1) ON CONFLICT DO NOTHING RETURNING 1",
                     file->blob, tenant, sql_integer(cx, file->size), file->checksums);
    return added.count ? file->size : 0;
}

int64_t ledger_enter(Ctx *cx, Session *session, const char *tenant, JobFiles files) {
    int64_t bytes = 0;
    EACH(file, files)
        if (file->path) bytes += enter(cx, session, tenant, file);
    return bytes;
}

void ledger_charge(Ctx *cx, Session *session, const char *tenant, int64_t bytes) {
    if (bytes)
        SQL(session, "INSERT INTO usage_entries (tenant, bytes) VALUES ($1, $2)", tenant, sql_integer(cx, bytes));
}

void ledger_forget(Ctx *cx, Session *session, const char *blob) {
    Rows gone = SQL(session, "DELETE FROM blobs WHERE blob = $1 RETURNING tenant, bytes", blob);
    EACH(row, gone) ledger_charge(cx, session, (*row)[0], -cell_integer((*row)[1]));
}

int64_t ledger_usage(Ctx *cx, Database *database, const char *tenant) {
    Session *session = session_begin(cx, database, READING);
    Rows sum = SQL(session, "SELECT sum(bytes) FROM usage_entries WHERE tenant = $1", tenant);
    return session_end(session) ? cell_integer(sum.at[0][0]) : 0;
}

bool ledger_compact(Ctx *cx, Database *database) {
    Session *session = session_begin(cx, database, READING);
    Rows tenants = SQL(session, format(cx, "SELECT tenant FROM usage_entries GROUP BY tenant HAVING count(*) > %d",
                                       ENTRIES_WORTH_SUMMING));
    session_end(session);
    const char *take = format(cx,
                              "DELETE FROM usage_entries WHERE seq IN"
                              " (SELECT seq FROM usage_entries WHERE tenant = $1 LIMIT 10000%s) RETURNING bytes",
                              database_dialect(database)->skip_locked);
    EACH(tenant, tenants) {
        session = session_begin(cx, database, WRITING_LAZILY);
        Rows entries = SQL(session, take, (*tenant)[0]);
        int64_t sum = 0;
        EACH(entry, entries) sum += cell_integer((*entry)[0]);
        ledger_charge(cx, session, (*tenant)[0], sum);
        session_end(session);
    }
    return ok(cx);
}

bool ledger_look_up(Ctx *cx, Database *database, JobFiles files) {
    if (!files.count) return ok(cx);
    Session *session = session_begin(cx, database, READING);
    EACH(file, files) {
        Rows known = SQL(session, "SELECT checksums, damaged FROM blobs WHERE blob = $1", file->blob);
        file->checksums = known.count ? known.at[0][0] : NULL;
        file->damaged = known.count && cell_integer(known.at[0][1]);
    }
    return session_end(session);
}

bool ledger_update(Ctx *cx, Database *database, const char *tenant, const JobFile *file) {
    Session *session = session_begin(cx, database, WRITING_LAZILY);
    ledger_charge(cx, session, tenant, enter(cx, session, tenant, file));
    SQL(session, "UPDATE blobs SET checksums = $2 WHERE blob = $1 AND checksums IS NULL", file->blob, file->checksums);
    /* A file whose job was deleted during a download is missing, and that is no damage. */
    Rows changed = SQL(session,
                       "UPDATE blobs SET damaged = $2 WHERE blob = $1 AND damaged <> $2"
                       " AND EXISTS (SELECT 1 FROM job_blobs WHERE blob = $1) RETURNING 1",
                       file->blob, sql_integer(cx, file->damaged));
    if (file->damaged)
        SQL(session,
            "UPDATE jobs SET cache_key = NULL WHERE cache_key IS NOT NULL AND state = 'succeeded'"
            " AND id IN (SELECT job FROM job_blobs WHERE blob = $1)",
            file->blob);
    return session_end(session) && changed.count;
}

static void enter_files_of(Ctx *cx, Database *database, const char **job) {
    enum { TENANT, INPUTS, OUTPUTS };
    Session *session = session_begin(cx, database, WRITING_LAZILY);
    int64_t bytes = 0;
    for (int column = INPUTS; column <= OUTPUTS; column++) {
        JobFiles files = files_from_text(cx, job[column]);
        EACH(file, files) bytes += enter(cx, session, job[TENANT], file);
    }
    ledger_charge(cx, session, job[TENANT], bytes);
    session_end(session);
}

bool ledger_take_stock(Ctx *cx, Database *database, int64_t *cursor) {
    const char *first = sql_integer(cx, *cursor), *end = sql_integer(cx, *cursor + STOCK_ROWS);
    Session *session = session_begin(cx, database, READING);
    Rows jobs = SQL(session,
                    "SELECT tenant, inputs, outputs FROM jobs WHERE seq >= $1 AND seq < $2 AND EXISTS"
                    " (SELECT 1 FROM job_blobs WHERE job = jobs.id AND NOT EXISTS"
                    "  (SELECT 1 FROM blobs WHERE blob = job_blobs.blob))",
                    first, end);
    Rows gone = SQL(session,
                    "SELECT blob FROM blobs WHERE seq >= $1 AND seq < $2"
                    " AND NOT EXISTS (SELECT 1 FROM job_blobs WHERE blob = blobs.blob)",
                    first, end);
    Rows next = SQL(session,
                    "SELECT min(seq) FROM (SELECT min(seq) AS seq FROM jobs WHERE seq >= $1"
                    " UNION ALL SELECT min(seq) FROM blobs WHERE seq >= $1) AS either",
                    end);
    session_end(session);
    EACH(job, jobs) enter_files_of(cx, database, *job);
    EACH(blob, gone) {
        session = session_begin(cx, database, WRITING_LAZILY);
        ledger_forget(cx, session, (*blob)[0]);
        session_end(session);
    }
    if (ok(cx)) *cursor = next.at[0][0] ? cell_integer(next.at[0][0]) : -1;
    return ok(cx);
}
