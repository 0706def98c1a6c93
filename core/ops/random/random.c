/* Operators that draw numbers. */
#include "core/ops/expect.h"
#include "core/ops/random/stream.h"

Random node_random_stream(const Node *n) {
    const Attr *seed = attr_of(n, "seed");
    if (seed && seed->kind == ATTR_INT) return (Random){(uint64_t)seed->i};
    if (seed) return (Random){fingerprint(&seed->f, sizeof seed->f)};
    return (Random){fingerprint(&n->id, sizeof n->id)};
}

static DTypeSet drawn_floats(const Node *n) { return n->opset < 22 ? IEEE_FLOATS : FLOATS; }

static bool given_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Ints shape = attr_ints(n, "shape");
    if (!set_rank(cx, &out[0], shape.count)) return false;
    for (int axis = 0; axis < shape.count; axis++) {
        out[0].dims[axis] = dim_of(shape.at[axis]);
        if (!expect_at_least(cx, out[0].dims[axis], 0, "a size")) return false;
    }
    return attr_dtype(cx, n, "dtype", drawn_floats(n), DT_FLOAT, &out[0].dtype);
}

static bool like_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    return attr_dtype(cx, n, "dtype", drawn_floats(n), in[0].dtype, &out[0].dtype);
}

static bool normal_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Random random = node_random_stream(n);
    double mean = attr_float(n, "mean"), scale = attr_float(n, "scale");
    for (int64_t i = 0, count = tensor_count(&out[0]); i < count; i++)
        tensor_set_real(&out[0], i, mean + scale * random_normal(&random));
    return true;
}

static bool uniform_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Random random = node_random_stream(n);
    double low = attr_float(n, "low"), high = attr_float(n, "high");
    for (int64_t i = 0, count = tensor_count(&out[0]); i < count; i++) {
        tensor_set_real(&out[0], i, low + (high - low) * random_uniform(&random));
        if (tensor_real(&out[0], i) == high) tensor_set_real(&out[0], i, low); /* rounding reached the open end */
    }
    return true;
}

static bool bernoulli_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    return attr_dtype(cx, n, "dtype", NUMBERS | ONLY(BOOL), in[0].dtype, &out[0].dtype);
}

static bool bernoulli_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Random random = node_random_stream(n);
    for (int64_t i = 0, count = tensor_count(&out[0]); i < count; i++)
        tensor_set_int(&out[0], i, random_uniform(&random) < tensor_real(&in[0], i));
    return true;
}

static bool multinomial_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim samples = dim_of(attr_int(n, "sample_size"));
    out[0] = type_shaped(DT_INT32, SHAPE(size_at(&in[0], 0), samples));
    return expect_rank(cx, &in[0], 2, "the input") && expect_at_least(cx, size_at(&in[0], 1), 1, "the class count") &&
           expect_at_least(cx, samples, 0, "sample_size") &&
           attr_dtype(cx, n, "dtype", INDICES, DT_INT32, &out[0].dtype);
}

static void accumulate_weights(const double *logits, int64_t count, double *cumulative) {
    double most = -INFINITY, total = 0;
    for (int64_t i = 0; i < count; i++) most = fmax(most, logits[i]);
    for (int64_t i = 0; i < count; i++) cumulative[i] = total += exp(logits[i] - most);
}

static int64_t first_above(const double *ascending, int64_t count, double value) {
    int64_t low = 0, high = count - 1;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (ascending[middle] > value)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool multinomial_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Random random = node_random_stream(n);
    int64_t classes = in[0].dims[1], samples = out[0].dims[1];
    double *cumulative = TEMP(cx, double, classes);
    for (int64_t row = 0; row < in[0].dims[0]; row++) {
        accumulate_weights(tensor_at(&in[0], row * classes), classes, cumulative);
        for (int64_t i = 0; i < samples; i++)
            tensor_set_int(&out[0], row * samples + i,
                           first_above(cumulative, classes, random_uniform(&random) * cumulative[classes - 1]));
    }
    return true;
}

#define SEED OPTIONAL_ATTR("seed", FLOAT)
#define NORMAL SEED, FLOAT_ATTR("mean", 0), FLOAT_ATTR("scale", 1)
#define UNIFORM SEED, FLOAT_ATTR("low", 0), FLOAT_ATTR("high", 1)
#define OF_GIVEN_SHAPE(...)                                                                           \
    .types = IEEE_FLOATS, BFLOAT16_SINCE(22), .operands = (const Operand[]){{0}}, .flags = OP_RANDOM, \
    .attrs = ATTR_DEFS(REQUIRED_ATTR("shape", INTS), INT_ATTR("dtype", DT_FLOAT), __VA_ARGS__), .shape = given_shape
#define LIKE_ITS_INPUT(...)                                                      \
    .types = PLAIN_TYPES, BFLOAT16_SINCE(22), .flags = OP_RANDOM | OP_UNALIGNED, \
    .attrs = ATTR_DEFS(OPTIONAL_ATTR("dtype", INT), __VA_ARGS__), .shape = like_shape

const OpDef random_ops[] = {
    {.name = "RandomNormal", OF_GIVEN_SHAPE(NORMAL), .eval = normal_eval},
    {.name = "RandomUniform", OF_GIVEN_SHAPE(UNIFORM), .eval = uniform_eval},
    {.name = "RandomNormalLike", LIKE_ITS_INPUT(NORMAL), .eval = normal_eval},
    {.name = "RandomUniformLike", LIKE_ITS_INPUT(UNIFORM), .eval = uniform_eval},
    {.name = "Bernoulli",
     .since = 15,
     .types = IEEE_FLOATS,
     BFLOAT16_SINCE(22),
     .attrs = ATTR_DEFS(SEED, OPTIONAL_ATTR("dtype", INT)),
     .flags = OP_RANDOM,
     .shape = bernoulli_shape,
     .eval = bernoulli_eval},
    {.name = "Multinomial",
     .since = 7,
     .types = IEEE_FLOATS,
     BFLOAT16_SINCE(22),
     .attrs = ATTR_DEFS(SEED, INT_ATTR("dtype", DT_INT32), INT_ATTR("sample_size", 1)),
     .flags = OP_RANDOM | OP_FLOATS_AS_DOUBLE,
     .shape = multinomial_shape,
     .eval = multinomial_eval},
    {0},
};
