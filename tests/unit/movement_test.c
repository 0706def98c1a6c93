#include "core/base/random.h"
#include "core/infer/infer.h"
#include "core/ops/op.h"
#include "core/ops/strided.h"
#include "tests/unit/unit.h"

static void shuffle(Random *random, int64_t items[], int count) {
    for (int i = 0; i < count; i++) {
        int64_t other = random_below(random, i + 1);
        items[i] = items[other];
        items[other] = i;
    }
}

START_TEST(a_blocked_transposition_is_a_plain_one) {
    static const DType kinds[] = {DT_UINT8, DT_INT16, DT_INT32, DT_INT64};
    static const int64_t sizes[] = {1, 2, 3, 4, 7, 33, 70};
    Random random = {1};
    for (int trial = 0; trial < 200; trial++) {
        int rank = 1 + trial % 3;
        int64_t dims[3], moved[3], perm[3] = {0}, strides[MAX_RANK];
        for (int axis = 0; axis < rank; axis++) dims[axis] = sizes[random_below(&random, COUNT_OF(sizes))];
        shuffle(&random, perm, rank);
        for (int axis = 0; axis < rank; axis++) moved[axis] = dims[perm[axis]];
        Tensor from, to;
        ASSERT_OK(tensor_alloc(cx, &from, kinds[trial % 4], (Ints){dims, rank}) &&
                  tensor_alloc(cx, &to, from.dtype, (Ints){moved, rank}));
        for (size_t i = 0; i < tensor_bytes(&from); i++) ((uint8_t *)from.data)[i] = (uint8_t)random_bits(&random);
        tensor_copy_transposed(&to, &from, (Ints){perm, rank});
        tensor_strides(&from, strides);
        for (int64_t i = 0, count = tensor_count(&to); i < count; i++) {
            int64_t place = 0, rest = i;
            for (int axis = rank - 1; axis >= 0; rest /= moved[axis--])
                place += rest % moved[axis] * strides[perm[axis]];
            if (tensor_int(&to, i) != tensor_int(&from, place)) ck_abort_msg("trial %d differs", trial);
        }
        tensor_release(&from);
        tensor_release(&to);
    }
}
END_TEST

static int64_t awkward_number(Random *random) {
    static const int64_t far[] = {INT64_MIN, INT64_MIN + 1, INT64_C(1) << 40, INT64_MAX - 1, INT64_MAX};
    return random_below(random, 10) ? random_below(random, 6) - 2 : far[random_below(random, COUNT_OF(far))];
}

static const Tensor *awkward_tensor(Random *random, DType dtype, bool is_list) {
    int64_t dims[4], elements[81];
    int rank = (int)(is_list ? random_below(random, 4) > 0 : random_below(random, 5));
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = random_below(random, 8) ? 1 + random_below(random, 2) : random_below(random, 2) * 3;
    for (int i = 0; i < ints_product((Ints){dims, rank}); i++) elements[i] = awkward_number(random);
    return tensor_small(cx, dtype, (Ints){dims, rank}, elements, DT_INT64);
}

static Node *awkward_node(Random *random, Model *model, const char *op_type) {
    static const char *const words[] = {"constant", "reflect", "edge", "wrap", "circular", "CRD", "add", "max"};
    Node *n = graph_add_node(cx, model->graph, NULL, "", op_type, 0, same(op_type, "Split") ? 2 : 1);
    Values inputs = {0};
    for (const Operand *operand = op_operands(n->op); operand->name; operand++) {
        DType dtype = operand->types == ONLY(BOOL) ? DT_BOOL : DT_INT64;
        for (int copies = 1 + (operand->arity == VARIADIC); copies; copies--) {
            const Tensor *t =
                awkward_tensor(random, dtype, (operand->types || same(op_type, "Range")) && random_below(random, 4));
            PUSH(cx, inputs, operand->arity == OPTIONAL && random_below(random, 2) ? NULL : constant_new(cx, model, t));
        }
    }
    node_set_inputs(cx, n, inputs);
    for (const AttrDef *def = n->op->attrs; def && def->attr.name; def++) {
        const char *name = def->attr.name;
        if (!op_attr(n->op, name, n->opset) || (def->presence != MUST_BE_GIVEN && random_below(random, 2))) continue;
        if (def->attr.kind == ATTR_INT) node_set_attr(cx, n, int_attr(name, awkward_number(random)));
        if (def->attr.kind == ATTR_INTS)
            node_set_attr(cx, n, ints_attr(name, INTS(awkward_number(random), awkward_number(random))));
        if (def->attr.kind == ATTR_STRING)
            node_set_attr(cx, n, string_attr(name, words[random_below(random, COUNT_OF(words))]));
    }
    return n;
}

/* Under the sanitizers this shows that no operand takes a kernel outside its tensors. */
START_TEST(a_kernel_refuses_its_operands_or_gives_the_inferred_shape) {
    static const char *const operators[] = {
        "Reshape", "Flatten",        "Squeeze",      "Unsqueeze",       "Shape",     "Transpose",     "Expand",
        "Tile",    "DepthToSpace",   "SpaceToDepth", "ReverseSequence", "Slice",     "Split",         "Concat",
        "Gather",  "GatherElements", "GatherND",     "ScatterElements", "ScatterND", "TensorScatter", "Compress",
        "Pad",     "CenterCropPad",  "Trilu",        "ConstantOfShape", "Range",     "EyeLike",       "OneHot",
        "NonZero"};
    Random random = {2};
    Model *model = model_new(cx, op_find);
    opset_set(cx, &model->opsets, "", 24);
    int ran = 0;
    for (int trial = 0; trial < 15000; trial++) {
        Node *n = awkward_node(&random, model, operators[trial % COUNT_OF(operators)]);
        Tensor in[5] = {0}, out[2];
        for (int i = 0; i < n->in_count; i++)
            if (n->in[i]) in[i] = *n->in[i]->weight;
        if (node_fits_schema(cx, n) && infer_node(cx, n) && op_run(cx, n, in, out)) {
            Type found = type_of_tensor(out);
            if (type_is_static(&n->out[0]->type) && !type_same_shape(&found, &n->out[0]->type))
                ck_abort_msg("%s gave %s", n->op_type, type_text(cx, &found));
            for (int i = 0; i < n->out_count; i++) tensor_release(&out[i]);
            ran++;
        }
        if (!forgive(cx)) ck_abort_msg("%s", cx->error.message);
    }
    ck_assert_int_gt(ran, 1500);
}
END_TEST

SUITE(movement, a_blocked_transposition_is_a_plain_one, a_kernel_refuses_its_operands_or_gives_the_inferred_shape)
