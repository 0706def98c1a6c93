/* What the quantiser knows of a model. Its files, in the order of their work:
 *
 *     layers.c     finds the layers, and joins them into groups      calibrate.c  observes their inputs on samples
 *     choices.c    lists each group's forms, with their costs        smoothing.c  scales the inputs of products
 *     ranges.c     gives static pairs their scales                   codes.c      rounds the weights (rounding.h)
 *     emit.c       builds a layer in a form                          simulate.c   measures what that does to outputs
 *     parts.c      says what is held to the budget                   draws.c      picks the samples to measure on
 *     plan.c       the cheapest choices within an error              search.c     plans and measures in turns
 *     account.c    says what was chosen                              apply.c      rewrites the graph */
#pragma once

#include "core/interp/session.h"
#include "core/measure/moments.h"
#include "core/trials/samples.h"
#include "passes/quantize/quantize.h"
#include "passes/quantize/rounding.h"

enum { FIRST_OPSET_WITH_CHANNEL_SCALES = 13, FIRST_OPSET_WITH_BLOCKS = 21, MOST_SEARCH_SAMPLES = 32 };

typedef enum {
    FORM_FLOAT,
    FORM_WEIGHTS8,  /* stored in 8 bits, and widened when the model loads */
    FORM_WEIGHTS4,  /* 4 bits in blocks */
    FORM_BLOCKWISE, /* 8 bits in blocks; the runtime rounds the input in blocks too */
    FORM_ROWS,      /* as FORM_DYNAMIC, with a scale for each row of the input */
    FORM_DYNAMIC,   /* integer arithmetic, with the input's scale found at run time */
    FORM_STATIC,    /* integer arithmetic between QuantizeLinear and DequantizeLinear pairs */
    FORM_COUNT,
} Form;

typedef enum {
    LAYER_PRODUCT,   /* a MatMul or a Gemm */
    LAYER_ATTENTION, /* ONNX Runtime's, which projects its input */
    LAYER_TABLE,     /* a Gather of rows */
    LAYER_CONVOLUTION,
    LAYER_JOINT, /* it has no weights, and can keep integers between convolutions: Add, MaxPool */
    LAYER_LSTM,
    LAYER_OTHER, /* its weights can be stored in 8 bits, and no more */
} LayerKind;

typedef struct Group Group;
typedef struct Layer Layer;
typedef struct Pair Pair;
typedef VEC(Layer *) Layers;

/* The ways to round a matrix. Forms with the same one share their codes. */
typedef enum { CODES_PLAIN, CODES_TUNED, CODES_WEIGHTS8, CODES_BLOCKS8, CODES_BLOCKS4, CODES_KINDS } CodesKind;

/* Layers that hold equal numbers, such as a table and the output layer tied to it, share one. */
typedef struct {
    Matrix matrix;
    bool by_columns; /* the codes are stored as a MatMul reads them, and else as the float tensor is */
    bool is_table;
    Codes *codes[CODES_KINDS];
} Weights;

/* What a node did in calibration, summed over its runs. */
typedef struct {
    double runs, multiply_adds, reads, writes;
} Work;

struct Layer {
    LayerKind kind;
    const Node *node;
    const Node *last; /* the Add of its bias or the activation that it takes in; else `node` */
    Group *group;     /* NULL if it is exempt */
    const char *exemption;
    Weights *weights[2];    /* for its inputs 1 and 2; a table's is input 0 */
    const float *bias;      /* one for each row of the weights, or NULL */
    bool rectifies;         /* `last` is a Relu, or a Clip from 0 */
    Pair **inputs, *output; /* of a convolution or a joint; NULL for an input that is no data */
    Work work;
    Session *stand_ins[2 * FORM_COUNT][2]; /* by choice, and by whether its pairs round */
};

/* What one change does to the outputs: the sum of their squared errors, in units of the budget. */
typedef struct {
    double error;
    int samples; /* 0 while `error` is a guess */
} Harm;

/* Of a change that gives another shape, or NaN. It is finite, so that harms can still be added and compared. */
#define RUINOUS 1e12

