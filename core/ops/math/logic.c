/* Comparisons, logic, operators on bits, and Where. */
#include "core/ops/broadcast.h"
#include "core/ops/math/pairwise.h"

#define COMPARISON(name, expression, ...)                         \
    VECTOR_PAIR_LOOP(name##_floats, float, uint8_t, expression)   \
    PAIR_LOOP(name##_doubles, double, uint8_t, expression)        \
    VECTOR_PAIR_LOOP(name##_signed, int64_t, uint8_t, expression) \
    PAIR_LOOP(name##_unsigned, uint64_t, uint8_t, expression)     \
    static const PairLoops name = {name##_floats, name##_doubles, name##_signed, name##_unsigned, __VA_ARGS__}
#define CONNECTIVE(name, expression)                             \
    VECTOR_PAIR_LOOP(name##_bools, uint8_t, uint8_t, expression) \
    static const PairLoops name = {.bools = name##_bools}
#define ON_BITS(name, expression)                              \
    PAIR_LOOP(name##_integers, uint64_t, uint64_t, expression) \
    static const PairLoops name = {.signed_integers = name##_integers, .unsigned_integers = name##_integers}

PAIR_LOOP(equal_bools, uint8_t, uint8_t, !a == !b)
PAIR_LOOP(equal_strings, Str, uint8_t, str_equal(a, b))
COMPARISON(equal, a == b, equal_bools, equal_strings);
COMPARISON(less, a < b);
COMPARISON(greater, a > b);
COMPARISON(at_most, a <= b);
COMPARISON(at_least, a >= b);

CONNECTIVE(both, (a != 0) & (b != 0));
CONNECTIVE(either, (a | b) != 0);
CONNECTIVE(one_only, !a != !b);

ON_BITS(bits_of_both, (a) & (b));
ON_BITS(bits_of_either, a | b);
ON_BITS(bits_of_one_only, a ^ b);
ON_BITS(shifted_left, b < 64 ? a << b : 0);
/* A negative distance counts as a large one, and shifts every bit out. */
PAIR_LOOP(shifted_right_signed, int64_t, int64_t, a >> (b >= 0 && b < 64 ? b : 63))
PAIR_LOOP(shifted_right_unsigned, uint64_t, uint64_t, b < 64 ? a >> b : 0)
static const PairLoops shifted_right = {.signed_integers = shifted_right_signed,
                                        .unsigned_integers = shifted_right_unsigned};

static bool truth_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    bool fits = aligned_shape(cx, n, in, out) && (type_has_rank(&in[1]) || set_rank(cx, &out[0], RANK_UNKNOWN));
    out[0].dtype = DT_BOOL;
    return fits;
}

static bool shift_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const char *way = attr_string(n, "direction");
    if (!same(way, "LEFT") && !same(way, "RIGHT")) return fail(cx, E_BAD_MODEL, "'direction' must be LEFT or RIGHT");
    pairwise_apply(same(way, "LEFT") ? &shifted_left : &shifted_right, &in[0], &in[1], &out[0]);
    return true;
}

static bool where_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    bool fits = shape_of_broadcast(cx, n, in, out);
    out[0].dtype = in[1].dtype ? in[1].dtype : in[2].dtype;
    return fits;
}

ALWAYS_INLINE void choose(const BroadcastRun *run, const Tensor in[], Tensor *out, size_t size) {
    const uint8_t *condition = tensor_at(&in[0], run->offset[0]);
    const char *yes = tensor_at(&in[1], run->offset[1]), *no = tensor_at(&in[2], run->offset[2]);
    size_t condition_step = run->step[0], yes_step = run->step[1] * size, no_step = run->step[2] * size;
    for (char *to = tensor_at(out, run->at), *end = to + run->count * size; to < end; to += size) {
        memcpy(to, *condition ? yes : no, size);
        condition += condition_step;
        yes += yes_step;
        no += no_step;
    }
}

static bool where_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Ints shapes[] = {tensor_dims(&in[0]), tensor_dims(&in[1]), tensor_dims(&in[2])};
    Broadcast plan = broadcast_plan(tensor_dims(&out[0]), COUNT_OF(shapes), shapes);
    size_t size = dtype_size(out[0].dtype);
    for (BroadcastRun run = broadcast_runs(&plan, 0, plan.count); broadcast_next(&run);) {
        switch (size) { /* with a constant size, the copy is one move */
        case 1: choose(&run, in, out, 1); break;
        case 2: choose(&run, in, out, 2); break;
        case 4: choose(&run, in, out, 4); break;
        case 8: choose(&run, in, out, 8); break;
        default: choose(&run, in, out, size);
        }
    }
    return true;
}

enum { EXACT = OP_ELEMENTWISE | OP_EXACT | WIDENED };

#define TESTS(loops) .shape = truth_shape, .eval = pairwise_eval, .detail = &loops
#define ORDERS(loops) TWO_OPERANDS, .flags = EXACT, TESTS(loops), .jumps = {.ties = EVERY_OPERAND}
#define CONNECTS(loops) .since = 7, .types = ONLY(BOOL), TWO_OPERANDS, .flags = EXACT | OP_COMMUTES, TESTS(loops)
#define MIXES_BITS(loops)                                                                                    \
    .since = 18, .types = INTEGERS, TWO_OPERANDS, .flags = EXACT | OP_COMMUTES, .shape = shape_of_broadcast, \
    .eval = pairwise_eval, .detail = &loops
#define ORDERED_TYPES .types = IEEE_FLOATS, .more_types = {{9, INTEGERS}, {13, ONLY(BFLOAT16)}}

const OpDef logic_ops[] = {
    {"Equal", BEFORE_BROADCASTING, .types = ONLY(BOOL) | INDICES, TESTS(equal), .traits = TRAIT_COMPARES},
    {"Less", BEFORE_BROADCASTING, .types = IEEE_FLOATS, TESTS(less), .jumps = {.ties = EVERY_OPERAND},
     .traits = TRAIT_COMPARES},
    {"Greater", BEFORE_BROADCASTING, .types = IEEE_FLOATS, TESTS(greater), .jumps = {.ties = EVERY_OPERAND},
     .traits = TRAIT_COMPARES},
    {"And", BEFORE_BROADCASTING, .types = ONLY(BOOL), TESTS(both)},
    {"Or", BEFORE_BROADCASTING, .types = ONLY(BOOL), TESTS(either)},
    {"Xor", BEFORE_BROADCASTING, .types = ONLY(BOOL), TESTS(one_only)},

    {"Equal", .since = 7, .types = ONLY(BOOL) | INDICES,
     .more_types = {{11, IEEE_FLOATS | INTEGERS}, {13, ONLY(BFLOAT16)}, {19, ONLY(STRING)}}, TWO_OPERANDS,
     .flags = EXACT | OP_COMMUTES, TESTS(equal), .jumps = {.steps = EVERY_OPERAND}, .traits = TRAIT_COMPARES},
    {"Less", .since = 7, ORDERED_TYPES, ORDERS(less), .traits = TRAIT_COMPARES},
    {"Greater", .since = 7, ORDERED_TYPES, ORDERS(greater), .traits = TRAIT_COMPARES},
    {"LessOrEqual", .since = 12, TYPES_THEN_BFLOAT16(IEEE_FLOATS | INTEGERS, 16), ORDERS(at_most),
     .traits = TRAIT_COMPARES},
    {"GreaterOrEqual", .since = 12, TYPES_THEN_BFLOAT16(IEEE_FLOATS | INTEGERS, 16), ORDERS(at_least),
     .traits = TRAIT_COMPARES},
    {"And", CONNECTS(both)},
    {"Or", CONNECTS(either)},
    {"Xor", CONNECTS(one_only)},
    {"BitwiseAnd", MIXES_BITS(bits_of_both)},
    {"BitwiseOr", MIXES_BITS(bits_of_either)},
    {"BitwiseXor", MIXES_BITS(bits_of_one_only)},
    {"BitShift", .since = 11, .types = UNSIGNED, .more_types = {{28, SIGNED}}, .operands = OPERANDS({"X"}, {"Y"}),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("direction", STRING)), .flags = EXACT, .shape = shape_of_broadcast,
     .eval = shift_eval},
    {"Where", .since = 9, TYPES_THEN_BFLOAT16(IEEE_FLOATS | INTEGERS | ONLY(BOOL) | ONLY(STRING) | COMPLEX, 16),
     .operands = OPERANDS({"condition", ONLY(BOOL), .role = OPERAND_SETTING}, {"X"}, {"Y"}),
     .flags = OP_ELEMENTWISE | OP_EXACT | OP_UNALIGNED, .shape = where_shape, .eval = where_eval},
    {0},
};
