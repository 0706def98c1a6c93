/* Model, Graph, Node and Value, with ONNX's semantics. Read the fields freely; only the calls here change structure.
 *
 *     Model -- graph --> Graph -- first --> Node <-> Node <-> ... Node       in an order that can run
 *       |                  |                 | in[i], uses[i]      | out[i]
 *   functions        inputs, weights         v                     v
 *                    exit->in: the outputs  Value -- uses --> Use <-> Use    every reader, in subgraphs too
 *
 * A subgraph reads outer values by pointer. Whatever is called `source` is the reader's own record of an object, which
 * lets the writer carry over what the graph does not model.
 *
 * A value keeps its name only while it keeps its contents. The verifier relies on that. */
#pragma once

#include "core/base/map.h"
#include "core/graph/attr.h"
#include "core/types/type.h"

typedef struct OpDef OpDef;
typedef struct Model Model;
typedef struct Node Node;
typedef struct Value Value;
typedef struct ModelHistory ModelHistory;
typedef struct NodeHistory NodeHistory;

typedef VEC(Node *) Nodes;
typedef VEC(Value *) Values;
typedef VEC(Graph *) Graphs;

typedef struct {
    const char *key, *value;
} Property;
typedef VEC(Property) Properties;

typedef struct {
    const char *domain; /* "" for ONNX's own */
    int version;
} Opset;
typedef VEC(Opset) Opsets;

/* A type as the file states it. Inference trusts it only for inputs, and for outputs of unknown operators. */
typedef struct {
    Kind kind;
    bool optional;
    DType dtype;
    int rank;
    struct {
        int64_t size;     /* -1 unless a number is given */
        const char *name; /* or NULL */
    } dims[MAX_RANK];
    const void *source;
    DType key_dtype;     /* of a map */
    DType earlier_dtype; /* if an option has changed it */
} Declared;

typedef struct Use {
    Node *node;
    int index;
    struct Use *previous, *next;
} Use;

struct Value {
    const char *name; /* NULL until a new value is named; "" for an output that its node omits */
    int id;           /* below Model.value_count, for side tables */
    Graph *graph;     /* NULL for a constant that nothing has read yet */
    Node *producer;   /* NULL for inputs and weights */
    int index;        /* among the producer's outputs */
    bool is_input;    /* with a weight as well, that is only a default */
    bool kept;        /* the user needs it to stay, under its name */
    const Tensor *weight;
    Use *uses;
    int use_count, exit_count; /* all uses, and those as a graph's output */
    Type type;
    const Declared *declared;
    const void *source;
};

/* Which rule made a node, and the names of the original nodes that it came from. */
typedef struct {
    const char *rule;
    Names sources;
} Origin;

typedef struct {
    const char *domain, *name, *overload;
    Graph *body;
    Opsets opsets;
    Names parameters; /* the attributes that have no default */
    Attrs defaults;
    Properties metadata;
    const void *source;
} Function;

struct Node {
    const char *name, *domain, *op_type, *overload; /* "" when not given */
    const OpDef *op;                                /* NULL for a call, and for an operator that we do not know */
    Function *function;                             /* the local function that it calls */
    int opset;                                      /* of its domain */
    int in_count, out_count;
    Value **in; /* NULL where an optional input is omitted */
    Value **out;
    Use *uses; /* one for each input */
    Attrs attrs;

    Graph *graph;
    Node *previous, *next;
    int64_t order; /* grows along the list */
    bool erased;
    bool exempt; /* outside the scope that the user gave the passes */
    bool stale;  /* its inputs have changed since its outputs' types were inferred */

    int id;               /* below Model.node_count; reading one file twice gives the same ids */
    int lineage;          /* its own id, or that of the original node at which it was made */
    const Origin *origin; /* NULL for a node of the original */
    NodeHistory *history; /* NULL unless the model has one */
    const char *module;   /* its path in the module tree, or NULL */
    const char *doc;      /* or NULL */
    Properties metadata;
    const void *source;
};

struct Graph {
    const char *name;
    Model *model;
    Node *parent;       /* the node whose attribute this is */
    Function *function; /* the function whose body this is, or is inside */
    Node *first, *last;
    Node *exit; /* outside the list, after every node; its inputs are the graph's outputs */
    Values inputs, weights;
    const void *source;
};

#define OWN_DOMAIN "graphlathe"
#define GROUP_MARK "graphlathe.group" /* a key in the metadata of a function that a `group` rule made */

typedef const OpDef *OpFinder(const char *domain, const char *op_type, int opset);

/* What the user has promised about the inputs. */
typedef struct {
    bool names;    /* sizes with one name are equal */
    bool finite;   /* no input is NaN or infinite, and no value of the original overflows */
    bool nonempty; /* each axis of an input has an element, but for the length of a cache (core/infer/caches.h) */
} Assumptions;

struct Model {
    int ir_version;
    Opsets opsets;
    Graph *graph;
    VEC(Function *) functions;
    Properties metadata;
    const void *source;

