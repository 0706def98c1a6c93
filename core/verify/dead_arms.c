/* Arms of an If in which the original always fails. No input that it accepts takes one, so whatever the result does
 * under the same condition cannot be checked, and cannot matter. */
#include "core/ops/op.h"
#include "core/verify/verifier.h"

static bool always_fails(Ctx *cx, const Step *step) {
    if (step->kind != STEP_KERNEL || !step->node->op || step->node->graph->function) return false;
    Arena mark = temp_mark(cx);
    const Type *in = operand_types(cx, step->node);
    bool is_typed = true;
    for (int i = 0; i < step->node->in_count; i++) is_typed &= !step->node->in[i] || step->node->in[i]->type.dtype;
    bool fails = is_typed && operands_fit_schema(cx, step->node, in, NEWEST_OPSET) && !op_shape(cx, step->node, in) &&
                 cx->error.code == E_BAD_MODEL;
    forgive(cx);
    temp_release(cx, mark);
    return fails;
}

typedef struct {
    bool is_dead[2]; /* by `side_of` */
} Arms;

/* 0 for the then-branch, 1 for the else-branch. */
static int side_of(const Slot *token) { return token->producer->writes.at[1] == token; }
static Slot *condition_of(const Slot *token) { return token->producer->reads.at[0]; }

bool find_dead_arms(Verifier *verifier) {
    Ctx *cx = verifier->cx;
    const Pairing *pairing = &verifier->pairing;
    /* By the Slot.id of the condition in the original. */
    Arms *arms = NEW(cx, Arms, pairing->original.slots.count);
    EACH(step, pairing->original.main->steps) {
        const Slot *token = (*step)->guard;
        if (token && !token->producer->guard && always_fails(cx, *step))
            arms[condition_of(token)->id].is_dead[side_of(token)] = true;
    }
    EACH(step, pairing->result.main->steps)
        for (const Slot *token = (*step)->guard; token; token = token->producer->guard) {
            const Slot *condition = partner_of(pairing, condition_of(token));
            verifier->coverage[(*step)->id].is_dead |= condition && arms[condition->id].is_dead[side_of(token)];
        }
    return ok(cx);
}
