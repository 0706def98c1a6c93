/* Models from files and text, and back. After reading one, call `model_validate` and `infer_model`. */
#pragma once

#include "core/graph/graph.h"
#include "core/types/named.h"

/* For text with no header. */
enum { DEFAULT_IR_VERSION = 9, DEFAULT_OPSET = 18 };

/* Zero-initialised is the default. */
typedef struct {
    bool uploaded;         /* it came over HTTP: remedies speak of curl, and no link is followed */
    const char *signature; /* of a SavedModel; NULL for the default one */
    const char *data_path; /* serves every external-data location, for reading back what `model_write` wrote */
    /* The options of these names, which the caller still applies. An importer needs them earlier, since what lies
     * outside the cut may not translate, and an input may have no rank. */
    Names inputs, outputs;
    GivenShapes shapes;
} ReadOptions;

typedef struct {
    const char *name; /* within its folder or archive */
    Str contents;     /* mapped until the context closes */
    const char *path;
} MappedFile;

typedef struct {
    const char *format;    /* "onnx", "onnx-text", "tensorflow", ... */
    bool imported;         /* translated from another framework's operators */
    VEC(MappedFile) files; /* those that the model is made of, the graph's first */
    int64_t bytes;         /* of them all */
} ReadResult;

/* `path` is a model with its companions beside it, an archive, or a folder that holds one model or one archive. The
 * format is told from the content. Weights stay in the mapped files. `result` may be NULL. */
Model *model_read(Ctx *cx, const char *path, ReadOptions options, ReadResult *result);

/* The external-data files that an ONNX model names, relative to its folder. Any other file names none. */
Names model_data_files(Ctx *cx, Str contents);

/* ONNX's text syntax. Errors give line and column. */
Model *model_parse(Ctx *cx, Str text);
/* The same with the opset for text that has no header. */
Model *model_parse_at_opset(Ctx *cx, Str text, int opset);

/* Zero-initialised is the default. */
typedef struct {
    int ir_version;        /* refused with E_USAGE if a feature needs more; 0 for the model's, raised only if needed */
    bool external_data;    /* large weights go to a second file even if the model would fit in one */
    const char *data_path; /* where that file goes; NULL for the model's path and ".data" */
    const char *data_name; /* what the model calls it; NULL for the last part of `data_path` */
    bool strip;            /* leaves out doc strings, and the metadata of nodes, values and graphs */
} WriteOptions;

typedef struct {
    int ir_version;
    bool external_data; /* there is a second file */
    int64_t bytes;      /* of both */
} WriteResult;

/* Writes ONNX, with value_info from the inferred types. Names the nameless values first. The paths must not be those of
 * mapped files, so write beside them and rename. A failure leaves no file. `result` may be NULL. */
bool model_write(Ctx *cx, Model *model, const char *path, WriteOptions options, WriteResult *result);

/* Zero-initialised prints a whole model that reads back, here and in onnx.parser. */
typedef struct {
    int64_t most_elements; /* a larger weight's values are left out, and the text then does not read back; 0 for all */
    bool no_header;
    bool no_value_info;
} PrintOptions;

/* ONNX's text syntax; NULL on failure. Names the nameless values first. */
const char *model_print(Ctx *cx, Model *model, PrintOptions options);

/* Loads the libraries that reading would load on first use. A confined process calls it beforehand. */
void formats_warm_up(void);
