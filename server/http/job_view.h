/* A job as clients see it. */
#pragma once

#include "server/http/request.h"

json_t *job_as_json(Ctx *cx, const ServeSettings *settings, const Job *job);
/* These are about `request->job`. */
bool reply_job(Request *request, unsigned status);
bool reply_model(Request *request);
/* As a header, if the job has got as far as a verdict. Returns true. */
bool add_verdict(Request *request);