    Assumptions assumes;
    OpFinder *find_op;
    Map functions_by_key, value_names, node_names;
    Map sizes_by_name; /* a Dim for each, where names are assumed */
    Map cache_axes;    /* by input: a bit for each axis that may be empty though `nonempty` is assumed */
    int node_count, value_count;
    VEC(int) node_numbers; /* by id */
    ModelHistory *history; /* or NULL; see history.h */
};

/* Erasing any node during the walk is safe. */
#define EACH_NODE(n, g) for (Node *n = (g)->first; n; n = node_after(n))
/* Do not change the value's uses during the walk. */
#define EACH_USE(use, v) for (const Use *use = (v)->uses; use; use = use->next)
#define VALUES(...) ((Values){(Value *[]){__VA_ARGS__}, COUNT_OF(((Value *[]){__VA_ARGS__}))})

/* model.c: set the opsets and add the functions before making the nodes that refer to them. */

Model *model_new(Ctx *cx, OpFinder *find_op);
/* With an empty body. NULL if the model has one of that name already. */
Function *model_add_function(Ctx *cx, Model *model, const char *domain, const char *name, const char *overload);
Function *model_function(const Model *model, const char *domain, const char *name, const char *overload);
/* Removes the functions whose addresses `wanted` lacks. */
void model_keep_functions(Ctx *cx, Model *model, const Map *wanted);
/* The main graph, function bodies and all subgraphs, each before those inside it. */
Graphs model_graphs(Ctx *cx, const Model *model);
/* The nodes of those graphs, without Constant nodes. */
Nodes model_counted_nodes(Ctx *cx, const Model *model);
/* A node's number is its place in that list at the time of this call. A report refers to nodes by their numbers, since
 * names can be missing or repeated; writing the model and reading it back gives the same ones. */
void model_number_nodes(Ctx *cx, Model *model);
enum { NO_NUMBER = -1 };
int model_node_number(const Model *model, int id);
/* Takes NULL too. */
static inline int node_number(const Node *n) { return n ? model_node_number(n->graph->model, n->id) : NO_NUMBER; }
/* The first node in those graphs that passes the test, or NULL. */
const Node *model_find_node(Ctx *cx, const Model *model, bool (*test)(const Node *n));
/* Every named value in those graphs. */
Values model_values(Ctx *cx, const Model *model);
/* Whether we made the function to stand for one operator. Passes leave it alone, and inline it only on request. */
bool function_is_marked(const Function *function);
/* 0 if the domain is not imported. "ai.onnx" is "". */
int opset_version(Opsets opsets, const char *domain);
void opset_set(Ctx *cx, Opsets *opsets, const char *domain, int version);
/* A classical model may import none of ONNX's own operators. Call this before adding one. */
void model_import_standard_operators(Ctx *cx, Model *model);
/* The opsets in force: the enclosing function's, or the model's. */
Opsets *graph_opsets(const Graph *g);
const char *property_get(Properties properties, const char *key);
/* NULL removes it. */
void property_set(Ctx *cx, Properties *properties, const char *key, const char *value);

/* names.c */

/* Gives exactly this name, as a reader does. */
void value_set_name(Ctx *cx, Value *v, const char *name);
void node_set_name(Ctx *cx, Node *n, const char *name);
/* `hint`, with a number after it if the model has ever held that name. */
const char *fresh_value_name(Ctx *cx, Model *model, const char *hint);
const char *fresh_node_name(Ctx *cx, Model *model, const char *hint);
/* Sibling subgraphs can use one name for different values; such a value needs a fresh one before it moves outwards. */
bool value_name_is_shared(const Value *v);
bool node_name_is_shared(const Node *n);
/* Names every value that has no name yet. */
void model_name_values(Ctx *cx, Model *model);
/* The same for one node's results, and the constants that it reads. */
void node_name_values(Ctx *cx, Node *n);
/* NULL if none has the name. */
Value *values_find(Values values, const char *name);
Names values_names(Ctx *cx, Values values);
/* "com.microsoft.Gelu", or "Relu" in ONNX's own domain. */
const char *qualified_op_type(Ctx *cx, const char *domain, const char *op_type);
/* "node 'conv1' (Conv)", or by its first output if it has no name; for messages. */
const char *node_label(Ctx *cx, const Node *n);

/* graph.c: making and changing things. */

/* `outer` is the graph that it will be a subgraph in, or NULL; `node_set_attrs` ties it to its node. */
Graph *graph_new(Ctx *cx, Model *model, const Graph *outer, const char *name);
Value *graph_add_input(Ctx *cx, Graph *g, const char *name);
/* These two take a reference to the tensor. */
Value *graph_add_weight(Ctx *cx, Graph *g, const char *name, const Tensor *t);
void graph_set_default(Ctx *cx, Value *input, const Tensor *t);
void graph_set_outputs(Ctx *cx, Graph *g, Values outputs);
static inline Values graph_outputs(const Graph *g) { return (Values){g->exit->in, g->exit->in_count}; }
/* A nameless constant that joins the weights of the first graph to read it. Takes a reference to the tensor. */
Value *constant_new(Ctx *cx, Model *model, const Tensor *t);
/* Turns an input with a default into a constant, or removes an input that nothing reads. */
void graph_remove_input(Graph *g, Value *input);
/* The same for every input that has a default. */
void graph_freeze_defaults(Graph *g);
/* Removes the weights that nothing reads, and returns how many. */
int graph_sweep_weights(Graph *g);

