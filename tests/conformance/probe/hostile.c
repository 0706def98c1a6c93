/* Spoils a node that runs, a little at a time, so that most attempts get past the first checks. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/types/convert.h"
#include "tests/conformance/probe/probe.h"

enum { MOST_ELEMENTS = 1 << 16, SECONDS_FOR_A_RUN = 20 };

typedef struct {
    Ctx *cx;
    Random *random;
    Node node;
    Tensor *in, *out;
    VEC(void *) blocks;
    Text story;
} Attempt;

static int64_t below(Attempt *a, int64_t bound) { return random_below(a->random, bound); }

static int64_t hostile_int(Attempt *a) {
    static const int64_t extremes[] = {INT64_MIN,        INT64_MIN + 1,    INT64_MAX, INT32_MAX, INT32_MIN,
                                       INT64_C(1) << 32, INT64_C(1) << 62, 65536,     100};
    return below(a, 3) ? below(a, 10) - 3 : extremes[below(a, COUNT_OF(extremes))];
}

static double hostile_real(Attempt *a) {
    static const double extremes[] = {NAN, INFINITY, -INFINITY, 0, 1e-30, 1e30, -1e30, 3e9, 1e-3};
    return below(a, 3) ? extremes[below(a, COUNT_OF(extremes))] : 3 * random_normal(a->random);
}

/* In a block of exactly its size, so that the sanitizer sees a read past either end. The old elements repeat. */
static void remake(Attempt *a, Tensor *t, DType dtype, Ints dims) {
    Tensor made;
    if (!tensor_describe(a->cx, &made, dtype, dims) || tensor_count(&made) > MOST_ELEMENTS) {
        error_clear(&a->cx->error);
        return;
    }
    made.data = calloc(tensor_count(&made), dtype_size(dtype));
    PUSH(a->cx, a->blocks, made.data);
    for (int64_t done = 0, old = tensor_count(t), count = tensor_count(&made); done < count && old; done += old)
        convert(tensor_at(&made, done), dtype, t->data, t->dtype, count - done < old ? count - done : old);
    *t = made;
}

static void spoil_elements(Attempt *a, Tensor *t) {
    if (tensor_count(t) == 0 || tensor_count(t) > MOST_ELEMENTS || !dtype_converts(t->dtype)) return;
    remake(a, t, t->dtype, tensor_dims(t));
    int64_t at = below(a, tensor_count(t));
    if (dtype_is_float(t->dtype))
        tensor_set_real(t, at, hostile_real(a));
    else
        tensor_set_int(t, at, hostile_int(a));
    text_printf(a->cx, &a->story, " element %" PRId64 " = %.17g;", at, tensor_real(t, at));
}

static void spoil_shape(Attempt *a, Tensor *t) {
    Tensor shape = *t;
    int64_t way = below(a, 6);
    if (way == 0 && shape.rank > 0)
        shape.rank--;
    else if (way == 1 || shape.rank == 0)
        for (int more = below(a, 8) ? 1 : MAX_RANK; more > 0 && shape.rank < MAX_RANK; more--)
            shape.dims[shape.rank++] = 1;
    else
        shape.dims[below(a, shape.rank)] = below(a, 5);
    remake(a, t, t->dtype, tensor_dims(&shape));
}

/* Every input's axes of one size get another, so that they still fit each other. An empty tensor may get a vast one. */
static void spoil_size_everywhere(Attempt *a, const Tensor *model) {
    int64_t from = model->rank ? model->dims[below(a, model->rank)] : 1;
    int64_t to =
        tensor_count(model) == 0 && below(a, 2) ? INT64_C(1) << (20 + 10 * below(a, 3)) : below(a, 2) * below(a, 4);
    for (Tensor *t = a->in; t < a->in + a->node.in_count; t++) {
        Tensor shape = *t;
        for (int axis = 0; axis < t->rank; axis++)
            if (shape.dims[axis] == from) shape.dims[axis] = to;
        if (t->kind == KIND_TENSOR) remake(a, t, t->dtype, tensor_dims(&shape));
    }
}

static void spoil_dtype_everywhere(Attempt *a, DType from) {
    DType to = (DType)(1 + below(a, DT_COUNT - 1));
    for (Tensor *t = a->in; t < a->in + a->node.in_count; t++)
        if (t->kind == KIND_TENSOR && t->dtype == from && dtype_converts(from) && dtype_converts(to))
            remake(a, t, to, tensor_dims(t));
}

