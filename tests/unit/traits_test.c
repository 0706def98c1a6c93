#include <ctype.h>
#include <stdio.h>

#include "core/formats/formats.h"
#include "core/ops/op.h"
#include "tests/unit/unit.h"

static const Node *first_node(int opset, const char *text) {
    Model *model = model_parse_at_opset(cx, str_of(text), opset);
    ASSERT_OK(model);
    return model->graph->first;
}

START_TEST(each_entry_has_the_opcode_of_its_name) {
    int count;
    const OpDef *const *ops = op_list(&count);
    ck_assert_int_gt(count, 0);
    for (int i = 0; i < count; i++) {
        ck_assert_str_eq(opcode_name(ops[i]->opcode), ops[i]->name);
        ck_assert_str_eq(opcode_domain(ops[i]->opcode), ops[i]->domain ? ops[i]->domain : "");
    }
    ck_assert_int_eq(opcode_named(MICROSOFT, "QLinearAdd"), MS_QLinearAdd);
    ck_assert_int_ne(opcode_named(MICROSOFT, "Gelu"), ONNX_Gelu);
    ck_assert_int_eq(opcode_named("", "Rleu"), NO_OPCODE);
}

START_TEST(a_node_is_an_operator_only_in_an_opset_that_has_it) {
    const char *text = "g (float[2] x) => (float[2] y) { y = Mish(x) }";
    ck_assert(node_is(first_node(18, text), ONNX_Mish));
    ck_assert(NODE_IS_ANY(first_node(18, text), ONNX_Relu, ONNX_Mish));
    ck_assert(!node_is(first_node(17, text), ONNX_Mish));
}

/* Inference runs a mover on the places of its data, so it must know every other operand. */
START_TEST(traits_agree_with_the_schemas) {
    int count;
    const OpDef *const *ops = op_list(&count);
    for (int i = 0; i < count; i++) {
        const OpDef *op = ops[i];
        ck_assert_msg(!(op->traits & TRAIT_CONTRACTS) || op->flops, "%s counts no operations", op->name);
        ck_assert_msg(!(op->traits & TRAIT_INFINITE_AT_POLE) || op->jumps.poles, "%s has no pole", op->name);
        ck_assert_msg(!(op->traits & TRAIT_MOVES_ALONG_AXES) || op->traits & TRAIT_MOVES, "%s moves", op->name);
        ck_assert_msg(!(op->flags & OP_VIEW) || op->traits & TRAIT_MOVES, "%s is a view", op->name);
        for (const Operand *operand = op_operands(op); operand->name && op->traits & TRAIT_MOVES; operand++)
            ck_assert_msg((operand->role == OPERAND_DATA) == !operand->types, "%s of %s", operand->name, op->name);
    }
}

START_TEST(a_scatter_that_reduces_does_more_than_move) {
    static const char text[] = "g (float[2] x, int64[1,1] i, float[1] u) => (float[2] y) { y = ScatterND%s(x, i, u) }";
    ck_assert(node_only_moves(first_node(18, format(cx, text, ""))));
    ck_assert(!node_only_moves(first_node(18, format(cx, text, "<reduction=\"add\">"))));
}

START_TEST(roles_go_by_the_inputs_of_the_opset) {
    const Node *gather = first_node(18, "g (float[2] x, int64 i) => (float y) { y = Gather(x, i) }");
    ck_assert(input_role(gather, 0) == OPERAND_DATA && input_role(gather, 1) == OPERAND_INDEX);
    const Node *resize = first_node(10, "g (float[2] x, float[1] s) => (float[n] y) { y = Resize(x, s) }");
    ck_assert(input_role(resize, 1) == OPERAND_SIZE && input_role(resize, 2) == OPERAND_DATA);
}

/* The operators in the first column of the table of composites. */
static Names documented_composites(void) {
    FILE *manual = fopen("docs/targets.md", "r");
    ck_assert(manual);
    char line[1024];
    while (fgets(line, sizeof line, manual) && !starts_with(line, "| composite |")) continue;
    Names names = {0};
    while (fgets(line, sizeof line, manual) && *line == '|') {
        line[1 + strcspn(line + 1, "|")] = 0;
        for (char *rest, *word = strtok_r(line, "|,; `.()", &rest); word; word = strtok_r(NULL, "|,; `.()", &rest))
            if (isupper(*word)) PUSH(cx, names, format(cx, "%s", word));
    }
    fclose(manual);
    return names;
}

START_TEST(the_manual_lists_the_composites) {
    Names documented = documented_composites(), marked = {0};
    int count;
    const OpDef *const *ops = op_list(&count);
    for (int i = 0; i < count; i++)
        if (ops[i]->traits & TRAIT_COMPOSITE) PUSH(cx, marked, ops[i]->name);
    EACH(name, marked) ck_assert_msg(names_have(documented, *name), "docs/targets.md lacks %s", *name);
    EACH(name, documented) ck_assert_msg(names_have(marked, *name), "%s is no composite", *name);
}

SUITE(traits, the_manual_lists_the_composites, each_entry_has_the_opcode_of_its_name,
      a_node_is_an_operator_only_in_an_opset_that_has_it, traits_agree_with_the_schemas,
      a_scatter_that_reduces_does_more_than_move, roles_go_by_the_inputs_of_the_opset)
