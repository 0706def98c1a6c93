#include "server/store/records.h"

#include <ctype.h>
#include <stdio.h>

#include "server/base/json.h"
#include "server/store/ledger.h"
#include "server/store/references.h"
#include "server/worker/protocol.h"

enum {
    SEARCHED_FILES = 16,
    ROW_BYTES = 1024,          /* about what a job takes in the store, besides its long texts */
    LARGEST_TRIAL = 256 << 20, /* of an upload: fetching and reading a larger one takes longer than a trial */
};

static Names label_pairs(Ctx *cx, json_t *labels) {
    Names pairs = {0};
    const char *name;
    json_t *value;
    json_object_foreach(labels, name, value) PUSH(cx, pairs, format(cx, "%s=%s", name, json_string_value(value)));
    return pairs;
}

static const char *lower_case(char *text) {
    for (char *at = text; *at; at++) *at = (char)tolower((unsigned char)*at);
    return text;
}

static const char *search_text(Ctx *cx, const Job *job, Names labels) {
    Text text = {0};
    text_printf(cx, &text, "%s\n%s", job->id, names_join(cx, labels, "\n"));
    for (int i = 0; i < job->inputs.count && i < SEARCHED_FILES; i++)
        text_printf(cx, &text, "\n%s", job->inputs.at[i].name);
    return lower_case(text.data);
}

static Recording insert(Ctx *cx, Database *database, Session *session, Job *job, int64_t queue_limit) {
    const char *lane = sql_integer(cx, lane_of(job->kind));
    Names labels = label_pairs(cx, job->labels);
    bool done = job->state == SUCCEEDED;
    const char *search = search_text(cx, job, labels), *inputs = files_to_text(cx, job->inputs);
    const char *options = json_print(cx, job->options, JSON_COMPACT), *report = job->outcome.report;
    int64_t record_bytes =
        ROW_BYTES + (int64_t)(strlen(search) + strlen(inputs) + strlen(options) + (report ? strlen(report) : 0));
    int64_t upload_bytes = files_size(job->inputs);
    Rows added = SQL(
        session,
        "INSERT INTO jobs (id, tenant, kind, lane, parent, state, idempotency_key, fingerprint, cache_key, reused,"
        " name, labels, search, inputs, options, outputs, summary, report, repairs, upload_bytes, record_bytes,"
        " is_long, created_at, finished_at)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22,"
        " now_us(), CASE WHEN $6 = 'succeeded' THEN now_us() END)"
        " ON CONFLICT DO NOTHING RETURNING created_at, finished_at",
        job->id, job->tenant, job_kind_name(job->kind), lane, job->parent, job_state_names[job->state],
        job->idempotency_key, job->fingerprint, job->cache_key, job->reused, job->name, json_canonical(cx, job->labels),
        search, inputs, options, done ? files_to_text(cx, job->outcome.files) : NULL, job->outcome.summary, report,
        job->repairs, sql_integer(cx, upload_bytes), sql_integer(cx, record_bytes),
        sql_integer(cx, upload_bytes > LARGEST_TRIAL));
    if (!added.count) return KEY_IN_USE;
    job->created_at = cell_integer(added.at[0][0]);
    job->finished_at = cell_integer(added.at[0][1]);

    Rows waiting = SQL(session, "SELECT count(*) FROM jobs WHERE state = 'queued' AND lane = $1 AND tenant = $2", lane,
                       job->tenant);
    if (!done && waiting.count && cell_integer(waiting.at[0][0]) > queue_limit) return QUEUE_FULL;
    if (!references_add(cx, database, session, job->id, job->inputs) ||
        !references_add(cx, database, session, job->id, job->outcome.files))
        return SOURCE_GONE;
    ledger_charge(cx, session, job->tenant, record_bytes + ledger_enter(cx, session, job->tenant, job->inputs));
    EACH(label, labels) SQL(session, "INSERT INTO job_labels VALUES ($1, $2) ON CONFLICT DO NOTHING", job->id, *label);
    if (!done) session_announce(session, NEWS_OF_WORK);
    return RECORDED;
}