static Attr spoilt_attr(Attempt *a, Attr attr) {
    Ctx *cx = a->cx;
    int count = attr.kind == ATTR_INTS ? attr.ints.count : attr.floats.count,
        length = below(a, 3) && count ? count : (int)below(a, 7);
    text_printf(cx, &a->story, " %s", attr.name);
    if (attr.kind == ATTR_INT) {
        attr.i = hostile_int(a);
        text_printf(cx, &a->story, " = %" PRId64 ";", attr.i);
    } else if (attr.kind == ATTR_FLOAT) {
        attr.f = (float)hostile_real(a);
        text_printf(cx, &a->story, " = %g;", attr.f);
    } else if (attr.kind == ATTR_STRING && attr.s.size) {
        char *text = str_copy(cx, attr.s);
        text[below(a, (int64_t)attr.s.size)] = ".,->i( \xFF"[below(a, 8)];
        attr.s.data = text;
        text_printf(cx, &a->story, " = %s;", text);
    } else if (attr.kind == ATTR_INTS) {
        int64_t *ints = NEW(cx, int64_t, length);
        for (int i = 0; i < length; i++) ints[i] = i < count ? attr.ints.at[i] : 1;
        if (length) ints[below(a, length)] = hostile_int(a);
        attr.ints = (Ints){ints, length};
        text_printf(cx, &a->story, " = %s;", ints_text(cx, attr.ints));
    } else if (attr.kind == ATTR_FLOATS) {
        float *floats = NEW(cx, float, length);
        for (int i = 0; i < length; i++)
            floats[i] = i < count && below(a, 2) ? attr.floats.at[i] : (float)hostile_real(a);
        attr.floats = (Floats){floats, length};
    } else if (attr.kind == ATTR_STRINGS) {
        attr.strings.count = (int)below(a, attr.strings.count + 1);
    } else if (attr.kind == ATTR_TENSOR && attr.tensor) {
        Tensor *t = COPY(cx, attr.tensor, 1);
        (below(a, 2) ? spoil_shape : spoil_elements)(a, t);
        attr.tensor = t;
    }
    return attr;
}

static void spoil_attr(Attempt *a) {
    Node *n = &a->node;
    int defined = 0;
    while (n->op->attrs && n->op->attrs[defined].attr.name) defined++;
    const AttrDef *def = defined ? op_attr(n->op, n->op->attrs[below(a, defined)].attr.name, n->opset) : NULL;
    if (!def) return;
    const Attr *given = attrs_find(n->attrs, def->attr.name);
    if (!given && !(def->attr.kind == ATTR_INT || def->attr.kind == ATTR_FLOAT || def->attr.kind >= ATTR_INTS)) return;
    AttrList attrs = {0};
    EACH(attr, n->attrs)
        if (attr != given) PUSH(a->cx, attrs, *attr);
    if (below(a, 8)) PUSH(a->cx, attrs, spoilt_attr(a, given ? *given : def->attr));
    n->attrs = (Attrs){attrs.at, attrs.count};
}

static void spoil(Attempt *a) {
    int position = a->node.in_count ? (int)below(a, a->node.in_count) : -1, way = (int)below(a, 12);
    if (way < 3 || position < 0 || a->in[position].kind != KIND_TENSOR) {
        spoil_attr(a);
    } else if (way < 6) {
        text_printf(a->cx, &a->story, " input %d:", position);
        spoil_elements(a, &a->in[position]);
    } else if (way < 7) {
        spoil_shape(a, &a->in[position]);
    } else if (way < 10) {
        spoil_size_everywhere(a, &a->in[position]);
    } else if (way < 11) {
        spoil_dtype_everywhere(a, a->in[position].dtype);
    } else {
        a->node.in[position] = NULL;
        a->in[position] = (Tensor){0};
    }
}

/* A result that is merely large is no fault, and would only take long. */
static bool is_worth_running(Attempt *a) {
    const Node *n = &a->node;
    Type *in = operand_types(a->cx, n);
    for (int i = 0; i < operand_count(n); i++) {
        int position = operand_position(n, i);
        if (position >= 0 && node_input(n, position)) in[i] = type_of_tensor(&a->in[position]);
    }
    const Type *out = operands_fit_schema(a->cx, n, in, NEWEST_OPSET) ? op_shape(a->cx, n, in) : NULL;
    for (int i = 0; out && i < n->out_count; i++)
        if (type_is_static(&out[i]) && (type_length(&out[i]) < 0 || type_length(&out[i]) > 16 * MOST_ELEMENTS))
            return false;
    return out;
}

static bool run_attempt(Ctx *cx, void *argument) {
    Attempt *a = argument;
    return node_fits_schema(cx, &a->node) && is_worth_running(a) && op_run(cx, &a->node, a->in, a->out);
}

/* Concat lets an empty part have any shape, as runtimes do. ONNX does not, and its shape rule relies on that. */
static bool joins_an_empty_part(const Attempt *a) {
    for (int i = 0; i < a->node.in_count && node_is(&a->node, ONNX_Concat); i++)
        if (tensor_count(&a->in[i]) == 0) return true;
    return false;
}

bool survives_spoiling(Ctx *cx, Random *random, const Run *run) {
    const Node *n = run->node;
    Attempt a = {cx, random, *n, COPY(cx, run->in, n->in_count), NEW(cx, Tensor, n->out_count)};
    a.node.in = COPY(cx, n->in, n->in_count);
    text_printf(cx, &a.story, "%s-%d:", n->op_type, n->opset);
    for (int64_t changes = 1 + below(&a, 3); changes > 0; changes--) spoil(&a);
    for (int i = 0; i < n->in_count; i++) {
        Type type = type_of_tensor(&a.in[i]);
        text_printf(cx, &a.story, " %s", type_text(cx, &type));
    }
    current_attempt = text_string(&a.story);
    alarm(SECONDS_FOR_A_RUN);
    Arena mark = temp_mark(cx);
    bool ran = ctx_guard(cx, run_attempt, &a);
    if (cx->error.code != E_INTERNAL) error_clear(&cx->error);
    if (ran && !joins_an_empty_part(&a)) shape_rule_is_sound(cx, random, &(Run){&a.node, a.in, a.out});
    temp_release(cx, mark);
    for (int i = 0; i < n->out_count; i++) tensor_release(&a.out[i]);
    EACH(block, a.blocks) free(*block);
    return ok(cx) || error_prefix(&cx->error, "%s", current_attempt);
}
