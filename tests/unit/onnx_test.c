#include "core/base/file.h"
#include "core/base/random.h"
#include "core/formats/formats.h"
#include "core/formats/output.h"
#include "core/infer/build.h"
#include "core/infer/infer.h"
#include "tests/unit/unit.h"

static const char *const VARIED =
    "<ir_version: 10, opset_import: [\"\" : 21, \"my.own\" : 1], metadata_props: [\"k\" : \"v\"]>\n"
    "g (float[n,2] x, bool c) => (float[n,2] y) <\n"
    "  float[2] \"w/0\" = {0.1, -inf},\n"
    "  int4[3] nibbles = {248, 7},\n"
    "  string[1] words = {\"a \\\"b\\\"\"}\n"
    "> {\n"
    "  [first] a = my.own.Scale:fast<by = 2.0, none: ints = [], t = float16[1] {15360}>(x, \"\", \"w/0\")\n"
    "  y = If(c) <then_branch = t () => (float[n,2] p) {\n"
    "    p = Relu(a)\n"
    "  }, else_branch = e () => (float[n,2] q) {\n"
    "    q = Neg(a)\n"
    "  }>\n"
    "}\n\n"
    "<opset_import: [\"\" : 21], domain: \"my.own\", overload: \"fast\">\n"
    "Scale <none, t, by = 1.0> (v, unused, w) => (r) {\n"
    "  r = LeakyRelu<alpha: float = @by>(v)\n"
    "}\n";

static Model *parsed(const char *text) {
    Model *model = model_parse(cx, str_of(text));
    ASSERT_OK(model);
    return model;
}

static const char *printed(Model *model) {
    ASSERT_OK(model);
    const char *text = model_print(cx, model, (PrintOptions){0});
    ASSERT_OK(text);
    return text;
}

static const char *scratch_file(void) { return format(cx, "%s/model.onnx", folder_make_temporary(cx, NULL)); }

static Model *written_and_read(Model *model) {
    const char *path = scratch_file();
    ASSERT_OK(model_write(cx, model, path, (WriteOptions){0}, NULL));
    return model_read(cx, path, (ReadOptions){0}, NULL);
}

START_TEST(text_and_bytes_both_come_back) {
    ck_assert_str_eq(printed(parsed(VARIED)), VARIED);
    ck_assert_str_eq(printed(written_and_read(parsed(VARIED))), VARIED);
}

START_TEST(packed_and_narrow_elements_have_their_values) {
    Values weights =
        parsed("g () => (a) <int4[3] a = {248, 7}, float16[2] b = {1, 0.5}, float16 c = {15360}> {}")->graph->weights;
    ck_assert(ints_equal(tensor_ints(cx, weights.at[0]->weight), INTS(-8, -1, 7)));
    ck_assert(tensor_real(weights.at[1]->weight, 0) == 1 && tensor_real(weights.at[1]->weight, 1) == 0.5);
    ck_assert(tensor_real(weights.at[2]->weight, 0) == 1);
}