static bool holds_parent(Ctx *cx, Database *database, Session *session, const Job *job) {
    const char *hold = format(cx, "SELECT 1 FROM jobs WHERE id = $1%s", database_dialect(database)->for_share);
    return !job->parent || SQL(session, hold, job->parent).count;
}

Recording records_add(Ctx *cx, Database *database, Job *job, int64_t queue_limit) {
    Session *session = session_begin(cx, database, WRITING);
    Recording recording =
        holds_parent(cx, database, session, job) ? insert(cx, database, session, job, queue_limit) : SOURCE_GONE;
    if (recording == RECORDED)
        session_end(session);
    else
        session_abandon(session);
    return ok(cx) ? recording : NOT_RECORDED;
}

bool records_rehearse(Ctx *cx, Database *database, const char *id) {
    json_t *empty = json_kept(cx, json_object());
    Job job = {.id = id, .tenant = "", .options = empty, .labels = empty, .fingerprint = id, .cache_key = id};
    PUSH(cx, job.inputs, (JobFile){.role = "model", .name = "", .blob = id, .path = ""});
    Session *session = session_begin(cx, database, WRITING_LAZILY);
    insert(cx, database, session, &job, INT64_MAX);
    session_abandon(session);
    return ok(cx);
}

static Job *find_one(Ctx *cx, Database *database, const char *statement, const char *first, const char *second) {
    Session *session = session_begin(cx, database, READING);
    Rows rows = SQL(session, statement, first, second);
    return session_end(session) && rows.count ? job_from_row(cx, rows.at[0]) : NULL;
}

Job *records_find(Ctx *cx, Database *database, const char *tenant, const char *id) {
    return find_one(cx, database, "SELECT " JOB_COLUMNS " FROM jobs WHERE id = $1 AND tenant = $2", id, tenant);
}

Job *records_find_by_key(Ctx *cx, Database *database, const char *tenant, const char *idempotency_key) {
    return find_one(cx, database, "SELECT " JOB_COLUMNS " FROM jobs WHERE tenant = $1 AND idempotency_key = $2", tenant,
                    idempotency_key);
}

Job *records_find_equal(Ctx *cx, Database *database, const char *cache_key) {
    Job *job = NULL;
    for (int state = SUCCEEDED; state >= QUEUED && !job; state--)
        job = find_one(cx, database, "SELECT " JOB_COLUMNS " FROM jobs WHERE cache_key = $1 AND state = $2 LIMIT 1",
                       cache_key, job_state_names[state]);
    return job;
}

bool records_progress(Ctx *cx, Database *database, const char *id, JobProgress *progress) {
    Session *session = session_begin(cx, database, READING);
    Rows rows = SQL(session, "SELECT state, stage, permille FROM jobs WHERE id = $1", id);
    if (!session_end(session)) return false;
    *progress = (JobProgress){.exists = rows.count > 0};
    EACH(row, rows) {
        progress->state = job_state_named((*row)[0]);
        snprintf(progress->stage, sizeof progress->stage, "%s", (*row)[1] ? (*row)[1] : "");
        progress->fraction = (double)cell_integer((*row)[2]) / 1000;
    }
    return true;
}

typedef struct {
    Text text;
    Names parameters;
} Query;

/* Adds "AND BEFORE $N AFTER", unless the value is NULL. */
static void narrow(Ctx *cx, Query *query, const char *before, const char *value, const char *after) {
    if (!value) return;
    PUSH(cx, query->parameters, value);
    text_printf(cx, &query->text, " AND %s $%d%s", before, query->parameters.count, after);
}

static const char *like_pattern(Ctx *cx, const char *words) {
    Text pattern = {0};
    for (const char *at = words; *at; at++) text_printf(cx, &pattern, "%s%c", strchr("%_!", *at) ? "!" : "", *at);
    return lower_case(format(cx, "%%%s%%", text_string(&pattern)));
}

