/* A running job's folder: what goes in before the worker starts, and what is taken out after. */
#pragma once

#include "server/jobs/service.h"
#include "server/store/job.h"

/* Gives up, with no error, once `*unwanted` is set. */
bool folder_lay_out(Ctx *cx, Service *service, const Job *job, const char *folder, int threads,
                    const atomic_bool *unwanted);
/* Whether the inputs are still what was uploaded. They may be links to the blobs, which can be damaged at any time. */
bool folder_is_intact(Ctx *cx, const Job *job, const char *folder);
/* False, with no error, if the child left no whole outcome. The child read an untrusted model, so it is not trusted. */
bool folder_collect(Ctx *cx, const Job *job, const char *folder, Outcome *outcome);
