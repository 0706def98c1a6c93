#include "core/verify/probes.h"

#include "core/verify/lookups.h"

enum { MOST_SYMBOLS = 8, MOST_BOUNDS = 64, OTHER_SIZE = 2, MOST_STRIDE = 64, PLENTY_OF_ELEMENTS = 4096 };
enum { ORDINARY_BATCH = 3 }; /* the trials have tried every size as far as this */

void add_step_bounds(const Verifier *verifier, Steps steps, bool with_bodies, Bounds *bounds) {
    Ctx *cx = verifier->cx;
    EACH(each, steps) {
        const Step *step = *each;
        const Node *n = step->node;
        if (step->folded || (step->kind != STEP_KERNEL && step->kind != STEP_LOOP) || !n->op) continue;
        Arena mark = temp_mark(cx);
        Type *in = operand_types(cx, n);
        for (int i = 0, count = operand_count(n); i < count; i++) {
            int position = operand_position(n, i);
            const Slot *slot = position >= 0 && position < step->operands ? step->reads.at[position] : NULL;
            if (slot && slot->contents) in[i] = type_of_tensor(slot->contents);
        }
        node_add_bounds(cx, n, in, bounds);
        temp_release(cx, mark);
        if (step->body && with_bodies) add_step_bounds(verifier, step->body->steps, true, bounds);
    }
}

/* Takes the bound out of the list, if the same operator has it there. */
static bool remove_equal(Bounds *bounds, const Bound *bound) {
    EACH(each, *bounds)
        if (each->opcode == bound->opcode && each->operand == bound->operand && each->value == bound->value &&
            each->sliced == bound->sliced) {
            *each = bounds->at[--bounds->count];
            return true;
        }
    return false;
}

static void add_distinct(Ctx *cx, Bounds *bounds, const Bound *bound) {
    EACH(each, *bounds)
        if (each->value == bound->value && each->size.poly == bound->size.poly) {
            each->on_values |= bound->on_values;
            each->on_sizes |= bound->on_sizes;
            if (bound->sliced) each->sliced = bound->sliced;
            return;
        }
    if (bounds->count < MOST_BOUNDS) PUSH(cx, *bounds, *bound);
}

/* A size that is past the end of one Slice is past those of the shorter ones on that axis too. A much longer one does
 * not count, since its probe may be too large to run. */
static bool is_covered_by_longer_slice(Bounds bounds, const Bound *bound) {
    if (bound->opcode != ONNX_Slice || bound->on_values || bound->sliced) return false;
    double end = fabs(bound->value);
    EACH(other, bounds)
        if (other->opcode == ONNX_Slice && other->size.poly == bound->size.poly && fabs(other->value) > end &&
            fabs(other->value) <= 2 * end + MOST_STRIDE)
            return true;
    return false;
}

/* The bodies of two loops that run in step have cuts of their own. */
static Bounds differing_bounds(const Isolation *isolation) {
    const Verifier *verifier = isolation->verifier;
    const Step *last = isolation->cut->producer;
    bool with_bodies = !last->body || !pair_of(&verifier->pairing, last)->twin;
    Bounds of_original = {0}, of_result = {0}, differing = {0};
    add_step_bounds(verifier, isolation->original.steps, with_bodies, &of_original);
    add_step_bounds(verifier, isolation->result.steps, with_bodies, &of_result);
    EACH(bound, of_result)
        if (!dim_is_number(bound->size) && !remove_equal(&of_original, bound))
            add_distinct(verifier->cx, &differing, bound);
    EACH(bound, of_original)
        if (!dim_is_number(bound->size)) add_distinct(verifier->cx, &differing, bound);
    return differing;
}

typedef struct {
    SizeSymbol at[MOST_SYMBOLS];
    int count;
} SizeSymbols;

static double note_symbol(const void *context, int number, const char *name) {
    SizeSymbols *symbols = (SizeSymbols *)context;
    EACH(known, *symbols)
        if (known->number == number || (name && known->name && same(name, known->name))) return 1;
    if (symbols->count < MOST_SYMBOLS) symbols->at[symbols->count++] = (SizeSymbol){number, name};
    return 1;
}

/* The sizes of a made-up value, and then its elements if those are sizes too. Unknown after the last. */
static Dim nth_size(const Slot *slot, int nth) {
    const Type *type = slot->value ? &slot->value->type : NULL;
    if (!type || !type_has_rank(type)) return dim_unknown();
    if (nth < type->rank) return type->dims[nth];
    return type->items && nth - type->rank < type_length(type) ? type->items[nth - type->rank] : dim_unknown();
}

static SizeSymbols open_symbols(const Isolation *isolation) {
    SizeSymbols symbols = {0};
    EACH(slot, isolation->made_up)
        for (int i = 0; !dim_is_unknown(nth_size(*slot, i)); i++)
            dim_evaluate(nth_size(*slot, i), note_symbol, &symbols);
    return symbols;
}

