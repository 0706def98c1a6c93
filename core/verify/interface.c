/* Our own result must have the original's inputs and outputs. Another optimiser may have frozen defaults, dropped
 * unused inputs or renamed things, which is noted. */
#include "core/verify/verifier.h"

static void refuse(Verifier *verifier, const char *name, const char *message) {
    if (!verifier->differs) verifier->verdict->difference = (Difference){name, message, "none was needed"};
    verifier->differs = verifier->trials.is_done = true;
}

/* For each of `wanted`, the place among `offered` of the value with its name, or -1. */
static int *places_by_name(Ctx *cx, Values wanted, Values offered) {
    Map by_name = {0};
    for (int i = offered.count - 1; i >= 0; i--) map_put(cx, &by_name, offered.at[i]->name, &offered.at[i]);
    int *places = NEW(cx, int, wanted.count);
    for (int i = 0; i < wanted.count; i++) {
        Value **found = map_get(&by_name, wanted.at[i]->name);
        if (i < offered.count && same(wanted.at[i]->name, offered.at[i]->name)) found = &offered.at[i];
        places[i] = found ? (int)(found - offered.at) : -1;
    }
    return places;
}

static bool *places_taken(Ctx *cx, const int *places, int count, int offered) {
    bool *taken = NEW(cx, bool, offered);
    for (int i = 0; i < count; i++)
        if (places[i] >= 0) taken[places[i]] = true;
    return taken;
}

static bool needs_partner(const Value *v) { return !v->is_input || !v->weight; }

/* Pairs what is left in order, if as much is left on both sides. */
static void pair_renamed(Verifier *verifier, Values own, Values offered, int *places) {
    Ctx *cx = verifier->cx;
    const bool *taken = places_taken(cx, places, own.count, offered.count);
    int surplus = 0;
    for (int i = 0; i < own.count; i++) surplus += places[i] < 0 && needs_partner(own.at[i]);
    for (int i = 0; i < offered.count; i++) surplus -= !taken[i] && needs_partner(offered.at[i]);
    if (surplus || verifier->options->names_trusted) return;
    for (int i = 0, next = 0; i < own.count; i++) {
        if (places[i] >= 0 || !needs_partner(own.at[i])) continue;
        while (taken[next] || !needs_partner(offered.at[next])) next++;
        note(cx, "'%s' of the second model was taken to be '%s' of the first.", own.at[i]->name,
             offered.at[next]->name);
        places[i] = next++;
    }
}

static void freeze(Slot *slot) {
    if (!slot->value->weight) return;
    slot->contents = slot->value->weight;
    slot->constant = true;
}

/* Another optimiser may fix a size that was open; the trials will show whether the original takes others. */
static bool accepts_as_much(const Type *own, const Type *original, bool strictly) {
    if (own->dtype && original->dtype && (own->dtype != original->dtype || own->kind != original->kind)) return false;
    if (!type_has_rank(own) || !type_has_rank(original)) return !strictly || !type_has_rank(own);
    for (int axis = 0; own->rank == original->rank && axis < own->rank; axis++)
        if (dim_is_number(own->dims[axis]) && !dim_same(own->dims[axis], original->dims[axis]) &&
            (strictly || dim_is_number(original->dims[axis])))
            return false;
    return own->rank == original->rank;
}

/* Returns whether both are fed the same tensor. */
static bool pair_input(Verifier *verifier, const Value *own, const Value *original) {
    Ctx *cx = verifier->cx;
    bool trusted = verifier->options->names_trusted;
    if (!original) {
        if (!own->weight)
            refuse(verifier, own->name, format(cx, "Only the second model has the input '%s'.", own->name));
        return false;
    }
    bool same_default = own->weight && original->weight ? tensor_equal(own->weight, original->weight)
                                                        : !own->weight && !original->weight;
    if (trusted && !same_default)
        refuse(verifier, own->name, format(cx, "The input '%s' has another default.", own->name));
    /* Before IR 4 every weight had to be listed as an input. */
    bool listed_by_rule = verifier->original->ir_version < 4 || verifier->result->ir_version < 4;
    if (own->weight && original->weight && (!same_default || listed_by_rule)) return false;
    if (!accepts_as_much(&own->type, &original->type, trusted))
        refuse(verifier, own->name,
               format(cx, "The input '%s' is %s instead of %s.", own->name, type_text(cx, &own->type),
                      type_text(cx, &original->type)));
    return true;
}

