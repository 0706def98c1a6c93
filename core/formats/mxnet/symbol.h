/* MXNet and NNVM: one JSON form of graph, whose attributes are Python literals in strings, and a file of arrays each.
 */
#pragma once

#include "core/formats/import/layers.h"

typedef struct {
    int node, output;
} Port;

typedef VEC(Port) Ports;

typedef struct SymbolNode {
    const char *name, *type; /* a variable has no type */
    Ports inputs;
    Attrs attrs;
    bool needed;
    VEC(struct SymbolNode *) readers;
    Values outputs;
} SymbolNode;

/* A mapping finds this as `op->reader`. */
typedef struct {
    VEC(SymbolNode) nodes; /* each operator after those that it reads */
    Ports heads;
    Map arrays; /* a Tensor by name */
    /* Sets of axes, along which the inputs do not get the size of their `__shape__`, but none or twice that. */
    uint32_t open_axes, doubled_axes;
} Symbol;

/* symbol.c */

bool is_symbol_json(Str contents);
bool symbol_parse(Ctx *cx, Str contents, Symbol *symbol);

/* arrays.c */

bool is_params(Str contents);
bool is_nnvm_params(Str contents);
bool params_read(Ctx *cx, Str contents, Map *arrays);
/* Both number their types alike; DT_UNDEFINED for one that does not exist. */
DType dtype_of_flag(int64_t flag);

/* cut.c: gives the names of the new heads; none if they stay as they were. */
Names symbol_cut(Import *import, Symbol *symbol, const ReadOptions *options);

/* inputs.c */

/* The shape that MXNet is told to expect, which binding may override; none if there is no such hint. */
Ints hinted_shape(const SymbolNode *variable);
/* The files do not say what an input is like, so it is told from `shapes`, the node's hints, or what reads it. */
Value *symbol_input(Import *import, const Symbol *symbol, const SymbolNode *variable, const ReadOptions *options);

/* elementwise.c: a type's name or number; `fallback` if the attribute is absent. */
DType take_type_flag(SourceOp *op, const char *name, DType fallback);

/* layers.c: for NNVM's table */

/* A setting with a number for each spatial axis. An empty one stands for `fallback`. */
Ints take_sizes(SourceOp *op, const char *name, int rank, int64_t fallback);
/* Normalises along `axis`. A NULL `gamma` or `beta` is 1 or 0. */
Value *batch_norm_along(SourceOp *op, Value *x, int64_t axis, Value *gamma, Value *beta, Values statistics,
                        float epsilon);

/* `shared_` tables serve both frameworks. */
extern const Mapping shared_elementwise[], shared_tensor[], mxnet_elementwise[], mxnet_tensor[], mxnet_layers[],
    mxnet_recurrent[], nnvm_elementwise[], nnvm_tensor[], nnvm_layers[];
