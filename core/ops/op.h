/* The operator table. One OpDef holds an operator's schema for every opset, its shape rule and its kernel.
 *
 * Shape rules and kernels see *operands*: the inputs of the newest opset, whichever form the node has. An operand that
 * the node's opset gives as an attribute arrives as a constant, and one that is omitted is KIND_ABSENT, so `in[i]` is
 * safe for each operand in the schema. Their errors need not name the node; the caller adds that.
 *
 * A family is a file that defines `const OpDef NAME_ops[]`, ended by {0}. The build finds those tables, and reads
 * them for the constants that name single operators (traits.h). */
#pragma once

#include "core/graph/graph.h"
#include "core/ops/layout_rule.h"
#include "core/ops/traits.h"

enum { OLDEST_OPSET = 7, NEWEST_OPSET = 29, NEWEST_CLASSICAL_OPSET = 5 };

#define MICROSOFT "com.microsoft"
#define CLASSICAL_ML "ai.onnx.ml"

typedef enum { REQUIRED, OPTIONAL, VARIADIC } Arity;

typedef struct {
    int since;
    DTypeSet types;
} LaterTypes;

typedef struct {
    const char *name;
    DTypeSet types; /* 0 for the operator's `types`; all such operands must then have one type */
    Arity arity;
    int since;       /* the opset from which it is an input; 0 for always */
    const char *was; /* the attribute that gave it before that */
    Kind kind;       /* KIND_SEQUENCE, KIND_MAP, or KIND_OTHER for any kind; 0 for a tensor */
    LaterTypes more_types;
    OperandRole role;
} Operand;

typedef struct {
    Attr attr; /* name, kind and default */
    enum { HAS_DEFAULT, NO_DEFAULT, MUST_BE_GIVEN } presence;
    int since, until; /* it exists from `since`, and no longer at `until`; 0 for no bound */
} AttrDef;

#define OPERANDS(...) ((const Operand[]){__VA_ARGS__, {0}})
/* List an attribute twice if its default changed: INT_ATTR("axis", 1, .until = 13), INT_ATTR("axis", -1, .since = 13)
 */
#define ATTR_DEFS(...) ((const AttrDef[]){__VA_ARGS__, {{0}}})
#define INT_ATTR(name, value, ...) \
    { {name, ATTR_INT, .i = value}, __VA_ARGS__ }
#define FLOAT_ATTR(name, value, ...) \
    { {name, ATTR_FLOAT, .f = value}, __VA_ARGS__ }
#define STRING_ATTR(name, value, ...) \
    { {name, ATTR_STRING, .s = {value, sizeof(value) - 1}}, __VA_ARGS__ }
