/* Likely operands and attributes, by the names that the operator table gives them. */
#include "passes/engine/check/example.h"

enum { MOST_ELEMENTS = 1 << 16 };

typedef struct {
    int64_t at[2 * MAX_RANK];
    int count;
} Numbers;

static Datum listed(const Example *x, Numbers numbers) {
    return datum_of_ints(x->ev.cx, (Ints){numbers.at, numbers.count});
}

static Numbers random_numbers(Example *x, int count, int lowest, int highest) {
    Numbers numbers = {.count = count < 0 ? 0 : count > 2 * MAX_RANK ? 2 * MAX_RANK : count};
    for (int i = 0; i < numbers.count; i++) numbers.at[i] = lowest + pick(x, highest - lowest + 1);
    return numbers;
}

/* With 1 for a size that is open. */
static Numbers shape_at(const Example *x, const Site *site) {
    Numbers shape = {.count = site->like && type_has_rank(site->like) ? site->like->rank : x->rank};
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = !site->like || !type_has_rank(site->like) ? x->size
                         : dim_is_number(site->like->dims[axis])   ? site->like->dims[axis].number
                                                                   : 1;
    return shape;
}

static Datum new_input(Example *x, DType dtype, Ints dims) {
    Ctx *cx = x->ev.cx;
    Graph *g = x->ev.b->graph;
    Declared *declared = NEW(cx, Declared, 1);
    *declared = (Declared){KIND_TENSOR, .dtype = dtype, .rank = dims.count};
    Value *input = graph_add_input(cx, g, fresh_value_name(cx, g->model, "x"));
    input->declared = declared;
    input->type = type_tensor(dtype, dims.count);
    for (int axis = 0; axis < dims.count; axis++)
        input->type.dims[axis] = dim_of(declared->dims[axis].size = dims.at[axis]);
    if (x->has_open_batch && g->inputs.count == 1 && dims.count > 1) {
        declared->dims[0].size = -1;
        input->type.dims[0] = dim_named(cx, declared->dims[0].name = "n");
    }
    return datum_value(input);
}

Datum guess_tensor(Example *x, DType dtype, Ints dims, bool constant) {
    static const double notable[] = {0, 1, -1, 2, 0.5, 0.25};
    Tensor t;
    if (!tensor_describe(x->ev.cx, &t, dtype, dims) || tensor_count(&t) > MOST_ELEMENTS)
        return refuse(&x->ev, "an example may have %d elements", MOST_ELEMENTS);
    if (!constant) return new_input(x, dtype, dims);
    if (!tensor_alloc(x->ev.cx, &t, dtype, dims)) return datum_none();
    bool positive = one_in(x, 2) || dtype_in(dtype, UNSIGNED), uniform = one_in(x, 5);
    double only = notable[pick(x, COUNT_OF(notable))], spread = dtype_is_float(dtype) ? 1.5 : 5;
    for (int64_t i = 0; i < tensor_count(&t); i++) {
        double magnitude = dtype == DT_BOOL ? pick(x, 2) : 0.25 + random_uniform(&x->random) * spread;
        tensor_set_real(&t, i, uniform ? only : positive || one_in(x, 2) ? magnitude : -magnitude);
    }
    return constant_owning(&x->ev, t, dtype);
}

static bool convolves(const OpDef *op) {
    return op->opcode == ONNX_Conv || op->opcode == ONNX_ConvTranspose || op->opcode == ONNX_ConvInteger;
}

/* A shape that broadcasts against that of the other operands, or that a product or a convolution could read. */
static Numbers data_shape(Example *x, const Site *site, int index) {
    Numbers shape = shape_at(x, site);
    if (!site->like) {
        if (one_in(x, 4)) shape.at[pick(x, shape.count)] = 1;
        return shape;
    }
    if (site->op && convolves(site->op) && index == 1 && shape.count > 2) {
        Numbers weight = random_numbers(x, shape.count, 1, 1 + pick(x, 2));
        weight.at[0] = weight.at[1] = shape.at[1];
        if (one_in(x, 3)) weight.at[1] = 1;
        return weight;
    }
    int along = pick(x, shape.count);
    switch (pick(x, 7)) {
    case 0:
    case 1: return (Numbers){0};
    case 2: return (Numbers){{x->size}, 1};
    case 3: return (Numbers){{x->size, x->size}, 2};
    case 4:
        for (int axis = 0; axis < shape.count; axis++) shape.at[axis] = axis == along ? shape.at[axis] : 1;
        return shape;
    default: return shape;
    }
}

static Numbers shuffled_axes(Example *x, int rank) {
    Numbers axes = {.count = rank};
    for (int i = 0; i < rank; i++) {
        int other = pick(x, i + 1);
        axes.at[i] = axes.at[other];
        axes.at[other] = i;
    }
    return axes;
}

static Numbers some_axes(Example *x, int rank, int count) {
    Numbers axes = shuffled_axes(x, rank);
    bool last = one_in(x, 2);
    axes.count = count < rank ? count : rank;
    for (int i = 0; i < axes.count; i++)
        axes.at[i] = (last ? rank - axes.count + i : axes.at[i]) - (one_in(x, 2) ? rank : 0);
    return axes;
}

/* Another shape for the same elements: one axis more, of size 1, or two neighbours as one. */
static Numbers other_shape(Example *x, Numbers shape) {
    Numbers other = {0};
    int place = pick(x, shape.count + 1);
    bool joins = one_in(x, 2) && place > 0;
    for (int axis = 0; axis <= shape.count; axis++) {
        if (axis == place && !joins) other.at[other.count++] = 1;
        if (axis == shape.count) break;
        if (axis == place && joins)
            other.at[other.count - 1] *= shape.at[axis];
        else
            other.at[other.count++] = shape.at[axis];
    }
    if (x->has_open_batch) other.at[0] = -1;
    return other;
}

