/* Which generated trials to run. For each setting of the inputs that act as switches, find sizes that the model
 * accepts; then, if the setting leads somewhere new, try every style of values there, and sizes of 1 and 0. */
#include "core/trials/trials.h"

enum { MOST_SETTINGS = 12, LONG_SEQUENCE = 131, THOROUGH_ROUNDS = 4, FURTHER_ROUNDS = 8, MOST_EMPTIED = 4 };
enum { MOST_NAMESAKE_INPUTS = 8, MOST_NAMESAKE_TRIALS = 6 };

typedef struct {
    Trials *trials;
    Recipe base; /* the model accepts it */
    SizeSearch *search;
} Schedule;

static Sizes copy_of_sizes(const Schedule *schedule) {
    return COPY(schedule->trials->cx, schedule->base.sizes, schedule->base.shapes->symbols.count);
}

static bool are_base_sizes(const Schedule *schedule, const int64_t *sizes) {
    int count = schedule->base.shapes->symbols.count;
    return ints_equal((Ints){sizes, count}, (Ints){schedule->base.sizes, count});
}

static Sizes with_batch(const Schedule *schedule, int64_t batch) {
    Sizes sizes = copy_of_sizes(schedule);
    for (int i = 0; i < schedule->base.shapes->symbols.count; i++) {
        const Symbol *symbol = &schedule->base.shapes->symbols.at[i];
        if (symbol->is_batch && symbol->pinned < 0 && (sizes[i] == 1 || batch == 0)) sizes[i] = batch;
    }
    return sizes;
}

static bool has_integer_input(const Graph *g) {
    EACH(input, g->inputs)
        if (!(*input)->weight && dtype_is_integer((*input)->type.dtype)) return true;
    return false;
}

static bool attempt(Schedule *schedule, Recipe recipe, Trial trial) {
    return !trials_are_done(schedule->trials) && trial_of_recipe(schedule->trials, &recipe, trial);
}

/* If the model refuses it, the style is tried with less that is unusual. */
static void try_style(Schedule *schedule, Style style, const int64_t *sizes) {
    Recipe recipe = schedule->base;
    recipe.style = style;
    recipe.sizes = sizes;
    if (attempt(schedule, recipe, (Trial){0})) return;
    if (!recipe.gentle_integers && has_integer_input(recipe.shapes->graph)) {
        recipe.gentle_integers = true;
        if (attempt(schedule, recipe, (Trial){0})) return;
    }
    if (!are_base_sizes(schedule, sizes)) try_style(schedule, style, schedule->base.sizes);
}

static void try_sizes(Schedule *schedule, const int64_t *sizes, Trial trial) {
    Recipe recipe = schedule->base;
    recipe.sizes = sizes;
    if (!are_base_sizes(schedule, sizes)) attempt(schedule, recipe, trial);
}

static int first_length(const OpenShapes *shapes) {
    for (int i = 0; i < shapes->symbols.count; i++)
        if (symbol_is_length(&shapes->symbols.at[i])) return i;
    return -1;
}

/* A sequence long enough for distant positions to matter; or, where windows slide, sizes of the other parity. */
static const int64_t *other_sizes(Schedule *schedule) {
    const OpenShapes *shapes = schedule->base.shapes;
    int first = first_length(shapes);
    if (first < 0) return schedule->base.sizes;
    Sizes sizes = copy_of_sizes(schedule);
    bool are_ids = false;
    for (int i = 0; i < shapes->graph->inputs.count; i++) are_ids |= schedule->base.roles[i].table_size > 0;
    if (sizes[first] < LONG_SEQUENCE && !size_search_has_windows(schedule->search))
        sizes[first] = LONG_SEQUENCE;
    else
        for (int i = first; i < shapes->symbols.count; i++)
            if (symbol_is_length(&shapes->symbols.at[i])) sizes[i] += are_ids ? 2 * sizes[i] + 1 : i == first ? 5 : 1;
    return sizes_repair(schedule->search, sizes, first) ? sizes : schedule->base.sizes;
}

static void try_styles(Schedule *schedule, const int64_t *usual) {
    try_style(schedule, STYLE_UNIFORM, with_batch(schedule, 2));
    try_style(schedule, STYLE_LARGE, usual);
    try_style(schedule, STYLE_SMALL, with_batch(schedule, 3));
    try_style(schedule, STYLE_STRETCHES, usual);
    try_style(schedule, STYLE_NORMAL, other_sizes(schedule));
    try_style(schedule, STYLE_LARGE_UNIFORM, usual);
    try_style(schedule, STYLE_NEGATIVE, usual);
}

