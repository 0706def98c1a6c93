/* Models that a request names by their s3:// addresses. */
#pragma once

#include "server/http/request.h"
#include "server/http/spool.h"

/* Copies the objects now, so that the job does not depend on what becomes of them. They are named from the first
 * one's folder down. Refuses any that is not under a prefix that the operator listed. */
bool spool_from_s3(Request *request, Spool *spool, const char *role, Names addresses);
