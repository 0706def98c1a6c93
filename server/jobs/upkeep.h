/* Chores that any replica may do: taking back abandoned jobs, and removing what has expired. */
#pragma once

#include "server/jobs/service.h"

/* Puts back the jobs whose leases ran out, and those of `dead_replica` if it is given. */
bool recover_jobs(Ctx *cx, Service *service, const char *dead_replica);
/* Works on a full disk too. The files go with the next sweep. */
bool remove_job(Ctx *cx, Service *service, const char *id);
/* One bounded round of every chore. */
bool upkeep(Ctx *cx, Service *service);
