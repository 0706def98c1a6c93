#include "core/verify/pairing.h"

#include "core/ops/op.h"

/* A step with its operands in the original's terms. */
typedef struct {
    const Step *step;
    const Block *block;
    Slot **operands;
    const Slot *condition; /* with `side`, the arm whose result a copy is */
    bool side;
} StepKey;

typedef struct {
    Ctx *cx;
    Pairing *pairing;
    Map by_path, by_name;           /* the original's slots */
    Map by_local_name;              /* those inside its functions, whose subgraphs keep their names when inlined */
    Map by_work;                    /* the first of its steps with each StepKey */
    Step **next_alike;              /* by its Step.id: the next with that key */
    bool *claimed;                  /* by its Step.id: a unique step has found its twin */
    int *slot_wanted, *step_wanted; /* by its ids: one more than the index of the last cut whose region has it */
    int *result_wanted;             /* likewise, by the result's Slot.id */
} Matcher;

static const char AMBIGUOUS;

bool pairing_begin(Ctx *cx, const Model *original, const Model *result, Pairing *pairing) {
    if (!program_of_graph(cx, original->graph, &pairing->original) ||
        !program_of_graph(cx, result->graph, &pairing->result))
        return false;
    Slots slots = pairing->original.slots;
    pairing->partners = NEW(cx, Slot *, pairing->result.slots.count);
    pairing->steps = NEW(cx, StepPair, pairing->result.step_count);
    pairing->alike = COPY(cx, slots.at, slots.count);
    pairing->shared = NEW(cx, bool, slots.count);
    return true;
}

void pair_slots(Pairing *pairing, const Slot *of_result, Slot *of_original) {
    pairing->partners[of_result->id] = of_original;
    pairing->shared[pairing->alike[of_original->id]->id] = true;
}

static bool keys_equal(const void *a, const void *b) {
    const StepKey *one = a, *other = b;
    return one->block == other->block && one->condition == other->condition && one->side == other->side &&
           steps_alike(one->step, other->step) &&
           memcmp(one->operands, other->operands, one->step->operands * sizeof(Slot *)) == 0;
}

static uint64_t key_hash(const StepKey *key) {
    return hash_mix(step_operator_hash(key->step), hash_bytes(key->operands, key->step->operands * sizeof(Slot *)));
}

static Slot *in_original_terms(const Pairing *pairing, Slot *slot, bool is_of_result) {
    if (slot && is_of_result) slot = partner_of(pairing, slot);
    return slot ? pairing->alike[slot->id] : NULL;
}

/* NULL if an input has no partner, and for a copy that goes by its name or its position alone. */
static StepKey *key_of(const Matcher *matcher, const Block *block, const Step *step, bool is_of_result) {
    if (step->folded || (step->kind == STEP_COPY && !node_is(step->node, ONNX_If))) return NULL;
    StepKey *key = NEW(matcher->cx, StepKey, 1);
    *key = (StepKey){step, block, NEW(matcher->cx, Slot *, step->operands)};
    for (int i = 0; i < step->operands; i++) {
        key->operands[i] = in_original_terms(matcher->pairing, step->reads.at[i], is_of_result);
        if (step->reads.at[i] && !key->operands[i]) return NULL;
    }
    if (step->kind != STEP_COPY) return key;
    const Step *branch = step->guard->producer;
    const Slot *source = step->reads.at[0];
    key->side = step->guard == branch->writes.at[0];
    if (source && source->producer && !source->constant && source->producer->guard == step->guard)
        return key; /* that tells the arm */
    key->condition = in_original_terms(matcher->pairing, branch->reads.at[0], is_of_result);
    return key->condition ? key : NULL;
}

static void index_name(Ctx *cx, Map *map, const char *name, Slot *slot) {
    if (!name) return;
    void **entry = map_slot(cx, map, name);
    *entry = *entry ? (void *)&AMBIGUOUS : slot;
}

