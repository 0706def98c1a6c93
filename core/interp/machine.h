/* Runs a program, a block or a step at a time. A slot's tensor is released when its last reader has run. */
#pragma once

#include "core/interp/program.h"

typedef struct Machine Machine;

/* The caller owns the outputs of both, which are absent after a failure. */
typedef bool KernelRunner(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]);
typedef bool BodyRunner(Machine *machine, Block *body, const Tensor inputs[], Tensor outputs[]);

/* To watch or change what happens, make this the first field of a larger struct and set the runners. */
struct Machine {
    Ctx *cx;
    KernelRunner *run_kernel;
    BodyRunner *run_body;
    void (*watch)(Machine *machine, const Step *step); /* told of each step that has run; may be NULL */
};

static inline bool step_is_guarded_out(const Step *step) { return step->guard && !step->guard->ready; }

/* The runners of a plain run. An operator that we do not know is E_UNSUPPORTED. */
bool kernel_run(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]);
bool block_run(Machine *machine, Block *block, const Tensor inputs[], Tensor outputs[]);
static inline Machine plain_machine(Ctx *cx) { return (Machine){cx, kernel_run, block_run}; }

/* The parts of `block_run`, for a caller that goes step by step. */
void block_begin(Block *block, const Tensor inputs[]);
/* Whether what it reads is ready. If not, running it leaves its results unready. */
bool step_is_due(const Step *step);
bool step_run(Machine *machine, const Step *step);
/* Tells the slots of `block` that the step has read them. */
void step_finish(const Block *block, const Step *step);
/* Hands over the outputs, and empties the block's slots. */
bool block_end(Ctx *cx, Block *block, Tensor outputs[]);
void block_clear(Block *block);

/* Takes over the reference. */
void slot_fill(Slot *slot, Tensor tensor);
void slot_clear(Slot *slot);
void slot_was_read(Slot *slot);

/* loops.c: a Loop, Scan or SequenceMap. */
bool loop_run(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]);
/* The one element of a condition or a trip count. */
bool scalar_of(Ctx *cx, const Tensor *t, const char *what, int64_t *value);