#define OPTIONAL_ATTR(name, kind, ...) \
    { {name, ATTR_##kind}, NO_DEFAULT, __VA_ARGS__ }
#define REQUIRED_ATTR(name, kind, ...) \
    { {name, ATTR_##kind}, MUST_BE_GIVEN, __VA_ARGS__ }

enum {
    OP_ELEMENTWISE =
        1 << 0, /* each result element comes from the operands' elements at its place, after broadcasting */
    OP_COMMUTES = 1 << 1,
    OP_RANDOM = 1 << 2,
    OP_EXACT = 1 << 3,     /* it copies, selects or compares elements, and so rounds nothing */
    OP_VIEW = 1 << 4,      /* the result is operand 0's elements in a new shape; it needs no kernel */
    OP_ALLOCATES = 1 << 5, /* the kernel makes its own outputs, since their shapes depend on data */
    OP_UNALIGNED = 1 << 6, /* the kernel reads operands at any address, so a mapped weight is not copied for it */
    OP_CONTROL = 1 << 7,   /* it runs subgraphs: core/infer and core/interp do its work */
    /* These convert the operands for the kernel, and its outputs back, rounding once. */
    OP_HALF_AS_FLOAT = 1 << 8, /* floats narrower than 32 bits become float */
    OP_FLOATS_AS_DOUBLE = 1 << 9,
    OP_INTEGERS_AS_INT64 = 1 << 10, /* all but uint64 and bool */
    OP_NONSTANDARD = 1 << 20, /* ONNX Runtime puts it in ONNX's domain, which lacks it: we read it, and never add it */
    OP_ROUNDS_CORRECTLY = 1 << 21, /* IEEE 754 fixes each bit of its result, so all runtimes give the same */
    OP_POSITIVE = 1 << 22,         /* its results are powers or sums of squares, which come near 0 without cancelling */
};

/* Fails only for what cannot run. `out` comes as tensors of operand 0's element type and unknown rank, so the rule may
 * return as soon as it lacks a fact. It has room for every output in the schema, and `out[0] = in[0]` is fine: the
 * caller drops `data` and `items`. At run time every operand has `data` and every size is a number, so whatever the
 * rule has checked, the kernel can rely on. */
typedef bool ShapeRule(Ctx *cx, const Node *n, const Type in[], Type out[]);

/* Fills `out`, which is allocated as the shape rule says; an output that the node omits is absent, though never the
 * first. It is not called if all are empty. With OP_ALLOCATES the shape rule has run, but `out` is all absent. */
typedef bool Kernel(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]);

/* Arithmetic operations for one run, a multiply-add counting two; unknown if the shapes are. */
typedef Dim FlopRule(Ctx *cx, const Node *n, const Type in[], const Type out[]);

enum { ANY_OUTPUTS = -1 };

/* Where a tiny change of a float operand can change the result by much. Each field is a set of operands. */
typedef struct {
    uint8_t steps; /* at fixed numbers, on which arithmetic often lands exactly: Floor */
    uint8_t ties;  /* where two elements are equal: Less, ArgMax */
    uint8_t poles; /* at 0, or at the end of its domain: Log, a divisor */
} Discontinuities;

enum { FIRST_OPERAND = 1, SECOND_OPERAND = 2, THIRD_OPERAND = 4, EVERY_OPERAND = 0xFF };

struct OpDef {
    const char *name;
    const char *domain; /* NULL for ONNX's own */
    int since, until;   /* as for attributes; an operator that changed beyond recognition has two entries */
    DTypeSet types;     /* in its first opset from OLDEST_OPSET on */
    LaterTypes more_types[8];
    const Operand *operands; /* NULL for one required operand */
    const AttrDef *attrs;
    int outputs;     /* the most that it has, or ANY_OUTPUTS; 0 for one */
    unsigned flags;  /* OP_ bits: what it does to elements, and how its kernel is run */
    unsigned traits; /* TRAIT_ bits: the classes of operators that it belongs to */
    ShapeRule *shape;
    Kernel *eval;
    FlopRule *flops; /* for contractions; others count one for each result element, or none if OP_EXACT */
    const LayoutRule *layout;
    Discontinuities jumps;
    const void *detail; /* tells apart the operators that share a kernel */
    Opcode opcode;      /* table.c fills it in */
};

/* table.c */

/* Of a domain that we know. */
int newest_opset_of(const char *domain);
/* NULL if we do not know it at that opset. */
const OpDef *op_find(const char *domain, const char *op_type, int opset);
/* The newest entry of that name, at whatever opset; NULL if there is none. */
const OpDef *op_named(const char *domain, const char *op_type);
/* Every entry, sorted by name. */
const OpDef *const *op_list(int *count);

/* NO_OPCODE if no opset has such an operator. */
Opcode opcode_named(const char *domain, const char *op_type);
const char *opcode_domain(Opcode opcode);
const char *opcode_name(Opcode opcode);

/* traits.c */

/* NO_OPCODE for NULL, a call, and an operator that we do not know at the node's opset. */
static inline Opcode node_opcode(const Node *n) { return n && n->op ? n->op->opcode : NO_OPCODE; }
static inline bool node_is(const Node *n, Opcode opcode) { return node_opcode(n) == opcode; }
/* The node that makes `v`, if it is such an operator; else NULL. */
#define made_by(v, op) ((v) && node_is((v)->producer, op) ? (v)->producer : NULL)
#define OPCODES(...) ((const Opcode[]){__VA_ARGS__, NO_OPCODE})
bool opcode_is_among(Opcode opcode, const Opcode opcodes[]);
#define NODE_IS_ANY(n, ...) opcode_is_among(node_opcode(n), OPCODES(__VA_ARGS__))

/* These two ask for any of the bits. */
static inline bool node_has_flag(const Node *n, unsigned flag) { return n->op && (n->op->flags & flag); }
static inline bool node_has_trait(const Node *n, unsigned trait) { return n && n->op && (n->op->traits & trait); }
/* Whether each element of its results is a copy of one in a data operand. */
bool node_only_moves(const Node *n);
/* By the position among the node's own inputs. OPERAND_DATA if we do not know the operator. */
OperandRole input_role(const Node *n, int position);

/* schema.c */

const Operand *op_operands(const OpDef *op);
DTypeSet op_types(const OpDef *op, int opset);
DTypeSet operand_dtypes(const OpDef *op, const Operand *operand, int opset);
/* NULL if the operator has no such attribute at that opset. */
const AttrDef *op_attr(const OpDef *op, const char *name, int opset);
/* The attribute in the newest opset that has it, or NULL. */
const AttrDef *attr_in_any_opset(const OpDef *op, const char *name);
/* The operand that an attribute of this name gave in older opsets, or NULL. */
const Operand *operand_once_called(const OpDef *op, const char *name);
/* Checks the counts of inputs and outputs, and the attributes' names and kinds. The accessors below rely on it. */
bool node_fits_schema(Ctx *cx, const Node *n);
/* Checks the operands' kinds and element types, where they are known, against what `opset` allows. */
bool operands_fit_schema(Ctx *cx, const Node *n, const Type in[], int opset);
/* Whether equal inputs always give equal outputs. False for an unknown operator. */
bool node_is_pure(const Node *n);
/* Whether they are the same operator with the same attributes, given or by default, and the same outputs present. */
bool node_same_operator(const Node *a, const Node *b);
/* Equal for such nodes. */
uint64_t node_operator_hash(const Node *n);

/* The node's attribute, or else the default for its opset, or else NULL. */
const Attr *attr_of(const Node *n, const char *name);
/* Whether leaving it out would mean the same, as with strides of 1. */
bool attr_is_default(const Node *n, const Attr *attr);
/* These give zero, "", an empty list or NULL where `attr_of` gives NULL. */
int64_t attr_int(const Node *n, const char *name);
float attr_float(const Node *n, const char *name);
const char *attr_string(const Node *n, const char *name);
Ints attr_ints(const Node *n, const char *name);
Floats attr_floats(const Node *n, const char *name);
Strs attr_strings(const Node *n, const char *name);
const Tensor *attr_tensor(const Node *n, const char *name);
Graph *attr_graph(const Node *n, const char *name);

/* operands.c: between a node's own form and the newest. */

/* The schema's operands, and as many more as a variadic one has here. */
int operand_count(const Node *n);
/* The schema's entry for an operand; a variadic one serves all that follow. */
const Operand *operand_def(const OpDef *op, int operand);
/* Its index among the node's inputs, or -1 if this opset has no such input. */
int operand_position(const Node *n, int operand);
/* The operand as a value, which for an attribute is a new constant; NULL if it is omitted. */
Value *node_operand(Ctx *cx, const Node *n, int operand);
/* The constant that an attribute gives for the operand, or NULL; TEMP memory. `first` is operand 0's element type. */
const Tensor *operand_from_attr(Ctx *cx, const Node *n, int operand, DType first);
/* An attribute's numbers or strings, borrowed; absent for NULL and for other kinds. */
Tensor attr_as_tensor(const Attr *attr);
/* The operands' types as inference has them; TEMP memory. */
Type *operand_types(Ctx *cx, const Node *n);
/* What the operator's `flops` makes of those. */
Dim contraction_flops(Ctx *cx, const Node *n);

/* kernel.c */

/* Runs the shape rule. The result is TEMP memory, with at least `n->out_count` entries; NULL on failure. */
Type *op_shape(Ctx *cx, const Node *n, const Type in[]);
/* Runs a node that is neither a call nor OP_CONTROL, on one tensor for each of its own inputs. The caller owns the
 * outputs, which are absent after a failure. The error names the node. */
bool op_run(Ctx *cx, const Node *n, const Tensor inputs[], Tensor outputs[]);
/* The same for a node that runs many times. `checked` starts at 0, and remembers the operand types that have been held
 * against the schema. */
bool op_run_again(Ctx *cx, const Node *n, uint64_t *checked, const Tensor inputs[], Tensor outputs[]);

/* shape_rules.c: pieces that many shape rules share. */

/* Makes a negative axis count from the end, and fails if it does not exist. */
bool wrap_axis(Ctx *cx, int64_t axis, int rank, int *out);
/* Gives `t` this rank with unknown sizes, and fails past MAX_RANK. */
bool set_rank(Ctx *cx, Type *t, int64_t rank);
/* Broadcasts the shape of `other` into that of `t`, by NumPy's rule. */
bool broadcast_with(Ctx *cx, Type *t, const Type *other);
/* The shape and element type of operand 0. */
bool shape_of_first(Ctx *cx, const Node *n, const Type in[], Type out[]);
/* All operands broadcast together, with the element type of operand 0. */
bool shape_of_broadcast(Ctx *cx, const Node *n, const Type in[], Type out[]);
