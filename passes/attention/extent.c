#include "passes/attention/extent.h"

#include <math.h>

#include "core/types/convert.h"

enum { DEEPEST = 40, LONGEST_SCAN = 1 << 12 };

/* No element of a row is further from 0 than the root of its length times the root of its mean square. */
static const double NORMALISED_PEAK = 0x1p20;
static const Extent ANYTHING = {-INFINITY, INFINITY, true};

typedef struct {
    Extents *extents;
    int depth;
    bool ignores_nan;
} Walk;

static Extent walk_to(Walk walk, const Value *v);

double extent_peak(Extent e) { return e.may_be_nan ? INFINITY : fmax(fabs(e.low), fabs(e.high)); }

static Extent exactly(double number) { return isnan(number) ? ANYTHING : (Extent){number, number, false, true}; }
static Extent within(double peak) { return isfinite(peak) ? (Extent){-peak, peak} : ANYTHING; }
static Extent negated(Extent a) { return (Extent){-a.high, -a.low, a.may_be_nan, a.has_two_values}; }
static bool is_one_number(Extent a) { return a.low == a.high; }
static bool is_at_ends(Extent part, Extent all) {
    return part.has_two_values && (part.low == all.low || part.low == all.high) &&
           (part.high == all.low || part.high == all.high);
}

static Extent either(Extent a, Extent b) {
    Extent all = {fmin(a.low, b.low), fmax(a.high, b.high), a.may_be_nan || b.may_be_nan};
    all.has_two_values = is_at_ends(a, all) && is_at_ends(b, all);
    return all;
}

static Extent of_constant(const Tensor *t) {
    int64_t count = tensor_count(t);
    if (count > LONGEST_SCAN && tensor_is_finite(t) && t->rank == 2) return within(tensor_peak(t));
    Extent all = exactly(count ? tensor_real(t, 0) : 0);
    for (int64_t i = 1; i < count; i++) all = either(all, exactly(tensor_real(t, i)));
    return all;
}

static double sum(double a, double b) { return a + b; }
static double product(double a, double b) { return a * b; }
static double quotient(double a, double b) { return a / b; }

/* For an operation that has its extremes at the corners. */
static Extent combined(Extent a, Extent b, double (*operation)(double, double)) {
    Extent all = exactly(operation(a.low, b.low));
    all = either(all, exactly(operation(a.low, b.high)));
    all = either(all, exactly(operation(a.high, b.low)));
    all = either(all, exactly(operation(a.high, b.high)));
    all.has_two_values &= a.has_two_values && b.has_two_values;
    all.may_be_nan |= a.may_be_nan || b.may_be_nan;
    return all;
}

static Extent multiplied(Extent a, Extent b) {
    bool a_is_infinite = isinf(a.low) || isinf(a.high), b_is_infinite = isinf(b.low) || isinf(b.high);
    bool meets_zero = (a_is_infinite && b.low <= 0 && b.high >= 0) || (b_is_infinite && a.low <= 0 && a.high >= 0);
    return meets_zero ? ANYTHING : combined(a, b, product);
}

/* Sqrt(ReduceMean(x * x) + epsilon) */
static bool is_root_mean_square(const Value *v, const Value *x) {
    const Node *root = made_by(v, ONNX_Sqrt), *steadied = root ? made_by(root->in[0], ONNX_Add) : NULL;
    const Tensor *epsilon = steadied ? steadied->in[1]->type.data : NULL;
    const Node *mean = epsilon && of_constant(epsilon).low > 0 ? made_by(steadied->in[0], ONNX_ReduceMean) : NULL;
    const Node *square = mean && attr_int(mean, "keepdims") ? mean->in[0]->producer : NULL;
    if (!square || !NODE_IS_ANY(square, ONNX_Mul, ONNX_Pow) || square->in[0] != x) return false;
    const Tensor *exponent = node_is(square, ONNX_Pow) ? square->in[1]->type.data : NULL;
    return exponent ? is_one_number(of_constant(exponent)) && of_constant(exponent).low == 2
                    : node_is(square, ONNX_Mul) && square->in[1] == x;
}

static Extent normalised(Walk walk, const Value *x) {
    Extent result = within(NORMALISED_PEAK);
    result.may_be_nan = !walk.ignores_nan && !(extent_peak(walk_to(walk, x)) < 0x1p50);
    return result;
}

static Extent of_norm(Walk walk, const Node *n) {
    if (!(attr_float(n, "epsilon") > 0)) return ANYTHING;
    Extent scaled = multiplied(normalised(walk, n->in[0]), walk_to(walk, n->in[1]));
    return node_input(n, 2) ? combined(scaled, walk_to(walk, n->in[2]), sum) : scaled;
}

static Extent of_cast(Walk walk, const Value *x) {
    if (x->type.dtype == DT_BOOL) return (Extent){0, 1, false, true};
    return dtype_is_integer(x->type.dtype) ? within(0x1p64) : walk_to(walk, x);
}

