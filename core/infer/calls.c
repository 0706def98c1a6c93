/* Whether a call gives its function all that the body cannot do without. */
#include "core/infer/inference.h"

typedef struct {
    const char *name;
    AttrKind kind;
    const Node *user;
    bool required;
} AttrNeed;

typedef struct {
    Map attrs;                /* AttrNeed by name */
    VEC(AttrNeed *) required; /* those among them that every call must give */
    const Node **input_users; /* for each input: a node that must have it, or NULL */
    int least_inputs;
} Needs;

static const Needs *needs_of(Ctx *cx, Map *known, const Function *function);

/* What `n` asks of its own attribute. It has no user if nothing is known. */
static AttrNeed need_of_node(Ctx *cx, Map *known, const Node *n, const Attr *attr) {
    if (n->function) {
        const AttrNeed *passed_on = map_get(&needs_of(cx, known, n->function)->attrs, attr->name);
        return passed_on ? *passed_on : (AttrNeed){0};
    }
    const AttrDef *def = n->op ? op_attr(n->op, attr->name, n->opset) : NULL;
    if (!def) return (AttrNeed){0};
    bool is_sole_value = node_is(n, ONNX_Constant) && n->attrs.count == 1;
    return (AttrNeed){attr->name, def->attr.kind, n, def->presence == MUST_BE_GIVEN || is_sole_value};
}

static void add_attr_need(Ctx *cx, Needs *needs, const Function *function, AttrNeed need) {
    AttrNeed **entry = (AttrNeed **)map_slot(cx, &needs->attrs, need.name);
    if (*entry && ((*entry)->required || !need.required)) return;
    need.required = need.required && !attrs_find(function->defaults, need.name);
    *entry = COPY(cx, &need, 1);
    if (need.required) PUSH(cx, needs->required, *entry);
}

static void find_attr_needs(Ctx *cx, Map *known, Needs *needs, const Function *function, const Graph *g) {
    EACH_NODE(n, g)
        EACH(attr, n->attrs) {
            if (attr_subgraph(attr)) find_attr_needs(cx, known, needs, function, attr->graph);
            AttrNeed need = attr->reference ? need_of_node(cx, known, n, attr) : (AttrNeed){0};
            need.name = attr->reference;
            if (need.user) add_attr_need(cx, needs, function, need);
        }
}

static const Node *user_that_needs(Ctx *cx, Map *known, const Use *use) {
    const Node *n = use->node;
    if (n->function) return needs_of(cx, known, n->function)->input_users[use->index];
    if (!n->op) return NULL;
    int position = 0;
    for (const Operand *operand = op_operands(n->op); operand->name; operand++) {
        if (n->opset < operand->since) continue;
        if (operand->arity == VARIADIC) return n;
        if (position++ == use->index) return operand->arity == REQUIRED ? n : NULL;
    }
    return NULL;
}

static const Needs *needs_of(Ctx *cx, Map *known, const Function *function) {
    Needs *needs = map_get_by_address(known, function);
    if (needs) return needs;
    Values inputs = function->body->inputs;
    needs = NEW(cx, Needs, 1);
    needs->input_users = NEW(cx, const Node *, inputs.count);
    for (int i = 0; i < inputs.count; i++) {
        EACH_USE(use, inputs.at[i])
            if (!needs->input_users[i]) needs->input_users[i] = user_that_needs(cx, known, use);
        if (needs->input_users[i]) needs->least_inputs = i + 1;
    }
    find_attr_needs(cx, known, needs, function, function->body);
    return *map_slot_by_address(cx, known, function) = needs;
}

static bool gives_inputs(Ctx *cx, const Needs *needs, const Node *call) {
    for (int i = 0; i < needs->least_inputs; i++)
        if (needs->input_users[i] && !node_input(call, i))
            return fail(cx, E_BAD_MODEL, "it omits the input '%s', which %s in its function needs",
                        call->function->body->inputs.at[i]->name, node_label(cx, needs->input_users[i]));
    return true;
}

static bool gives_attrs(Ctx *cx, const Needs *needs, const Node *call) {
    EACH(need, needs->required)
        if (!attrs_find(call->attrs, (*need)->name))
            return fail(cx, E_BAD_MODEL,
                        "it omits the attribute '%s', which %s in its function needs; give it in the call, or give "
                        "the function a default",
                        (*need)->name, node_label(cx, (*need)->user));
    EACH(attr, call->attrs) {
        const AttrNeed *need = map_get(&needs->attrs, attr->name);
        if (need && need->kind != attr->kind)
            return fail(cx, E_BAD_MODEL, "its attribute '%s' must be of type %s, not %s, for %s in its function",
                        attr->name, attr_kind_name(need->kind), attr_kind_name(attr->kind), node_label(cx, need->user));
    }
    return true;
}

bool call_meets_needs(Ctx *cx, Map *known, const Node *call) {
    const Needs *needs = needs_of(cx, known, call->function);
    return gives_inputs(cx, needs, call) && gives_attrs(cx, needs, call);
}
