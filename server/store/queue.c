#include "server/store/queue.h"

#include "server/base/digest.h"
#include "server/store/ledger.h"
#include "server/store/records.h"
#include "server/store/references.h"

enum { TINY_BYTES = 1 << 20 }; /* below this, the size of an upload tells nothing of how long its job takes */

static const char *microseconds(Ctx *cx, double seconds) { return sql_integer(cx, (int64_t)(seconds * 1e6)); }

/* Each with the number of its running jobs. */
static Rows tenants_in_turn(Ctx *cx, Database *database, const char *lane) {
    Session *session = session_begin(cx, database, READING);
    Rows tenants = SQL(
        session,
        "SELECT tenant, (SELECT count(*) FROM jobs WHERE state = 'running' AND lane = $1 AND tenant = waiting.tenant)"
        " FROM (SELECT DISTINCT tenant FROM jobs WHERE state = 'queued' AND lane = $1) AS waiting ORDER BY 2,"
        " coalesce((SELECT max(started_at) FROM jobs WHERE tenant = waiting.tenant AND started_at IS NOT NULL), 0)",
        lane);
    session_end(session);
    return tenants;
}

/* Of tiny ones the newest goes first, so that a job sent after a batch does not wait for each of that to be tried. */
static const char *choice_for(Ctx *cx, const Claim *claim, bool has_none_running) {
    if (!claim->is_spare) return "ORDER BY seq";
    return format(
        cx,
        "AND is_long <= %d AND created_at <= now_us() - %s ORDER BY is_long, CASE WHEN is_long = 1 THEN seq END,"
        " CASE WHEN upload_bytes < %d THEN 0 ELSE upload_bytes END, seq DESC",
        claim->takes_long && has_none_running, microseconds(cx, claim->least_wait), TINY_BYTES);
}

static int64_t made_after(const Claim *claim, const char *tenant) {
    int64_t after = 0;
    EACH(restriction, claim->restrictions)
        if (same(restriction->tenant, tenant) && restriction->after > after) after = restriction->after;
    return after;
}

Job *queue_claim(Ctx *cx, Database *database, const Claim *claim) {
    const char *lane = sql_integer(cx, claim->lane);
    Rows tenants = tenants_in_turn(cx, database, lane), claimed = {0};
    if (!tenants.count) return NULL;
    Session *session = session_begin(cx, database, WRITING_LAZILY);
    for (int i = 0; i < tenants.count && !claimed.count; i++) {
        int64_t after = made_after(claim, tenants.at[i][0]);
        if (after == INT64_MAX) continue;
        bool has_none_running = !cell_integer(tenants.at[i][1]) && !names_have(claim->at_work, tenants.at[i][0]);
        /* A job whose equal is running stays behind, to share that one's result. */
        const char *take =
            format(cx,
                   "UPDATE jobs SET state = 'running', attempts = attempts + 1, started_at = now_us(), replica = $3,"
                   " lease = $4, lease_until = now_us() + $5 WHERE seq = (SELECT seq FROM jobs AS next"
                   "  WHERE state = 'queued' AND lane = $1 AND tenant = $2 AND created_at > $6"
                   "  AND NOT EXISTS (SELECT 1 FROM jobs WHERE cache_key = next.cache_key AND state = 'running')"
                   "  %s LIMIT 1%s) RETURNING " JOB_COLUMNS,
                   choice_for(cx, claim, has_none_running), database_dialect(database)->skip_locked);
        claimed = SQL(session, take, lane, tenants.at[i][0], claim->replica, random_id(cx),
                      microseconds(cx, claim->lease_seconds), sql_integer(cx, after));
    }
    Job *job = claimed.count ? job_from_row(cx, claimed.at[0]) : NULL;
    return session_end(session) ? job : NULL;
}

bool queue_renew(Ctx *cx, Database *database, Renewal *renewals, int count, double lease_seconds) {
    /* One transaction each: holding several rows at once could deadlock with a job that ends. */
    for (Renewal *renewal = renewals; renewal < renewals + count && ok(cx); renewal++) {
        Session *session = session_begin(cx, database, WRITING_LAZILY);
        Rows held = SQL(session,
                        "UPDATE jobs SET lease_until = now_us() + $3, stage = $4, permille = $5"
                        " WHERE id = $1 AND lease = $2 RETURNING id",
                        renewal->job, renewal->lease, microseconds(cx, lease_seconds), renewal->stage,
                        sql_integer(cx, (int64_t)(renewal->fraction * 1000)));
        if (renewal->moved) session_announce(session, renewal->job);
        renewal->lost = session_end(session) && !held.count;
    }
    return ok(cx);
}

static Rows finish_followers(Session *session, const Job *job, const Outcome *outcome, const char *outputs,
                             const char *report_bytes) {
    return SQL(session,
               "UPDATE jobs SET state = 'succeeded', finished_at = now_us(), reused = $2, outputs = $3, summary = $4,"
               " report = $5, record_bytes = record_bytes + $6 WHERE cache_key = $1 AND state = 'queued' RETURNING id",
               job->cache_key, job->id, outputs, outcome->summary, outcome->report, report_bytes);
}