static Extent of_product(Walk walk, const Node *n) {
    const Type *rows = &n->in[0]->type;
    Dim depth = rows->rank > 0 ? rows->dims[rows->rank - 1] : dim_unknown();
    if (!dim_is_number(depth)) return ANYTHING;
    return within((double)depth.number * extent_peak(walk_to(walk, n->in[0])) * extent_peak(walk_to(walk, n->in[1])));
}

static Extent of_rotation(Walk walk, const Node *n) {
    int cos = node_is(n, ONNX_RotaryEmbedding) ? 1 : 2;
    double tables = extent_peak(walk_to(walk, n->in[cos])) + extent_peak(walk_to(walk, n->in[cos + 1]));
    return within(extent_peak(walk_to(walk, n->in[0])) * fmax(tables, 1));
}

static Extent of_inputs(Walk walk, const Node *n, int first) {
    Extent all = walk_to(walk, n->in[first]);
    for (int i = first + 1; i < n->in_count; i++) all = either(all, walk_to(walk, n->in[i]));
    return all;
}

/* Where(Cast(z), low, z) keeps only the zeros of z, whatever else it holds. */
static Extent of_choice(Walk walk, const Node *n) {
    const Node *test = made_by(n->in[0], ONNX_Cast);
    return test && test->in[0] == n->in[2] ? either(walk_to(walk, n->in[1]), exactly(0)) : of_inputs(walk, n, 1);
}

static Extent of_result(Walk walk, const Node *n) {
    const Value *first = node_input(n, 0), *second = node_input(n, 1);
    switch (node_opcode(n)) {
    case ONNX_Add: return combined(walk_to(walk, first), walk_to(walk, second), sum);
    case ONNX_Sub: return combined(walk_to(walk, first), negated(walk_to(walk, second)), sum);
    case ONNX_Mul: return multiplied(walk_to(walk, first), walk_to(walk, second));
    case ONNX_Div: {
        if (is_root_mean_square(second, first)) return normalised(walk, first);
        Extent divisor = walk_to(walk, second);
        return divisor.low > 0 ? combined(walk_to(walk, first), divisor, quotient) : ANYTHING;
    }
    case ONNX_Neg: return negated(walk_to(walk, first));
    case ONNX_Cos:
    case ONNX_Sin: return (Extent){-1, 1, !isfinite(extent_peak(walk_to(walk, first)))};
    case ONNX_Cast: return of_cast(walk, first);
    case ONNX_Where: return of_choice(walk, n);
    case ONNX_Concat:
    case ONNX_Max:
    case ONNX_Min: return of_inputs(walk, n, 0);
    case ONNX_Trilu: return either(walk_to(walk, first), exactly(0));
    case ONNX_ConstantOfShape: return attr_tensor(n, "value") ? of_constant(attr_tensor(n, "value")) : exactly(0);
    case ONNX_MatMul: return of_product(walk, n);
    case ONNX_LayerNormalization:
    case ONNX_RMSNormalization: return of_norm(walk, n);
    case ONNX_RotaryEmbedding:
    case MS_RotaryEmbedding: return of_rotation(walk, n);
    case ONNX_Expand:
    case ONNX_Gather:
    case ONNX_GatherElements:
    case ONNX_GatherND:
    case ONNX_Slice:
    case ONNX_Split:
    case ONNX_Tile:
    case ONNX_Transpose: return walk_to(walk, first);
    default: return node_has_flag(n, OP_VIEW) ? walk_to(walk, first) : ANYTHING;
    }
}

static double rounded(DType dtype, double bound, bool may_overflow) {
    double stored = round_to(dtype, bound);
    return isinf(stored) && !isinf(bound) && !may_overflow ? copysign(dtypes[dtype].highest, bound) : stored;
}

static Extent of_value(Walk walk, const Value *v) {
    if (v->type.data) return of_constant(v->type.data);
    const Model *model = v->graph->model;
    if (!v->producer)
        return model->assumes.finite && v->graph == model->graph && !v->weight ? within(dtypes[v->type.dtype].highest)
                                                                               : ANYTHING;
    Extent e = v->index == 0 || node_is(v->producer, ONNX_Split) ? of_result(walk, v->producer) : ANYTHING;
    /* `assume=finite` does not speak of masks, and two of the lowest number add up to minus infinity. */
    bool may_overflow = !model->assumes.finite || e.high <= 0;
    e.low = rounded(v->type.dtype, e.low, may_overflow);
    e.high = rounded(v->type.dtype, e.high, may_overflow);
    return e;
}

static Extent walk_to(Walk walk, const Value *v) {
    Extents *extents = walk.extents;
    if (!v || !dtype_is_float(v->type.dtype) || walk.depth++ == DEEPEST) return ANYTHING;
    Map *known_extents = &extents->by_value[walk.ignores_nan];
    const Extent *known = map_get_by_address(known_extents, v);
    if (known) return *known;
    walk.ignores_nan |= v == extents->given;
    Extent e = of_value(walk, v);
    if (v == extents->given) e.may_be_nan = false;
    *map_slot_by_address(extents->cx, known_extents, v) = COPY(extents->cx, &e, 1);
    return e;
}

Extent extent_of(Extents *extents, const Value *v) { return walk_to((Walk){extents}, v); }
