/* Every way out of the blob store. A file that turns out missing or damaged fails with E_INTERNAL. It is also logged,
 * counted and kept from reuse, and if it is an output, its job is run again. `job` is the one that holds the files. */
#pragma once

#include "server/jobs/service.h"
#include "server/store/checksums.h"

/* Gives the files their checksums, as the calls below need. That takes a whole read of one that was damaged, since it
 * may have been restored, and once of one that schema 1 stored. A job's results must come together. */
bool files_vouch(Ctx *cx, Service *service, const Job *job, JobFiles files);

typedef struct {
    Service *service;
    const Job *job;
    const JobFile *file;
    BlockReader *blocks;
} StoredReader;

StoredReader stored_open(Ctx *cx, Service *service, const Job *job, const JobFile *file, int64_t begin, int64_t end);
/* As `blocks_next`. */
bool stored_next(Ctx *cx, const StoredReader *reader, Str *bytes);

/* Makes a file, for reading only, at `path`. It gives up, with no error, once `*unwanted` is set. */
bool stored_fetch(Ctx *cx, Service *service, const Job *job, const JobFile *file, const char *path,
                  const atomic_bool *unwanted);

typedef enum { WHOLE, TOO_LARGE_TO_TELL, UNUSABLE } Soundness;

/* Reads the files for a few seconds at most. The context fails only if a store is away. */
Soundness files_examine(Ctx *cx, Service *service, const Job *job, JobFiles files);

/* The hidden job that makes this one's outputs again: queued now, or there already. NULL if `job` has gone. */
Job *repair_of(Ctx *cx, Service *service, const Job *job);