static void pair_inputs(Verifier *verifier) {
    Ctx *cx = verifier->cx;
    Values own = verifier->result->graph->inputs, offered = verifier->original->graph->inputs;
    Slots own_slots = verifier->pairing.result.main->inputs, offered_slots = verifier->pairing.original.main->inputs;
    int *sources = verifier->interface.input_sources = places_by_name(cx, own, offered);
    pair_renamed(verifier, own, offered, sources);
    const bool *listed = places_taken(cx, sources, own.count, offered.count);
    for (int i = 0; i < own.count; i++)
        if (pair_input(verifier, own.at[i], sources[i] < 0 ? NULL : offered.at[sources[i]])) {
            pair_slots(&verifier->pairing, own_slots.at[i], offered_slots.at[sources[i]]);
        } else {
            sources[i] = -1;
            freeze(own_slots.at[i]);
        }
    verifier->interface.overridable = places_taken(cx, sources, own.count, offered.count);
    for (int i = 0; i < offered.count; i++) {
        const Value *input = offered.at[i];
        if (!verifier->interface.overridable[i]) freeze(offered_slots.at[i]);
        if (listed[i] || (input->weight && verifier->original->ir_version < 4)) continue;
        if (verifier->options->names_trusted)
            refuse(verifier, input->name, format(cx, "The second model lacks the input '%s'.", input->name));
        else if (input->weight)
            note(cx, "The second model no longer lets some defaults be overridden, so they were taken as constants.");
        else
            note(cx, "The second model lacks the input '%s'.", input->name);
    }
}

static void pair_outputs(Verifier *verifier) {
    Ctx *cx = verifier->cx;
    Pairing *pairing = &verifier->pairing;
    Values own = graph_outputs(verifier->result->graph), offered = graph_outputs(verifier->original->graph);
    int *sources = places_by_name(cx, own, offered);
    pair_renamed(verifier, own, offered, sources);
    for (int i = 0; i < own.count; i++) {
        const char *name = own.at[i]->name;
        if (sources[i] != i)
            refuse(verifier, name, format(cx, "The first model does not have '%s' as output %d.", name, i));
        else
            pair_slots(pairing, pairing->result.main->outputs.at[i], pairing->original.main->outputs.at[i]);
    }
    const bool *taken = places_taken(cx, sources, own.count, offered.count);
    for (int i = 0; i < offered.count; i++)
        if (!taken[i])
            refuse(verifier, offered.at[i]->name,
                   format(cx, "The second model lacks the output '%s'.", offered.at[i]->name));
}

void interface_pair(Verifier *verifier) {
    pair_inputs(verifier);
    pair_outputs(verifier);
}

Tensor *interface_inputs(const Verifier *verifier, const Tensor of_original[]) {
    int count = verifier->result->graph->inputs.count;
    Tensor *inputs = TEMP(verifier->cx, Tensor, count);
    for (int i = 0; i < count; i++)
        if (verifier->interface.input_sources[i] >= 0) inputs[i] = of_original[verifier->interface.input_sources[i]];
    return inputs;
}

void pin_fixed_sizes(const Trials *trials, OpenShapes *shapes) {
    const Verifier *verifier = (const Verifier *)trials;
    Values inputs = verifier->result->graph->inputs;
    for (int i = 0; i < inputs.count; i++) {
        const Type *type = &inputs.at[i]->type;
        int source = verifier->interface.input_sources[i];
        for (int axis = 0; source >= 0 && shapes->inputs[source].rank == type->rank && axis < type->rank; axis++) {
            int symbol = shapes->inputs[source].symbols[axis];
            if (symbol >= 0 && dim_is_number(type->dims[axis]))
                shapes->symbols.at[symbol].pinned = type->dims[axis].number;
        }
    }
}

bool fixes_a_size(const Verifier *verifier) {
    Values own = verifier->result->graph->inputs, offered = verifier->original->graph->inputs;
    for (int i = 0; i < own.count; i++) {
        int source = verifier->interface.input_sources[i];
        if (source >= 0 && !accepts_as_much(&own.at[i]->type, &offered.at[source]->type, true)) return true;
    }
    return false;
}

const Difference *refused_input(const Verifier *verifier, const Trial *trial) {
    Ctx *cx = verifier->cx;
    Values own = verifier->result->graph->inputs;
    for (int i = 0; i < own.count; i++) {
        int source = verifier->interface.input_sources[i];
        if (source < 0 || trial->inputs[source].kind != KIND_TENSOR) continue;
        Type given = type_of_tensor(&trial->inputs[source]);
        if (accepts_as_much(&own.at[i]->type, &given, false)) continue;
        const char *message = format(cx,
                                     "The first model takes %s as '%s', but the second only %s. If that was meant, fix "
                                     "the size in both with `shapes`.",
                                     type_text(cx, &given), own.at[i]->name, type_text(cx, &own.at[i]->type));
        return COPY(cx, (&(Difference){own.at[i]->name, message, trial->label}), 1);
    }
    return NULL;
}
