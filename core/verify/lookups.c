#include "core/verify/lookups.h"

#include "core/base/bounds.h"
#include "core/ops/expect.h"
#include "core/ops/ml/categories.h"

enum { ELEMENTS_AT_ONCE = 1 << 20, ENTRIES_AT_ONCE = 1 << 14, MOST_REFUSED_RUNS = 1024 };

static const char NOT_AIMED[] = "the models' tables differ, and no input can be aimed at each entry";

/* A step that picks from constants. */
typedef struct {
    const Step *step;
    const Slot *index;
    const Slot *table; /* NULL if it has keys instead */
    int axis;
    int64_t count, width; /* of entries, and of the elements in each */
    Tensor keys;
} Lookup;

static bool lookup_of(const Step *step, Lookup *lookup) {
    const Node *n = step->node;
    if (step->kind != STEP_KERNEL || step->folded || !n->op || !step->operands || !n->in[0]) return false;
    *lookup = (Lookup){step, step->reads.at[0], .width = 1, .keys = categories_of(n, n->in[0]->type.dtype)};
    if (tensor_present(&lookup->keys)) {
        lookup->count = tensor_count(&lookup->keys);
        return true;
    }
    bool picks_rows =
        node_is(n, ONNX_GatherND) && dim_is(size_at(&n->in[1]->type, -1), 1) && !attr_int(n, "batch_dims");
    bool picks_experts = node_is(n, ONNX_GroupedMatMul);
    if (!NODE_IS_ANY(n, ONNX_Gather, MS_GatherBlockQuantized) && !picks_rows && !picks_experts) return false;
    lookup->table = step->reads.at[picks_experts];
    lookup->index = step->reads.at[1 + picks_experts];
    const Tensor *table = lookup->table->contents;
    int64_t axis = picks_rows || picks_experts ? 0 : attr_int(n, node_is(n, ONNX_Gather) ? "axis" : "gather_axis");
    if (!table || lookup->index->constant || axis < -table->rank || axis >= table->rank || !tensor_count(table))
        return false;
    lookup->axis = (int)(axis < 0 ? axis + table->rank : axis);
    lookup->count = table->dims[lookup->axis];
    lookup->width = tensor_count(table) / lookup->count;
    return true;
}

/* These pick from their constants too, but by positions or scores that cannot be set one by one. */
static bool picks_by_itself(const Step *step) {
    return step->kind == STEP_KERNEL && !step->folded &&
           NODE_IS_ANY(step->node, ONNX_RotaryEmbedding, MS_RotaryEmbedding, MS_EmbedLayerNormalization,
                       MS_QEmbedLayerNormalization, MS_GroupQueryAttention, MS_MoE, MS_QMoE, ONNX_GatherElements,
                       ONNX_GatherND);
}

bool step_keeps_numbers(const Step *step) {
    const Node *n = step->node;
    return step->kind == STEP_KERNEL &&
           (node_has_flag(n, OP_VIEW) || node_only_moves(n) || node_has_trait(n, TRAIT_CASTS));
}

bool step_looks_up(const Step *step) { return lookup_of(step, &(Lookup){0}) || picks_by_itself(step); }

/* The value that the indices come of: one that is made up, or the result of an earlier lookup. NULL if floats decide.
 */
static const Slot *source_of(const Isolation *isolation, const Slot *slot, bool in_result) {
    for (; slot; slot = slot->producer->reads.at[0]) {
        const Slot *own = in_result ? partner_of(&isolation->verifier->pairing, slot) : slot;
        if (own && slots_have(isolation->made_up, own)) return own;
        const Step *step = slot->producer;
        if (!step || step->kind != STEP_KERNEL || !step->operands || !step->node->in[0]) break;
        if (lookup_of(step, &(Lookup){0})) return slot;
        if (!step_keeps_numbers(step) && dtype_is_float(step->node->in[0]->type.dtype)) break;
    }
    return NULL;
}

static bool has_same_form(const Lookup *a, const Lookup *b) {
    if (!a->table || !b->table) return false;
    const Tensor *one = a->table->contents, *other = b->table->contents;
    return a->step->operands == 2 && b->step->operands == 2 && a->axis == 0 && b->axis == 0 &&
           one->dtype == other->dtype && one->dtype != DT_STRING && ints_equal(tensor_dims(one), tensor_dims(other));
}

/* `other` is the only lookup of the other model's region, or NULL. TEMP memory. */
static Tensor entries_to_try(Ctx *cx, const Lookup *lookup, const Lookup *other) {
    if (!lookup->table) return lookup->keys;
    int64_t *rows = TEMP(cx, int64_t, lookup->count), count = 0;
    bool compares = other && has_same_form(lookup, other);
    size_t bytes = lookup->width * dtype_size(lookup->table->contents->dtype);
    for (int64_t row = 0; row < lookup->count; row++)
        if (!compares || memcmp(tensor_at(lookup->table->contents, row * lookup->width),
                                tensor_at(other->table->contents, row * lookup->width), bytes) != 0)
            rows[count++] = row;
    return (Tensor){KIND_TENSOR, DT_INT64, 1, {count}, rows};
}