static void try_ones_and_zeros(Schedule *schedule) {
    const OpenShapes *shapes = schedule->base.shapes;
    Sizes ones = copy_of_sizes(schedule);
    for (int i = 0; i < shapes->symbols.count; i++)
        if (shapes->symbols.at[i].pinned < 0) ones[i] = 1;
    try_sizes(schedule, ones, (Trial){0});
    try_sizes(schedule, with_batch(schedule, 0), (Trial){0});
    int lengths = 0;
    EACH(symbol, shapes->symbols) lengths += symbol_is_length(symbol);
    for (int i = 0, tried = 0; i < shapes->symbols.count && tried < MOST_EMPTIED; i++) {
        if (!symbol_is_length(&shapes->symbols.at[i])) continue;
        for (int size = lengths > 1; size >= 0; size--) {
            Sizes sizes = copy_of_sizes(schedule);
            sizes[i] = size;
            if (lengths == 1 || sizes_relate(schedule->search, sizes, i)) try_sizes(schedule, sizes, (Trial){0});
        }
        tried++;
    }
}

/* Dimensions without a common name need not be equal, even if they usually are. */
static void try_uneven_batches(Schedule *schedule) {
    const OpenShapes *shapes = schedule->base.shapes;
    Sizes many = with_batch(schedule, 3);
    for (int i = 0, tried = 0; i < shapes->symbols.count && tried < 2; i++) {
        if (many[i] == schedule->base.sizes[i]) continue;
        Sizes sizes = COPY(schedule->trials->cx, many, shapes->symbols.count);
        sizes[i] = 1;
        try_sizes(schedule, sizes, (Trial){0});
        tried++;
    }
}

/* One axis is 1 beside the others of its name, or else longer than they are. Returns how many trials it made. */
static int try_axis_apart(Schedule *schedule, int input, int axis, bool alike) {
    Ctx *cx = schedule->trials->cx;
    Recipe recipe = schedule->base;
    int symbol = recipe.shapes->inputs[input].symbols[axis], own = recipe.shapes->symbols.count, made = 0;
    if (!(recipe.shapes = shapes_with_axis_apart(cx, recipe.shapes, input, axis, alike))) return 0;
    for (int longer = 0; longer <= 1; longer++) {
        Sizes sizes = memcpy(NEW(cx, int64_t, own + 1), schedule->base.sizes, own * sizeof(int64_t));
        if (sizes[symbol] < 2) sizes[symbol] = 2;
        sizes[own] = longer ? sizes[symbol] + 1 : 1;
        recipe.sizes = sizes;
        if (sizes_pass(schedule->search, recipe.shapes, sizes)) made += attempt(schedule, recipe, (Trial){0});
    }
    return made;
}

/* Nor need dimensions with a common name be equal: a runtime does not check that. */
static void try_namesakes_apart(Schedule *schedule) {
    const OpenShapes *shapes = schedule->base.shapes;
    int most = MOST_NAMESAKE_TRIALS * (schedule->trials->options.thorough ? THOROUGH_ROUNDS : 1), made = 0;
    if (!schedule->trials->varies_named_sizes) return;
    for (int input = 0; input < shapes->graph->inputs.count && input < MOST_NAMESAKE_INPUTS; input++)
        for (int axis = 0; axis < shapes->inputs[input].rank; axis++)
            for (int alike = 0; alike <= 1 && made < most; alike++)
                made += try_axis_apart(schedule, input, axis, alike);
}

/* A classical model is cheap to run, and each row shows only one way through its trees and its tables. */
static void try_many_rows(Schedule *schedule) {
    enum { MANY_ROWS = 256 };
    bool is_tabular = false;
    for (int i = 0; i < schedule->base.shapes->graph->inputs.count; i++) {
        const Table *table = schedule->base.roles[i].table;
        is_tabular |= table && (table->columns || table->texts);
    }
    if (!is_tabular) return;
    try_style(schedule, STYLE_NORMAL, with_batch(schedule, MANY_ROWS));
    try_style(schedule, STYLE_STRETCHES, with_batch(schedule, MANY_ROWS));
}

/* Some models take pixels or sound as they are stored, and scale them inside. */
static void try_raw_ranges(Schedule *schedule) {
    const Trials *trials = schedule->trials;
    if (!trials->takes_raw_ranges) return;
    if (!trials->options.thorough && !work_is_cheap(sizes_work(schedule->search, schedule->base.sizes))) return;
    bool takes_numbers = false, has_halves = false;
    for (int i = 0; i < trials->model->graph->inputs.count; i++) {
        const Value *input = trials->model->graph->inputs.at[i];
        takes_numbers |= !input->weight && takes_any_number(&schedule->base.roles[i], input->type.dtype);
        has_halves |= input->type.dtype == DT_FLOAT16;
    }
    if (!takes_numbers || has_halves) return; /* the square of a pixel is all that float16 can hold */
    try_style(schedule, STYLE_PIXELS, schedule->base.sizes);
    try_style(schedule, STYLE_SOUND, schedule->base.sizes);
}