/* Those that the bounded size depends on, or all if that is not known. */
static SizeSymbols symbols_of_bound(const Isolation *isolation, const Bound *bound) {
    SizeSymbols all = open_symbols(isolation), own = {0}, common = {0};
    dim_evaluate(bound->size, note_symbol, &own);
    EACH(symbol, own) {
        SizeSymbols joined = all;
        note_symbol(&joined, symbol->number, symbol->name);
        if (joined.count == all.count) common.at[common.count++] = *symbol;
    }
    return common.count ? common : all;
}

static bool grows(const RegionInputs *guess, Dim size) {
    RegionInputs larger = *guess;
    larger.enlarged_size += MOST_STRIDE;
    return guessed_size(&larger, size) > guessed_size(guess, size);
}

/* Whether the bounded size has come to `wanted`; if that is not known, each that grows with the enlarged symbol. */
static bool sizes_reach(const Isolation *isolation, const RegionInputs *guess, Dim bounded, int64_t wanted) {
    if (grows(guess, bounded)) return guessed_size(guess, bounded) >= (double)wanted;
    EACH(slot, isolation->made_up)
        for (int i = 0; !dim_is_unknown(nth_size(*slot, i)); i++)
            if (guessed_size(guess, nth_size(*slot, i)) < (double)wanted && grows(guess, nth_size(*slot, i)))
                return false;
    return true;
}

/* Behind a stride of 2, it takes a height of 128 to give 64 rows. */
static RegionInputs guess_of_size(const Isolation *isolation, SizeSymbol symbol, Dim bounded, int64_t wanted) {
    RegionInputs guess = {OTHER_SIZE, 2, .enlarged = symbol};
    int64_t low = 1, high = MOST_STRIDE * (wanted + 1);
    while (low < high) {
        guess.enlarged_size = (low + high) / 2;
        if (sizes_reach(isolation, &guess, bounded, wanted))
            high = guess.enlarged_size;
        else
            low = guess.enlarged_size + 1;
    }
    guess.enlarged_size = low;
    return guess;
}

typedef struct {
    bool agreed, differed, was_too_large;
    int64_t size; /* at which it differed, or 0 */
} Finding;

/* Windows and strides may leave nothing of the smallest sizes. */
static Truth probe(Isolation *isolation, RegionInputs guess, Finding *finding) {
    static const int64_t other_sizes[] = {OTHER_SIZE, 16, 64};
    Truth agrees = UNSURE;
    for (int i = 0; i < COUNT_OF(other_sizes) && agrees == UNSURE && !finding->differed; i++) {
        guess.size = other_sizes[i];
        /* A few more elements are a few more chances, unless there are plenty. */
        if (!guess.enlarged_size && guessed_elements(&guess, isolation->targets.at[0]) < PLENTY_OF_ELEMENTS)
            guess.size += 3;
        agrees = isolation_run(isolation, &guess);
        if (!open_symbols(isolation).count) break;
    }
    finding->agreed |= agrees == YES;
    finding->differed |= agrees == NO;
    if (agrees == NO) finding->size = guess.enlarged_size;
    return agrees;
}

static void probe_numbers(Isolation *isolation, RegionInputs guess, Finding *finding) {
    if (probe(isolation, guess, finding) != UNSURE) return;
    guess.floats_only = true;
    probe(isolation, guess, finding);
}

/* From further back, it is not known by how much the numbers are scaled on their way to the bound. */
static void probe_values(Isolation *isolation, double bound, Finding *finding) {
    static const double scales[] = {1, 1e3, 1e-3, 1e6, 1e-6, 1e12};
    DType narrow = isolation->verifier->options->precision;
    for (int i = 0; i < (isolation->depth ? COUNT_OF(scales) : 1); i++)
        if (!narrow || fabs(bound * scales[i]) < dtypes[narrow].highest / 4)
            probe_numbers(isolation, (RegionInputs){.rank = 2, .bound = bound * scales[i]}, finding);
    if (isolation->depth) probe_numbers(isolation, (RegionInputs){.rank = 2, .is_wide = true}, finding);
}

static bool has_made_up_integers(const Isolation *isolation) {
    EACH(slot, isolation->made_up)
        if ((*slot)->value && dtype_is_integer((*slot)->value->type.dtype)) return true;
    return false;
}

static bool reads_sizes(const Region *region) {
    EACH(step, region->steps)
        if (node_has_trait((*step)->node, TRAIT_READS_SHAPE)) return true;
    return false;
}

static Finding probe_bound(Isolation *isolation, const Bound *bound) {
    Finding finding = {0};
    if (bound->on_values) probe_values(isolation, bound->value, &finding);
    bool may_meet_sizes = !bound->on_values || has_made_up_integers(isolation) || reads_sizes(&isolation->original);
    SizeSymbols symbols = bound->on_sizes && may_meet_sizes ? symbols_of_bound(isolation, bound) : (SizeSymbols){0};
    /* Equal and the last row of a table need the size itself. All other bounds show just past it. */
    int64_t wanted = (int64_t)fabs(bound->value) + (bound->opcode == ONNX_Equal || bound->sliced ? 0 : 2);
    EACH(symbol, symbols) {
        RegionInputs guess = guess_of_size(isolation, *symbol, bound->size, wanted);
        if (guess.enlarged_size <= ORDINARY_BATCH) continue;
        finding.was_too_large |= !dim_is_unknown(bound->size) && guess_is_too_large(isolation, &guess);
        probe(isolation, guess, &finding);
    }
    return finding;
}

