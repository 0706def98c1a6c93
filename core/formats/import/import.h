/* What the importers share. An importer is a reader of the framework's files and a table of operator mappings:
 *
 *     import_begin; import_check for each operator, then import_all_known;
 *     import_input...; import_op for each operator in an order that can run; import_output...; import_finish
 *
 * It emits the plain translation and leaves clean-up to the passes. As with the builder, every call does nothing after
 * a failure, so a mapping builds its whole result and checks nothing. */
#pragma once

#include "core/formats/format.h"
#include "core/infer/build.h"

enum { IMPORT_OPSET = 18, IMPORT_IR_VERSION = 8 };

typedef struct SourceOp SourceOp;

typedef struct {
    const char *type;                /* as the framework spells it */
    void (*translate)(SourceOp *op); /* gives the outputs, or fails */
    const char
        *becomes; /* for the docs: "Conv, Add"; "" if it vanishes. Shared functions take their operator from it */
    int inputs;   /* the fewest that it has, so that `translate` can rely on those */
    const char *ignored; /* attributes that mean nothing at inference, with spaces between */
    int variant;         /* tells apart the types that share a function */
} Mapping;

typedef struct Framework {
    const char *title;
    const Mapping *const *tables; /* ended by NULL, and each by {0} */
    const char *ignored;          /* attributes that mean nothing on any operator; a name may end with '*' */
} Framework;

typedef struct {
    Ctx *cx;
    const Framework *framework;
    Model *model;
    Builder builder; /* point its graph at a subgraph to build there */
    Map mappings, unknown_by_type;
    VEC(struct UnknownType *) unknown;
    Values outputs;
    Names output_names;
    int64_t expanded_bytes;
    const char *misnamed; /* the error for a cut at a tensor that the source lacks */
} Import;

/* One of the framework's operators. The reader fills in the first five fields. */
struct SourceOp {
    const char *name, *type; /* the name with its scopes, divided by '/' */
    Values in;
    Attrs attrs;
    void *reader; /* whatever else its mappings need */

    Ctx *cx;
    Import *import;
    Builder *b;
    const Mapping *mapping;
    bool *taken; /* for each attribute */
    Values out;
};

/* import.c */

Import *import_begin(Ctx *cx, const Framework *framework, const char *graph_name);
const Mapping *import_mapping(const Import *import, const char *type);
/* Notes an operator that has no mapping, so that `import_all_known` can list them all, with their nodes. */
void import_check(Import *import, const char *type, const char *name);
bool import_all_known(Import *import);

/* Fills `op->out`. Fails, naming the node, also for an attribute that the mapping neither took nor ignores.
 * The node that makes the first output gets the name, and the others NAME/Transpose and so on; new outputs are called
 * NAME, NAME:1, ..., unless the mapping has named them. */
bool import_op(Import *import, SourceOp *op);

/* Of the builder's graph. A negative size gets the name that `dim_names` has there, if any; that list may be NULL.
 * `dims.count` may be RANK_UNKNOWN. */
Value *import_input(Import *import, const char *name, DType dtype, Ints dims, const char *const *dim_names);
/* A weight, called `name` or nearly. It borrows the data, which may be in a mapped file, or takes a reference. */
Value *import_weight(Import *import, const char *name, const Tensor *t);
/* The same from elements as a file holds them. Fails if `bytes` are too few or too many. */
Value *import_weight_bytes(Import *import, const char *name, DType dtype, Ints dims, Str bytes);
/* Allocates a tensor that is far larger than what the file says of it, within the limit on all such. */
bool import_expand(Import *import, Tensor *t, DType dtype, Ints dims);
void import_output(Import *import, const char *name, Value *v);
/* Points the builder at a new subgraph of its present one. */
Graph *import_open_body(Import *import, const char *name);
/* A nameless input of the builder's graph with the type of `like`, less the axis `dropped` unless that is negative. */
Value *import_input_like(Import *import, const Value *like, int dropped);
/* Sets the outputs of a subgraph, through an Identity where ONNX needs one. */
void import_close_graph(Import *import, Graph *g, Values outputs);
/* NULL on failure. */
Model *import_finish(Import *import);

/* Whether the name is in the list, which has spaces between. One that ends with '*' stands for all that start so. */
bool is_listed(const char *name, const char *list);

/* cut.c */

/* Runs the format's reader. That cuts at whatever `inputs` and `outputs` it finds in the bundle's options. */
Model *import_read(Ctx *cx, const Format *kind, Bundle *bundle, Str contents);
/* Notes a name in such an option that the source lacks. The translation may have it, so it is an error only if that
 * meets an unknown operator. */
void import_lacks(Import *import, const char *option, const char *name, Names known);

/* source_op.c: for mappings. Each `take_` marks the attribute as read, and fails if it is of another kind. */

const Attr *take_attr(SourceOp *op, const char *name); /* NULL if it is absent */
int64_t take_int(SourceOp *op, const char *name, int64_t fallback);
float take_float(SourceOp *op, const char *name, float fallback); /* an integer will do */
const char *take_string(SourceOp *op, const char *name, const char *fallback);
Ints take_ints(SourceOp *op, const char *name, Ints fallback); /* one integer will do */
Floats take_floats(SourceOp *op, const char *name);            /* so will integers, or one number */
/* The index of its value among `choices`, which have spaces between; 0 if it is absent. Any other value fails. */
int take_choice(SourceOp *op, const char *name, const char *choices);
/* Fails unless the attribute is absent or has the one value that we implement. */
void take_only(SourceOp *op, const char *name, int64_t value);

static inline void give(SourceOp *op, Value *v) { PUSH(op->cx, op->out, v); }
/* All outputs of a node, which may be NULL after a failure. */
void give_all(SourceOp *op, const Node *n);
/* Fails with E_UNSUPPORTED: "WHAT is not supported". Returns false. */
bool unsupported(SourceOp *op, const char *format, ...) PRINTF_LIKE(2, 3);
/* NULL past the last. */
static inline Value *input_or_null(const SourceOp *op, int index) {
    return index < op->in.count ? op->in.at[index] : NULL;
}

/* These fail, and give 0, NULL or an empty list, if inference does not know the answer. `what` names the operand. */
int known_rank(SourceOp *op, const Value *v);
int64_t known_size(SourceOp *op, const Value *v, int axis); /* a negative axis counts from the end */
const Tensor *known_tensor(SourceOp *op, Value *v, const char *what);
Ints known_ints(SourceOp *op, Value *v, const char *what);
int64_t known_int(SourceOp *op, Value *v, const char *what);
/* A scalar of the same type as `like`. */
Value *scalar_like(SourceOp *op, const Value *like, double value);

/* Mappings that every framework has. */
void translate_same(SourceOp *op);      /* the operator `becomes`, on the same inputs, with no attributes */
void translate_vanishing(SourceOp *op); /* the first input itself */

/* table.c: every framework's mappings, as docs/tables/mappings.md shows them. */
const char *import_tables_markdown(Ctx *cx);

#ifdef __clang_analyzer__
#define unsupported(op, ...) FAILS(&(op)->cx->error, unsupported(op, __VA_ARGS__))
#endif