static void try_special_inputs(Schedule *schedule) {
    Trials *trials = schedule->trials;
    Values inputs = trials->model->graph->inputs;
    bool floats = false, optionals = false, overridable[OVERRIDE_ALL + 1] = {false};
    for (int i = 0; i < inputs.count; i++) {
        const Value *input = inputs.at[i];
        optionals |= input->type.optional;
        floats |= !input->weight && dtype_is_float(input->type.dtype);
        if (input->weight && trials->overridable[i])
            overridable[dtype_is_float(input->weight->dtype) ? OVERRIDE_FLOATS : OVERRIDE_ALL] = true;
    }
    Recipe recipe = schedule->base;
    for (recipe.overrides = OVERRIDE_FLOATS; recipe.overrides <= OVERRIDE_ALL; recipe.overrides++)
        if (overridable[recipe.overrides]) attempt(schedule, recipe, (Trial){0});
    recipe = schedule->base;
    recipe.empty_optionals = true;
    if (optionals) attempt(schedule, recipe, (Trial){0});
    if (floats && !trials->model->assumes.finite && program_tests_finiteness(trials->program))
        try_style(schedule, STYLE_NOT_FINITE, recipe.sizes);
}

static bool accepts(Schedule *schedule, const int64_t *sizes) {
    Recipe *base = &schedule->base;
    base->sizes = sizes;
    base->style = STYLE_NORMAL;
    base->gentle_integers = false;
    if (attempt(schedule, *base, (Trial){.runs_freely = true})) return true;
    base->style = STYLE_GENTLE;
    base->gentle_integers = true;
    return attempt(schedule, *base, (Trial){.runs_freely = true});
}

/* The sizes of the user's first sample, or NULL. */
static Sizes sample_sizes(const Schedule *schedule) {
    const TrialOptions *options = &schedule->trials->options;
    const OpenShapes *shapes = schedule->base.shapes;
    if (!options->samples.count) return NULL;
    Sizes sizes = NEW(schedule->trials->cx, int64_t, shapes->symbols.count);
    for (int i = 0; i < shapes->graph->inputs.count; i++) {
        const Tensor *t = tensor_named(options->samples.at[0], shapes->graph->inputs.at[i]->name);
        for (int axis = 0; t && t->rank == shapes->inputs[i].rank && axis < t->rank; axis++)
            if (shapes->inputs[i].symbols[axis] >= 0) sizes[shapes->inputs[i].symbols[axis]] = t->dims[axis];
    }
    for (int i = 0; i < shapes->symbols.count; i++)
        if (shapes->symbols.at[i].pinned >= 0) sizes[i] = shapes->symbols.at[i].pinned;
    return sizes;
}

static bool find_sizes(Schedule *schedule) {
    enum { REFUSALS_BEFORE_SAMPLE = 2 };
    schedule->search = size_search_new(schedule->trials->cx, schedule->base.shapes, schedule->base.settings);
    Sizes from_sample = sample_sizes(schedule);
    for (int refusals = 0; !trials_are_done(schedule->trials); refusals++) {
        Sizes sizes = from_sample && refusals == REFUSALS_BEFORE_SAMPLE ? NULL : size_search_next(schedule->search);
        if (!sizes) {
            sizes = from_sample;
            from_sample = NULL;
        }
        if (!sizes) break;
        if (accepts(schedule, sizes)) return true;
    }
    if (!schedule->trials->rejection) schedule->trials->rejection = size_search_objection(schedule->search);
    return false;
}

Sizes spare_sizes(Ctx *cx, const Recipe *recipe, int nth) {
    static const int64_t spares[] = {2, 3, 4, 8, 17};
    const OpenShapes *shapes = recipe->shapes;
    if (nth >= COUNT_OF(spares)) return NULL;
    Sizes sizes = COPY(cx, recipe->sizes, shapes->symbols.count);
    bool any_open = false;
    for (int i = 0; i < shapes->symbols.count; i++) {
        if (shapes->symbols.at[i].pinned >= 0) continue;
        sizes[i] = spares[nth];
        any_open = true;
    }
    return any_open ? sizes : NULL;
}

static int count_empty(const Trials *trials) { return trials->count_empty ? trials->count_empty(trials) : 0; }

/* Sizes at which the outputs have elements, and so do the changes. */
static void seek_informative_sizes(Schedule *schedule) {
    Trials *trials = schedule->trials;
    Sizes sizes;
    for (int nth = 0; (sizes = spare_sizes(trials->cx, &schedule->base, nth)); nth++) {
        bool was_informative = trials->is_informative;
        int empty = count_empty(trials);
        if (was_informative && !empty) return;
        try_sizes(schedule, sizes, (Trial){.runs_freely = true});
        if (trials->is_informative && !was_informative) schedule->base.sizes = sizes;
        if (trials->is_informative != was_informative || count_empty(trials) < empty) try_styles(schedule, sizes);
    }
}

