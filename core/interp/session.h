/* The state of a run of a program. A session can run again and again without growing, a block or a step at a time,
 * and beside other sessions of the same program. A slot's tensor is released when its last reader has run. */
#pragma once

#include "core/interp/program.h"

/* What a slot holds in one session. */
typedef struct {
    Tensor tensor;
    bool ready; /* it holds its value, which for a token or an empty optional is an absent tensor */
    bool stays; /* from run to run, as a constant does */
    int readers;
    int pending; /* the readers that are still to come in this run */
} Cell;

typedef struct {
    Ctx *cx;
    const Program *program;
    Cell *cells;         /* by Slot.id */
    const Slot **forced; /* by Step.id: the token that a branch gives whatever its condition, or NULL */
    uint64_t *checked;   /* by Step.id: see `op_run_again` */
} Session;

/* The program must not change afterwards. The session lives as long as the context. */
Session *session_open(Ctx *cx, const Program *program);
/* One plain run of the main block. The caller owns the outputs, which are absent after a failure. */
bool session_run(Session *session, const Tensor inputs[], Tensor outputs[]);

static inline Cell *cell_of(const Session *session, const Slot *slot) { return &session->cells[slot->id]; }
static inline const Tensor *tensor_in(const Session *session, const Slot *slot) {
    return &cell_of(session, slot)->tensor;
}
static inline bool is_ready(const Session *session, const Slot *slot) { return cell_of(session, slot)->ready; }

/* Takes over the reference. */
void cell_fill(Cell *cell, Tensor tensor);
void cell_clear(Cell *cell);
void cell_was_read(Cell *cell);

typedef struct Machine Machine;

/* The caller owns the outputs of both, which are absent after a failure. */
typedef bool KernelRunner(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]);
typedef bool BodyRunner(Machine *machine, const Block *body, const Tensor inputs[], Tensor outputs[]);

/* A way to run a session's steps. To observe or change what happens, make this the first field of a larger struct and
 * set the functions. */
struct Machine {
    Ctx *cx;
    Session *session;
    KernelRunner *run_kernel;
    BodyRunner *run_body;
    void (*watch)(Machine *machine, const Step *step); /* told of each step that has run; may be NULL */
};

/* The runners of a plain run. An operator that we do not know is E_UNSUPPORTED. */
bool kernel_run(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]);
bool block_run(Machine *machine, const Block *block, const Tensor inputs[], Tensor outputs[]);

/* The parts of `block_run`, for a caller that goes step by step. */
void block_begin(Session *session, const Block *block, const Tensor inputs[]);
/* Whether what it reads is ready. If not, running it leaves its results unready. */
bool step_is_due(const Session *session, const Step *step);
bool step_run(Machine *machine, const Step *step);
/* Tells the slots of `block` that the step has read them. */
void step_finish(Session *session, const Block *block, const Step *step);
/* Hands over the outputs, and empties the block's slots. */
bool block_end(Session *session, const Block *block, Tensor outputs[]);
void block_clear(Session *session, const Block *block);

/* loops.c: a Loop, Scan or SequenceMap. */
bool loop_run(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]);
/* The one element of a condition or a trip count. */
bool scalar_of(Ctx *cx, const Tensor *t, const char *what, int64_t *value);
