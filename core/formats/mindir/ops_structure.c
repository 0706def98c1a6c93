/* Tuples, states and functions. These mappings work on Items, and so declare no inputs. */
#include <inttypes.h>

#include "core/formats/mindir/mindir.h"

static bool has_operands(SourceOp *op, int count) {
    return step_of(op)->operands.count >= count || fail(op->cx, E_BAD_MODEL, "it needs %d inputs", count);
}

static void first_operand(SourceOp *op) {
    if (has_operands(op, 1)) step_of(op)->result = step_of(op)->operands.at[0];
}

static void make_tuple(SourceOp *op) {
    MindirSource *step = step_of(op);
    step->result = ms_compound(step->reader, ITEM_TUPLE, step->operands);
}

/* A tuple that is made at run time, as a shape is, is a tensor here. */
static void tuple_item(SourceOp *op) {
    MindirSource *step = step_of(op);
    if (!has_operands(op, 2)) return;
    const Item *tuple = step->operands.at[0];
    Value *index = ms_value_of(step->reader, step->operands.at[1]);
    if (tuple->kind != ITEM_TUPLE) {
        give(op, pick_along(op->b, ms_value_of(step->reader, tuple), 0, index));
        return;
    }
    int64_t at = known_int(op, index, "index"), count = tuple->parts.count;
    if (at >= -count && at < count)
        step->result = tuple->parts.at[at < 0 ? at + count : at];
    else
        unsupported(op, "item %" PRId64 " of a tuple of which we translate %" PRId64, at, count);
}

static void partial(SourceOp *op) {
    MindirSource *step = step_of(op);
    if (!has_operands(op, 1)) return;
    const Item *callee = step->operands.at[0];
    if (callee->kind != ITEM_FUNCTION) unsupported(op, "binding arguments to what is not a function");
    if (!ms_spend(step->reader, callee->parts.count)) return;
    Items bound = {0};
    EACH(earlier, callee->parts) PUSH(op->cx, bound, *earlier);
    for (int i = 1; i < step->operands.count; i++) PUSH(op->cx, bound, step->operands.at[i]);
    Item *result = ms_compound(step->reader, ITEM_FUNCTION, bound);
    result->function = callee->function;
    result->scope = callee->scope;
    step->result = result;
}

/* A choice between functions waits for the call that follows. */
static void choose(SourceOp *op) {
    MindirSource *step = step_of(op);
    if (!has_operands(op, 3)) return;
    Reader *r = step->reader;
    const Item *const *in = step->operands.at;
    if (in[0]->kind == ITEM_NUMBER)
        step->result = in[in[0]->real != 0 ? 1 : 2];
    else if (in[1]->kind != ITEM_VALUE && in[1]->kind != ITEM_NUMBER)
        step->result = ms_compound(r, ITEM_CHOICE, step->operands);
    else
        give(op, BUILD(op->b, "Where", build_cast(op->b, ms_value_of(r, in[0]), DT_BOOL), ms_value_of(r, in[1]),
                       ms_value_of(r, in[2])));
}

const Mapping ms_structure_ops[] = {
    {"Depend", first_operand, ""},
    {"Identity", first_operand, ""},
    {"Load", first_operand, ""},
    {"StopGradient", first_operand, ""},
    {"TensorMove", first_operand, ""},
    {"UpdateState", first_operand, ""},
    {"MakeTuple", make_tuple, ""},
    {"TupleGetItem", tuple_item, ""},
    {"Partial", partial, "If"},
    {"Switch", choose, "If"},
    {0},
};
