/* Translates what the outputs need, and no more: a saved graph also holds its training, saving and parsing.
 *
 * A Scope is one instance of a graph or a region: a call, a branch, or a loop's body or test. `tf_need` asks for a
 * port's value there. If that is not made yet, the node goes on a stack, and the step that asked runs again after it.
 * So nothing recurses, however long the graph. */
#pragma once

#include "core/formats/tensorflow/graph.h"

typedef struct Scope {
    struct Scope *outer; /* NULL unless it is a region's */
    const void *region_key;
    Graph *target; /* where its nodes are built */
    Map slots;     /* by TfNode */
    int depth;
} Scope;

typedef struct {
    Scope *scope;
    Port port;
} Ref;

/* An output is a value, or the same as another port. */
typedef struct {
    Value *value;
    Ref alias;
} Result;

/* One node in one scope. */
typedef struct {
    Scope *scope;
    TfNode *node;
    bool started, done;
    VEC(Result) results;
    Values fed;     /* by port: the inputs of the model that stand for its results */
    Scope *called;  /* of a call */
    void *progress; /* of a step that runs several times */
} Slot;

/* What the states of one list share. It is reserved with blank items, whose rank may be known only once one is set. */
typedef struct {
    int item_rank;
    Node *blank_shape; /* the Concat of the length and an item's sizes, while the rank is unknown */
} ListOrigin;

/* What a value means beyond its ONNX type. */
typedef struct {
    enum {
        STACKED_LIST, /* a TensorList, held as one tensor */
        FRESH_LIST,   /* a sequence that nothing has been put in; `parts` has its length */
        LATER_LIST,   /* any other sequence */
        SPECTRUM,     /* complex numbers, held as a last axis of two */
        BATCHED,      /* made by SpaceToBatchND; `parts` has its operands */
    } kind;
    Values parts;
    ListOrigin *origin; /* of a sequence, or NULL */
} Meaning;

typedef struct Ranks Ranks;

typedef struct {
    Ctx *cx;
    Import *import;
    Bundle *bundle;
    TfGraph *graph;
    Scope *root;
    Map function_messages, functions; /* by name */
    VEC(Slot *) stack;
    int64_t slot_count;
    Map meanings; /* by Value */
    struct Checkpoint *checkpoint;
    Ranks *ranks;
    Ports ends;      /* what the outputs come from, in the main graph */
    Values unshaped; /* the inputs whose rank was worked out */
    bool saved_model, met_unknown;
    bool unshaped_scalars; /* the writer was old enough to give a placeholder of unknown shape an empty one */
} Translator;

/* The `variant` of a mapping with no `translate`, which the translator handles itself. */
typedef enum { FLOW_PASS, FLOW_JOIN, FLOW_CALL, FLOW_IF, FLOW_WHILE } Flow;

extern const Framework tensorflow;

/* translator.c */

/* NULL if it is not made yet, or after a failure. */
Value *tf_need(Translator *t, Ref ref);
/* Makes the value; NULL on failure. */
Value *tf_evaluate(Translator *t, Ref ref);
/* Puts an input of the model in the place of a port. The node still makes its other results. */
void tf_replace(Translator *t, Ref ref, Value *input);
/* The port of that name in the graph, or else in a function that the ports of `from` call. Its node is NULL if there is
 * none, and `known` then has the names that there are. */
Ref tf_find(Translator *t, const char *name, Ports from, Names *known);
/* Gives a node's output from outside, so that the node is not translated. */
void tf_bind(Translator *t, Scope *scope, Port port, Result result);
/* With a key, for a region inside `parent`; without, for a function that is called there. */
Scope *tf_scope(Translator *t, Scope *parent, const void *region_key, Graph *target);
/* The function that an attribute names, or if that is NULL the operator. It must take that many `arguments`, unless
 * the number is negative. NULL on failure. */
TfGraph *tf_function(Translator *t, const TfNode *node, const char *attr, int arguments);
/* A scope for the function, whose arguments are the slot's inputs from `first` on. */
Scope *tf_call(Translator *t, const Slot *slot, const TfGraph *function, int first, Graph *target);
/* Points the builder at the graph. */
Builder *tf_builder(Translator *t, Graph *target);
/* Names the node that was built for a slot; if that is NULL, names the slot in the error. */
void tf_name(Translator *t, const Slot *slot, Node *n);

const Meaning *tf_meaning(const Translator *t, const Value *v);
Value *tf_mean(Translator *t, Value *v, Meaning meaning);

/* survey.c */

/* Fails, listing every operator without a mapping that the ports can need. */
bool tf_list_unknown(Translator *t, Ports outputs);
/* Fails if running the node changes a variable, or waits for what does. */
bool tf_check_pure(Translator *t, TfNode *node);
bool tf_check_function_pure(Translator *t, const TfGraph *function);

/* branch.c and loop.c: steps, which set `done` once they have all that they need. */

void tf_step_if(Translator *t, Slot *slot);
void tf_step_while(Translator *t, Slot *slot);

/* interface.c */

/* The sizes that the file and the options give the input `name`. `shape` is the signature's word, or NULL. */
Ints tf_stated_dims(Translator *t, const char *name, Port port, const Tf__Shape *shape);
/* Makes the port an input of the model. `info` is the signature's word, or NULL. */
Value *tf_feed(Translator *t, const char *name, Ref ref, const Tf__TensorInfo *info);
void tf_declare_output(Translator *t, const char *name, Port port, Value *v);
/* Gives the inputs that had no shape the sizes that the layers' weights demand. */
void tf_fix_channels(Translator *t);

/* ranks.c: the port's rank. `chosen` tells whether the graph would allow another. */
int tf_rank_of(Translator *t, Port port, bool *chosen);

/* checkpoint.c */

bool is_checkpoint_index(Str contents);
/* Follows the node that restores the variables, to learn their keys. */
bool tf_find_stored_keys(Translator *t, TfNode *restore);
Value *tf_variable(Translator *t, const TfNode *node);

/* ops_list.c */

/* A list as a sequence; any other value as it is. */
Value *tf_as_sequence(Translator *t, Value *v);
/* If `earlier` is a list, records that `later`, which is returned, is another state of it. */
Value *tf_succeeds(Translator *t, Value *later, const Value *earlier);
