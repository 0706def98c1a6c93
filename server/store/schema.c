#include "server/store/schema.h"

#include <inttypes.h>

enum { SCHEMA_VERSION = 1 };

/* Times are microseconds since 1970, by the database's clock. Long columns come last, as SQLite reads in order. */
static const char *tables(Ctx *cx, const Dialect *dialect) {
    return format(cx,
                  "CREATE TABLE jobs ("
                  "  seq %s, id TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL, kind TEXT NOT NULL,"
                  "  lane INTEGER NOT NULL, parent TEXT, state TEXT NOT NULL,"
                  "  idempotency_key TEXT, fingerprint TEXT NOT NULL, cache_key TEXT, reused TEXT,"
                  "  attempts INTEGER NOT NULL DEFAULT 0, crashes INTEGER NOT NULL DEFAULT 0,"
                  "  replica TEXT, lease TEXT, lease_until BIGINT, stage TEXT, permille INTEGER,"
                  "  created_at BIGINT NOT NULL, started_at BIGINT, finished_at BIGINT,"
                  "  error_code TEXT, error_message TEXT, name TEXT, labels TEXT NOT NULL, search TEXT NOT NULL,"
                  "  summary TEXT, outputs TEXT, inputs TEXT NOT NULL, options TEXT NOT NULL, report TEXT);"
                  "CREATE INDEX jobs_by_state ON jobs (state, lane, tenant, seq);"
                  "CREATE INDEX jobs_by_tenant ON jobs (tenant, seq);"
                  "CREATE INDEX jobs_by_start ON jobs (tenant, started_at) WHERE started_at IS NOT NULL;"
                  "CREATE INDEX jobs_by_finish ON jobs (lane, finished_at) WHERE finished_at IS NOT NULL;"
                  "CREATE INDEX jobs_by_parent ON jobs (parent) WHERE parent IS NOT NULL;"
                  "CREATE INDEX jobs_by_cache_key ON jobs (cache_key, state) WHERE cache_key IS NOT NULL;"
                  "CREATE UNIQUE INDEX jobs_by_idempotency_key ON jobs (tenant, idempotency_key)"
                  "  WHERE idempotency_key IS NOT NULL;"

                  "CREATE TABLE job_labels (job TEXT NOT NULL, label TEXT NOT NULL, PRIMARY KEY (job, label));"
                  "CREATE INDEX job_labels_by_label ON job_labels (label);"

                  "CREATE TABLE job_blobs (job TEXT NOT NULL, blob TEXT NOT NULL, PRIMARY KEY (job, blob));"
                  "CREATE INDEX job_blobs_by_blob ON job_blobs (blob);"

                  "CREATE TABLE loose_blobs (seq %s, blob TEXT NOT NULL, due BIGINT NOT NULL);"
                  "CREATE INDEX loose_blobs_by_blob ON loose_blobs (blob)",
                  dialect->serial_key, dialect->serial_key);
}

bool schema_prepare(Ctx *cx, Database *database) {
    const Dialect *dialect = database_dialect(database);
    Session *session = session_begin(cx, database, WRITING);
    session_script(session, dialect->prelude);
    session_script(session, "CREATE TABLE IF NOT EXISTS graphlathe_schema (version INTEGER NOT NULL)");
    Rows stored = SQL(session, "SELECT version FROM graphlathe_schema");
    if (!stored.count) {
        session_script(session, tables(cx, dialect));
        SQL(session, "INSERT INTO graphlathe_schema VALUES ($1)", sql_integer(cx, SCHEMA_VERSION));
    } else if (cell_integer(stored.at[0][0]) > SCHEMA_VERSION) {
        fail(cx, E_USAGE,
             "the job store has schema version %" PRId64 ", and this graphlathe knows only %d; "
             "run the newer release that wrote it, or restore a backup",
             cell_integer(stored.at[0][0]), SCHEMA_VERSION);
    }
    return session_end(session);
}
