/* DFT and STFT. A signal's last axis holds a real part, or a real and an imaginary one. */
#include "core/ops/expect.h"
#include "core/ops/signal/fft.h"

enum { SIGNAL, DFT_LENGTH, AXIS };
enum { FRAME_STEP = 1, WINDOW, FRAME_LENGTH };

static double complex load_sample(const Tensor *t, int64_t index) {
    const double *parts = t->data;
    return t->dims[t->rank - 1] == 2 ? parts[2 * index] + I * parts[2 * index + 1] : parts[index];
}

static void store_sample(const Tensor *t, int64_t index, double complex value) {
    int64_t parts = t->dims[t->rank - 1];
    memcpy(tensor_at(t, index * parts), &value, parts * sizeof(double));
}

static bool parts_fit(Ctx *cx, const Type *signal) {
    Dim parts = size_at(signal, -1);
    return dim_is(parts, 1) || expect_size(cx, parts, dim_of(2), "the signal's last axis");
}

static Dim one_side(Ctx *cx, Dim length) { return dim_add(cx, dim_div(cx, length, dim_of(2)), dim_of(1)); }

static bool read_axis(Ctx *cx, int64_t given, int rank, int *axis) {
    if (!wrap_axis(cx, given, rank, axis)) return false;
    return *axis < rank - 1 || fail(cx, E_BAD_MODEL, "the last axis holds the parts of a number, and is no signal");
}

static bool gives_real_signal(const Node *n) { return attr_int(n, "inverse") && attr_int(n, "onesided"); }

static Dim dft_length(Ctx *cx, const Node *n, const Type *given, Dim size) {
    if (type_present(given)) return type_item(given, 0);
    return gives_real_signal(n) ? dim_mul(cx, dim_sub(cx, size, dim_of(1)), dim_of(2)) : size;
}

static bool dft_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const Type *x = &in[SIGNAL];
    if (!expect_least_rank(cx, x, 2, "the input") || !parts_fit(cx, x) ||
        !expect_single(cx, &in[DFT_LENGTH], "dft_length") || !expect_single(cx, &in[AXIS], "axis"))
        return false;
    if (!type_has_rank(x)) return true;
    Dim given_axis = type_present(&in[AXIS]) ? type_item(&in[AXIS], 0) : dim_of(-2);
    out[0] = dim_is_number(given_axis) ? *x : type_tensor(x->dtype, x->rank);
    out[0].dims[x->rank - 1] = dim_of(gives_real_signal(n) ? 1 : 2);
    if (!dim_is_number(given_axis)) return true;
    int axis;
    if (!read_axis(cx, given_axis.number, x->rank, &axis)) return false;
    Dim length = dft_length(cx, n, &in[DFT_LENGTH], x->dims[axis]);
    out[0].dims[axis] = attr_int(n, "onesided") && !attr_int(n, "inverse") ? one_side(cx, length) : length;
    return expect_at_least(cx, length, 1, "the transform's length");
}

/* The inverse is the conjugate of the transform of the conjugate. */
static bool dft_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Tensor *x = &in[SIGNAL];
    int axis;
    if (!read_axis(cx, tensor_present(&in[AXIS]) ? tensor_int(&in[AXIS], 0) : -2, x->rank, &axis)) return false;
    Type given_length = type_of_tensor(&in[DFT_LENGTH]);
    int64_t size = x->dims[axis], kept = out[0].dims[axis], inner = tensor_span(x, axis + 1, x->rank - 1);
    Fft fft = fft_plan(cx, dft_length(cx, n, &given_length, dim_of(size)).number);
    bool inverse = attr_int(n, "inverse") != 0, mirrors = gives_real_signal(n);
    for (int64_t line = 0, lines = tensor_span(x, 0, axis) * inner; line < lines && in_time(cx); line++) {
        for (int64_t i = 0; i < fft.length; i++) {
            int64_t source = mirrors && 2 * i > fft.length ? fft.length - i : i;
            double complex value =
                source < size ? load_sample(x, (line / inner * size + source) * inner + line % inner) : 0;
            fft.values[i] = inverse && source == i ? conj(value) : value;
        }
        fft_run(&fft);
        for (int64_t i = 0; i < kept; i++)
            store_sample(&out[0], (line / inner * kept + i) * inner + line % inner,
                         inverse ? conj(fft.values[i]) / (double)fft.length : fft.values[i]);
    }
    return ok(cx);
}