static void index_step(Matcher *matcher, const Block *block, Step *step) {
    Ctx *cx = matcher->cx;
    EACH(slot, step->writes) {
        index_name(cx, &matcher->by_path, (*slot)->path, *slot);
        if ((*slot)->name != (*slot)->path) index_name(cx, &matcher->by_name, (*slot)->name, *slot);
        if (!(*slot)->name && (*slot)->path && step->kind != STEP_COPY && (step->guard || block->owner))
            index_name(cx, &matcher->by_local_name, (*slot)->value->name, *slot);
    }
    StepKey *key = key_of(matcher, block, step, false);
    if (!key) return;
    void **first = map_slot_hashed(cx, &matcher->by_work, key, key_hash(key), keys_equal);
    matcher->next_alike[step->id] = *first;
    *first = step;
}

static Slot *look_up(const Map *map, const char *name) {
    void *found = name ? map_get(map, name) : NULL;
    return found == &AMBIGUOUS ? NULL : found;
}

/* Sibling subgraphs may use one name, so the path decides first. A name that is used once holds wherever the value has
 * moved, such as out of a branch that was inlined. */
static Slot *namesake(const Matcher *matcher, const Block *block, const Slot *slot) {
    Slot *found = partner_of(matcher->pairing, slot);
    if (!found) found = look_up(&matcher->by_path, slot->path);
    if (!found) found = look_up(&matcher->by_name, slot->name);
    if (!found) found = look_up(&matcher->by_path, slot->name);
    if (!found) found = look_up(&matcher->by_local_name, slot->name);
    return found && found->block == block && (found->contents || !found->constant) ? found : NULL;
}

static const Step *branch_of(const Step *merge) { return merge->reads.at[0]->producer->guard->producer; }

static bool reads_partners(const Pairing *pairing, const Step *step, const Step *twin) {
    if (step->kind == STEP_MERGE && !reads_partners(pairing, branch_of(step), branch_of(twin))) return false;
    for (int i = 0; i < step->operands; i++) {
        if (in_original_terms(pairing, step->reads.at[i], true) != in_original_terms(pairing, twin->reads.at[i], false))
            return false;
    }
    return true;
}

/* The step that makes a value of the same name with the same operator. */
static Step *twin_by_name(const Matcher *matcher, const Block *block, const Step *step) {
    for (int i = 0; i < step->writes.count; i++) {
        const Slot *found = namesake(matcher, block, step->writes.at[i]);
        Step *twin = found ? found->producer : NULL;
        if (twin && !twin->folded && !matcher->claimed[twin->id] && steps_alike(twin, step) &&
            twin->writes.at[i] == found)
            return twin;
    }
    return NULL;
}

/* The first step that does the same work on the partners of its inputs. */
static Step *twin_by_work(Matcher *matcher, const Block *block, const Step *step) {
    StepKey *key = key_of(matcher, block, step, true);
    if (!key) return NULL;
    Step **first = (Step **)map_slot_hashed(matcher->cx, &matcher->by_work, key, key_hash(key), keys_equal);
    while (*first && matcher->claimed[(*first)->id]) *first = matcher->next_alike[(*first)->id];
    return *first;
}

/* A random step without a twin draws the numbers of the first such operator in the original that is still free. */
static void pair_draws(Matcher *matcher, const Block *block, Step *step) {
    EACH(other, block->steps) {
        if (matcher->claimed[(*other)->id] || node_opcode((*other)->node) != node_opcode(step->node) ||
            !step_is_unique(*other))
            continue;
        Node *alias = COPY(matcher->cx, step->node, 1);
        alias->id = (*other)->node->id;
        step->node = alias;
        matcher->claimed[(*other)->id] = true;
        return;
    }
}

/* The same work in an arm that may not be taken is a poorer partner than a namesake. */
static bool is_in_another_arm(const Step *twin, const Slot *named) {
    return twin->guard && named && named->producer && named->producer->guard != twin->guard;
}

/* A Cast back to the original's type gives the original's value again, which an unknown operator needs to be its twin's
 * equal. */
