/* Compares two graphs from their outputs upwards, so that neither inner names nor the order of nodes matter. */
#include <math.h>

#include "core/ops/op.h"
#include "passes/rewrite/cost.h"
#include "tests/unit/text_case.h"

typedef struct {
    Ctx *cx;
    const Graph *expected;
    Map partners; /* from each expected value or node to the one that was found for it */
} Comparison;

static bool compare_graphs(Comparison *c, const Graph *found, const Graph *expected);

static bool is_close(double a, double b, double epsilon) {
    return a == b || (isnan(a) && isnan(b)) || fabs(a - b) <= 8 * epsilon * fabs(b);
}

static bool tensors_match(const Tensor *a, const Tensor *b) {
    if (!dtype_is_float(a->dtype) || a->dtype != b->dtype || !ints_equal(tensor_dims(a), tensor_dims(b)))
        return tensor_equal(a, b);
    for (int64_t i = 0; i < tensor_count(a); i++)
        if (!is_close(tensor_real(a, i), tensor_real(b, i), dtypes[a->dtype].epsilon)) return false;
    return true;
}

static const Tensor *constant_of(const Value *v) {
    return !v->producer || made_by(v, ONNX_Constant) ? v->type.data : NULL;
}

static bool compare_attr(Comparison *c, const Node *found, const Node *expected, const char *name) {
    const Attr *a = attr_of(found, name), *b = attr_of(expected, name);
    if (a && b && attr_subgraph(a) && attr_subgraph(b)) return compare_graphs(c, a->graph, b->graph);
    bool floats = a && b && a->kind == ATTR_FLOAT && b->kind == ATTR_FLOAT;
    if (a && b && (floats ? is_close(a->f, b->f, dtypes[DT_FLOAT].epsilon) : attr_equal(a, b))) return true;
    return fail(c->cx, E_DIFFERS, "%s differs in its attribute '%s'", node_label(c->cx, found), name);
}

static bool compare_values(Comparison *c, const Value *found, const Value *expected);

static bool compare_nodes(Comparison *c, const Node *found, const Node *expected) {
    if (!same(found->op_type, expected->op_type) || !same(found->domain, expected->domain))
        return fail(c->cx, E_DIFFERS, "found %s in the place of %s", node_label(c->cx, found),
                    node_label(c->cx, expected));
    EACH(attr, found->attrs)
        if (!compare_attr(c, found, expected, attr->name)) return false;
    EACH(attr, expected->attrs)
        if (!attrs_find(found->attrs, attr->name) && !compare_attr(c, found, expected, attr->name)) return false;
    for (int i = 0; i < found->in_count || i < expected->in_count; i++)
        if (!compare_values(c, node_input(found, i), node_input(expected, i))) return false;
    return true;
}

static bool compare_values(Comparison *c, const Value *found, const Value *expected) {
    if (!found || !expected)
        return found == expected ||
               fail(c->cx, E_DIFFERS, "only one side reads '%s'", (found ? found : expected)->name);
    const void *key = expected->producer ? (const void *)expected->producer : expected;
    const void *partner = map_get_by_address(&c->partners, key);
    bool equal = false;
    if (constant_of(expected)) {
        equal = constant_of(found) && tensors_match(constant_of(found), constant_of(expected));
    } else if (partner) {
        equal = expected->producer ? partner == found->producer && found->index == expected->index : partner == found;
    } else if (!expected->producer) {
        equal = constant_of(found) && found->type.dtype == expected->type.dtype &&
                type_same_shape(&found->type, &expected->type);
    } else if (found->producer && found->index == expected->index) {
        *map_slot_by_address(c->cx, &c->partners, key) = found->producer;
        return compare_nodes(c, found->producer, expected->producer);
    }
    return equal || fail(c->cx, E_DIFFERS, "found '%s' in the place of '%s'", found->name, expected->name);
}

static bool compare_graphs(Comparison *c, const Graph *found, const Graph *expected) {
    bool is_main = expected == c->expected;
    for (int i = 0; i < found->inputs.count; i++) {
        Value *input = found->inputs.at[i];
        if (i >= expected->inputs.count || (is_main && !same(input->name, expected->inputs.at[i]->name)))
            return fail(c->cx, E_DIFFERS, "the input '%s' is not expected there", input->name);
        *map_slot_by_address(c->cx, &c->partners, expected->inputs.at[i]) = input;
    }
    Values outputs = graph_outputs(found), wanted = graph_outputs(expected);
    if (outputs.count != wanted.count)
        return fail(c->cx, E_DIFFERS, "found %d outputs, not %d", outputs.count, wanted.count);
    for (int i = 0; i < outputs.count; i++) {
        if (is_main && !same(outputs.at[i]->name, wanted.at[i]->name))
            return fail(c->cx, E_DIFFERS, "the output '%s' is called '%s'", wanted.at[i]->name, outputs.at[i]->name);
        if (!compare_values(c, outputs.at[i], wanted.at[i])) return false;
    }
    return graph_node_count(found) == graph_node_count(expected) ||
           fail(c->cx, E_DIFFERS, "found %d nodes, not %d", graph_node_count(found), graph_node_count(expected));
}

bool graphs_match(Ctx *cx, const Graph *found, const Graph *expected) {
    return compare_graphs(&(Comparison){cx, expected}, found, expected);
}