static Tensor some_of(const Tensor *entries, int64_t first, int64_t count) {
    return (Tensor){
        KIND_TENSOR, entries->dtype, 1, {smaller(count, tensor_count(entries) - first)}, tensor_at(entries, first)};
}

/* The sizes at which the indices hold the most entries, up to `wanted`. */
static RegionInputs largest_batch(const Isolation *isolation, const Slot *source, int64_t wanted) {
    RegionInputs guess = {1, 1, .index_slot = source}, next = guess;
    for (next.size = 2; next.size <= wanted && guessed_elements(&next, source) <= (double)wanted;
         next.size += 1 + next.size / 4)
        if (!guess_is_too_large(isolation, &next)) guess = next;
    return guess;
}

/* Halves the entries of a run that did not agree, down to one that differs, which it returns. The original may refuse a
 * few of them, as the last two in Gather(table, ids + 2). Absent if none differs, or no runs are left. */
static Tensor entry_that_differs(Isolation *isolation, RegionInputs guess, int *runs_left) {
    Tensor all = guess.entries;
    Truth agrees = isolation_run(isolation, &guess);
    int64_t half = tensor_count(&all) / 2;
    if (agrees == YES || !half) return agrees == NO ? all : (Tensor){0};
    if (agrees == UNSURE && --*runs_left < 0) return (Tensor){0};
    guess.entries = some_of(&all, 0, half);
    Tensor found = entry_that_differs(isolation, guess, runs_left);
    guess.entries = some_of(&all, half, INT64_MAX);
    if (!tensor_present(&found)) found = entry_that_differs(isolation, guess, runs_left);
    return tensor_present(&found) || agrees == UNSURE ? found : some_of(&all, 0, 1);
}

static const char *entry_text(Ctx *cx, const Tensor *entry) {
    if (entry->dtype != DT_STRING) return format(cx, "%.9g", tensor_real(entry, 0));
    const Str *key = entry->data;
    return format(cx, "'%.*s'", (int)smaller((int64_t)key->size, 80), key->data);
}

static void try_entries(Isolation *isolation, const Lookup *lookup, const Slot *source, const Tensor *entries) {
    Verifier *verifier = isolation->verifier;
    Ctx *cx = verifier->cx;
    int64_t count = tensor_count(entries);
    RegionInputs guess =
        largest_batch(isolation, source, clamped(ELEMENTS_AT_ONCE / lookup->width, 1, smaller(count, ENTRIES_AT_ONCE)));
    int runs_left = MOST_REFUSED_RUNS;
    int64_t at_once = (int64_t)fmax(1, guessed_elements(&guess, source));
    for (int64_t first = 0; first < count && in_time(cx); first += at_once) {
        guess.entries = some_of(entries, first, at_once);
        Tensor entry = entry_that_differs(isolation, guess, &runs_left);
        if (runs_left < 0) {
            mark_unchecked(verifier, isolation->cut->producer, NOT_AIMED);
            return;
        }
        if (!tensor_present(&entry)) continue;
        mark_unchecked(verifier, isolation->cut->producer,
                       format(cx, "no trial reached its entry %s, for which '%s' %s", entry_text(cx, &entry),
                              slot_label(isolation->cut), isolation->problem));
        run_trials_of_entries(&verifier->trials, &entry);
        return;
    }
}

static bool have_same_elements(const Tensor *a, const Tensor *b) {
    Tensor reshaped = *b;
    reshaped.rank = a->rank;
    memcpy(reshaped.dims, a->dims, sizeof a->dims);
    return a == b || (tensor_count(a) == tensor_count(b) && tensor_equal(a, &reshaped));
}

/* The other model may read the same table in another way or shape, as a Slice does for a Gather of a Range. */
static bool is_read_by(const Region *region, const Slot *table) {
    EACH(step, region->steps)
        EACH(slot, (*step)->reads)
            if (table && *slot && (*slot)->contents && have_same_elements(table->contents, (*slot)->contents))
                return true;
    return false;
}

static void check_lookup(Isolation *isolation, const Lookup *lookup, const Lookup *other, bool in_result) {
    Verifier *verifier = isolation->verifier;
    const Slot *source = source_of(isolation, lookup->index, in_result);
    if (source && !slots_have(isolation->made_up, source)) return; /* the earlier one's entries are all that can come */
    Arena mark = temp_mark(verifier->cx);
    Tensor entries = entries_to_try(verifier->cx, lookup, other);
    if (source && source->value && (source->value->type.dtype == DT_STRING) == (entries.dtype == DT_STRING)) {
        try_entries(isolation, lookup, source, &entries);
    } else if (tensor_count(&entries) &&
               !is_read_by(in_result ? &isolation->original : &isolation->result, lookup->table)) {
        mark_unchecked(verifier, isolation->cut->producer, NOT_AIMED);
        run_trials_of_entries(&verifier->trials, &entries);
    }
    temp_release(verifier->cx, mark);
}

