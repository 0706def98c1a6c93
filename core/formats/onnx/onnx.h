/* Both of ONNX's forms go through its protobuf messages:
 *
 *     bytes -- unpack --+                                                        +-- pack  --> bytes
 *                       +--> Onnx__Model -- decode --> Model -- encode --> Onnx__Model
 *     text  -- parse  --+                                                        +-- print --> text
 *
 * Each object's `source` leads back to its message. Encoding starts from a copy of that and overwrites what the graph
 * models, so that everything else comes back as it came. */
#pragma once

#include "core/formats/format.h"
#include "core/formats/onnx/onnx.pb-c.h"
#include "core/formats/protobuf/protobuf.h"

enum { OLDEST_IR_VERSION = 3, NEWEST_IR_VERSION = 14, LOCATION_EXTERNAL = 1 };

typedef enum {
    ONNX_UNDEFINED,
    ONNX_FLOAT,
    ONNX_INT,
    ONNX_STRING,
    ONNX_TENSOR,
    ONNX_GRAPH,
    ONNX_FLOATS,
    ONNX_INTS,
    ONNX_STRINGS,
    ONNX_TENSORS,
    ONNX_GRAPHS,
    ONNX_SPARSE_TENSOR,
    ONNX_SPARSE_TENSORS,
    ONNX_TYPE,
    ONNX_TYPES,
    ONNX_ATTRIBUTE_TYPES,
} AttributeType;

/* The `source` of a Value. That of a Declared is its Onnx__Type, and that of any other object its own message. */
typedef struct {
    const Onnx__ValueInfo *info, *output_info;
    const Onnx__Tensor *tensor;
    const Onnx__SparseTensor *sparse;
    const Tensor *weight; /* as it was read; this holds a reference, so that the data cannot be another's later */
} ValueSource;

typedef struct {
    const Onnx__Attribute *message;
    const Tensor *tensor; /* as it was read */
} AttrSource;

/* decode.c and encode.c */

Model *onnx_decode(Ctx *cx, const Onnx__Model *message);

typedef struct {
    bool strip, dense; /* `dense` writes sparse initializers as ordinary ones */
    int ir_version;    /* as in WriteOptions */
} EncodeOptions;

/* Every tensor that the graph models is a copy, which the caller may change. */
typedef VEC(Onnx__Tensor *) TensorMessages;
Onnx__Model *onnx_encode(Ctx *cx, Model *model, EncodeOptions options, TensorMessages *tensors);

/* names.c: names the nameless, and renames what would be taken for something else in a file. */
void onnx_settle_names(Ctx *cx, Model *model);

/* ir_version.c: sets the message's version to `wanted`, or if that is 0 raises it as far as its contents need. */
bool onnx_settle_ir_version(Ctx *cx, Onnx__Model *message, int wanted);

/* tensor.c */

/* The tensor may borrow from the message. */
bool onnx_decode_tensor(Ctx *cx, const Onnx__Tensor *message, Tensor *t);
bool onnx_decode_sparse(Ctx *cx, const Onnx__SparseTensor *message, int64_t *bytes_left, Tensor *t);
/* Replaces the type, shape and contents of the message, which then borrows from the tensor. */
bool onnx_encode_tensor(Ctx *cx, const Tensor *t, Onnx__Tensor *message);
/* The size of its elements in a file. */
size_t onnx_packed_size(const Tensor *t);

/* type.c */

Declared onnx_decode_type(const Onnx__Type *message);
/* NULL if nothing is known. */
Onnx__Type *onnx_encode_type(Ctx *cx, const Declared *type);
/* What a file can say of an inferred type. */
/* Inference does not know all that the file says of these. */
static inline bool type_stays_as_read(Kind kind) { return kind == KIND_MAP || kind == KIND_OTHER; }
Declared declared_from(const Type *type);
/* The declared type, with what inference has proved filled in. */
Declared declared_refined(const Declared *declared, const Type *type);

/* size_names.c */

typedef struct {
    Map given, taken, claimed;
    int count;
} SizeNames;

SizeNames size_names_for(Ctx *cx, const Model *model);
/* The same name for sizes that are provably equal, and for no others. `size` must outlive `names`. */
const char *size_name(Ctx *cx, SizeNames *names, const Dim *size);

/* external.c */

/* Points each external tensor at its mapped data. `bundle` is NULL for a model that has no files. */
bool onnx_attach_external(Ctx *cx, Onnx__Model *message, Bundle *bundle);
/* Moves the large tensors to a file, and gives its size; 0 if there are none, and so no file. */
bool onnx_detach_external(Ctx *cx, TensorMessages tensors, const char *path, const char *location, int64_t *size);

/* parse.c */

Onnx__Model *onnx_parse(Ctx *cx, Str text, int default_opset);
bool onnx_text_resembles(Str text);
extern const char *const attribute_type_names[ONNX_ATTRIBUTE_TYPES];
/* Whether the word starts a type, so that a value of that name needs quotes. */
bool onnx_is_type_word(Str word);
