/* What is left to match is a list of goals on the C stack. Each step binds what it finds, goes on with the rest, and
 * unbinds if that fails, so returning is all that backtracking takes.
 *
 * For `Add(Relu(x), x)`, the Add's goal is the sequence of its operands. That matches `Relu(x)` with "then x" as its
 * next goal. If the second x is another value, each call returns false up to the Add, which tries its operands swapped.
 */
#include "passes/engine/match.h"

#include <math.h>

typedef struct Goal {
    enum { G_ONE, G_SEQUENCE, G_ATTRS, G_NODE, G_RESULT } kind;
    const Expr *pattern;
    Datum subject; /* for G_SEQUENCE, the items that are left */
    Node *node;    /* whose inputs, outputs or attributes these are */
    int index;     /* of the next argument, attribute or result */
    const struct Goal *next;
} Goal;

static bool solve(Match *m, const Goal *goal);
static bool match_one(Match *m, const Expr *pattern, Datum subject, const Goal *at);

void record_miss(Match *m, const Expr *part, const char *reason) {
    const Source *source = m->rule->body->source;
    m->miss->progress = m->progress;
    m->miss->text = format(m->cx, "at %s, where `%s` (line %d) %s", node_label(m->cx, m->anchor),
                           source_excerpt(m->cx, source, part), source_line(source, part->begin), reason);
}

static bool miss(Match *m, const Expr *part, Datum subject) {
    if (!is_closest_yet(m)) return false;
    const Node *maker = subject.kind == D_VALUE && !datum_tensor(subject) ? subject.value->producer : NULL;
    const char *found = datum_describe(m->cx, subject);
    record_miss(m, part,
                maker ? format(m->cx, "meets %s from %s", found, maker->op_type) : format(m->cx, "meets %s", found));
    return false;
}

static bool bind_slot(Match *m, const Expr *name, Datum subject, const Goal *next) {
    Datum *slot = &m->slots[name->slot];
    if (slot->kind != D_UNBOUND)
        return datum_same(m->cx, *slot, subject) == YES ? solve(m, next) : miss(m, name, subject);
    *slot = subject;
    if (solve(m, next)) return true;
    slot->kind = D_UNBOUND;
    return false;
}

/* The pattern `x * 1` must not match a [4] times a [3, 4] of ones, which also broadcasts x. */
static bool leaves_shape_alone(Ctx *cx, const Node *n, const Value *constant) {
    if (!node_has_flag(n, OP_ELEMENTWISE) || constant->type.rank == 0) return true;
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i] && n->in[i] != constant && type_broadcasts_into(cx, &constant->type, &n->in[i]->type)) return true;
    return false;
}

static bool literal_fits(Ctx *cx, const Expr *pattern, Datum subject, const Node *reader) {
    Datum wanted = pattern->literal;
    const Tensor *t = datum_tensor(subject);
    double found = subject.real, number = wanted.kind == D_REAL ? wanted.real : (double)wanted.integer.number;
    if (wanted.kind != D_REAL && wanted.kind != D_INTEGER) return datum_same(cx, wanted, subject) == YES;
    if (!t && subject.kind != D_REAL) return datum_same(cx, wanted, subject) == YES;
    if (t && !tensor_is_uniform(t, &found)) return false;
    double slack = pattern->kind == X_NEAR ? fabs(number) * dtypes[t ? t->dtype : DT_FLOAT].epsilon : 0;
    if (found != number && !(fabs(found - number) <= slack) && (t || found != (float)number)) return false;
    return subject.kind != D_VALUE || !reader || leaves_shape_alone(cx, reader, subject.value);
}

static bool is_matchable(const Match *m, const Node *n) {
    if (!n || n->graph != m->anchor->graph || (!n->op && !*n->domain)) return false;
    EACH(attr, n->attrs)
        if (attr->reference || attr->kind == ATTR_GRAPH) return false;
    return true;
}

