/* Writes the files of an upload to the scratch folder as they arrive, and hashes them on the way. A large upload
 * goes on to the blob store meanwhile, so that little is left to do while its client waits for the answer. */
#pragma once

#include "core/base/map.h"
#include "server/base/digest.h"
#include "server/jobs/quota.h"
#include "server/store/job.h"

typedef struct {
    Ctx *cx;
    const Service *service;
    Reservation *room;
    int64_t most;   /* bytes, as far as is known */
    JobFiles files; /* the last is being written, while `fd` is open */
    Map taken;      /* each file's place in the job's folder, and each folder above it */
    int fd;
    struct sha256_ctx hash;
    int64_t total, unflushed;
    bool has_stored;
} Spool;

/* Its files are removed when the context closes. */
Spool *spool_new(Ctx *cx, Reservation *room, int64_t most);
/* `name` comes from the client. It may lead through folders, but not out of them. */
bool spool_begin(Spool *spool, const char *role, const char *name);
bool spool_write(Spool *spool, Str bytes);
/* Does nothing if no file is open. */
bool spool_end(Spool *spool);
/* Adds a file that another job has stored. */
bool spool_borrow(Spool *spool, JobFile file);
bool fail_as_too_large(Ctx *cx, const Service *service);
