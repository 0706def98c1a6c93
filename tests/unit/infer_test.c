#include "core/formats/formats.h"
#include "core/infer/infer.h"
#include "tests/unit/unit.h"

static Model *inferred(const char *text) {
    Model *model = model_parse_at_opset(cx, str_of(text), 18);
    return model && model_validate(cx, model) && infer_model(cx, model) ? model : NULL;
}

static const Type *output_type(const Model *model, int index) { return &model->graph->exit->in[index]->type; }

#define ASSERT_OUTPUT(model, index, text) ck_assert_str_eq(type_text(cx, output_type(model, index)), text)

START_TEST(shape_arithmetic_is_followed) {
    Model *model = inferred("g (float[b,s,8] x) => (float[] y) <int64[2] at = {1, 0}, int64[2] k = {2, 4}> {"
                            "  sizes = Shape(x)  picked = Gather(sizes, at)  target = Mul(picked, k)"
                            "  y = Reshape<allowzero=1>(x, target) }");
    ASSERT_OK(model);
    ASSERT_OUTPUT(model, 0, "float[2*s,4*b]");
}
END_TEST

START_TEST(a_computed_zero_in_a_target_copies_a_size) {
    Model *model = inferred("g (float[a,b] x, float[c,d] like) => (float[] y) { s = Shape(like)  y = Reshape(x, s) }");
    ASSERT_OK(model);
    ASSERT_OUTPUT(model, 0, "float[or(c, a),or(d, b)]");
}
END_TEST

START_TEST(only_a_graph_that_must_run_is_refused) {
    const char *branch = "g (float[2] x, float[3] w, bool c) => (float[] y) { y = If(c) <"
                         "  then_branch = t () => (float[] a) { a = Add(x, w) },"
                         "  else_branch = e () => (float[] b) { b = Neg(x) }> }";
    ASSERT_OK(inferred(branch));
    ASSERT_FAILS(inferred("g (float[2] x, float[3] w) => (float[] y) { y = Add(x, w) }"), E_BAD_MODEL, "broadcast");
}
END_TEST

START_TEST(a_size_made_in_a_body_stays_there) {
    Model *model = inferred("g (seq(float[4]) items) => (seq(int64[]) y) { y = SequenceMap(items) <"
                            "  body = b (float[4] item) => (int64[] found) { found = NonZero(item) }> }");
    ASSERT_OK(model);
    ASSERT_OUTPUT(model, 0, "seq(int64[1,?])");
}
END_TEST

START_TEST(a_scan_stacks_its_results) {
    Model *model = inferred("g (float[3] start, float[5,3] x) => (float[] last, float[] all) {"
                            "  last, all = Scan(start, x) <num_scan_inputs = 1, scan_output_axes = [1],"
                            "    body = b (float[] sum, float[] row) => (float[] next, float[] seen) {"
                            "      next = Add(sum, row)  seen = Neg(next) }> }");
    ASSERT_OK(model);
    ASSERT_OUTPUT(model, 0, "float[3]");
    ASSERT_OUTPUT(model, 1, "float[3,5]");
}
END_TEST

#define LOCAL_HEADER "<ir_version: 8, opset_import: [\"\" : 18, \"local\" : 1]> "
#define FUNCTION_HEADER " <domain: \"local\", opset_import: [\"\" : 18, \"local\" : 1]> "

START_TEST(each_call_has_its_own_types) {
    Model *model = inferred(LOCAL_HEADER "g (float[2,3,4] x) => (float[] y, float[] z) {"
                                         "  y = local.Flat<at = 1>(x)  z = local.Flat<at = 2>(x) }" FUNCTION_HEADER
                                         "Flat <at> (v) => (r) { r = Flatten<axis: int = @at>(v) }");
    ASSERT_OK(model);
    ASSERT_OUTPUT(model, 0, "float[2,12]");
    ASSERT_OUTPUT(model, 1, "float[6,4]");
}
END_TEST

START_TEST(calls_that_recur_or_multiply_are_refused) {
    const char *caller = LOCAL_HEADER "g (float[2] x) => (float[2] y) { y = local.F0(x) }";
    ASSERT_FAILS(inferred(format(cx, "%s" FUNCTION_HEADER "F0 (v) => (r) { r = local.F0(v) }", caller)), E_BAD_MODEL,
                 "calls itself");
    Text text = {0};
    text_printf(cx, &text, "%s" FUNCTION_HEADER "F25 (v) => (r) { r = Neg(v) }", caller);
    for (int i = 0; i < 25; i++)
        text_printf(cx, &text, FUNCTION_HEADER "F%d (v) => (r) { t = local.F%d(v)  r = local.F%d(t) }", i, i + 1,
                    i + 1);
    ASSERT_FAILS(inferred(text_string(&text)), E_LIMIT, "written out");
}
END_TEST

START_TEST(inferring_again_keeps_a_fresh_symbol) {
    Model *model = inferred("g (float[n] x) => (int64[] y) { found = NonZero(x)  y = Neg(found) }");
    ASSERT_OK(model);
    Dim before = output_type(model, 0)->dims[1];
    model->graph->first->stale = true;
    ASSERT_OK(infer_stale(cx, model));
    ck_assert(dim_same(model->graph->first->out[0]->type.dims[1], before));
    ck_assert(dim_same(output_type(model, 0)->dims[1], before));
}
END_TEST

START_TEST(a_static_note_on_an_unknown_operator_is_doubted_when_its_input_is_dynamic) {
    Model *model =
        inferred(LOCAL_HEADER "g (float[n,3] x, float[1,3] w) => (float[1,3] a, float[1,3] b, float[n,3] c) {"
                              "  a = local.Mystery(x)  b = local.Mystery(w)  c = local.Mystery(x) }");
    ASSERT_OK(model);
    ck_assert(output_type(model, 0)->rank == 2 && !dim_is_number(output_type(model, 0)->dims[0]));
    ASSERT_OUTPUT(model, 1, "float[1,3]");
    ASSERT_OUTPUT(model, 2, "float[n,3]");
}
END_TEST

SUITE(infer, shape_arithmetic_is_followed, a_computed_zero_in_a_target_copies_a_size,
      only_a_graph_that_must_run_is_refused, a_size_made_in_a_body_stays_there, a_scan_stacks_its_results,
      each_call_has_its_own_types, calls_that_recur_or_multiply_are_refused, inferring_again_keeps_a_fresh_symbol,
      a_static_note_on_an_unknown_operator_is_doubted_when_its_input_is_dynamic)
