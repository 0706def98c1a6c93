/* One job, from files to files. The command line and the daemon's workers both come through here. */
#pragma once

#include <jansson.h>

#include "core/base/ctx.h"

typedef enum {
    JOB_OPTIMIZE,    /* writes JOB_MODEL_FILE, with JOB_DATA_FILE if the weights are external */
    JOB_VERIFY,      /* compares `model` with `other`; any verdict is a success, and is in the report */
    JOB_GRAPH,       /* writes `model` as JOB_GRAPH_FILE, and has no report */
    JOB_CHECK_RULES, /* tries the `rules` option on small graphs; the report holds the findings */
} JobKind;

/* What a job leaves in `output_dir`. The counterexample comes with a mismatch or a rollback, even if the job fails. */
#define JOB_MODEL_FILE "model.onnx"
#define JOB_DATA_FILE "model.onnx.data"
#define JOB_GRAPH_FILE "graph.json"
#define JOB_COUNTEREXAMPLE_FILE "counterexample.npz"

typedef struct {
    JobKind kind;
    /* A model file with its companions beside it, an archive, or a folder that holds one model or one archive. */
    const char *model, *other;
    const char *model_sha256;   /* of the file `model`, if the caller has it already; or NULL */
    json_t *options;            /* from options_normalize; posted rules are the option `rules` */
    const char *const *samples; /* .npz files */
    int sample_count;
    const char *weights;    /* an .npz file for edits, or NULL */
    const char *output_dir; /* exists, and serves as the scratch folder too */
    const char *data_name;  /* what the model calls its external data; NULL for JOB_DATA_FILE */
    bool uploaded;          /* the model came over HTTP, so remedies speak of curl and not of flags */
    int threads;            /* 0 for every core */
    double time_limit;      /* seconds; 0 for none */
    bool skips_digests;     /* nobody will read the report's SHA-256 values or its provenance */
    Progress progress;
    /* If set, it is told of each file that a model turns out to be made of. */
    void (*on_file)(void *reader, const char *path);
    void *reader;
} JobRequest;

typedef struct {
    Error error;
    json_t *report; /* the caller's to free; a failed job has one if it got as far as verification */
} JobResult;

bool run_job(const JobRequest *request, JobResult *result);

/* Does once, on one thread, the start-up work that every job would repeat. Processes forked later inherit it. */
void job_warm_up(void);

/* Every pass and rule, as `graphlathe passes --json` and `GET /passes` show them. The caller owns the result. */
json_t *passes_catalogue(void);