typedef struct {
    Form form;
    bool is_tuned; /* with smoothing, error feedback and bias correction, as far as the form has them */
    double guess;  /* its harm over that of the group's first choice */
    double nanoseconds, bytes, cost;
    Harm harm;
} Choice;

/* x becomes (x - shifts) / factors, and each column of the weights is multiplied by its factor. Either may be NULL. */
typedef struct {
    const float *factors, *shifts;
} Smoothing;

static inline float smoothed(Smoothing s, int64_t channel, float x) {
    return (x - (s.shifts ? s.shifts[channel] : 0)) / (s.factors ? s.factors[channel] : 1);
}

/* Layers that read one value or share weights. They get one form, so that they can share its preparation. */
struct Group {
    Layers layers;
    ChannelRanges ranges; /* of the products' inputs */
    Moments moments;
    Feedback *feedback;
    bool is_unfit; /* its input was not finite */
    Smoothing smoothing;
    VEC(Choice) choices; /* from the cheapest to float */
    int chosen;
};

typedef struct {
    float scale;
    int zero;
} Range;

/* A value between convolutions and joints. It is rounded if any of them is static. */
struct Pair {
    const Value *value;
    Layers layers; /* that make or read it */
    Layer *maker;  /* or NULL */
    bool has_other_readers;
    bool needs_barrier; /* a runtime would go on in integers after it, where the plan does not */
    Pair *leader;       /* towards the one that stands for all the values that share their factors */
    bool resists_factors;
    ChannelRanges ranges;
    bool is_unfit;
    const float *factors; /* each channel is divided by its own before it is rounded; or NULL */
    Range range;
    Harm harm;
};

typedef struct {
    double equalization; /* a channel's factor is its peak to this power */
    double clipping; /* a range is that of least error, where clipping counts so many times; INFINITY clips nothing */
    double headroom; /* it is then widened by its highest peak over a typical sample's, to this power */
} RangeSettings;

typedef struct Simulation Simulation;

/* A sample for probes. Its harms are multiplied by `weight` to stand for the mean over all samples. */
typedef struct {
    int sample;
    double weight;
} Draw;

struct Study {
    Ctx *cx;
    const PassRun *run;
    QuantizeOptions options;
    Layers layers; /* in an order that can run */
    VEC(Group *) groups;
    VEC(Pair *) pairs;
    Layer **layer_at; /* by Node.id, for both `node` and `last` */
    Pair **pair_of;   /* by Value.id */
    int node_count, value_count;

    Feeds calibration, search;
    int unseen;      /* the first so many for the search are not for calibration too */
    VEC(Draw) draws; /* all the samples for the search; a probe takes the first `drawn` that reach it */
    int drawn;
    Program program;
    Simulation *simulation;
    double other_nanoseconds, other_bytes; /* of all that is in no group */
    double float_nanoseconds, float_bytes;
    RangeSettings ranging;

    int searches;
    double last_used;    /* the share of the budget that the last search ended at */
    double harm_per_use; /* the plan's summed harm, over the square of the share of the budget that it really uses */
};

static inline Choice *choice_of(const Group *group) { return &group->choices.at[group->chosen]; }
static inline bool is_static(const Layer *layer) {
    return layer->group && choice_of(layer->group)->form == FORM_STATIC;
}
static inline bool multiplies(const Layer *layer) {
    return layer->kind == LAYER_PRODUCT || layer->kind == LAYER_ATTENTION;
}
static inline Layer *layer_at(const Study *study, const Node *n) {
    return n && n->id < study->node_count ? study->layer_at[n->id] : NULL;
}
static inline bool targets_runtime(const Study *study) { return study->run->policy->target == TARGET_ONNXRUNTIME; }

/* layers.c */
void find_layers(Study *study);
/* Whether ONNX Runtime, finding it between two pairs, would take an integer kernel that fails or computes otherwise. */
bool breaks_in_integers(const Node *n);
/* pairs.c */
void find_pairs(Study *study);

/* calibrate.c */

/* Fills in the ranges, the moments and the work. */
bool calibrate(Study *study);
/* Adds the samples for the search to the ranges. */
bool extend_ranges(Study *study);

