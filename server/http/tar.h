/* Lays stored files out as a tar without writing one, so that a result of any size can be served from any offset. */
#pragma once

#include "server/store/job.h"

/* A stretch of a download: from a stored file, or else from `bytes`. */
typedef struct {
    const JobFile *file;
    const char *bytes;
    int64_t size;
} Piece;

typedef VEC(Piece) Pieces;

/* One file as it is, or several as a tar. */
Pieces pieces_of(Ctx *cx, JobFiles files);
int64_t pieces_size(Pieces pieces);