static Dim frame_length(const Type *signal, const Type *window, const Type *given) {
    if (type_present(given)) return type_item(given, 0);
    return type_present(window) ? size_at(window, 0) : size_at(signal, 1);
}

static bool stft_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const Type *x = &in[SIGNAL];
    Dim step = type_item(&in[FRAME_STEP], 0), length = frame_length(x, &in[WINDOW], &in[FRAME_LENGTH]);
    /* Runtimes also take a real signal without its last axis. */
    if ((x->rank != 2 && !(expect_rank(cx, x, 3, "the signal") && parts_fit(cx, x))) ||
        !expect_single(cx, &in[FRAME_STEP], "frame_step") || !expect_single(cx, &in[FRAME_LENGTH], "frame_length") ||
        !expect_at_least(cx, step, 1, "frame_step") || !expect_at_least(cx, length, 1, "the frame length"))
        return false;
    if (dim_at_most(cx, length, size_at(x, 1)) == NO) return fail(cx, E_BAD_MODEL, "a frame is longer than the signal");
    Dim frames = dim_add(cx, dim_div(cx, dim_sub(cx, size_at(x, 1), length), step), dim_of(1));
    out[0] = type_shaped(
        x->dtype, SHAPE(size_at(x, 0), frames, attr_int(n, "onesided") ? one_side(cx, length) : length, dim_of(2)));
    return expect_shape(cx, &in[WINDOW], SHAPE(length), "the window");
}

static bool stft_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor x = in[SIGNAL];
    if (x.rank == 2) x.dims[x.rank++] = 1;
    Type signal = type_of_tensor(&x), window = type_of_tensor(&in[WINDOW]), given = type_of_tensor(&in[FRAME_LENGTH]);
    Fft fft = fft_plan(cx, frame_length(&signal, &window, &given).number);
    int64_t frames = out[0].dims[1], bins = out[0].dims[2], step = tensor_int(&in[FRAME_STEP], 0);
    const double *weights = in[WINDOW].data;
    for (int64_t frame = 0; frame < x.dims[0] * frames && in_time(cx); frame++) {
        int64_t first = frame / frames * x.dims[1] + frame % frames * step;
        for (int64_t i = 0; i < fft.length; i++)
            fft.values[i] = load_sample(&x, first + i) * (weights ? weights[i] : 1);
        fft_run(&fft);
        for (int64_t i = 0; i < bins; i++) store_sample(&out[0], frame * bins + i, fft.values[i]);
    }
    return ok(cx);
}

const OpDef fourier_ops[] = {
    {.name = "DFT",
     .since = 17,
     .types = FLOATS,
     .operands = OPERANDS({"input"}, {"dft_length", INDICES, OPTIONAL},
                          {"axis", ONLY(INT64), OPTIONAL, .since = 20, .was = "axis"}),
     .attrs = ATTR_DEFS(INT_ATTR("axis", 1, .until = 20), INT_ATTR("inverse", 0), INT_ATTR("onesided", 0)),
     .flags = OP_FLOATS_AS_DOUBLE,
     .shape = dft_shape,
     .eval = dft_eval},
    {.name = "STFT",
     .since = 17,
     .types = FLOATS,
     .operands =
         OPERANDS({"signal"}, {"frame_step", INDICES}, {"window", 0, OPTIONAL}, {"frame_length", INDICES, OPTIONAL}),
     .attrs = ATTR_DEFS(INT_ATTR("onesided", 1)),
     .flags = OP_FLOATS_AS_DOUBLE,
     .shape = stft_shape,
     .eval = stft_eval},
    {0},
};