static Datum operands_of(Ctx *cx, const Node *n) {
    int count = n->op ? operand_count(n) : n->in_count;
    Datum *operands = TEMP(cx, Datum, count);
    for (int i = 0; i < count; i++) {
        int position = n->op ? operand_position(n, i) : i;
        const Value *first = node_input(n, 0);
        const Tensor *t = position < 0 ? operand_from_attr(cx, n, i, first ? first->type.dtype : DT_UNDEFINED) : NULL;
        operands[i] = t ? datum_constant(formula_leaf(cx, t, t->dtype))
                        : datum_value(position < 0 ? NULL : node_input(n, position));
    }
    while (count && operands[count - 1].kind == D_NONE) count--;
    return datum_list(operands, count);
}

static Datum outputs_of(Ctx *cx, const Node *n) {
    int count = n->out_count;
    Datum *outputs = TEMP(cx, Datum, count);
    for (int i = 0; i < count; i++) outputs[i] = datum_value(node_has_output(n, i) ? n->out[i] : NULL);
    while (count && outputs[count - 1].kind == D_NONE) count--;
    return datum_list(outputs, count);
}

static bool match_operands(Match *m, const Expr *pattern, Node *n, const Goal *next) {
    if (!take_match_steps(m, n->in_count)) return false;
    Goal operands = {G_SEQUENCE, pattern, operands_of(m->cx, n), n, .next = next};
    Goal attrs = {G_ATTRS, pattern, .node = n, .next = &operands};
    if (solve(m, &attrs)) return true;
    Datums given = operands.subject.list;
    if (!node_has_flag(n, OP_COMMUTES) || given.count != 2 || n->in[0] == n->in[1]) return false;
    operands.subject = datum_list((Datum[]){given.at[1], given.at[0]}, 2);
    return solve(m, &attrs);
}

static const OperatorName *operator_of(const Match *m, const Expr *pattern, const Node *n) {
    const Datum *chosen = pattern->slot == NO_SLOT ? NULL : &m->slots[pattern->slot];
    EACH(name, pattern->operators)
        if (same(name->type, n->op_type) && same(name->domain, n->domain))
            return !chosen || chosen->kind == D_UNBOUND || chosen->text == name->name ? name : NULL;
    return NULL;
}

static bool match_node(Match *m, const Expr *pattern, Node *n, const Goal *next) {
    /* If a `for` variable picks the operator, it is bound to the one that was met. */
    Datum unnamed = datum_none(), *chosen = pattern->slot == NO_SLOT ? &unnamed : &m->slots[pattern->slot];
    const OperatorName *name = operator_of(m, pattern, n);
    Datum before = *chosen;
    Found found = {n, pattern, m->nodes};
    *chosen = datum_text(name->name);
    m->nodes = &found;
    bool matched = match_operands(m, pattern, n, next);
    m->nodes = found.earlier;
    *chosen = before;
    return matched;
}

static Node *maker_that_fits(const Match *m, const Expr *pattern, Datum subject) {
    if (subject.kind == D_LIST && subject.list.count) subject = subject.list.at[0];
    Node *n = subject.kind == D_VALUE ? subject.value->producer : NULL;
    return n && operator_of(m, pattern, n) && is_matchable(m, n) ? n : NULL;
}

static bool has_one_output(const Node *n) {
    for (int i = 1; i < n->out_count; i++)
        if (node_has_output(n, i)) return false;
    return true;
}

static bool match_operator(Match *m, const Expr *pattern, Datum subject, const Goal *next) {
    Node *n = subject.kind == D_VALUE ? maker_that_fits(m, pattern, subject) : NULL;
    if (!n) return miss(m, pattern, subject);
    if (subject.value->index == 0 && has_one_output(n)) return match_node(m, pattern, n, next);
    if (is_closest_yet(m)) record_miss(m, pattern, "meets a node with several outputs; name them, as in (a, b) = ...");
    return false;
}

static bool match_outputs(Match *m, const Expr *pattern, Datum subject, const Goal *next) {
    Node *n = maker_that_fits(m, pattern->args.at[1], subject);
    if (!n) return miss(m, pattern->args.at[1], subject);
    if (!take_match_steps(m, n->out_count)) return false;
    Goal node = {G_NODE, pattern->args.at[1], .node = n, .next = next};
    return solve(m, &(Goal){G_SEQUENCE, pattern->args.at[0], outputs_of(m->cx, n), .next = &node});
}

