/* Inputs, constants, variables, copies, control flow and random numbers. */
#include "core/formats/tensorflow/ops.h"

static void constant(SourceOp *op) {
    const Tf__Tensor *tensor = tf_attr(node_of(op), "value")->tensor;
    if (tensor)
        give(op, tf_constant(op->import, op->name, tensor));
    else
        fail(op->cx, E_BAD_MODEL, "it has no value");
}

static void variable(SourceOp *op) { give(op, tf_variable(translator_of(op), node_of(op))); }

/* Those that the file or the options name as inputs are fed beforehand, and never get here. */
static void placeholder(SourceOp *op) {
    Translator *t = translator_of(op);
    if (t->saved_model || map_get(&t->graph->by_name, op->name) != node_of(op) || node_of(op)->region) {
        fail(op->cx, E_BAD_MODEL, "the outputs need it, but it is not among the model's inputs");
        return;
    }
    give(op, tf_feed(t, op->name, (Ref){t->root, {node_of(op)}}, NULL));
}

static void placeholder_with_default(SourceOp *op) {
    note(op->cx, "The placeholder '%s' is fixed at its default.", op->name);
    translate_vanishing(op);
}

static void frozen_assignment(SourceOp *op) {
    if (tf_check_pure(translator_of(op), node_of(op))) give(op, op->in.at[1]);
}

static Value *copy_of(SourceOp *op, Value *v) {
    const Meaning *meaning = tf_meaning(translator_of(op), v);
    Value *copy = BUILD(op->b, "Identity", v);
    return meaning ? tf_mean(translator_of(op), copy, *meaning) : copy;
}

/* The node stays so that its name can be cut at. A weight stays a weight. */
static void identity(SourceOp *op) { give(op, op->in.at[0]->weight ? op->in.at[0] : copy_of(op, op->in.at[0])); }

static void identity_n(SourceOp *op) {
    Ctx *cx = op->cx;
    const Tf__List *types = tf_attr(node_of(op), "T")->list;
    if (types && types->n_type > (size_t)op->in.count)
        fail(cx, E_BAD_MODEL, "its output port %d has no matching input", op->in.count);
    for (int port = 0; port < op->in.count; port++) {
        Value *copy = copy_of(op, op->in.at[port]);
        if (!copy) return;
        const char *name = format(cx, "%s/%d_port", op->name, port);
        node_set_name(cx, copy->producer, fresh_node_name(cx, op->import->model, name));
        value_set_name(cx, copy, fresh_value_name(cx, op->import->model, name));
        give(op, copy);
    }
}

/* The numbers are the runtime's, not TensorFlow's. */
static void random_numbers(SourceOp *op) {
    Value *like = filled_with(op->b, tf_indices(op->b, op->in.at[0]), take_dtype(op, "dtype", DT_FLOAT), 0);
    give(op, BUILD(op->b, op->mapping->becomes, like));
}

#define VARIABLE_NOTES "dtype shape container shared_name debug_name allowed_devices"

const Mapping tf_basic_ops[] = {
    {"Const", constant, "a weight", 0, "dtype value"},
    {"Variable", variable, "a weight", 0, VARIABLE_NOTES},
    {"VariableV2", variable, "a weight", 0, VARIABLE_NOTES},
    {"VarHandleOp", variable, "a weight", 0, VARIABLE_NOTES},
    {"Placeholder", placeholder, "an input", 0, "dtype shape"},
    {"PlaceholderV2", placeholder, "an input", 0, "dtype shape"},
    {"PlaceholderWithDefault", placeholder_with_default, "its default", 1, "dtype shape"},
    {"ReadVariableOp", translate_vanishing, "", 1, "dtype"},
    {"Assign", frozen_assignment, "its value, if the variable is frozen", 2, "use_locking validate_shape"},
    {"Identity", identity, "", 1},
    {"RefIdentity", identity, "", 1},
    {"IdentityN", identity_n, ""},
    {"StopGradient", identity, "", 1},
    {"PreventGradient", identity, "", 1, "message"},
    {"Snapshot", identity, "", 1},
    {"CheckNumerics", identity, "", 1, "message"},
    {"EnsureShape", identity, "", 1, "shape"},
    {"RandomUniform", random_numbers, "RandomUniformLike", 1, "seed seed2"},
    {"RandomStandardNormal", random_numbers, "RandomNormalLike", 1, "seed seed2"},

    {"PartitionedCall", NULL, "the function's nodes", .variant = FLOW_CALL},
    {"StatefulPartitionedCall", NULL, "the function's nodes", .variant = FLOW_CALL},
    {"If", NULL, "If", .variant = FLOW_IF},
    {"StatelessIf", NULL, "If", .variant = FLOW_IF},
    {"Switch", NULL, "If", .variant = FLOW_PASS},
    {"RefSwitch", NULL, "If", .variant = FLOW_PASS},
    {"Merge", NULL, "If", .variant = FLOW_JOIN},
    {"While", NULL, "Loop", .variant = FLOW_WHILE},
    {"StatelessWhile", NULL, "Loop", .variant = FLOW_WHILE},
    {"Enter", NULL, "Loop", .variant = FLOW_PASS},
    {"RefEnter", NULL, "Loop", .variant = FLOW_PASS},
    {"LoopCond", NULL, "Loop", .variant = FLOW_PASS},
    {"NextIteration", NULL, "Loop", .variant = FLOW_JOIN},
    {"Exit", NULL, "Loop", .variant = FLOW_JOIN},
    {0},
};
