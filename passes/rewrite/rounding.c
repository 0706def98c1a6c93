#include "passes/rewrite/rounding.h"

#include "passes/rewrite/contraction.h"

/* What a rewrite does to the last bits, from least to most. */
typedef enum {
    SAME_BITS,    /* in any runtime */
    SAME_FORMULA, /* on other shapes or by our own kernels, so that a sum or a Sin may differ as between runtimes */
    OTHER_SUMS,   /* of products with trained weights, which no two runtimes round alike anyway */
    OTHER_FORMULA,
} Rounding;

static const Sensitivity harmed_by[] = {
    [SAME_BITS] = 0,
    [SAME_FORMULA] = REACHES_AMPLIFIER,
    [OTHER_SUMS] = REACHES_AMPLIFIER | REACHES_STEP,
    [OTHER_FORMULA] = REACHES_AMPLIFIER | REACHES_STEP | REACHES_TIE | REACHES_POLE,
};

void rounding_begin(PassRun *run) {
    run->sensitivities = (Sensitivities){run->cx, run->model};
    Values values = run->policy->amplifiers.count ? model_values(run->cx, run->model) : (Values){0};
    EACH(v, values)
        if ((*v)->graph == run->model->graph && names_have(run->policy->amplifiers, (*v)->name))
            sensitivity_add(&run->sensitivities, *v, REACHES_AMPLIFIER);
}

/* A Cast rounds too, but no rewrite that keeps the types changes how. */
bool node_rounds(const Node *n) {
    if (node_has_flag(n, OP_EXACT | OP_VIEW) || node_has_trait(n, TRAIT_CASTS)) return false;
    return n->out_count && (!n->out[0]->type.dtype || dtype_is_float(n->out[0]->type.dtype));
}

static bool rounds_by_runtime(const Node *n) { return node_rounds(n) && !node_has_flag(n, OP_ROUNDS_CORRECTLY); }

static bool any_node(Nodes nodes, bool (*test)(const Node *)) {
    EACH(n, nodes)
        if (test(*n)) return true;
    return false;
}

static bool gives_constant(const Rewrite *rw) {
    EACH(each, rw->replacements)
        if (each->successor->type.data && !each->successor->name) return true;
    return false;
}

static Rounding rounding_of(const Rewrite *rw, const Effects *effects) {
    bool computes = any_node(effects->made, node_rounds);
    if (!computes && !any_node(effects->dead, node_rounds)) return SAME_BITS;
    if (!rw->is_exact) return any_node(effects->dead, has_inexact_weights) ? OTHER_SUMS : OTHER_FORMULA;
    if (!computes && !gives_constant(rw)) return SAME_BITS;
    bool by_runtime = any_node(effects->dead, rounds_by_runtime) || any_node(effects->made, rounds_by_runtime);
    return by_runtime ? SAME_FORMULA : SAME_BITS;
}

/* The node that amplifies rounding may itself be among the dead. */
static Sensitivity marks_inside(Sensitivities *s, const Effects *effects) {
    EACH(n, effects->dead)
        for (int i = 0; s->amplified.count && i < (*n)->out_count; i++)
            if (!(*n)->out[i]->type.data && sensitivity_of(s, (*n)->out[i]) & REACHES_AMPLIFIER)
                return REACHES_AMPLIFIER;
    return 0;
}

bool rounding_is_harmless(const Rewrite *rw, const Effects *effects) {
    Sensitivities *s = &rw->run->sensitivities;
    Sensitivity harmed = harmed_by[rounding_of(rw, effects)];
    if (!s->amplified.count) harmed &= ~(Sensitivity)REACHES_AMPLIFIER; /* spares the analysis */
    if (!harmed) return true;
    EACH(each, rw->replacements)
        if (sensitivity_of(s, each->old) & harmed) return false;
    return !marks_inside(s, effects);
}

typedef struct {
    bool was_noted;
} RoundingBeforeStep;

/* A conversion cannot be left out, and trials seldom have a value right at a step. Quantising has its own budget. */
static void note_rounding_before_step(const Rewrite *rw, const Effects *effects) {
    PassRun *run = rw->run;
    RoundingBeforeStep *state = PASS_STATE(run, RoundingBeforeStep);
    if (state->was_noted || run->policy->quantize.mode || rounding_of(rw, effects) < OTHER_SUMS) return;
    EACH(each, rw->replacements) state->was_noted |= sensitivity_of(&run->sensitivities, each->old) & REACHES_STEP;
    if (state->was_noted)
        note(run->cx,
             "Converting %s may change its rounding, and its result feeds a step such as Floor or QuantizeLinear. "
             "On some inputs, an output may therefore move by a step. Check it with real `samples`.",
             node_label(run->cx, rw->anchor));
}

void rounding_commit(const Rewrite *rw, const Effects *effects) {
    Sensitivities *s = &rw->run->sensitivities;
    if (rw->run->requested) note_rounding_before_step(rw, effects);
    if (!s->is_current && !s->amplified.count) return;
    Sensitivity inside = marks_inside(s, effects);
    EACH(each, rw->replacements) sensitivity_add(s, each->successor, sensitivity_of(s, each->old) | inside);
    EACH(n, effects->made) sensitivity_add_node(s, *n);
}