/* `pattern as name`. A name that a rule mentions three times is matched against its pattern only the first time. */
static bool match_named(Match *m, const Expr *pattern, Datum subject, const Goal *at) {
    const Expr *before = m->checked[pattern->slot];
    if (before == pattern) return bind_slot(m, pattern, subject, at->next);
    m->checked[pattern->slot] = pattern;
    if (bind_slot(m, pattern, subject, &(Goal){G_ONE, pattern->args.at[0], subject, at->node, .next = at->next}))
        return true;
    m->checked[pattern->slot] = before;
    return false;
}

static bool match_if(Match *m, const Expr *pattern, Datum subject, const Goal *at) {
    Condition condition = {pattern->args.at[1], m->conditions};
    m->conditions = &condition;
    bool matched = match_one(m, pattern->args.at[0], subject, at);
    m->conditions = condition.earlier;
    return matched;
}

static bool match_absent(Match *m, const Expr *pattern, const Goal *next) {
    while (pattern->kind == X_CONST) pattern = pattern->args.at[0];
    return pattern->kind == X_NAME ? bind_slot(m, pattern, datum_none(), next) : solve(m, next);
}

/* `at` gives the node that reads the subject, and what comes next. */
static bool match_one(Match *m, const Expr *pattern, Datum subject, const Goal *at) {
    const Expr *const *args = pattern->args.at;
    bool absent = subject.kind == D_NONE;
    if (!take_match_steps(m, 1)) return false;
    switch (pattern->kind) {
    case X_ANY: return solve(m, at->next);
    case X_NAME: return absent ? miss(m, pattern, subject) : bind_slot(m, pattern, subject, at->next);
    case X_LITERAL:
    case X_NEAR:
        return literal_fits(m->cx, pattern, subject, at->node) ? solve(m, at->next) : miss(m, pattern, subject);
    case X_CONST: return datum_is_constant(subject) ? match_one(m, args[0], subject, at) : miss(m, pattern, subject);
    case X_OPTIONAL: return absent ? match_absent(m, args[0], at->next) : match_one(m, args[0], subject, at);
    case X_EITHER: return match_one(m, args[0], subject, at) || match_one(m, args[1], subject, at);
    case X_NAMED: return match_named(m, pattern, subject, at);
    case X_IF: return match_if(m, pattern, subject, at);
    case X_OPERATOR: return match_operator(m, pattern, subject, at->next);
    case X_OUTPUTS: return match_outputs(m, pattern, subject, at->next);
    default: {
        Datum items = datum_plain(m->cx, subject);
        if (items.kind != D_LIST) return miss(m, pattern, subject);
        return solve(m, &(Goal){G_SEQUENCE, pattern, items, .next = at->next});
    }
    }
}

static Datum items_from(Datums items, int begin) {
    return begin < items.count ? datum_list(items.at + begin, items.count - begin) : datum_list(NULL, 0);
}

static bool match_sequence(Match *m, const Goal *goal) {
    Datums items = goal->subject.list;
    Exprs patterns = goal->pattern->args;
    if (goal->index == patterns.count) {
        if (!items.count) return solve(m, goal->next);
        if (is_closest_yet(m)) record_miss(m, goal->pattern, format(m->cx, "meets %d more than it lists", items.count));
        return false;
    }
    const Expr *pattern = patterns.at[goal->index];
    Goal rest = {G_SEQUENCE, goal->pattern, items_from(items, 1), goal->node, goal->index + 1, goal->next};
    Goal at = {.node = goal->node, .next = &rest};
    if (pattern->kind != X_SPREAD) return match_one(m, pattern, items.count ? items.at[0] : datum_none(), &at);
    for (int taken = rest.index == patterns.count ? items.count : 0; taken <= items.count && take_match_steps(m, 0);
         taken++) {
        rest.subject = items_from(items, taken);
        if (match_one(m, pattern->args.at[0], datum_list(items.at, taken), &at)) return true;
    }
    return false;
}

