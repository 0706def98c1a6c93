#include "server/store/schema.h"

#include <inttypes.h>

/* Times are microseconds since 1970, by the database's clock. Long columns come last, as SQLite reads in order. */
static const char *first_tables(Ctx *cx, const Dialect *dialect) {
    return format(
        cx,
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
        "CREATE INDEX loose_blobs_by_blob ON loose_blobs (blob);"

        "CREATE TABLE graphlathe_schema (version INTEGER NOT NULL); INSERT INTO graphlathe_schema VALUES (1); %s",
        dialect->serial_key, dialect->serial_key, dialect->make_clock);
}

static const char *checksums_and_shares(Ctx *cx, const Dialect *dialect) {
    return format(cx,
                  "ALTER TABLE jobs ADD COLUMN upload_bytes BIGINT NOT NULL DEFAULT 0;"
                  "ALTER TABLE jobs ADD COLUMN record_bytes BIGINT NOT NULL DEFAULT 0;"
                  "ALTER TABLE jobs ADD COLUMN memory BIGINT NOT NULL DEFAULT 0;"
                  "ALTER TABLE jobs ADD COLUMN is_long INTEGER NOT NULL DEFAULT 0;"
                  "ALTER TABLE jobs ADD COLUMN repairs TEXT;"

                  "CREATE TABLE blobs (seq %s, blob TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL, bytes BIGINT NOT NULL,"
                  "  damaged INTEGER NOT NULL DEFAULT 0, checksums TEXT);"

                  "CREATE TABLE usage_entries (seq %s, tenant TEXT NOT NULL, bytes BIGINT NOT NULL);"
                  "CREATE INDEX usage_entries_by_tenant ON usage_entries (tenant, bytes); %s",
                  dialect->serial_key, dialect->serial_key, dialect->copy_grants);
}

/* The step at index N leads from version N to the next. A step only adds, and rewrites no rows: it must be quick on a
 * large store, and replicas of the release before go on working until their turn to be replaced. */
static const char *(*const steps[])(Ctx *, const Dialect *) = {first_tables, checksums_and_shares};

static int64_t stored_version(Session *session, const Dialect *dialect) {
    if (!SQL(session, dialect->find_schema).count) return 0;
    Rows stored = SQL(session, "SELECT version FROM graphlathe_schema");
    return stored.count ? cell_integer(stored.at[0][0]) : 0;
}

/* A store that is up to date is only read, so any role that may use its tables can start. */
bool schema_prepare(Ctx *cx, Database *database) {
    const Dialect *dialect = database_dialect(database);
    Session *session = session_begin(cx, database, WRITING);
    session_script(session, dialect->lock_schema);
    int64_t version = stored_version(session, dialect);
    if (version > COUNT_OF(steps))
        fail(cx, E_USAGE,
             "the job store has schema version %" PRId64 ", and this graphlathe knows only %d; "
             "run the newer release that wrote it, or restore a backup",
             version, COUNT_OF(steps));
    if (!ok(cx) || version == COUNT_OF(steps)) return session_end(session);

    for (int64_t step = version < 0 ? 0 : version; step < COUNT_OF(steps); step++)
        session_script(session, steps[step](cx, dialect));
    SQL(session, "UPDATE graphlathe_schema SET version = $1", sql_integer(cx, COUNT_OF(steps)));
    return session_end(session) ||
           error_prefix(&cx->error, "cannot %s, which the first start of a release does as their owner",
                        version ? "upgrade the job store's tables" : "make the job store's tables");
}