static Slot *partner_before_cast(const Pairing *pairing, const Block *block, const Step *step) {
    Slot *partner =
        step->kind == STEP_KERNEL && node_is(step->node, ONNX_Cast) ? partner_of(pairing, step->reads.at[0]) : NULL;
    if (!partner || !partner->producer || partner->block != block || !partner->value) return NULL;
    DType dtype = partner->value->type.dtype;
    return dtype_in(dtype, FLOATS) && step->node->out[0]->type.dtype == dtype ? partner : NULL;
}

static void pair_block(Matcher *matcher, Block *of_result, Block *of_original);

static void pair_bodies(Matcher *matcher, Block *of_result, Block *of_original) {
    for (int i = 0; i < of_result->inputs.count; i++)
        pair_slots(matcher->pairing, of_result->inputs.at[i], of_original->inputs.at[i]);
    for (int i = 0; i < of_result->outputs.count; i++)
        pair_slots(matcher->pairing, of_result->outputs.at[i], of_original->outputs.at[i]);
    pair_block(matcher, of_result, of_original);
}

static void pair_step(Matcher *matcher, const Block *block, Step *step) {
    Pairing *pairing = matcher->pairing;
    StepPair *pair = pair_of(pairing, step);
    Step *twin = twin_by_name(matcher, block, step);
    pair->unchanged = twin && reads_partners(pairing, step, twin);
    Step *exact = pair->unchanged || (twin && step->body) ? NULL : twin_by_work(matcher, block, step);
    if (exact && !is_in_another_arm(exact, namesake(matcher, block, step->writes.at[0]))) {
        twin = exact;
        pair->unchanged = reads_partners(pairing, step, exact);
    }
    if (!twin && step->node->op && step_is_unique(step)) pair_draws(matcher, block, step);
    pair->twin = twin;
    for (int i = 0; i < step->writes.count && step->kind != STEP_BRANCH; i++) {
        Slot *partner = pair->unchanged ? twin->writes.at[i] : namesake(matcher, block, step->writes.at[i]);
        if (!partner && pairing->across_casts) partner = partner_before_cast(pairing, block, step);
        if (partner) pair_slots(pairing, step->writes.at[i], partner);
    }
    if (!twin) return;
    matcher->claimed[twin->id] = step->body || step_is_unique(step);
    if (step_is_unique(step)) step->node = twin->node; /* so that a random operator draws the same numbers */
    if (!step->body) return;
    pair_bodies(matcher, step->body, twin->body);
    EACH(inner, step->body->steps) pair->unchanged &= !step_is_changed(pairing, *inner);
}

/* The original drops a tensor after its last reader. The functions below count a step of the result as one more reader,
 * so that the tensor is still there when that step compares with it, takes it over or runs a region from it. */
static void hold(Matcher *matcher, const Block *block, StepPair *pair, Slot *slot) {
    if (!slot || slot->block != block || slot->constant) return;
    PUSH(matcher->cx, pair->holds, slot);
    slot->readers++;
    if (slot->producer && slot->producer->index >= pair->needs) pair->needs = slot->producer->index + 1;
}

static void raise_to(int *number, int least) { *number = *number > least ? *number : least; }

static void hold_for_step(Matcher *matcher, const Block *block, const Step *step) {
    StepPair *pair = pair_of(matcher->pairing, step);
    if (pair->twin && step->kind != STEP_BRANCH) {
        EACH(slot, pair->twin->reads) hold(matcher, block, pair, *slot);
        EACH(slot, pair->twin->writes) hold(matcher, block, pair, *slot);
    }
    for (int i = 0; i < step->writes.count && !pair->unchanged; i++) {
        Slot *partner = partner_of(matcher->pairing, step->writes.at[i]);
        if (!partner) continue;
        hold(matcher, block, pair, partner);
        if (partner->producer) raise_to(&matcher->step_wanted[partner->producer->id], step->index + 1);
    }
}

/* A cut that is not within rounding at first sight has its region run again, so the shared values that the region
 * starts from are kept until then. */