Jobs records_list(Ctx *cx, Database *database, const JobFilter *filter) {
    Query query = {0};
    text_printf(cx, &query.text, "SELECT " JOB_BRIEF_COLUMNS " FROM jobs WHERE lane = %d AND parent IS NULL",
                MAIN_LANE);
    narrow(cx, &query, "tenant =", filter->tenant, "");
    narrow(cx, &query, "state =", filter->state, "");
    narrow(cx, &query, "kind =", filter->kind, "");
    narrow(cx, &query, "seq <", filter->before ? sql_integer(cx, filter->before) : NULL, "");
    narrow(cx, &query, "search LIKE", filter->words ? like_pattern(cx, filter->words) : NULL, " ESCAPE '!'");
    EACH(label, filter->labels) narrow(cx, &query, "id IN (SELECT job FROM job_labels WHERE label =", *label, ")");
    text_printf(cx, &query.text, " ORDER BY seq DESC LIMIT %d", filter->limit);

    Session *session = session_begin(cx, database, READING);
    Rows rows = session_query(session, query.text.data, query.parameters.at, query.parameters.count);
    session_end(session);
    Jobs jobs = {0};
    EACH(row, rows) PUSH(cx, jobs, job_from_row(cx, *row));
    return jobs;
}

bool records_cancel(Ctx *cx, Database *database, const char *id) {
    Session *session = session_begin(cx, database, WRITING);
    Rows cancelled = SQL(session,
                         "UPDATE jobs SET state = 'cancelled', finished_at = now_us(), lease = NULL, stage = NULL"
                         " WHERE id = $1 AND finished_at IS NULL RETURNING id",
                         id);
    session_announce(session, id);
    return session_end(session) && cancelled.count;
}

#define REMOVED " RETURNING id, tenant, record_bytes"

static void clear_away(Ctx *cx, Session *session, Rows removed) {
    EACH(row, removed) {
        SQL(session, "DELETE FROM job_labels WHERE job = $1", (*row)[0]);
        references_drop(session, (*row)[0]);
        ledger_charge(cx, session, (*row)[1], -cell_integer((*row)[2]));
        session_announce(session, (*row)[0]);
    }
}

bool records_remove(Ctx *cx, Database *database, const char *id) {
    Session *session = session_begin(cx, database, WRITING);
    clear_away(cx, session, SQL(session, "DELETE FROM jobs WHERE id = $1" REMOVED, id));
    clear_away(cx, session, SQL(session, "DELETE FROM jobs WHERE parent = $1" REMOVED, id));
    return session_end(session);
}

void records_replace_outputs(Ctx *cx, Database *database, Session *session, const Job *repair, const Outcome *outcome) {
    Rows holders = SQL(session,
                       "SELECT id, outputs FROM jobs WHERE parent IS NULL AND state = $2"
                       " AND id IN (SELECT job FROM job_blobs WHERE blob = $1) ORDER BY seq",
                       repair->repairs, job_state_names[outcome->code ? FAILED : SUCCEEDED]);
    const char *outputs = files_to_text(cx, outcome->files);
    EACH(holder, holders) {
        const char *id = (*holder)[0];
        if (!SQL(session, "UPDATE jobs SET outputs = $2, summary = $3, report = $4 WHERE id = $1 RETURNING id", id,
                 outputs, outcome->summary, outcome->report)
                 .count)
            continue;
        references_drop_files(session, id, files_from_text(cx, (*holder)[1]));
        references_add(cx, database, session, id, outcome->files);
        clear_away(cx, session, SQL(session, "DELETE FROM jobs WHERE parent = $1 AND kind = 'graph'" REMOVED, id));
    }
}

Names records_older_than(Ctx *cx, Database *database, Lane lane, double seconds) {
    Session *session = session_begin(cx, database, READING);
    /* The subquery reads the clock once, so that the index can be used. */
    Rows rows = SQL(session,
                    "SELECT id FROM jobs WHERE lane = $1 AND finished_at < (SELECT now_us() - $2)"
                    " AND kind <> 'graph' LIMIT 500",
                    sql_integer(cx, lane), sql_integer(cx, (int64_t)(seconds * 1e6)));
    session_end(session);
    Names ids = {0};
    EACH(row, rows) PUSH(cx, ids, (*row)[0]);
    return ids;
}