static Numbers pads_for(Example *x, int rank) {
    Numbers pads = random_numbers(x, 2 * rank, one_in(x, 6) ? -1 : 0, 1);
    for (int axis = 0; axis < 2 && rank > 2 && !one_in(x, 12); axis++) pads.at[axis] = pads.at[rank + axis] = 0;
    return pads;
}

static Datum guess_integers(Example *x, const Site *site, const char *name) {
    Numbers shape = shape_at(x, site);
    bool takes_shape = same(name, "shape"), repeats = same(name, "repeats");
    if (takes_shape && site->result_shape.kind == D_LIST) return site->result_shape;
    if (takes_shape)
        return listed(x, site->op->opcode == ONNX_Reshape ? other_shape(x, shape)
                                                          : random_numbers(x, shape.count, x->size, x->size));
    if (repeats) return listed(x, random_numbers(x, shape.count, 1, 2));
    if (same(name, "axes"))
        return listed(x, some_axes(x, shape.count + (site->op->opcode == ONNX_Unsqueeze), site->length));
    if (same(name, "pads")) return listed(x, pads_for(x, shape.count));
    if (same(name, "starts")) return listed(x, random_numbers(x, site->length, one_in(x, 4) ? -x->size : 0, 1));
    if (same(name, "ends")) return listed(x, random_numbers(x, site->length, one_in(x, 4) ? -1 : 2, x->size + 1));
    if (same(name, "steps")) return listed(x, random_numbers(x, site->length, 1, 1 + one_in(x, 3)));
    if (same(name, "split")) {
        int64_t whole = shape.count ? shape.at[pick(x, shape.count)] : 1, each = whole / site->outputs;
        Numbers sizes = random_numbers(x, site->outputs, (int)each, (int)each);
        sizes.at[0] += whole % site->outputs;
        return listed(x, sizes);
    }
    return one_in(x, 2) ? datum_int(pick(x, 3) - 1) : listed(x, random_numbers(x, site->length, 0, x->size - 1));
}

Datum guess_operand(Example *x, const Site *site, int index, bool constant) {
    const Operand *def = site->op ? operand_def(site->op, index) : &(Operand){""};
    if (!def->name) return datum_none();
    if (def->types && !(def->types & ~INTEGERS)) return guess_integers(x, site, def->name);
    Numbers shape = data_shape(x, site, index);
    if (same(def->name, "scales")) return listed(x, random_numbers(x, shape_at(x, site).count, 1, 1));
    if (same(def->name, "roi")) return datum_none();
    DTypeSet types = def->types ? def->types : site->op ? op_types(site->op, NEWEST_OPSET) : ANY_DTYPE;
    DType dtype = site->like && site->like->dtype && site->like->dtype != DT_BOOL ? site->like->dtype : x->dtype;
    if (!dtype_in(dtype, types)) dtype = (DType)__builtin_ctz(types);
    bool takes_vector =
        site->op && index > 0 && ((site->op->traits & TRAIT_NORMALISES) || (convolves(site->op) && index == 2));
    if (takes_vector) shape = (Numbers){{x->size}, 1};
    if (def->was || (site->op && site->op->opcode == ONNX_Range)) shape.count = 0;
    return guess_tensor(x, dtype, (Ints){shape.at, shape.count}, constant || def->was || (site->like && one_in(x, 3)));
}

Datum guess_attr(Example *x, const Site *site, const AttrDef *def) {
    static const DType casts[] = {DT_FLOAT, DT_DOUBLE, DT_FLOAT16, DT_INT32, DT_INT64, DT_UINT8, DT_BOOL};
    const char *name = def->attr.name;
    int rank = shape_at(x, site).count;
    if (same(name, "axis")) return datum_int(one_in(x, 3) ? -1 : pick(x, 2 * rank) - rank);
    if (same(name, "perm")) return listed(x, shuffled_axes(x, rank));
    if (same(name, "to")) return datum_int(casts[pick(x, COUNT_OF(casts))]);
    if (same(name, "group")) return datum_int(one_in(x, 3) ? x->size : 1);
    if (same(name, "pads")) return listed(x, random_numbers(x, 2 * (rank - 2), 0, pick(x, 2)));
    if (same(name, "strides") || same(name, "dilations") ||
        (same(name, "kernel_shape") && def->presence == MUST_BE_GIVEN))
        return listed(x, random_numbers(x, rank - 2, 1, 1 + pick(x, 2)));
    if (same(name, "hidden_size")) return datum_int(x->size);
    if (same(name, "num_outputs")) return datum_int(site->outputs);
    if (same(name, "epsilon")) return datum_real(0.001 + random_uniform(&x->random) / 8);
    if (def->attr.kind == ATTR_FLOAT && def->presence != NO_DEFAULT)
        return datum_real(0.25 + random_uniform(&x->random));
    if (def->attr.kind != ATTR_INT) return datum_none();
    if (def->presence == MUST_BE_GIVEN) return datum_int(x->size);
    bool is_switch =
        def->presence == HAS_DEFAULT && (def->attr.i == 0 || def->attr.i == 1) && !same(name, "training_mode");
    return is_switch && !same(name, "stash_type") ? datum_int(pick(x, 2)) : datum_none();
}
