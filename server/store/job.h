/* A job as the store holds it. Its strings and JSON values belong to the context that read it. */
#pragma once

#include "api/job/job.h"
#include "server/store/database.h"

typedef enum { QUEUED, RUNNING, SUCCEEDED, FAILED, CANCELLED, STATE_COUNT } JobState;

/* Graphs and rule checks are short, and a person is waiting. They have a worker of their own, and are not listed. */
typedef enum { MAIN_LANE, SIDE_LANE, LANE_COUNT } Lane;

typedef struct {
    const char *role; /* model, a, b, samples or weights going in; result, counterexample or graph coming out */
    const char *name; /* a relative path that is safe to create */
    int64_t size;
    const char *sha256; /* of inputs only */
    const char *blob;
    const char *path;        /* of a local file that this job brings to the store; NULL if another job did */
    struct Storing *storing; /* how far that has got */
    const char *checksums;   /* once it is stored, or looked up in the ledger; NULL for a blob of schema 1 */
    bool damaged;
} JobFile;

typedef VEC(JobFile) JobFiles;

typedef struct {
    ErrorCode code;
    const char *message;
    JobFiles files;
    const char *summary, *report; /* JSON text, or NULL */
} Outcome;

typedef struct {
    int64_t seq;
    const char *id, *tenant;
    JobKind kind;
    JobState state;
    const char *parent;  /* the job that this one serves, and is removed with. Clients do not see such a job */
    const char *repairs; /* the first of the outputs that this job is to make again, as one of them is damaged */
    const char *name;
    json_t *options, *labels;
    JobFiles inputs;

    const char *idempotency_key;
    const char *fingerprint; /* of the whole request */
    const char *cache_key;   /* of all that the result depends on; NULL to neither use nor feed the cache */
    const char *reused;      /* the equal job whose result this one shares */

    int attempts, crashes;
    bool is_long;      /* too long for a trial on a spare worker, as far as is known */
    int64_t memory;    /* what an earlier attempt asked for and had to wait for */
    const char *lease; /* names one attempt; only its holder may finish the job */
    const char *stage;
    double fraction;
    int64_t created_at, started_at, finished_at; /* microseconds since 1970; 0 for not yet */
    Outcome outcome;
} Job;

extern const char *const job_state_names[STATE_COUNT];
/* STATE_COUNT for an unknown name. */
JobState job_state_named(const char *name);
static inline bool is_final(JobState state) { return state >= SUCCEEDED; }
static inline Lane lane_of(JobKind kind) { return kind == JOB_OPTIMIZE || kind == JOB_VERIFY ? MAIN_LANE : SIDE_LANE; }

static inline bool is_listed(const Job *job) { return lane_of(job->kind) == MAIN_LANE && !job->parent; }

int64_t files_size(JobFiles files);
JobFiles files_with_role(Ctx *cx, JobFiles files, const char *role);
const char *files_to_text(Ctx *cx, JobFiles files);
JobFiles files_from_text(Ctx *cx, const char *text);

/* What to select for `job_from_row`. The brief form drops the report, and options or file lists that are very long. */
#define JOB_SHORT_COLUMNS                                                                                       \
    "seq, id, tenant, kind, state, fingerprint, cache_key, reused, attempts, crashes, lease, stage, permille, " \
    "created_at, started_at, finished_at, error_code, error_message, name, labels, summary, outputs"
#define JOB_COLUMNS JOB_SHORT_COLUMNS ", inputs, options, report, parent, repairs, is_long, memory"
#define JOB_BRIEF_COLUMNS                                                    \
    JOB_SHORT_COLUMNS ", CASE WHEN length(inputs) < 16384 THEN inputs END, " \
                      "CASE WHEN length(options) < 16384 THEN options END, NULL, NULL, NULL, 0, 0"

Job *job_from_row(Ctx *cx, const char **cells);
