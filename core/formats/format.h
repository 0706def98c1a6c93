/* What a reader of one format provides, and the files that it may read. Each has a line in formats.def. */
#pragma once

#include "core/base/file.h"
#include "core/formats/formats.h"

/* The files that came together, under one folder. Nothing outside it can be opened. */
typedef struct {
    ReadOptions options;
    ReadResult *result;
    const char *root;
    const char *main;  /* the file that was recognised, from the root */
    bool whole_folder; /* else the user named one file, and what lies beside it may be anything */
    Names names;       /* from the root and sorted, once listed */
    Map files, used;   /* MappedFile by name, and by address those that are in the result */
    Map flattened;     /* which location each file that was sent flat stands for */
} Bundle;

typedef struct {
    const char *name;
    /* Quick, and sure enough that no other format's file or weights pass. A truncated file should. */
    bool (*recognises)(Str contents);
    Model *(*read)(Ctx *cx, Bundle *bundle, Str contents);
    const struct Framework *framework; /* NULL for a form of ONNX, where nothing is translated */
    bool cuts_first;                   /* it is never translated whole when `inputs` or `outputs` is given */
} Format;

/* detect.c: the table, ended by NULL. */
extern const Format *const formats[];

/* onnx/onnx.c: for a file that no format recognises, whether ONNX's reader can read it, or say what is wrong. */
bool onnx_may_be(Str contents);

/* bundle.c */

/* The files of the bundle, without litter such as __MACOSX. For a model given as one file, those beside it. */
Names bundle_names(Ctx *cx, Bundle *bundle);
/* Maps a listed file to look at it; NULL on failure. */
const MappedFile *bundle_peek(Ctx *cx, Bundle *bundle, const char *name);
/* Counts the file as a part of the model. */
void bundle_use(Ctx *cx, Bundle *bundle, const MappedFile *file);

/* The part of the model at `location`, which is relative to the main file and may come from the model itself. If it is
 * missing, the error names it as `what`, such as "external data", and says how to send it. */
const MappedFile *bundle_companion(Ctx *cx, Bundle *bundle, const char *location, const char *what);
/* The one other file whose contents are recognised; of several, the one whose name starts most like the main file's.
 * If there is none, the error gives `example`, such as "model.caffemodel"; if that is NULL, there is no error. */
const MappedFile *bundle_find(Ctx *cx, Bundle *bundle, bool (*recognises)(Str), const char *what, const char *example);

/* With '/' for '\' and without "./". NULL if it is absolute or holds "..". */
const char *path_inside(Ctx *cx, const char *path);
bool path_is_litter(const char *path);

/* archive.c */

bool is_archive(Str contents);
/* Unpacks into a new scratch folder, and returns that; NULL on failure. */
const char *archive_unpack(Ctx *cx, const MappedFile *file);

/* lookalikes.c: what a file is that people mistake for a model, and the remedy; NULL if it is none of those. */
const char *lookalike_of(Str contents);
bool is_lfs_pointer(Str contents);

static inline bool str_starts(Str s, const char *prefix) {
    return s.size >= strlen(prefix) && memcmp(s.data, prefix, strlen(prefix)) == 0;
}