static void hold_region_inputs(Matcher *matcher, const Block *of_result, const Block *of_original) {
    for (int i = of_original->steps.count - 1; i >= 0; i--) {
        const Step *step = of_original->steps.at[i];
        int *wanted = &matcher->step_wanted[step->id];
        EACH(slot, step->writes) {
            int until = matcher->slot_wanted[(*slot)->id];
            if (!slot_is_shared(matcher->pairing, *slot))
                raise_to(wanted, until);
            else if (until)
                hold(matcher, of_original, pair_of(matcher->pairing, of_result->steps.at[until - 1]), *slot);
        }
        EACH(slot, step->reads)
            if (*slot && (*slot)->block == of_original) raise_to(&matcher->slot_wanted[(*slot)->id], *wanted);
    }
    EACH(slot, of_original->inputs) (*slot)->readers++;
}

/* So are the values that the result's region starts from, which may lie further back. */
static void hold_result_inputs(Matcher *matcher, const Block *of_result, const Block *of_original) {
    const Pairing *pairing = matcher->pairing;
    for (int i = of_result->steps.count - 1; i >= 0; i--) {
        const Step *step = of_result->steps.at[i];
        int until = 0;
        EACH(slot, step->writes) {
            int own = step_is_changed(pairing, step) ? i + 1 : 0;
            raise_to(&until, partner_of(pairing, *slot) ? own : matcher->result_wanted[(*slot)->id]);
        }
        EACH(slot, step->reads) {
            if (!until || !*slot || (*slot)->block != of_result) continue;
            raise_to(&matcher->result_wanted[(*slot)->id], until);
            hold(matcher, of_original, pair_of(pairing, of_result->steps.at[until - 1]), partner_of(pairing, *slot));
        }
    }
}

/* An output gets its name and its old type from a Cast, while other nodes go on from the value before that. */
static void pair_across_cast(Matcher *matcher, const Block *block, const Step *step) {
    if (step->kind != STEP_KERNEL || !node_is(step->node, ONNX_Cast)) return;
    const Slot *before = step->reads.at[0];
    Slot *partner = namesake(matcher, block, step->writes.at[0]);
    if (!partner || !partner->producer || node_is(partner->producer->node, ONNX_Cast)) return;
    if (!before->producer || before->constant || before->block != step->writes.at[0]->block) return;
    if (dtype_in(step->node->in[0]->type.dtype, FLOATS) && dtype_in(step->node->out[0]->type.dtype, FLOATS) &&
        !namesake(matcher, block, before))
        pair_slots(matcher->pairing, before, partner);
}

static void pair_block(Matcher *matcher, Block *of_result, Block *of_original) {
    EACH(step, of_result->steps)
        if (matcher->pairing->across_casts && !(*step)->folded) pair_across_cast(matcher, of_original, *step);
    EACH(step, of_result->steps)
        if (!(*step)->folded) pair_step(matcher, of_original, *step);
    EACH(step, of_result->steps)
        if (!(*step)->folded) hold_for_step(matcher, of_original, *step);
    hold_region_inputs(matcher, of_result, of_original);
    hold_result_inputs(matcher, of_result, of_original);
}

bool pairing_finish(Ctx *cx, Pairing *pairing) {
    if (!pair_constants(cx, pairing)) return false;
    const Program *original = &pairing->original;
    Matcher matcher = {
        cx,
        pairing,
        .next_alike = NEW(cx, Step *, original->step_count),
        .claimed = NEW(cx, bool, original->step_count),
        .slot_wanted = NEW(cx, int, original->slots.count),
        .step_wanted = NEW(cx, int, original->step_count),
        .result_wanted = NEW(cx, int, pairing->result.slots.count),
    };
    EACH(block, original->blocks)
        for (int i = (*block)->steps.count - 1; i >= 0; i--) index_step(&matcher, *block, (*block)->steps.at[i]);
    pair_block(&matcher, pairing->result.main, original->main);
    pairing->of_original = session_open(cx, original);
    pairing->of_result = session_open(cx, &pairing->result);
    return true;
}
