/* Whether two steps are the same operator. */
#include "core/ops/op.h"
#include "core/verify/pairing.h"

static bool nodes_read_alike(const Node *a, const Node *b);

static bool names_equal(Values a, Values b) {
    if (a.count != b.count) return false;
    for (int i = 0; i < a.count; i++) {
        const Value *one = a.at[i], *other = b.at[i];
        if (!one || !other ? one != other : !same(one->name, other->name)) return false;
        if (one && one->weight && !(other->weight && tensor_equal(one->weight, other->weight))) return false;
    }
    return true;
}

/* We cannot run the subgraph of an unknown operator, so it must be there as it was. */
static bool graphs_read_alike(const Graph *a, const Graph *b) {
    const Node *one = a->first, *other = b->first;
    for (; one && other; one = one->next, other = other->next)
        if (!nodes_read_alike(one, other) ||
            !names_equal((Values){one->in, one->in_count}, (Values){other->in, other->in_count}) ||
            !names_equal((Values){one->out, one->out_count}, (Values){other->out, other->out_count}))
            return false;
    return !one && !other && names_equal(a->inputs, b->inputs) && names_equal(graph_outputs(a), graph_outputs(b));
}

static bool same_kind_of_node(const Node *a, const Node *b) {
    return same(a->op_type, b->op_type) && same(a->domain, b->domain) && same(a->overload, b->overload) &&
           a->out_count == b->out_count && a->attrs.count == b->attrs.count;
}

static bool nodes_read_alike(const Node *a, const Node *b) {
    if (!same_kind_of_node(a, b) || a->opset != b->opset) return false;
    EACH(attr, a->attrs) {
        const Attr *theirs = attrs_find(b->attrs, attr->name);
        if (!theirs || theirs->kind != attr->kind) return false;
        if (attr_subgraph(attr) && attr_subgraph(theirs) ? !graphs_read_alike(attr->graph, theirs->graph)
                                                         : attr->kind != ATTR_OTHER && !attr_equal(attr, theirs))
            return false;
    }
    return true;
}

static bool loops_alike(const Step *a, const Step *b) {
    if (!same_kind_of_node(a->node, b->node) || (a->node->opset < 9) != (b->node->opset < 9)) return false;
    EACH(attr, a->node->attrs) {
        const Attr *theirs = attrs_find(b->node->attrs, attr->name);
        if (!theirs || (attr->kind != ATTR_GRAPH && !attr_equal(attr, theirs))) return false;
    }
    return a->body->inputs.count == b->body->inputs.count && a->body->outputs.count == b->body->outputs.count;
}

bool steps_alike(const Step *a, const Step *b) {
    if (a->kind != b->kind || a->operands != b->operands || a->writes.count != b->writes.count) return false;
    for (int i = 0; i < a->operands; i++)
        if (!a->reads.at[i] != !b->reads.at[i]) return false;
    if (a->kind == STEP_LOOP) return loops_alike(a, b);
    if (a->kind != STEP_KERNEL) return true;
    return a->node->op ? node_same_operator(a->node, b->node) : nodes_read_alike(a->node, b->node);
}

uint64_t step_operator_hash(const Step *step) {
    return step->kind == STEP_KERNEL ? node_operator_hash(step->node) : step->kind;
}

bool step_is_unique(const Step *step) { return step->kind == STEP_KERNEL && !node_is_pure(step->node); }
