/* A running job's folder: what goes in before the worker starts, and what is taken out after. */
#pragma once

#include "server/store/blobs.h"
#include "server/store/job.h"

bool folder_lay_out(Ctx *cx, Blobs *blobs, const Job *job, const char *folder, int threads);
/* False, with no error, if the child left no whole outcome. The child read an untrusted model, so it is not trusted. */
bool folder_collect(Ctx *cx, const Job *job, const char *folder, Outcome *outcome);
