/* A graph in the form that runs: a flat list of steps that pass tensors through slots.
 *
 * A call is replaced by its function's body. An If becomes a branch, the steps of both arms, and a merge for each
 * result. A step runs only if all that it reads is ready, and every step of an arm reads that arm's token:
 *
 *     condition --> branch --> token --> steps of `then` --> copy --> merge --> result
 *                          `-> token --> steps of `else` --> copy --'
 *
 * Only the body of a Loop, Scan or SequenceMap is a block of its own. Steps that no output depends on are left out,
 * and so is every Identity. A program holds nothing of a run: that is in a session. Until the first session opens, its
 * owner may still fold steps into constants, and add readers to keep a value for longer. */
#pragma once

#include "core/graph/graph.h"

typedef struct Block Block;
typedef struct Step Step;

typedef struct {
    bool constant;
    const Tensor *contents; /* of a constant; NULL too for one that only folded steps read */
    int readers;            /* in its own block, where a loop counts for what its body reads */
    int id;
    Block *block;
    Step *producer;     /* NULL for inputs and weights */
    const Value *value; /* NULL for a token */
    const char *name;   /* the value's, or "RESULT>then_branch" for an arm's copy; NULL inside a function */
    const char *path;   /* the name behind those of the nodes that it is inside; NULL for an output's copy */
} Slot;

typedef VEC(Slot *) Slots;

typedef enum { STEP_KERNEL, STEP_LOOP, STEP_BRANCH, STEP_MERGE, STEP_COPY } StepKind;

struct Step {
    StepKind kind;
    int id, index; /* in the program, and in its block */
    int operands;  /* how many of `reads` are its inputs, with NULL for an omitted one */
    const Node *node;
    const Node *owner; /* the model's own node that it is part of: `node`, or the outermost call around that */
    Slots reads;       /* the operands, then the outer values that its subgraphs read, then `guard` */
    Slots writes;
    Slot *guard; /* the token of the innermost arm that it is in, or NULL */
    Block *body;
    bool folded; /* its results are constants now, and runs pass over it */
};

typedef VEC(Step *) Steps;

struct Block {
    Step *owner; /* the loop; NULL for the main graph */
    Block *outer;
    Slots inputs, outputs; /* each output is written by a copy of its own */
    Steps steps;
};

typedef struct {
    Block *main;
    VEC(Block *) blocks; /* each before those inside it */
    Slots slots;         /* by id */
    int step_count;
} Program;

/* Values from outside `g` must be constants. */
bool program_of_graph(Ctx *cx, const Graph *g, Program *program);
/* One node as a program, with an input and an output for each of its own. */
bool program_of_node(Ctx *cx, const Node *n, Program *program);

static inline bool slot_is_token(const Slot *slot) { return slot->producer && slot->producer->kind == STEP_BRANCH; }
bool slots_have(Slots slots, const Slot *slot);
/* For messages. */
const char *slot_label(const Slot *slot);
