/* Each blob's owner, size and checksums, and how many bytes each tenant keeps.
 *
 * A tenant's usage is a sum of entries, and not one row that every job would have to lock. */
#pragma once

#include "server/store/job.h"

/* These three are for use inside a transaction. The first returns the bytes of the files that it entered: those that
 * were just stored. */
int64_t ledger_enter(Ctx *cx, Session *session, const char *tenant, JobFiles files);
void ledger_charge(Ctx *cx, Session *session, const char *tenant, int64_t bytes);
void ledger_forget(Ctx *cx, Session *session, const char *blob);

int64_t ledger_usage(Ctx *cx, Database *database, const char *tenant);
/* Sums up the entries of tenants that have many. */
bool ledger_compact(Ctx *cx, Database *database);

/* Sets each file's `checksums` and `damaged`. */
bool ledger_look_up(Ctx *cx, Database *database, JobFiles files);
/* Records those two. No job that holds a damaged file is reused again. Returns whether `damaged` is news. */
bool ledger_update(Ctx *cx, Database *database, const char *tenant, const JobFile *file);

/* Enters the blobs that a release with schema 1 stored, and forgets those that it removed, some at each call.
 * `*cursor` starts at 0, and is -1 once the whole store has been seen. */
bool ledger_take_stock(Ctx *cx, Database *database, int64_t *cursor);
