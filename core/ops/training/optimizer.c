/* One step of Momentum, Adagrad or Adam. After the rate and the step count come all the parameters, then all their
 * gradients, then each kind of running state. The outputs are the same without the gradients. */
#include <math.h>

#include "core/ops/expect.h"

enum { RATE, STEP, FIRST_TENSOR };

typedef struct {
    double rate, step, alpha, beta, epsilon, decay, shrink;
    bool nesterov;
} Settings;

typedef struct {
    int states;
    /* Returns the parameter's new value, and updates its state. */
    double (*update)(const Settings *s, double x, double gradient, double state[]);
} Method;

static double momentum_update(const Settings *s, double x, double gradient, double state[]) {
    state[0] = s->alpha * state[0] + (s->step > 0 ? s->beta : 1) * gradient;
    return x - s->rate * (s->nesterov ? gradient + s->alpha * state[0] : state[0]);
}

static double adagrad_update(const Settings *s, double x, double gradient, double state[]) {
    state[0] += gradient * gradient;
    return x - s->rate / (1 + s->step * s->decay) * gradient / (sqrt(state[0]) + s->epsilon);
}

static double adam_update(const Settings *s, double x, double gradient, double state[]) {
    state[0] = s->alpha * state[0] + (1 - s->alpha) * gradient;
    state[1] = s->beta * state[1] + (1 - s->beta) * gradient * gradient;
    double correction = s->step > 0 ? sqrt(1 - pow(s->beta, s->step)) / (1 - pow(s->alpha, s->step)) : 1;
    return (1 - s->shrink) * (x - s->rate * correction * state[0] / (sqrt(state[1]) + s->epsilon));
}

static bool optimizer_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const Method *method = n->op->detail;
    int parameters = n->out_count / (1 + method->states);
    if (n->out_count % (1 + method->states) != 0 || n->in_count != FIRST_TENSOR + n->out_count + parameters)
        return fail(cx, E_BAD_MODEL, "each parameter needs %d inputs and %d outputs", 2 + method->states,
                    1 + method->states);
    for (int i = 0; i < n->out_count; i++) out[i] = in[FIRST_TENSOR + i % parameters];
    for (int i = FIRST_TENSOR + parameters; i < n->in_count; i++) {
        const Type *x = &out[(i - FIRST_TENSOR) % parameters];
        if (type_has_rank(x) && !expect_shape(cx, &in[i], (Shape){x->dims, x->rank}, "a gradient or a state"))
            return false;
    }
    if (attr_of(n, "mode")) attr_choice(cx, n, "mode", CHOICES("standard", "nesterov"));
    return ok(cx) && expect_single(cx, &in[RATE], "R") && expect_single(cx, &in[STEP], "T");
}

static bool optimizer_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Method *method = n->op->detail;
    Settings s = {.rate = tensor_real(&in[RATE], 0),
                  .step = tensor_real(&in[STEP], 0),
                  .alpha = attr_float(n, "alpha"),
                  .beta = attr_float(n, "beta"),
                  .epsilon = attr_float(n, "epsilon"),
                  .decay = attr_float(n, "decay_factor"),
                  .shrink = attr_float(n, "norm_coefficient_post"),
                  .nesterov = same(attr_string(n, "mode"), "nesterov")};
    double penalty = attr_float(n, "norm_coefficient");
    int parameters = n->out_count / (1 + method->states);
    for (int p = 0; p < parameters; p++) {
        const Tensor *own = &in[FIRST_TENSOR + p];
        for (int64_t i = 0, count = tensor_count(own); i < count; i++) {
            double x = tensor_real(own, i), results[3] = {0};
            for (int k = 1; k <= method->states; k++) results[k] = tensor_real(own + (1 + k) * parameters, i);
            results[0] = method->update(&s, x, tensor_real(own + parameters, i) + penalty * x, results + 1);
            for (int k = 0; k <= method->states; k++)
                if (tensor_present(&out[p + k * parameters])) tensor_set_real(&out[p + k * parameters], i, results[k]);
        }
    }
    return true;
}

#define SINGLE_OR_DOUBLE (ONLY(FLOAT) | ONLY(DOUBLE))
#define OPTIMIZER(states, update)                                                                                    \
    .domain = "ai.onnx.preview.training", .types = SINGLE_OR_DOUBLE,                                                 \
    .operands = OPERANDS({"R"}, {"T", ONLY(INT64)}, {"inputs", SINGLE_OR_DOUBLE, VARIADIC}), .outputs = ANY_OUTPUTS, \
    .shape = optimizer_shape, .eval = optimizer_eval, .detail = &(Method) {                                          \
        states, update                                                                                               \
    }

const OpDef optimizer_ops[] = {
    {.name = "Momentum",
     OPTIMIZER(1, momentum_update),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("alpha", FLOAT), REQUIRED_ATTR("beta", FLOAT), REQUIRED_ATTR("mode", STRING),
                        REQUIRED_ATTR("norm_coefficient", FLOAT))},
    {.name = "Adagrad",
     OPTIMIZER(1, adagrad_update),
     .attrs =
         ATTR_DEFS(FLOAT_ATTR("decay_factor", 0), FLOAT_ATTR("epsilon", 1e-6F), FLOAT_ATTR("norm_coefficient", 0))},
    {.name = "Adam",
     OPTIMIZER(2, adam_update),
     .attrs = ATTR_DEFS(FLOAT_ATTR("alpha", 0.9F), FLOAT_ATTR("beta", 0.999F), FLOAT_ATTR("epsilon", 1e-6F),
                        FLOAT_ATTR("norm_coefficient", 0), FLOAT_ATTR("norm_coefficient_post", 0))},
    {0},
};