START_TEST(nodes_are_sorted_and_faults_are_named) {
    ck_assert_str_eq(parsed("g (float x) => (y) { y = Neg(a) a = Relu(x) }")->graph->first->op_type, "Relu");
    static const char *const faults[][2] = {
        {"g (float x) => (y) { y = Relu(ghost) }", "'ghost'"},
        {"g (float x) => (y) { z = Relu(x) }", "'y', an output"},
        {"g (float x) => (y) { y = Relu(x) y = Neg(x) }", "'y' is defined twice"},
        {"g (float x) => (y) { a = Relu(y) y = Neg(a) }", "cycle"},
        {"g (float x) => (y) <float[3] y = {1, 2}> {}", "'y': float[3] needs 12 bytes"},
        {"g (float x) => (y) { y = Elu<alpha = @a>(x) }", "outside a function"},
        {"g (float x) => (y) {\r\n  y = Relu(x\r\n}", "line 3, column 1: expected"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++)
        ASSERT_FAILS(model_parse(cx, str_of(faults[i][0])), E_BAD_MODEL, faults[i][1]);
}

START_TEST(types_are_written_as_inferred) {
    Model *model = parsed("g (float[n,3] x) => (float[a,b] y) <float[1,3] stale, int64[7] opaque> {"
                          "stale = Relu(x) opaque = my.Own(x) twice = Concat<axis = 0>(x, x) y = Neg(stale) }");
    ASSERT_OK(model_validate(cx, model) && infer_model(cx, model));
    const char *text = printed(model);
    static const char *const wanted[] = {"float[n,3] stale", "int64[7] opaque", "float[size_1,3] twice",
                                         "float[a,3] y"};
    for (int i = 0; i < COUNT_OF(wanted); i++) ck_assert_msg(strstr(text, wanted[i]), "no %s in %s", wanted[i], text);
}

START_TEST(an_inner_name_never_hides_a_value_that_is_read) {
    Model *model = parsed("g (float x, bool c) => (y) <float w = {1}> { y = If(c) <"
                          "then_branch = t () => (p) <float w = {2}> { p = Add(x, w) },"
                          "else_branch = e () => (q) <float w = {3}> { q = Add(x, w) }> }");
    node_set_input(cx, attr_graph(model->graph->first, "then_branch")->first, 0, model->graph->weights.at[0]);
    const Node *choice = written_and_read(model)->graph->first, *sum = attr_graph(choice, "then_branch")->first;
    ck_assert(tensor_real(sum->in[0]->weight, 0) == 1 && tensor_real(sum->in[1]->weight, 0) == 2);
    ck_assert_str_eq(attr_graph(choice, "else_branch")->first->in[1]->name, "w");
}

START_TEST(a_function_holds_its_weights_as_constants) {
    Model *model = parsed("g (float x) => (y) { y = my.F(x) } <domain: \"my\"> F (v) => (r) { r = Add(v, v) }");
    node_set_input(cx, model->functions.at[0]->body->first, 1,
                   constant_new(cx, model, tensor_of_scalar(cx, DT_FLOAT, 4)));
    const Node *first = written_and_read(model)->functions.at[0]->body->first;
    ck_assert(node_is(first, ONNX_Constant) && tensor_real(attr_tensor(first, "value"), 0) == 4);
}

START_TEST(the_ir_version_follows_the_features) {
    Model *model = parsed("<ir_version: 3> g (float x, float w = {1}) => (y) { y = Add(x, w) }");
    ck_assert_int_eq(written_and_read(model)->ir_version, 3);
    graph_remove_input(model->graph, model->graph->inputs.at[1]);
    ck_assert_int_eq(written_and_read(model)->ir_version, 4);
    ck_assert(cx->notes.count == 1 && strstr(cx->notes.at[0], "not listed as an input"));
    ASSERT_FAILS(model_write(cx, parsed(VARIED), scratch_file(), (WriteOptions){.ir_version = 9}, NULL), E_USAGE,
                 "10 or later");
}

START_TEST(a_changed_weight_is_written_anew) {
    Model *model = parsed("g () => (w) <float[2] w = {1, 2}> {}");
    model->graph->weights.at[0]->weight = tensor_small(cx, DT_FLOAT, INTS(2), (float[]){3, 4}, DT_FLOAT);
    ck_assert(tensor_real(written_and_read(model)->graph->weights.at[0]->weight, 1) == 4);
}

/* Whatever is accepted must also be written. The sanitizers do the rest. */
START_TEST(damaged_files_are_refused_or_survive) {
    const char *path = scratch_file();
    Str originals[2] = {str_of(VARIED)};
    ASSERT_OK(model_write(cx, parsed(VARIED), path, (WriteOptions){0}, NULL) && file_map(cx, path, &originals[1]));
    Random random = {7};
    int refused = 0, trials = 600;
    for (int trial = 0; trial < trials; trial++) {
        Str original = originals[trial % 2];
        char *bytes = str_copy(cx, original);
        bytes[random_below(&random, (int64_t)original.size)] = (char)random_below(&random, 128);
        Output *output = output_open(cx, format(cx, "%s.%d", path, trial));
        output_write(output, bytes, original.size);
        ASSERT_OK(output_close(output));
        Model *model = model_read(cx, format(cx, "%s.%d", path, trial), (ReadOptions){0}, NULL);
        if (model) ASSERT_OK(model_write(cx, model, format(cx, "%s.out", path), (WriteOptions){0}, NULL));
        refused += !model;
        ck_assert(model || (!ok(cx) && forgive(cx)));
    }
    ck_assert(refused > 0 && refused < trials);
}

SUITE(onnx, text_and_bytes_both_come_back, packed_and_narrow_elements_have_their_values,
      nodes_are_sorted_and_faults_are_named, types_are_written_as_inferred,
      an_inner_name_never_hides_a_value_that_is_read, a_function_holds_its_weights_as_constants,
      the_ir_version_follows_the_features, a_changed_weight_is_written_anew, damaged_files_are_refused_or_survive)
