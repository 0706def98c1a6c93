/* A GraphDef, or the body of one of its functions, with its references resolved. */
#pragma once

#include "core/formats/import/import.h"
#include "core/formats/protobuf/protobuf.h"
#include "core/formats/tensorflow/tensorflow.pb-c.h"

typedef struct TfNode TfNode;
typedef VEC(TfNode *) TfNodes;

/* One output of a node. */
typedef struct {
    TfNode *node;
    int index;
} Port;
typedef VEC(Port) Ports;

/* TensorFlow 1 has no subgraphs: a node is in a branch or a loop because an input of its comes from there. */
typedef struct Region {
    const struct Region *outer;
    const void *key; /* the node made up for a loop, or one of a Predicate's `sides` */
    const struct Predicate *predicate;
    int depth;
} Region;

typedef struct Predicate {
    Port port;
    char sides[2];
} Predicate;

/* The Merge nodes of one tf.cond. */
typedef struct {
    const Predicate *predicate;
    Ports results[2]; /* for false and for true */
} Conditional;

/* One tf.while_loop. Each of its variables is a Merge of an Enter and a NextIteration. */
typedef struct {
    Port condition;
    TfNodes variables;
} Frame;

struct TfNode {
    const char *name, *op;
    const Tf__Node *def; /* NULL for a function's argument, and for the two kinds below */
    Ports in;
    TfNodes controls, users; /* a user is listed for each input at which it reads this node */
    int result_uses;         /* as a result of the function */
    bool awaited;            /* it is another's control input */

    const Region *region;
    Port stands_for; /* for Merge and Exit: an output of the node that was made up for the whole construct */
    Conditional *conditional;
    Frame *frame;

    int waiting;        /* while sorting */
    bool marked;        /* a call that was searched for the restoring of variables */
    bool known_pure;    /* it changes no variable, nor waits for what does */
    Ports fed;          /* its outputs that are inputs of the model */
    const char *stored; /* a variable's key in the checkpoint */
};

typedef struct {
    const char *name;
    TfNodes nodes; /* each after its inputs, but for the way back in a loop */
    Map by_name;
    TfNodes arguments;
    Ports results;
} TfGraph;

/* graph.c */

TfGraph *tf_graph_of(Ctx *cx, const Tf__Graph *message);
TfGraph *tf_graph_of_function(Ctx *cx, const Tf__Function *message);
/* "NAME" or "NAME:1"; in a function, "NAME:OUTPUT:1". The node is NULL if there is none. */
Port tf_port_named(Ctx *cx, const TfGraph *graph, const char *reference);
bool tf_is(const TfNode *node, const char *op);
/* Goes back through Identity nodes and a loop's Switch. */
Port tf_origin(Port port);
bool tf_passes_on(const TfNode *node);
/* None if it has one output, or a list of them. */
Names tf_output_names(const TfNode *node);
/* As far as its type and attributes tell; else 1. */
int tf_output_count(const TfNode *node);
bool tf_only_port_read(const TfNode *node, int index);

/* flow.c: finds the regions, conditionals and frames. */
void tf_find_flow(Ctx *cx, TfGraph *graph);

/* values.c: attributes, types and constants. */

/* An empty value if there is none. */
const Tf__AttrValue *tf_attr(const TfNode *node, const char *name);
/* A type is its number in TensorFlow. A shape, a tensor and a function are ATTR_OTHER; see `tf_attr`. */
Attrs tf_attrs(Ctx *cx, const TfNode *node);
/* Fails, and gives float, for a type that ONNX lacks. */
DType tf_dtype(Ctx *cx, int64_t number);
/* The count is RANK_UNKNOWN if the shape is NULL or says so. */
Ints tf_dims(Ctx *cx, const Tf__Shape *shape);
Value *tf_constant(Import *import, const char *name, const Tf__Tensor *message);
/* The integers of a short constant; none if the port is anything else. */
Ints tf_integers(Ctx *cx, Port port);
/* Whether the node is a Const that holds this one integer. */
bool tf_is_integer(const TfNode *node, int64_t value);