/* A rule that does not mention an attribute was not written for it, so it must be at its default. */
static bool match_other_attrs(Match *m, const Goal *goal) {
    const Node *n = goal->node;
    if (!n->attrs.count && !goal->pattern->attrs.count) return solve(m, goal->next);
    Datum rest = {D_ATTRS, .attrs = attrs_unnamed(m->cx, n, goal->pattern), .owner = n};
    EACH(attr, goal->pattern->attrs)
        if ((*attr)->kind == X_SPREAD) return match_one(m, (*attr)->args.at[0], rest, goal);
    EACH(attr, rest.attrs) {
        if (m->rule->body->group || attr_is_default(n, attr)) continue;
        if (is_closest_yet(m))
            record_miss(m, goal->pattern,
                        format(m->cx, "meets %s=%s; name that attribute, or add {..a}", attr->name,
                               datum_describe(m->cx, datum_of_attr(m->cx, attr))));
        return false;
    }
    return solve(m, goal->next);
}

static bool match_attrs(Match *m, const Goal *goal) {
    if (goal->index == goal->pattern->attrs.count) return match_other_attrs(m, goal);
    const Expr *attr = goal->pattern->attrs.at[goal->index];
    Goal rest = *goal;
    rest.index++;
    if (attr->kind == X_SPREAD) return solve(m, &rest);
    return match_one(m, attr->args.at[0], attr_seen(m->cx, goal->node, attr->name), &(Goal){.next = &rest});
}

static bool is_found(const Match *m, const Node *n) {
    for (const Found *found = m->nodes; found; found = found->earlier)
        if (found->node == n) return true;
    return false;
}

static bool match_result_at(Match *m, int index, Node *n) {
    Goal rest = {G_RESULT, .index = index + 1};
    return match_one(m, m->rule->body->results.at[index].pattern, datum_value(n->out[0]), &(Goal){.next = &rest});
}

/* Among many readers, the search starts beside one that is matched already. From the head of the list it would pass
 * again over all that earlier rewrites have put there. */
static const Use *first_to_try(const Match *m, const Value *v) {
    for (const Found *found = m->nodes; found && v->use_count > WIDE; found = found->earlier)
        for (int i = 0; i < found->node->in_count && i < WIDE; i++)
            if (found->node->in[i] == v) return &found->node->uses[i];
    return v->uses;
}

/* A match rewrites the graph, and so ends the walk over these uses. */
static bool seek_result(Match *m, int index, const Value *from, int reach) {
    const Result *result = &m->rule->body->results.at[index];
    const Use *use = first_to_try(m, from);
    for (int left = from->use_count; left > 0 && use; left--, use = use->next ? use->next : from->uses) {
        Node *n = use->node;
        if (!take_match_steps(m, 1)) return false;
        if (!operator_is_among(result->operators, n)) continue;
        if (operator_is_among(result->roots, n) && !is_found(m, n) && match_result_at(m, index, n)) return true;
        for (int i = 0; i < n->out_count && reach > 1 && take_match_steps(m, 1); i++)
            if (seek_result(m, index, n->out[i], reach - 1)) return true;
    }
    return false;
}

static bool match_result(Match *m, int index) {
    const RuleBody *body = m->rule->body;
    if (index == body->results.count) return m->accept(m);
    if (!m->may_accept(m, index)) return false;
    Datum link = m->slots[body->results.at[index].link];
    if (link.kind == D_VALUE && seek_result(m, index, link.value, body->results.at[index].reach)) return true;
    if (is_closest_yet(m)) record_miss(m, body->results.at[index].pattern, "is not found beside it");
    return false;
}

static bool solve_first(Match *m, const Goal *goal) {
    switch (goal->kind) {
    case G_ONE: return match_one(m, goal->pattern, goal->subject, goal);
    case G_SEQUENCE: return match_sequence(m, goal);
    case G_ATTRS: return match_attrs(m, goal);
    case G_NODE: return match_node(m, goal->pattern, goal->node, goal->next);
    default: return match_result(m, goal->index);
    }
}

static bool solve(Match *m, const Goal *goal) {
    m->progress++;
    bool solved = ok(m->cx) && solve_first(m, goal);
    m->progress--;
    return solved;
}

bool match_rule(Match *m) {
    Arena mark = temp_mark(m->cx);
    m->slots = TEMP(m->cx, Datum, m->rule->body->slot_count);
    m->checked = TEMP(m->cx, const Expr *, m->rule->body->slot_count);
    m->progress = 1;
    bool matched = match_result_at(m, 0, m->anchor);
    temp_release(m->cx, mark);
    return matched;
}