/* Before `before`, or at the end if that is NULL, with no inputs set and nameless outputs. */
Node *graph_add_node(Ctx *cx, Graph *g, Node *before, const char *domain, const char *op_type, int in_count,
                     int out_count);
/* Finds `op`, `function` and `opset` anew, after a change of overload or of the model's opsets. */
void node_resolve(Node *n);
void node_set_input(Ctx *cx, Node *n, int index, Value *v);
void node_set_inputs(Ctx *cx, Node *n, Values inputs);
/* Copies the list and its integers, floats and string, so all may be on the stack; a value that has a `source` lasts as
 * it is. Adopts the graphs. */
void node_set_attrs(Ctx *cx, Node *n, Attrs attrs);
/* Adds or replaces one. */
void node_set_attr(Ctx *cx, Node *n, Attr attr);
/* Drops an output that nothing reads; unless `shift`, a later output keeps its place. */
void node_drop_output(Node *n, int index, bool shift);
/* To before `before` in `g`, which may be another graph, or to its end. */
void graph_move(Ctx *cx, Graph *g, Node *n, Node *before);
/* Moves all nodes and weights of `inner` into `g`, with fresh names for those whose names are shared. */
void graph_absorb(Ctx *cx, Graph *g, Graph *inner, Node *before);
/* Nothing may read its outputs, unless that is being erased too. */
void graph_erase(Node *n);
/* Erases the node if nothing needs its outputs, and then each producer that this leaves dead. */
void graph_erase_if_dead(Ctx *cx, Node *n);

/* replace.c */

/* Makes every reader of `old` but `spared` read `successor`. It asks nothing about names or contents, so it serves
 * edits. */
void graph_redirect(Ctx *cx, Value *old, Value *successor, const Node *spared);
/* Puts `successor` in the place of `old`, which holds the same contents. A nameless `successor` takes over the name. An
 * output or a kept value always keeps its name, if need be through an Identity, which is returned. */
Node *graph_replace(Ctx *cx, Value *old, Value *successor);
/* Whether `graph_replace` would need that Identity. */
bool replacing_needs_identity(const Value *old, const Value *successor);

/* query.c */

static inline Node *node_after(const Node *n) {
    Node *next = n->next;
    while (next && next->erased) next = next->next;
    return next;
}
static inline Value *node_input(const Node *n, int index) { return index < n->in_count ? n->in[index] : NULL; }
static inline bool value_is_omitted(const Value *v) { return v->name && !*v->name; }
static inline bool node_has_output(const Node *n, int index) {
    return index < n->out_count && !value_is_omitted(n->out[index]);
}
static inline bool value_is_output(const Value *v) { return v->exit_count > 0; }
static inline bool value_is_needed(const Value *v) { return v->use_count > 0 || v->kept; }
bool node_is_needed(const Node *n);
/* The one node that reads it, if that is in the same graph and the value is neither an output nor kept; else NULL. */
Node *value_sole_user(const Value *v);
/* The node of `g` that is `n` or holds it in a subgraph; NULL if `n` is outside `g`. */
Node *node_ancestor_in(const Node *n, const Graph *g);
/* Whether `v` is in scope and computed by the time that `n` runs. */
bool value_is_ready_at(const Value *v, const Node *n);
/* The graph that an attribute holds, or NULL. */
static inline Graph *attr_subgraph(const Attr *attr) {
    return attr->kind == ATTR_GRAPH && !attr->reference ? attr->graph : NULL;
}
bool node_has_subgraphs(const Node *n);
/* Sets the marks, by Node.id, of the nodes that make its inputs. */
void node_mark_producers(const Node *n, bool marks[]);
/* Whether it is in a function's body, and takes an attribute from the call. */
bool node_refers_to_caller(const Node *n);
/* The outer values that its subgraphs read, each once. */
Values node_captures(Ctx *cx, const Node *n);

/* sort.c */

/* Puts the nodes in an order that can run, moving as few as it can. Fails on a cycle, and names a node in it. */
bool graph_sort(Ctx *cx, Graph *g);
/* Puts a list of nodes in the order in which their graph has them. */
void nodes_sort(Nodes nodes);
bool nodes_have(Nodes nodes, const Node *n);

/* clone.c: `copies` maps each Value to the one that stands for it, by address. Values that it lacks are read as they
 * are, and the values that are made get added to it. Copies keep their names. */

Node *node_clone(Ctx *cx, const Node *n, Graph *into, Node *before, Map *copies);
Graph *graph_clone(Ctx *cx, const Graph *g, const Graph *outer, Map *copies);
/* A copy of the called function's body, outside the model, with the call's attributes filled in. Its nodes do not read
 * the inputs that the call omits. */
Graph *function_instance(Ctx *cx, const Node *call);