bool queue_finish(Ctx *cx, Database *database, const Job *job, const Outcome *outcome, Names *followers) {
    bool failed = outcome->code != E_NONE;
    const char *outputs = files_to_text(cx, outcome->files);
    int64_t report_bytes = outcome->report ? (int64_t)strlen(outcome->report) : 0;
    Session *session = session_begin(cx, database, WRITING);
    Rows ended = SQL(session,
                     "UPDATE jobs SET state = $3, finished_at = now_us(), lease = NULL, stage = NULL, error_code = $4,"
                     " error_message = $5, outputs = $6, summary = $7, report = $8, record_bytes = record_bytes + $9"
                     " WHERE id = $1 AND lease = $2 RETURNING id",
                     job->id, job->lease, job_state_names[failed ? FAILED : SUCCEEDED],
                     failed ? error_name(outcome->code) : NULL, outcome->message, outputs, outcome->summary,
                     outcome->report, sql_integer(cx, report_bytes));
    *followers = (Names){0};
    if (ended.count && !failed && job->cache_key) {
        Rows equals = finish_followers(session, job, outcome, outputs, sql_integer(cx, report_bytes));
        EACH(row, equals) {
            PUSH(cx, ended, *row);
            PUSH(cx, *followers, (*row)[0]);
        }
    }
    EACH(row, ended) {
        references_add(cx, database, session, (*row)[0], outcome->files);
        session_announce(session, (*row)[0]);
    }
    if (ended.count)
        ledger_charge(cx, session, job->tenant,
                      ended.count * report_bytes + ledger_enter(cx, session, job->tenant, outcome->files));
    if (ended.count && job->repairs && (!failed || outcome->files.count))
        records_replace_outputs(cx, database, session, job, outcome);
    return session_end(session) && ended.count;
}

/* With the same options, a model that is no smaller will be no quicker. So a whole batch wastes one trial. */
static void mark_likes_as_long(Ctx *cx, Database *database, Session *session, const Job *job) {
    int64_t size = files_size(job->inputs);
    if (size < TINY_BYTES) return;
    const char *mark = format(cx,
                              "UPDATE jobs SET is_long = 1 WHERE seq IN (SELECT seq FROM jobs WHERE state = 'queued'"
                              " AND lane = %d AND tenant = $1 AND upload_bytes >= $2 AND is_long = 0"
                              " AND options = (SELECT options FROM jobs WHERE id = $3)%s)",
                              MAIN_LANE, database_dialect(database)->skip_locked);
    SQL(session, mark, job->tenant, sql_integer(cx, size - size / 50), job->id);
}

bool queue_release(Ctx *cx, Database *database, const Job *job, Setback setback) {
    Session *session = session_begin(cx, database, WRITING);
    SQL(session,
        "UPDATE jobs SET state = 'queued', lease = NULL, stage = NULL, attempts = attempts - $3,"
        " crashes = crashes + $4, is_long = $5, memory = $6 WHERE id = $1 AND lease = $2",
        job->id, job->lease, sql_integer(cx, setback < TRY_FAILED), sql_integer(cx, setback == TRY_CRASHED),
        sql_integer(cx, job->is_long || setback == TRY_TOO_LONG), sql_integer(cx, job->memory));
    if (setback == TRY_TOO_LONG) mark_likes_as_long(cx, database, session, job);
    session_announce(session, job->id);
    session_announce(session, NEWS_OF_WORK);
    return session_end(session);
}

Names queue_recover(Ctx *cx, Database *database, const char *dead_replica) {
    const char *recover = format(cx,
                                 "UPDATE jobs SET state = 'queued', lease = NULL, stage = NULL WHERE seq IN"
                                 " (SELECT seq FROM jobs WHERE state = 'running'"
                                 "  AND (lease_until < now_us() OR replica = $1)%s) RETURNING id",
                                 database_dialect(database)->skip_locked);
    Session *session = session_begin(cx, database, WRITING_LAZILY);
    Rows rows = SQL(session, recover, dead_replica);
    if (rows.count) session_announce(session, NEWS_OF_WORK);
    Names ids = {0};
    if (session_end(session))
        EACH(row, rows) PUSH(cx, ids, (*row)[0]);
    return ids;
}

bool queue_depth(Ctx *cx, Database *database, const char *tenant, QueueDepth *depth) {
    Session *session = session_begin(cx, database, READING);
    Rows groups = SQL(session,
                      "SELECT state, tenant, count(*), now_us() - min(created_at) FROM jobs"
                      " WHERE state IN ('queued', 'running') AND lane = $1 GROUP BY state, tenant",
                      sql_integer(cx, MAIN_LANE));
    *depth = (QueueDepth){0};
    EACH(row, groups) {
        bool queued = job_state_named((*row)[0]) == QUEUED;
        int64_t count = cell_integer((*row)[2]);
        double wait = (double)cell_integer((*row)[3]) / 1e6;
        *(queued ? &depth->queued : &depth->running) += count;
        if (queued && wait > depth->longest_wait) depth->longest_wait = wait;
        if (!tenant || !same((*row)[1], tenant)) continue;
        *(queued ? &depth->tenant_queued : &depth->tenant_running) = count;
        if (queued) depth->tenant_longest_wait = wait;
    }
    return session_end(session);
}

bool queue_throughput(Ctx *cx, Database *database, const char *tenant, Throughput *throughput) {
    Session *session = session_begin(cx, database, READING);
    Rows groups = SQL(session,
                      "SELECT (now_us() - finished_at) / 60000000, count(*), count(CASE WHEN tenant = $3 AND parent IS "
                      "NULL THEN 1 END) FROM jobs"
                      " WHERE lane = $1 AND finished_at > (SELECT now_us() - $2) GROUP BY 1",
                      sql_integer(cx, MAIN_LANE), microseconds(cx, THROUGHPUT_MINUTES * 60.0), tenant);
    *throughput = (Throughput){0};
    EACH(row, groups) {
        int64_t minute = THROUGHPUT_MINUTES - 1 - cell_integer((*row)[0]);
        if (minute < 0 || minute >= THROUGHPUT_MINUTES) continue;
        throughput->of_all[minute] = cell_integer((*row)[1]);
        throughput->of_tenant[minute] = cell_integer((*row)[2]);
    }
    return session_end(session);
}
