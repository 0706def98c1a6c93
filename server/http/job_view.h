/* A job as clients see it. */
#pragma once

#include "server/http/request.h"

json_t *job_as_json(Ctx *cx, const ServeSettings *settings, const Job *job);
/* Both are about `request->job`. */
bool reply_job(Request *request, unsigned status);
bool reply_model(Request *request);
/* NULL if the job has not got as far as a verdict. */
const char *verdict_of(Ctx *cx, const Job *job);