/* Whether the slot is made up, or holds the elements of one that is, moved or cast. */
static bool holds_made_up_numbers(const Isolation *isolation, const Slot *slot) {
    while (!slots_have(isolation->made_up, slot)) {
        const Step *step = slot->producer;
        if (!step || !step_keeps_numbers(step)) return false;
        for (int i = 1; i < step->operands; i++)
            if (step->reads.at[i] && !step->reads.at[i]->constant) return false;
        slot = step->reads.at[0];
    }
    return true;
}

/* Computed values nearly always miss the 7 of an Equal(x, 7), so their agreement proves nothing. But if x is a Cast of
 * booleans, it cannot be 7. */
static bool probes_reach_each_equal(const Isolation *isolation) {
    EACH(step, isolation->result.steps)
        if (node_is((*step)->node, ONNX_Equal)) return false;
    EACH(step, isolation->original.steps)
        for (int i = 0; node_is((*step)->node, ONNX_Equal) && i < (*step)->operands; i++)
            if (!(*step)->reads.at[i]->constant && !holds_made_up_numbers(isolation, (*step)->reads.at[i]))
                return false;
    return true;
}

/* What comes before may keep the values from the bound, as a Sigmoid does for a Clip at 6. */
static bool agrees_from_further_back(Isolation *isolation, const Bound *bound) {
    bool agrees = false;
    while (!agrees && isolation_go_back(isolation)) {
        if (bound->opcode == ONNX_Equal && !probes_reach_each_equal(isolation)) return false;
        Finding finding = probe_bound(isolation, bound);
        agrees = finding.agreed && !finding.differed;
    }
    return agrees;
}

Truth agrees_on_ordinary_values(Isolation *isolation) {
    Truth agrees = probe(isolation, (RegionInputs){.rank = 2}, &(Finding){0});
    if (agrees == UNSURE) agrees = probe(isolation, (RegionInputs){.rank = 2, .zero_indices = true}, &(Finding){0});
    /* Small numbers leave the gates of a trained LSTM open. */
    if (agrees == YES) agrees = probe(isolation, (RegionInputs){.rank = 2, .scale = 0.03}, &(Finding){0});
    return agrees;
}

/* The trials agreed on such values, so then these made-up ones do not belong together, and say nothing. */
static bool differs_on_ordinary_values(Isolation *isolation) { return agrees_on_ordinary_values(isolation) == NO; }

/* Made-up values that follow from one another may not fit. Once that has shown, the region's other bounds start with
 * the one computed from the other. */
static Finding probe_with_fitting_inputs(Isolation *isolation, const Bound *bound) {
    if (isolation->cut == isolation->cut_with_linked_inputs && isolation_derive_dependent_inputs(isolation))
        return probe_bound(isolation, bound);
    Finding finding = probe_bound(isolation, bound);
    if (!finding.differed || !differs_on_ordinary_values(isolation) || !isolation_derive_dependent_inputs(isolation))
        return finding;
    isolation->cut_with_linked_inputs = isolation->cut;
    return probe_bound(isolation, bound);
}

static void check_bound(Isolation *isolation, const Bound *bound) {
    Verifier *verifier = isolation->verifier;
    Ctx *cx = verifier->cx;
    const char *name = slot_label(isolation->cut);
    Finding finding = probe_with_fitting_inputs(isolation, bound);
    if (finding.was_too_large && !finding.differed)
        mark_unchecked(
            verifier, isolation->cut->producer,
            format(cx, "'%s' may differ past a size of %.0f, which is too large to try", name, fabs(bound->value)));
    if (!finding.differed) return;
    const char *why = format(cx, "no trial reached %g, and when it runs by itself at that bound, '%s' %s", bound->value,
                             name, isolation->problem);
    bool inputs_do_not_fit = differs_on_ordinary_values(isolation);
    if (inputs_do_not_fit && verifier->options->names_trusted) return;
    bool is_explained = inputs_do_not_fit || agrees_from_further_back(isolation, bound);
    run_trials_at_bound(&verifier->trials, bound->value, finding.size);
    if (!is_explained) mark_unchecked(verifier, isolation->cut->producer, why);
}

void check_bounds(Isolation *isolation) {
    Verifier *verifier = isolation->verifier;
    Slot *cut = isolation->cut;
    Bounds bounds = differing_bounds(isolation);
    if (bounds.count == MOST_BOUNDS)
        mark_unchecked(verifier, cut->producer, "more of its bounds differ than can be tried");
    EACH(bound, bounds)
        if (!verifier_is_done(verifier) && !is_covered_by_longer_slice(bounds, bound) &&
            isolation_begin(isolation, cut))
            check_bound(isolation, bound);
}
