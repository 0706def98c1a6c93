/* Expressions: guards, which give a truth, and what a rule emits, which builds nodes.
 *
 * What cannot be evaluated, such as an index past a list's end, fails with E_USAGE and gives none. For a rule that
 * only means that it does not fire here. */
#pragma once

#include "passes/engine/syntax.h"

typedef struct {
    Ctx *cx;
    Builder *b;
    PassRun *run; /* NULL outside a rule */
    Datum *slots;
    bool keeps_nodes; /* even an operator on constants makes a node */
    int64_t room;     /* bytes that new constants may take */

    int64_t steps;
    int64_t most_steps; /* 0 for MAX_RULE_STEPS */
    /* While some results are still to be found, by slot: whether those may bind it. Reading one then fails. */
    const bool *awaited;
    bool met_awaited;
    struct Owned *owned;
    const Expr *failed_at;
    const OpDef *too_new; /* the operator that failed, if a newer opset has it */
} Evaluation;

/* evaluate.c */

Datum evaluate(Evaluation *ev, const Expr *e);
/* With each spread in it opened up. */
Datums evaluate_all(Evaluation *ev, Exprs list);
/* What follows `emit`, for results of which `wanted` says which are there. A lone operator gets that many outputs. */
Datums evaluate_emits(Evaluation *ev, Exprs emits, const bool wanted[], int count);
/* Releases the tensors that were computed on the way. */
void evaluation_close(Evaluation *ev);

/* Fails, and gives none. */
Datum refuse(Evaluation *ev, const char *format, ...) PRINTF_LIKE(2, 3);
/* Room for a list, counted against the limit on steps; NULL past it. */
Datum *new_items(Evaluation *ev, int64_t count);
/* These fail for a datum of another kind. */
Datums list_from(Evaluation *ev, Datum d);
int64_t number_from(Evaluation *ev, Datum d);

/* constants.c */

/* A constant that takes over the reference to `t` until the evaluation closes. */
Datum constant_owning(Evaluation *ev, Tensor t, DType dtype);
/* Its elements in `dtype`, which last until the evaluation closes; NULL on failure. */
const Tensor *constant_elements(Evaluation *ev, Datum d, DType dtype);
/* A value as it is, and a constant rounded to `dtype`; NULL for none and on failure. */
Value *value_from(Evaluation *ev, Datum d, DType dtype);
/* The type that it would have if nothing asked for another. */
DType natural_dtype(Datum d);

/* arithmetic.c */

/* Works out Add, Sqrt and their kin on sizes and constants. Unbound if the operator or the operands are others. */
Datum arithmetic(Evaluation *ev, Opcode opcode, Datums operands);
Datum compare(Evaluation *ev, const char *relation, Datum a, Datum b);

/* operators.c */

/* Whether the standard has the operator at that opset. */
bool opset_has(int opset, const char *op_type);
/* The list of its outputs. `wanted` is NULL for all of them. */
Datums evaluate_operator(Evaluation *ev, const Expr *e, const bool wanted[], int count);

/* functions.c */

enum { MOST_PARAMETERS = 3 };

typedef struct RuleFunction {
    const char *name;
    Datum (*call)(Evaluation *ev, const Datum args[]);
    const char *parameters[MOST_PARAMETERS]; /* one that has none is written without parentheses */
    int optional;                            /* how many of the last may be left out */
} RuleFunction;

/* Ends with a NULL name. */
extern const RuleFunction rule_functions[];
const RuleFunction *rule_function_named(const char *name);
