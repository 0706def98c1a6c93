/* MindSpore's MindIR is a functional program. Beside tensors its nodes pass tuples, Python's numbers, functions, and
 * states that order the side effects. The translator runs that program on Items, and only the tensors reach ONNX. */
#pragma once

#include "core/formats/import/layers.h"
#include "core/formats/mindir/mindir.pb-c.h"
#include "core/formats/protobuf/protobuf.h"

/* An attribute's `kind`. Those below are element types. */
enum { MS_TENSORS = 19, MS_TUPLE, MS_LIST, MS_MEMORY_STATE = 23, MS_IO_STATE, MS_NONE };

typedef enum {
    ITEM_OPAQUE, /* a dictionary, a class and the like, which no mapping reads */
    ITEM_NONE,
    ITEM_STATE,
    ITEM_NUMBER,
    ITEM_TEXT, /* an element type too, by its name */
    ITEM_VALUE,
    ITEM_TUPLE,
    ITEM_FUNCTION, /* `parts` are the arguments that it is bound to */
    ITEM_CHOICE,   /* `parts` are a condition, what it gives if true, and what if false */
} ItemKind;

typedef struct Item Item;
typedef VEC(const Item *) Items;

/* The results of the nodes of one call. */
typedef struct Scope {
    const struct Scope *outer;
    Map items;
} Scope;

struct Item {
    ItemKind kind;
    int size, depth; /* of the tree of its parts */
    Items parts;
    union {
        struct {
            DType dtype;
            int64_t integer;
            double real;
        };
        const char *text;
        Value *value;
        struct {
            const Ms__Graph *function;
            const Scope *scope;
        };
    };
};

typedef struct {
    Ctx *cx;
    Bundle *bundle;
    Import *import;
    Map primitives, functions;
    /* Any graph may read the constants and weights of any other. Each becomes an Item when it is first read. */
    Map constants, parameters, loaded;
    Map makers, needed; /* nodes, by the name of their result; the second counts only if `is_cut` */
    Map running;        /* the functions that are being called, by address */
    bool is_cut;
    int depth;
    int64_t work;
} Reader;

/* A SourceOp's `reader`. */
typedef struct {
    Reader *reader;
    Items operands;                /* without the states */
    const Ms__Attribute *recorded; /* the type that MindSpore inferred for the result; may be NULL */
    bool gives_tuple;
    const Item *result; /* set by the mappings that work on Items */
} MindirSource;

static inline MindirSource *step_of(const SourceOp *op) { return op->reader; }

extern const Mapping ms_structure_ops[], ms_elementwise_ops[], ms_math_ops[], ms_shape_ops[], ms_window_ops[],
    ms_layer_ops[];

/* items.c: none of these gives NULL for an Item, even after a failure. */

/* Counts work that calls and shared tuples can multiply, and fails past the limit. */
bool ms_spend(Reader *r, int64_t work);
Item *ms_item(Reader *r, Item item);
/* An Item that has parts. */
Item *ms_compound(Reader *r, ItemKind kind, Items parts);
const Item *ms_item_of_value(Reader *r, Value *v);
const Item *ms_item_of_attribute(Reader *r, const Ms__Attribute *attribute, const char *name);
const Item *ms_item_of_tensor(Reader *r, const Ms__Tensor *tensor, const char *name);
/* What is left of an Item when its tuples are opened. */
Items ms_leaves(Reader *r, const Item *item);
/* A number as a scalar, and a tuple of scalars as a list; NULL for None. Anything else but a tensor fails. */
Value *ms_value_of(Reader *r, const Item *item);
DType ms_dtype(Ctx *cx, int32_t number);

/* cut.c */

typedef struct {
    const char *name;
    const Ms__Node *node;
} Cut;
typedef VEC(Cut) Cuts;

/* Those of the option's names that are nodes of the graph. */
Cuts ms_cuts(Reader *r, const Ms__Graph *graph, const char *option, Names names);
void ms_mark_needed(Reader *r, const Ms__Graph *graph, Cuts inputs, Cuts outputs);

/* run.c */

bool ms_runs(const Reader *r, const Ms__Node *node);
/* Leaves the results of the graph's nodes in `scope`, where its inputs are. */
void ms_run_nodes(Reader *r, const Ms__Graph *graph, Scope *scope);
const Item *ms_look_up(Reader *r, const Scope *scope, const char *name);
/* The result of a graph whose inputs are in `scope`. */
const Item *ms_run(Reader *r, const Ms__Graph *graph, Scope *scope);

/* operator.c */

/* Today's name for the node's operator; NULL if the node is a call. */
const char *ms_operator_type(const Reader *r, const Ms__Node *node);
/* The type that the file records for the node's result; NULL unless that is one tensor. */
const Ms__Tensor *ms_recorded_tensor(const Ms__Node *node);
const char *ms_node_name(const Ms__Node *node);
const Item *ms_apply(Reader *r, const Ms__Node *node, Items operands);

/* The element type that the file records for the first result. */
DType ms_result_dtype(SourceOp *op);
/* Gives the next item of a tuple. Results that only training reads are left off its end. */
void ms_give_part(SourceOp *op, Value *v);
/* The tensors in the first operand, a tuple. */
Values ms_parts(SourceOp *op);
static inline Value *ms_indices(SourceOp *op, Value *v) { return build_cast(op->b, v, DT_INT64); }
static inline void ms_take_channels_first(SourceOp *op) { take_choice(op, "format", "NCHW NCDHW"); }

/* signatures.c */

/* The names of an operator's operands after the first `Mapping.inputs`, with spaces between. Each becomes an
 * attribute, unless it is "?", which stays an operand. A "*" before them says that the first is a tuple of tensors. */
const char *ms_signature(const char *type);
const char *ms_modern_type(const char *type);
/* The attribute as today's mappings read it. */
Attr ms_modern_attr(Ctx *cx, Attr attr);