typedef VEC(Lookup) Lookups;

static bool alone_reads_elements(const Node *n, const Value *v) {
    bool reads = false;
    EACH_USE(use, v) {
        if (use->node != n && !node_has_trait(use->node, TRAIT_READS_SHAPE)) return false;
        reads |= use->node == n;
    }
    return reads && !node_has_trait(n, TRAIT_READS_SHAPE);
}

/* The original's region may compute a value that both models have, to make up its inputs. That has a cut of its own,
 * which covers a lookup whose rows go nowhere else, as those of an embedding that is then scaled. */
static bool has_own_cut(const Isolation *isolation, const Slot *rows) {
    const Pairing *pairing = &isolation->verifier->pairing;
    EACH(step, isolation->original.steps)
        if (!slot_is_shared(pairing, rows) && rows->value && (*step)->kind == STEP_KERNEL &&
            (*step)->node->out_count == 1 && alone_reads_elements((*step)->node, rows->value))
            rows = (*step)->writes.at[0];
    return slot_is_shared(pairing, rows) && rows != partner_of(pairing, isolation->cut);
}

static Lookups lookups_in(const Isolation *isolation, const Region *region) {
    Lookups lookups = {0};
    Lookup lookup;
    EACH(step, region->steps)
        if (lookup_of(*step, &lookup) &&
            !(region == &isolation->original && has_own_cut(isolation, (*step)->writes.at[0])))
            PUSH(isolation->verifier->cx, lookups, lookup);
    return lookups;
}

/* A quantised table has its scales beside it. */
static bool have_equal_constants(const Step *a, const Step *b) {
    for (int i = 0; i < a->operands; i++) {
        const Slot *one = a->reads.at[i], *other = b->reads.at[i];
        if (one && one->contents && !(other->contents && tensor_equal(one->contents, other->contents))) return false;
    }
    return true;
}

static bool has_equal(Lookups lookups, const Lookup *lookup) {
    EACH(other, lookups)
        if (steps_alike(other->step, lookup->step) && have_equal_constants(other->step, lookup->step)) return true;
    return false;
}

static bool are_close(const Verifier *verifier, const Tensor *expected, const Tensor *got) {
    Tensor converted = tensor_share(got);
    bool are = match_precision(verifier, &converted, expected->dtype);
    Gap gap =
        gap_between(expected, &converted,
                    (Gauge){.relative = rounding_share(rounds_as(expected->dtype, verifier->options->precision))});
    tensor_release(&converted);
    return are && gap_is_finite(&gap) && gap.worst <= (dtype_in(got->dtype, FLOATS) ? smallest_normal(got->dtype) : 0);
}

bool have_close_constants(const Verifier *verifier, const Step *original, const Step *step) {
    for (int i = 0; i < step->operands && i < original->operands; i++) {
        const Slot *own = step->reads.at[i], *theirs = original->reads.at[i];
        if (own && own->contents && theirs && theirs->contents && input_role(step->node, i) != OPERAND_INDEX &&
            !are_close(verifier, theirs->contents, own->contents))
            return false;
    }
    return true;
}

/* Where both models have the operator, its tables must be the same but for rounding. */
static void compare_tables(const Isolation *isolation, const Step *step) {
    bool has_counterpart = false;
    EACH(original, isolation->original.steps) {
        if (node_opcode((*original)->node) != node_opcode(step->node) || !picks_by_itself(*original)) continue;
        if (have_close_constants(isolation->verifier, *original, step)) return;
        has_counterpart = true;
    }
    if (has_counterpart) mark_unchecked(isolation->verifier, step, NOT_AIMED);
}

/* The rows of the original's table are all that can be asked for, but either model may know a key that the other lacks.
 */
void check_lookups(Isolation *isolation) {
    Verifier *verifier = isolation->verifier;
    Lookups originals = lookups_in(isolation, &isolation->original), own = lookups_in(isolation, &isolation->result);
    EACH(step, isolation->result.steps)
        if (picks_by_itself(*step) && !lookup_of(*step, &(Lookup){0})) compare_tables(isolation, *step);
    bool are_alone = isolation->original.steps.count == 1 && isolation->result.steps.count == 1;
    EACH(lookup, originals)
        if (!verifier_is_done(verifier) && !has_equal(own, lookup))
            check_lookup(isolation, lookup, are_alone && own.count ? own.at : NULL, false);
    EACH(lookup, own)
        if (!verifier_is_done(verifier) && !has_equal(originals, lookup) && !(lookup->table && originals.count))
            check_lookup(isolation, lookup, are_alone && originals.count ? originals.at : NULL, true);
}
