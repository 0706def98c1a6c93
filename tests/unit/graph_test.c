#include "core/base/random.h"
#include "core/graph/module.h"
#include "core/infer/build.h"
#include "tests/unit/unit.h"

static Graph *graph_at_opset(int opset) {
    Model *model = model_new(cx, op_find);
    opset_set(cx, &model->opsets, "", opset);
    graph_add_input(cx, model->graph, "x")->type = type_of_tensor(&(Tensor){KIND_TENSOR, DT_FLOAT, 2, {2, 3}});
    model->graph->inputs.at[0]->type.data = NULL;
    return model->graph;
}

static Value *add_relu(Graph *g, Value *input, const char *name) {
    Node *n = graph_add_node(cx, g, NULL, "", "Relu", 1, 1);
    node_set_input(cx, n, 0, input);
    value_set_name(cx, n->out[0], name);
    return n->out[0];
}

START_TEST(order_numbers_grow_along_the_list_wherever_nodes_go) {
    Graph *g = graph_at_opset(17);
    Random random = {3};
    Node *place = NULL;
    for (int i = 0; i < 5000; i++) {
        Node *n = graph_add_node(cx, g, place, "", "Relu", 0, 0);
        if (random_below(&random, 3)) place = n;
    }
    for (const Node *n = g->first; n->next; n = n->next)
        if (n->order >= n->next->order) ck_abort_msg("node %d is out of order", n->id);
}
END_TEST

START_TEST(an_output_keeps_its_name_when_it_is_replaced) {
    Graph *g = graph_at_opset(17);
    Value *x = g->inputs.at[0], *a = add_relu(g, x, "a"), *y = add_relu(g, a, "y");
    graph_set_outputs(cx, g, VALUES(y));
    ck_assert_ptr_null(graph_replace(cx, y, a));
    ck_assert_str_eq(a->name, "y");
    Node *identity = graph_replace(cx, a, x);
    ck_assert(node_is(identity, ONNX_Identity) && g->exit->in[0] == identity->out[0]);
    ck_assert_str_eq(identity->out[0]->name, "y");
    ck_assert_str_eq(x->name, "x");
}
END_TEST

START_TEST(erasing_an_idle_node_takes_its_chain_without_recursion) {
    Graph *g = graph_at_opset(17);
    Value *shared = add_relu(g, g->inputs.at[0], "shared"), *v = shared;
    graph_set_outputs(cx, g, VALUES(shared));
    for (int i = 0; i < 100000; i++) v = add_relu(g, v, NULL);
    graph_erase_if_dead(cx, v->producer);
    ck_assert(g->first == shared->producer && g->last == g->first && shared->use_count == 1);
}
END_TEST

START_TEST(sorting_mends_the_order_and_names_a_cycle) {
    Graph *g = graph_at_opset(17);
    Value *late = add_relu(g, NULL, "late"), *early = add_relu(g, g->inputs.at[0], "early");
    node_set_input(cx, late->producer, 0, early);
    ASSERT_OK(graph_sort(cx, g));
    ck_assert_ptr_eq(g->first, early->producer);
    node_set_input(cx, early->producer, 0, late);
    ASSERT_FAILS(graph_sort(cx, g), E_BAD_MODEL, "cycle");
}
END_TEST

START_TEST(a_fresh_name_is_one_that_the_model_never_held) {
    Graph *g = graph_at_opset(17);
    graph_erase(add_relu(g, g->inputs.at[0], "x_1")->producer);
    ck_assert_str_eq(fresh_value_name(cx, g->model, "x"), "x_2");
    ck_assert_str_eq(fresh_value_name(cx, g->model, "y"), "y");
    ck_assert_str_eq(fresh_value_name(cx, g->model, "y"), "y_1");
}
END_TEST

START_TEST(the_builder_writes_the_form_of_the_models_opset) {
    for (int opset = 12; opset <= 13; opset++) {
        Builder b = {cx, graph_at_opset(opset)};
        Value *y = BUILD(&b, "Unsqueeze", b.graph->inputs.at[0], build_ints(&b, INTS(1)));
        ASSERT_OK(y);
        ck_assert_str_eq(type_text(cx, &y->type), "float[2,1,3]");
        ck_assert_int_eq(y->producer->in_count, opset < 13 ? 1 : 2);
        ck_assert_int_eq(tensor_int(node_operand(cx, y->producer, 1)->type.data, 0), 1);
    }
}
END_TEST

START_TEST(the_builder_refuses_what_the_opset_or_the_types_cannot_say) {
    Builder b = {cx, graph_at_opset(13)};
    Value *x = b.graph->inputs.at[0];
    ASSERT_FAILS(BUILD(&b, "Gelu", x), E_UNSUPPORTED, "opset 13");
    ASSERT_FAILS(BUILD(&b, "Add", x, build_int(&b, 1)), E_BAD_MODEL, "one type");
    ASSERT_FAILS(build_reshape(&b, x, INTS(5)), E_BAD_MODEL, "Reshape");
    ck_assert(!b.graph->first && x->use_count == 0);
}
END_TEST

START_TEST(each_exporters_spelling_gives_one_module_path) {
    ck_assert_str_eq(module_path(cx, "/layer2/layer2.0/downsample/downsample.1"), "layer2.0.downsample.1");
    ck_assert_str_eq(module_path(cx, "/features/features.1/features.1.0/attn"), "features.1.0.attn");
    ck_assert_str_eq(module_path(cx, "/layer2/0/"), "layer2.0");
    ck_assert(path_is_within("layer1.conv", "layer1") && !path_is_within("layer10.conv", "layer1"));
}
END_TEST

SUITE(graph, order_numbers_grow_along_the_list_wherever_nodes_go, an_output_keeps_its_name_when_it_is_replaced,
      erasing_an_idle_node_takes_its_chain_without_recursion, sorting_mends_the_order_and_names_a_cycle,
      a_fresh_name_is_one_that_the_model_never_held, the_builder_writes_the_form_of_the_models_opset,
      the_builder_refuses_what_the_opset_or_the_types_cannot_say, each_exporters_spelling_gives_one_module_path)
