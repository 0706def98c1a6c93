/* Makes checked, typed nodes, for rewrites, edits and importers.
 *
 * Give operands and attributes in the newest opset's form; the builder writes the graph's. Unsqueeze(x, [0]) thus
 * becomes Unsqueeze<axes=[0]>(x) in opset 11. If the opset cannot express the node, or the types or shapes do not fit,
 * the call fails. After a failure every call does nothing and returns NULL, so build a whole expression and check once.
 * New nodes and values have no names yet. */
#pragma once

#include "core/ops/op.h"

typedef struct {
    Ctx *cx;
    Graph *graph;
    Node *before; /* where new nodes go; NULL for the end */
    bool folds;   /* `build` computes a result whose operands are all constant, and makes no node */
    Nodes made;
} Builder;

/* A NULL operand is an omitted one. A domain that the model does not import yet is imported at version 1. */
Node *build_opcode(Builder *b, Opcode opcode, Values operands, Attrs attrs, int outputs);
/* For names that come from a file or a table. `op_type` may have a domain before it, as in "com.microsoft.Attention",
 * or name a local function. */
Node *build_named(Builder *b, const char *op_type, Values operands, Attrs attrs, int outputs);
/* The first result of a new node, or the constant that it folds to; NULL for NULL. */
Value *build_result(Builder *b, Node *n);
/* In these three, `op` is an Opcode or a name. */
#define build_node(b, op, ...) \
    _Generic(op, char * : build_named, const char * : build_named, default : build_opcode)(b, op, __VA_ARGS__)
#define build(b, op, ...) build_result(b, build_node(b, op, __VA_ARGS__, 1))
#define BUILD(b, op, ...) build(b, op, VALUES(__VA_ARGS__), NO_ATTRS)
/* The operator and attributes of `n`, on other inputs in the node's own form. It takes over no subgraph. */
Node *build_node_like(Builder *b, const Node *n, Values inputs);
Value *build_like(Builder *b, const Node *n, Values inputs);
/* Gives a node that exists its operands and attributes as `build_node` would, and checks them against its opset. */
bool node_write_own_form(Ctx *cx, Node *n, Values operands, Attrs attrs);
/* Erases the nodes that were made. */
void build_undo(Builder *b);

/* Takes a reference to the tensor, and moves a large one to where weights are kept. */
Value *build_constant(Builder *b, const Tensor *t);
Value *build_ints(Builder *b, Ints ints);
Value *build_int(Builder *b, int64_t value); /* of rank 0 */
Value *build_scalar(Builder *b, DType dtype, double value);

/* Operators that nearly every caller needs. A cast or a permutation that would change nothing makes no node. */
Value *build_cast(Builder *b, Value *x, DType dtype);
Value *build_transpose(Builder *b, Value *x, Ints perm);
Value *build_reshape(Builder *b, Value *x, Ints shape);
Value *build_concat(Builder *b, Values parts, int axis);

/* Runs a pure node whose inputs are all constant, the same way on any number of cores. The caller owns the outputs. */
bool node_evaluate(Ctx *cx, const Node *n, Tensor outputs[]);
bool node_evaluate_on(Ctx *cx, const Node *n, const Tensor inputs[], Tensor outputs[]);
/* Whether it is pure, and our kernel gives what a runtime would for these constant inputs. */
bool node_may_be_folded(const Node *n);
bool node_inputs_are_constant(const Node *n);
