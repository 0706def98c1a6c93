/* As much of zip as .npz needs. libarchive would copy every array, and takes longer to load than a small model to run.
 */
#pragma once

#include "core/base/text.h"
#include "core/formats/output.h"

typedef struct {
    const char *name;
    Str contents;
} ZipMember;
typedef VEC(ZipMember) ZipMembers;

/* A stored member stays in `archive`; a deflated one is inflated. */
bool zip_read(Ctx *cx, Str archive, ZipMembers *members);

typedef struct {
    Ctx *cx;
    Output *output;
    Text directory;
    uint64_t count;
} ZipWriter;

/* Stores `head` and then `body` as one member. */
void zip_add(ZipWriter *zip, const char *name, Str head, Str body);
/* Writes the directory and closes the output. */
bool zip_finish(ZipWriter *zip);
