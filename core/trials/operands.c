#include "core/trials/operands.h"

#include "core/base/bounds.h"
#include "core/ops/expect.h"

enum { UNKNOWN_SIZE = 2, MOST_ELEMENTS = 1 << 16 };

typedef struct {
    const OpenShapes *shapes;
    const int64_t *sizes;
    const Node *node;
    const Type *data; /* its first input */
    Random *random;
    Tensor *t;
    int count;
} Fit;

/* Gives element `i` of the operand. Those before it are set. */
typedef int64_t Fitter(const Fit *fit, int i);

static int64_t data_size(const Fit *fit, int64_t axis) {
    double size = size_in_trial(fit->shapes, fit->sizes, size_at(fit->data, (int)clamped(axis, -MAX_RANK, MAX_RANK)));
    return size >= 0 && size <= INT32_MAX ? (int64_t)size : UNKNOWN_SIZE;
}

static int64_t between(const Fit *fit, int64_t lowest, int64_t highest) {
    return lowest + (highest > lowest ? random_below(fit->random, highest - lowest + 1) : 0);
}

/* Splits the number of elements into factors. */
static int64_t fit_factor(const Fit *fit, int i) {
    int64_t left = 1;
    for (int axis = 0; axis < fit->data->rank; axis++) left = smaller(left * data_size(fit, axis), INT32_MAX);
    for (int before = 0; before < i; before++) left /= larger(1, tensor_int(fit->t, before));
    if (i == fit->count - 1) return type_has_rank(fit->data) && left > 0 ? left : -1;
    int64_t factor = between(fit, 2, 8);
    while (left % factor) factor--;
    return factor;
}

static int64_t fit_broadcast(const Fit *fit, int i) {
    int64_t size = i - fit->count < -fit->data->rank ? 1 : data_size(fit, i - fit->count);
    return size == 1 ? between(fit, 1, 3) : size;
}

static int64_t sliced_size(const Fit *fit, int i) {
    const Value *axes = node_input(fit->node, 3);
    Dim axis = axes ? type_item(&axes->type, i) : dim_unknown();
    return data_size(fit, dim_is_number(axis) ? axis.number : i);
}

/* A start lies in the first half and an end in the second, and either may count from the back. */
static int64_t fit_start(const Fit *fit, int i) {
    int64_t size = sliced_size(fit, i);
    return between(fit, 0, (size - 1) / 2) - (between(fit, 0, 3) ? 0 : size);
}

static int64_t fit_end(const Fit *fit, int i) {
    int64_t size = sliced_size(fit, i), end = between(fit, (size + 1) / 2, size + 1);
    return end < size && between(fit, 0, 1) ? end - size : end;
}

static int64_t fit_axis(const Fit *fit, int i) { return i; }
static int64_t fit_step(const Fit *fit, int i) { return between(fit, 1, 2); }

static int64_t fit_unit_axis(const Fit *fit, int i) {
    int64_t axis = i ? tensor_int(fit->t, i - 1) + 1 : 0;
    while (axis < fit->data->rank - 1 && data_size(fit, axis) != 1) axis++;
    return axis;
}

/* Mirroring needs fewer than the axis has. */
static int64_t fit_padding(const Fit *fit, int i) {
    return between(fit, 0, fit->count == 2 * fit->data->rank ? smaller(2, data_size(fit, i % fit->data->rank) - 1) : 1);
}

static int64_t fit_share(const Fit *fit, int i) {
    int64_t left = data_size(fit, attr_int(fit->node, "axis"));
    for (int before = 0; before < i; before++) left -= tensor_int(fit->t, before);
    return i == fit->count - 1 ? left : between(fit, smaller(1, left), left / (fit->count - i));
}

static int64_t fit_count(const Fit *fit, int i) { return between(fit, 1, data_size(fit, attr_int(fit->node, "axis"))); }

static int64_t fit_length(const Fit *fit, int i) {
    const Node *n = fit->node;
    int64_t axis =
        node_is(n, ONNX_ReverseSequence) ? attr_int(n, "time_axis") : attr_of(n, "layout") && attr_int(n, "layout");
    return between(fit, 1, data_size(fit, axis));
}

/* The batch and the channels stay. */
static int64_t fit_resized(const Fit *fit, int i) {
    return fit->count == fit->data->rank && i < 2 && fit->count > 2 ? data_size(fit, i) : between(fit, 2, 9);
}

static int64_t fit_grid_size(const Fit *fit, int i) { return i ? between(fit, 2, 5) : data_size(fit, 0); }

static Fitter *fitter_of(const Node *n, int position) {
    static const struct {
        Opcode opcode;
        int position;
        Fitter *fitter;
    } fitters[] = {
        {ONNX_Reshape, 1, fit_factor}, {ONNX_Expand, 1, fit_broadcast},     {ONNX_Slice, 1, fit_start},
        {ONNX_Slice, 2, fit_end},      {ONNX_Slice, 4, fit_step},           {ONNX_Squeeze, 1, fit_unit_axis},
        {ONNX_Pad, 1, fit_padding},    {ONNX_Split, 1, fit_share},          {ONNX_TopK, 1, fit_count},
        {ONNX_Resize, 3, fit_resized}, {ONNX_AffineGrid, 1, fit_grid_size},
    };
    if (!n->op) return NULL;
    for (int i = 0; i < COUNT_OF(fitters); i++)
        if (node_is(n, fitters[i].opcode) && position == fitters[i].position) return fitters[i].fitter;
    if (input_role(n, position) == OPERAND_LENGTH) return fit_length;
    const char *name = position < operand_count(n) ? operand_def(n->op, position)->name : NULL;
    return name && (same(name, "axes") || same(name, "axis")) ? fit_axis : NULL;
}

bool operand_can_be_fitted(const Node *n, int position) { return fitter_of(n, position); }

void operand_fit(const OpenShapes *shapes, const int64_t *sizes, const Node *n, int position, Random *random,
                 Tensor *t) {
    Fitter *fitter = fitter_of(n, position);
    int64_t most = fitter == fit_length ? MOST_ELEMENTS : 8 * MAX_RANK;
    if (!dtype_in(t->dtype, NUMBERS) || tensor_count(t) > most) return;
    Fit fit = {shapes, sizes, n, &n->in[0]->type, random, t, (int)tensor_count(t)};
    for (int i = 0; i < fit.count; i++) tensor_set_int(t, i, fitter(&fit, i));
}
