/* Trials for a client that knows where to look. */
#include <math.h>

#include "core/trials/trials.h"

enum { MOST_SYMBOLS_RAISED = 6, MANY_ROWS = 4096, LARGEST_SIZE = 1 << 20 };

static const double MOST_OPERATIONS = 5e11; /* of all such trials together */
static const double LEAST_OPERATIONS = 1e9; /* so there are at most 500 */

typedef struct {
    Trials *trials;
    Recipe base;
    SizeSearch *search;
} Aimer;

static Aimer aimer_of(Trials *trials, const Recipe *accepted) {
    return (Aimer){trials, *accepted, size_search_new(trials->cx, accepted->shapes, accepted->settings)};
}

static bool attempt(Aimer *aimer, const Recipe *recipe) {
    Trials *trials = aimer->trials;
    if (trials_are_done(trials) || trials->aimed_operations > MOST_OPERATIONS) return false;
    Work work = sizes_work(aimer->search, recipe->sizes);
    if (work_is_dear(work) && recipe->sizes != aimer->base.sizes) return false;
    trials->aimed_operations += fmax(LEAST_OPERATIONS, work.operations);
    return trial_of_recipe(trials, recipe, (Trial){0});
}

static bool attempt_with_size(Aimer *aimer, Recipe recipe, int symbol, int64_t size) {
    Sizes sizes = COPY(aimer->trials->cx, recipe.sizes, recipe.shapes->symbols.count);
    if (recipe.shapes->symbols.at[symbol].pinned >= 0 || size > LARGEST_SIZE) return false;
    sizes[symbol] = size;
    recipe.sizes = sizes;
    return sizes_repair(aimer->search, sizes, symbol) && attempt(aimer, &recipe);
}

/* A model may take only round sizes, so the next power of two is tried as well. */
static void try_size(Aimer *aimer, int64_t size) {
    int64_t round = 1;
    while (round < size) round *= 2;
    for (int i = 0; i < aimer->base.shapes->symbols.count && i < MOST_SYMBOLS_RAISED; i++)
        if (!attempt_with_size(aimer, aimer->base, i, size) && round > size)
            attempt_with_size(aimer, aimer->base, i, round);
}

static void try_setting(Aimer *aimer, double value) {
    Ctx *cx = aimer->trials->cx;
    Recipe recipe = aimer->base;
    int count = recipe.shapes->graph->inputs.count;
    for (int i = 0; i < count; i++) {
        const Tensor *usual = &aimer->base.settings[i];
        if (!tensor_present(usual) || usual->dtype == DT_BOOL) continue;
        Tensor *settings = COPY(cx, aimer->base.settings, count);
        settings[i].data = tensor_of_scalar(cx, usual->dtype, value)->data;
        recipe.settings = settings;
        attempt(aimer, &recipe);
    }
}

void run_trials_at_bound(Trials *trials, double bound, int64_t size) {
    /* The bound may apply to a value that the model has scaled down, or up. */
    static const double scales[] = {1, 32, 1024, 32768, 1.0 / 32};
    bool is_whole = bound == floor(bound) && fabs(bound) <= LARGEST_SIZE;
    EACH(accepted, trials->accepted) {
        Aimer aimer = aimer_of(trials, accepted);
        if (size) try_size(&aimer, size);
        for (int more = 2; is_whole && more >= 0; more -= 2) {
            if ((int64_t)fabs(bound) + more != size) try_size(&aimer, (int64_t)fabs(bound) + more);
            try_setting(&aimer, bound + more);
        }
        for (int i = 0; i < COUNT_OF(scales); i++) {
            Recipe recipe = aimer.base;
            recipe.aim.bound = bound * scales[i];
            attempt(&aimer, &recipe);
        }
    }
    run_trials_of_many_rows(trials);
}

void run_trials_of_entries(Trials *trials, const Tensor *entries) {
    EACH(accepted, trials->accepted) {
        Aimer aimer = aimer_of(trials, accepted);
        Recipe recipe = aimer.base;
        recipe.aim.entries = entries;
        attempt(&aimer, &recipe);
        /* A row of a table of positions takes a sequence that long. */
        if (dtype_is_integer(entries->dtype) && tensor_int(entries, 0) > 0 && tensor_int(entries, 0) < LARGEST_SIZE)
            try_size(&aimer, tensor_int(entries, 0) + 1);
    }
    run_trials_of_many_rows(trials);
}

void run_trials_of_many_rows(Trials *trials) {
    if (trials->had_many_rows) return;
    trials->had_many_rows = true;
    EACH(accepted, trials->accepted) {
        Aimer aimer = aimer_of(trials, accepted);
        for (int i = 0; i < accepted->shapes->symbols.count && i < MOST_SYMBOLS_RAISED; i++)
            for (int64_t rows = MANY_ROWS; rows > 8 && !attempt_with_size(&aimer, aimer.base, i, rows);) rows /= 8;
    }
}
