/* What `optimize` and `verify` share: the flags that name files, and the way from them to a job and back. */
#pragma once

#include <sys/stat.h>

#include "api/job/job.h"
#include "server/cli/command.h"
#include "server/cli/workspace.h"

#define JOB_FLAGS                                                                                                      \
    {"report", "FILE", "Write the whole report there, as JSON"},                                                       \
        {"samples", "PATH",                                                                                            \
         "An .npz file of real inputs, or a folder of them; arrays named like outputs are expected results. May "      \
         "be repeated"},                                                                                               \
        {"counterexample", "FILE.npz", "If the models differ or a rewrite is undone, save the inputs that showed it"}, \
        THREADS_FLAG

typedef struct {
    const char *path;
    struct stat status; /* when the job learnt of it */
} Input;

typedef struct {
    Ctx *cx;
    JobRequest request;
    JobResult result;
    const char *report_path, *counterexample_path; /* or NULL */
    VEC(Input) inputs;                             /* every file that the job reads, as far as is known yet */
    Names outputs;
} LocalJob;

/* Checks the flags, and opens the workspace beside `output`, which may be NULL. */
LocalJob *local_job_new(Ctx *cx, const Arguments *arguments, JobKind kind, const char *output);
/* Runs it with a progress line, and saves the report and the counterexample even if it fails. */
bool local_job_run(LocalJob *job);
/* Whether the job reads that file. */
bool local_job_reads(const LocalJob *job, const char *path);
/* Standard output, unless one of the job's files goes there. */
FILE *local_job_screen(const LocalJob *job);
