/* Where in a graph each result of a pattern can be. A pattern shares its parts, so each walk marks what it has seen. */
#include "passes/engine/syntax.h"

typedef struct {
    Ctx *cx;
    const RuleBody *body;
    Result *result;
    bool *found_earlier, *found_here; /* by slot */
    Map seen;
    int nodes;
} Plan;

bool operator_is_among(OperatorNames operators, const Node *n) {
    EACH(name, operators)
        if (same(name->type, n->op_type) && same(name->domain, n->domain)) return true;
    return false;
}

static void add_operators(Ctx *cx, OperatorNames *into, OperatorNames more) {
    EACH(name, more)
        if (!operator_is_among(*into, &(Node){.domain = name->domain, .op_type = name->type})) PUSH(cx, *into, *name);
}

static bool first_visit(Plan *plan, const Expr *e) {
    void **mark = map_slot_by_address(plan->cx, &plan->seen, e);
    bool first = !*mark;
    *mark = plan;
    return first;
}

static bool find_roots(Plan *plan, const Expr *e) {
    switch (e->kind) {
    case X_OPERATOR: add_operators(plan->cx, &plan->result->roots, e->operators); return true;
    case X_OUTPUTS: return find_roots(plan, e->args.at[1]);
    case X_NAMED:
    case X_IF: return find_roots(plan, e->args.at[0]);
    case X_EITHER: return !first_visit(plan, e) || (find_roots(plan, e->args.at[0]) && find_roots(plan, e->args.at[1]));
    default:
        return source_fail(plan->cx, plan->body->source, plan->result->pattern->begin,
                           "a result must come from an operator, whichever way it matches");
    }
}

/* Whether this is the longest way yet to a part that alternatives share. */
static bool farthest_visit(Plan *plan, const Expr *e, int distance) {
    int **farthest = (int **)map_slot_by_address(plan->cx, &plan->seen, e);
    if (*farthest && **farthest >= distance) return false;
    if (!*farthest) {
        *farthest = NEW(plan->cx, int, 1);
        plan->nodes += e->kind == X_OPERATOR;
    }
    **farthest = distance;
    return true;
}

/* Finds a name that an earlier result has bound. In `a = MatMul(x, u), b = Relu(MatMul(x, v))`, the link of `b` is x,
 * and its reach is 2: `b` is sought up to two nodes after x. `distance` counts the nodes from the result down to `e`.
 */
static void find_link(Plan *plan, const Expr *e, int distance) {
    Result *result = plan->result;
    if (e->kind == X_NAME || e->kind == X_NAMED) {
        plan->found_here[e->slot] = true;
        if (plan->found_earlier[e->slot] && (result->link == NO_SLOT || result->link == e->slot)) {
            result->link = e->slot;
            if (distance > result->reach) result->reach = distance;
        }
    }
    if (e->kind == X_CONST || !e->args.count || !farthest_visit(plan, e, distance)) return;
    if (e->kind == X_OPERATOR) add_operators(plan->cx, &result->operators, e->operators);
    for (int i = 0; i < (e->kind == X_IF ? 1 : e->args.count); i++)
        find_link(plan, e->args.at[i], distance + (e->kind == X_OPERATOR));
}

static void note_names(Plan *plan, const Expr *e) {
    if (!first_visit(plan, e)) return;
    bool binds = e->kind == X_NAME || e->kind == X_NAMED || (e->kind == X_OPERATOR && e->slot != NO_SLOT);
    if (binds) plan->body->last_results[e->slot] = (int)(plan->result - plan->body->results.at);
    for (int i = 0; i < (e->kind == X_IF ? 1 : e->args.count); i++) note_names(plan, e->args.at[i]);
    EACH(attr, e->attrs) note_names(plan, *attr);
}

static int count_of(Exprs list) {
    EACH(e, list)
        if ((*e)->kind == X_SPREAD) return -1;
    return list.count;
}

static bool emits_fit(Ctx *cx, const RuleBody *body) {
    int results = 0, emitted = count_of(body->emits);
    EACH(result, body->results) {
        if (count_of(result->replaced) < 0) return true;
        results += result->replaced.count;
    }
    if (emitted <= 0 || emitted == results) return true;
    if (emitted == 1 && body->emits.at[0]->kind == X_OPERATOR && results > 0) return true;
    return source_fail(cx, body->source, body->emits.at[0]->begin,
                       "the pattern has %d results (values that no later item reads), and 'emit' gives %d", results,
                       emitted);
}

bool plan_results(Ctx *cx, RuleBody *body) {
    Plan plan = {cx, body, .found_earlier = NEW(cx, bool, body->slot_count),
                 .found_here = NEW(cx, bool, body->slot_count)};
    body->last_results = NEW(cx, int, body->slot_count);
    EACH(result, body->results) {
        plan.result = result;
        plan.seen = (Map){0};
        note_names(&plan, result->pattern);
        plan.seen = (Map){0};
        if (!find_roots(&plan, result->pattern)) return false;
        plan.seen = (Map){0};
        result->link = NO_SLOT;
        find_link(&plan, result->pattern, 0);
        if (result != body->results.at && result->link == NO_SLOT)
            return source_fail(cx, body->source, result->pattern->begin,
                               "this result shares no value with the ones before it, constants aside");
        memcpy(plan.found_earlier, plan.found_here, body->slot_count * sizeof(bool));
    }
    body->is_single_node = plan.nodes <= 1;
    return emits_fit(cx, body);
}
