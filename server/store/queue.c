#include "server/store/queue.h"

#include "server/base/digest.h"
#include "server/store/records.h"
#include "server/store/references.h"

static const char *microseconds(Ctx *cx, double seconds) { return sql_integer(cx, (int64_t)(seconds * 1e6)); }

static Rows tenants_in_turn(Ctx *cx, Database *database, const char *lane) {
    Session *session = session_begin(cx, database, READING);
    Rows tenants =
        SQL(session,
            "SELECT tenant FROM (SELECT DISTINCT tenant FROM jobs WHERE state = 'queued' AND lane = $1) AS waiting"
            " ORDER BY (SELECT count(*) FROM jobs WHERE state = 'running' AND lane = $1 AND tenant = waiting.tenant),"
            " coalesce((SELECT max(started_at) FROM jobs WHERE tenant = waiting.tenant AND started_at IS NOT NULL), 0)",
            lane);
    session_end(session);
    return tenants;
}

Job *queue_claim(Ctx *cx, Database *database, Lane lane, const char *replica, double lease_seconds) {
    const char *lane_number = sql_integer(cx, lane);
    Rows tenants = tenants_in_turn(cx, database, lane_number), claimed = {0};
    if (!tenants.count) return NULL;
    /* A job whose equal is running stays behind, to share that one's result. */
    const char *claim =
        format(cx,
               "UPDATE jobs SET state = 'running', attempts = attempts + 1, started_at = now_us(), replica = $3,"
               " lease = $4, lease_until = now_us() + $5 WHERE seq = (SELECT seq FROM jobs AS next"
               "  WHERE state = 'queued' AND lane = $1 AND tenant = $2"
               "  AND NOT EXISTS (SELECT 1 FROM jobs WHERE cache_key = next.cache_key AND state = 'running')"
               "  ORDER BY seq LIMIT 1%s) RETURNING " JOB_COLUMNS,
               database_dialect(database)->skip_locked);
    Session *session = session_begin(cx, database, WRITING_LAZILY);
    for (int i = 0; i < tenants.count && !claimed.count; i++)
        claimed =
            SQL(session, claim, lane_number, tenants.at[i][0], replica, random_id(cx), microseconds(cx, lease_seconds));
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

static Rows finish_followers(Session *session, const Job *job, const Outcome *outcome, const char *outputs) {
    return SQL(session,
               "UPDATE jobs SET state = 'succeeded', finished_at = now_us(), reused = $2, outputs = $3, summary = $4,"
               " report = $5 WHERE cache_key = $1 AND state = 'queued' RETURNING id",
               job->cache_key, job->id, outputs, outcome->summary, outcome->report);
}

bool queue_finish(Ctx *cx, Database *database, const Job *job, const Outcome *outcome, Names *followers) {
    bool failed = outcome->code != E_NONE;
    const char *outputs = files_to_text(cx, outcome->files);
    Session *session = session_begin(cx, database, WRITING);
    Rows ended =
        SQL(session,
            "UPDATE jobs SET state = $3, finished_at = now_us(), lease = NULL, stage = NULL, error_code = $4,"
            " error_message = $5, outputs = $6, summary = $7, report = $8"
            " WHERE id = $1 AND lease = $2 RETURNING id",
            job->id, job->lease, job_state_names[failed ? FAILED : SUCCEEDED],
            failed ? error_name(outcome->code) : NULL, outcome->message, outputs, outcome->summary, outcome->report);
    *followers = (Names){0};
    if (ended.count && !failed && job->cache_key) {
        Rows equals = finish_followers(session, job, outcome, outputs);
        EACH(row, equals) {
            PUSH(cx, ended, *row);
            PUSH(cx, *followers, (*row)[0]);
        }
    }
    EACH(row, ended) {
        references_add(cx, database, session, (*row)[0], outcome->files);
        session_announce(session, (*row)[0]);
    }
    return session_end(session) && ended.count;
}

bool queue_release(Ctx *cx, Database *database, const Job *job, Setback setback) {
    Session *session = session_begin(cx, database, WRITING);
    SQL(session,
        "UPDATE jobs SET state = 'queued', lease = NULL, stage = NULL, attempts = attempts - $3,"
        " crashes = crashes + $4 WHERE id = $1 AND lease = $2",
        job->id, job->lease, setback == TRY_VOID ? "1" : "0", setback == TRY_CRASHED ? "1" : "0");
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
        if (tenant && same((*row)[1], tenant)) *(queued ? &depth->tenant_queued : &depth->tenant_running) = count;
        if (queued && wait > depth->longest_wait) depth->longest_wait = wait;
    }
    return session_end(session);
}

bool queue_throughput(Ctx *cx, Database *database, int64_t *counts, int minutes) {
    Session *session = session_begin(cx, database, READING);
    Rows groups = SQL(session,
                      "SELECT (now_us() - finished_at) / 60000000, count(*) FROM jobs"
                      " WHERE lane = $1 AND finished_at > (SELECT now_us() - $2) GROUP BY 1",
                      sql_integer(cx, MAIN_LANE), microseconds(cx, minutes * 60.0));
    memset(counts, 0, minutes * sizeof *counts);
    EACH(row, groups) {
        int64_t minutes_ago = cell_integer((*row)[0]);
        if (minutes_ago >= 0 && minutes_ago < minutes) counts[minutes - 1 - minutes_ago] = cell_integer((*row)[1]);
    }
    return session_end(session);
}
