/* `group`: the matched nodes become the body of a local function, and one call takes their place.
 *
 * The body takes its attributes from the call, so one function serves every match of the same structure. */

#include "passes/engine/fire.h"

typedef struct {
    Ctx *cx;
    Nodes nodes; /* in the order in which they run */
    Values inputs, results;
    Attrs *references; /* by node */
    Names parameters;
    AttrList given;
} Group;

static int node_position(Nodes nodes, const Node *n) {
    for (int i = 0; i < nodes.count; i++)
        if (nodes.at[i] == n) return i;
    return -1;
}

/* The first node to have an attribute gives it under its own name, and later ones with their position after it. */
static Attr reference_to(Group *group, int position, const Attr *attr, bool is_given) {
    const char *name = attr->name;
    if (names_have(group->parameters, name)) name = format(group->cx, "%s_%d", name, position);
    PUSH(group->cx, group->parameters, name);
    Attr passed = *attr;
    passed.name = name;
    passed.source = NULL;
    if (is_given) PUSH(group->cx, group->given, passed);
    return (Attr){attr->name, attr->kind, .reference = name};
}

static Attrs references_of(Group *group, int position) {
    const Node *n = group->nodes.at[position];
    AttrList references = {0};
    if (!n->op)
        EACH(attr, n->attrs) PUSH(group->cx, references, reference_to(group, position, attr, true));
    for (const AttrDef *def = n->op ? n->op->attrs : NULL; def && def->attr.name; def++) {
        if (op_attr(n->op, def->attr.name, n->opset) != def) continue;
        const Attr *given = attrs_find(n->attrs, def->attr.name);
        PUSH(group->cx, references, reference_to(group, position, given ? given : &def->attr, given));
    }
    return (Attrs){references.at, references.count};
}

static bool is_inner(const Group *group, const Value *v) { return v && node_position(group->nodes, v->producer) >= 0; }

static int input_position(const Group *group, const Value *v) {
    for (int i = 0; i < group->inputs.count; i++)
        if (group->inputs.at[i] == v) return i;
    return -1;
}

static Group group_of(Ctx *cx, const Match *m, Values results) {
    Group group = {cx};
    for (const Found *found = m->nodes; found; found = found->earlier)
        if (node_position(group.nodes, found->node) < 0) PUSH(cx, group.nodes, found->node);
    nodes_sort(group.nodes);
    group.references = NEW(cx, Attrs, group.nodes.count);
    for (int i = 0; i < group.nodes.count; i++) {
        const Node *n = group.nodes.at[i];
        group.references[i] = references_of(&group, i);
        for (int k = 0; k < n->in_count; k++)
            if (n->in[k] && !is_inner(&group, n->in[k]) && input_position(&group, n->in[k]) < 0)
                PUSH(cx, group.inputs, n->in[k]);
    }
    EACH(result, results)
        if (*result) PUSH(cx, group.results, *result);
    return group;
}

static const char *place_of(const Group *group, const Value *v) {
    if (!is_inner(group, v)) return format(group->cx, "%d", v ? input_position(group, v) : -1);
    return format(group->cx, "%d.%d", node_position(group->nodes, v->producer), v->index);
}

/* Equal for two matches exactly if one body serves both. */
static const char *structure_of(const Group *group) {
    Ctx *cx = group->cx;
    Text text = {0};
    EACH(each, group->nodes) {
        const Node *n = *each;
        text_printf(cx, &text, "%s.%s:%s@%d/%d(", n->domain, n->op_type, n->overload, n->opset, n->out_count);
        for (int i = 0; i < n->in_count; i++) text_printf(cx, &text, "%s ", place_of(group, n->in[i]));
    }
    EACH(result, group->results) text_printf(cx, &text, ">%s", place_of(group, *result));
    text_printf(cx, &text, "%s", names_join(cx, group->parameters, ","));
    return format(cx, "%016llx", (unsigned long long)fingerprint(text.data, text.size));
}

static void fill_body(const Group *group, Function *function) {
    Ctx *cx = group->cx;
    Model *model = function->body->model;
    Map copies = {0};
    EACH(input, group->inputs)
        *map_slot_by_address(cx, &copies, *input) =
            graph_add_input(cx, function->body, fresh_value_name(cx, model, "input"));
    for (int i = 0; i < group->nodes.count; i++) {
        const Node *n = group->nodes.at[i];
        opset_set(cx, &function->opsets, n->domain, n->opset);
        Node *copy = node_clone(cx, n, function->body, NULL, &copies);
        node_set_attrs(cx, copy, group->references[i]);
        for (int k = 0; k < copy->out_count; k++)
            if (node_has_output(copy, k)) value_set_name(cx, copy->out[k], fresh_value_name(cx, model, n->op_type));
    }
    Values outputs = {0};
    EACH(result, group->results) PUSH(cx, outputs, map_get_by_address(&copies, *result));
    graph_set_outputs(cx, function->body, outputs);
    function->parameters = group->parameters;
}

Node *build_group(Builder *b, const Match *m, Values results) {
    Ctx *cx = b->cx;
    Model *model = b->graph->model;
    Group group = group_of(cx, m, results);
    const char *structure = structure_of(&group), *wanted = m->rule->body->group->name, *dot = strrchr(wanted, '.');
    const char *domain = str_copy(cx, (Str){wanted, dot - wanted}), *name = dot + 1;
    Function *function;
    for (int variant = 2; (function = model_function(model, domain, name, "")); variant++) {
        const char *mark = property_get(function->metadata, GROUP_MARK);
        if (mark && same(mark, structure)) break;
        name = format(cx, "%s_%d", dot + 1, variant);
    }
    if (!function) {
        function = model_add_function(cx, model, domain, name, "");
        property_set(cx, &function->metadata, GROUP_MARK, structure);
        fill_body(&group, function);
    }
    if (!opset_version(model->opsets, domain)) opset_set(cx, &model->opsets, domain, 1);
    return build_node(b, format(cx, "%s.%s", domain, name), group.inputs, (Attrs){group.given.at, group.given.count},
                      group.results.count);
}