static int count_settings(const Role roles[], int count) {
    int64_t product = 1;
    for (int i = 0; i < count && product <= MOST_SETTINGS; i++)
        if (roles[i].settings.count) product *= roles[i].settings.count;
    return product > MOST_SETTINGS ? MOST_SETTINGS + 1 : (int)product;
}

/* Every combination if there are few. Otherwise each switch goes through its values, and then they are mixed. */
static const Tensor *nth_settings(Ctx *cx, const Graph *g, const Role roles[], int nth, bool all) {
    Tensor *settings = NEW(cx, Tensor, g->inputs.count);
    for (int i = 0, rest = nth; i < g->inputs.count; i++) {
        int count = roles[i].settings.count;
        if (!count) continue;
        uint64_t choice = all ? (uint64_t)rest : nth < MOST_SETTINGS / 2 ? (uint64_t)nth : hash_mix(nth, i) >> 8;
        rest /= count;
        settings[i] = *tensor_of_scalar(cx, g->inputs.at[i]->type.dtype, roles[i].settings.at[choice % count]);
        for (; settings[i].rank < g->inputs.at[i]->type.rank; settings[i].rank++)
            settings[i].dims[settings[i].rank] = 1;
    }
    return settings;
}

static void try_setting(Trials *trials, Recipe recipe) {
    Schedule schedule = {trials, recipe};
    int arms_before = trials->arms_taken;
    if (!find_sizes(&schedule)) return;
    PUSH(trials->cx, trials->accepted, schedule.base);
    if (trials->is_informative && trials->one_trial_suffices) return;
    if (trials->accepted.count > 1 && trials->arms_taken == arms_before && !trials->options.thorough) return;
    try_styles(&schedule, schedule.base.sizes);
    try_ones_and_zeros(&schedule);
    try_uneven_batches(&schedule);
    try_namesakes_apart(&schedule);
    seek_informative_sizes(&schedule);
    try_raw_ranges(&schedule);
    try_special_inputs(&schedule);
    try_many_rows(&schedule);
    for (int round = 1; round < THOROUGH_ROUNDS && trials->options.thorough; round++)
        try_styles(&schedule, schedule.base.sizes);
    /* Each row of a batch is another chance for an output to move. */
    for (int round = 1; round < FURTHER_ROUNDS && trials->wants_more; round++)
        try_styles(&schedule, with_batch(&schedule, 2 * round));
}

static void try_settings(Trials *trials, const OpenShapes *shapes, const Role roles[]) {
    const Graph *g = shapes->graph;
    int settings = count_settings(roles, g->inputs.count);
    for (int nth = 0; nth < settings && !trials_are_done(trials); nth++)
        try_setting(trials, (Recipe){shapes, roles, trials->overridable,
                                     nth_settings(trials->cx, g, roles, nth, settings <= MOST_SETTINGS)});
}

/* NULL if no two axes share a symbol. */
static const OpenShapes *all_axes_apart(Ctx *cx, const OpenShapes *shapes) {
    const OpenShapes *apart = NULL;
    for (int input = 0; input < shapes->graph->inputs.count && input < MOST_NAMESAKE_INPUTS; input++)
        for (int axis = 0; axis < shapes->inputs[input].rank; axis++) {
            const OpenShapes *next = shapes_with_axis_apart(cx, apart ? apart : shapes, input, axis, false);
            if (next) apart = next;
        }
    return apart;
}

bool run_generated_trials(Trials *trials) {
    static const int guessed_ranks[] = {2, 1, 4, 3, 0, 5};
    Ctx *cx = trials->cx;
    const Graph *g = trials->model->graph;
    const Role *roles = input_roles(cx, g, trials->program);
    for (int guess = 0; guess < COUNT_OF(guessed_ranks) && !trials->accepted.count; guess++) {
        OpenShapes *shapes = NEW(cx, OpenShapes, 1);
        if (!open_shapes_of(cx, g, trials->options.test_shapes, guessed_ranks[guess], shapes)) return false;
        if (trials->pin) trials->pin(trials, shapes);
        try_settings(trials, shapes, roles);
        bool may_differ = !trials->accepted.count && !trials->model->assumes.names;
        const OpenShapes *apart = may_differ ? all_axes_apart(cx, shapes) : NULL;
        if (apart) try_settings(trials, apart, roles);
        if (!shapes->guesses_rank) break;
    }
    if (trials->accepted.count || !trials->options.test_shapes.count || trials->has_stand_ins ||
        trials->options.samples.count || trials_are_done(trials))
        return ok(cx);
    return fail(cx, E_BAD_DATA, "test_shapes: the original model does not run at these sizes: %s",
                trials->rejection ? trials->rejection : "no others fit them");
}
