/* Which jobs refer to which blobs. A blob lives while any job refers to it, and its key is never used again.
 *
 * A blob is noted as loose before it is written and after a job lets go of it. Only loose blobs are ever removed,
 * so a crash at any point leaves nothing behind for good, and no listing of the blob store is trusted. */
#pragma once

#include "server/store/blobs.h"
#include "server/store/job.h"

/* Stores each file that has a `path`, and gives it its key and its checksums. Unless a job refers to it within a day,
 * it is removed. A second call goes on with those that the first did not finish. */
bool files_store(Ctx *cx, Database *database, Blobs *blobs, JobFiles files);
/* Makes a start on a file that is still arriving, and will have at most `most` bytes. */
bool file_store_so_far(Ctx *cx, Database *database, Blobs *blobs, JobFile *file, int64_t most);
/* Lets `blobs_sweep` have stored files now. Any that a job does refer to are safe. */
bool files_disown(Ctx *cx, Database *database, JobFiles files);
/* Removes some of the loose blobs that are due, and returns how many it looked at. */
int blobs_sweep(Ctx *cx, Database *database, Blobs *blobs);

/* For use inside a job's transaction. False if a file that was borrowed from another job is gone. */
bool references_add(Ctx *cx, Database *database, Session *session, const char *job, JobFiles files);
void references_drop(Session *session, const char *job);
void references_drop_files(Session *session, const char *job, JobFiles files);