/* choices.c */

/* Also exempts what calibration did not reach. */
void list_choices(Study *study);
/* The one number that a plan keeps low; the float model's is 1. */
double cost_of(const Study *study, double nanoseconds, double bytes);

/* smoothing.c */
Smoothing choose_smoothing(Ctx *cx, const Group *group, bool shift_is_free);
/* The gain of the norm that makes `v`, as the position of a constant input; -1 if there is none. `shift` gets that of
 * the term which the norm adds or could add, or -1. */
int norm_gain_position(const Value *v, int *shift);

/* ranges.c */

/* Gives every pair its factors and range. */
void choose_ranges(Study *study, RangeSettings settings);
/* Keeps the factors and the codes, and scales the harms that were measured. */
void set_headroom(Study *study, double headroom);
/* For the smoothed input of a static product. */
Range product_range(const Study *study, const Group *group, bool smoothed);
Pair *leader_of(Pair *pair);

/* codes.c */

/* Rounds the weights if that has not been done. NULL after a failure. */
const Codes *codes_for(Study *study, const Layer *layer, int operand, const Choice *choice);
/* Of the blockwise forms; 0 if no size fits. */
int64_t block_size_for(const Weights *weights, Form form);
/* Drops the codes of a convolution's static forms, which depend on the factors. */
void forget_static_codes(Layer *layer);

/* emit.c */

/* What the layers of one graph have built so far, and share. */
typedef struct {
    Study *study;
    Builder *b;
    bool rounds_pairs; /* false only to measure a static layer's weights on their own */
    Map constants, paired, smoothed, normalised;
    Values scaled; /* the inputs of products, after their factors and shifts */
} Emitter;

/* Whether the form does the work of the layer's `last` node too. */
static inline bool covers_last(const Layer *layer, const Choice *choice, bool rounds_pairs) {
    return layer->kind == LAYER_PRODUCT || (choice->form == FORM_STATIC && rounds_pairs);
}
/* Builds what stands for the layer, from the inputs of its `node`. Returns its outputs. */
Values emit_layer(Emitter *e, const Layer *layer, const Choice *choice, Values given);
/* `x`, rounded as the pair would. */
Value *emit_round_trip(Emitter *e, const Pair *pair, Value *x);

/* parts.c */

typedef struct {
    const Value *value;
    int output;   /* the place of the one that it is, or is a part of */
    bool is_term; /* of a sum */
    double variance;
} Part;

typedef VEC(Part) Parts;

/* The outputs come first. The variances are left to the caller. */
Parts outputs_and_parts(const Study *study);
bool part_counts(Parts parts, int index);

/* simulate.c: all of this runs on the samples for the search. */

typedef struct {
    Group *group; /* with `choice`; else `pair` */
    int choice;
    Pair *pair;
} Probe;

typedef VEC(Probe) Probes;

bool simulation_open(Study *study);
/* Runs the float model on the samples that have been added to the search. */
bool simulation_update(Study *study);
/* Measures the harm of each on its own, in an otherwise float model. */
bool run_probes(Study *study, Probes probes);

typedef struct {
    double used;   /* the share of the budget, with the margin */
    double error;  /* the largest of any output */
    double *harms; /* on each sample */
} Outcome;

/* With every group in its chosen form. */
bool simulate_plan(Study *study, int samples, Outcome *outcome);

/* draws.c */

/* How many samples a probe can be run on in a fair time. */
int affordable_samples(const Study *study);
/* Fills in `draws` by how the present plan harms each sample, and may add to the samples for the search. */
bool draw_samples(Study *study);

/* plan.c: these set each group's `chosen`. */

typedef struct {
    double harm, nanoseconds, bytes, cost;
} Totals;

bool is_rounded(const Pair *pair);
Totals plan_totals(const Study *study);
/* The cheapest plan whose summed harm is at most this. */
void plan_within(Study *study, double harm);
/* Sooner, but it may leave some of the harm unspent. */
void plan_roughly_within(Study *study, double harm);

/* account.c */
void account_for_plan(Study *study, Outcome outcome, QuantizationAccount *account);
