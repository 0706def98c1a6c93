/* From a rule as written to one that can run. After an error each function returns some tree, and the caller checks. */
#include "passes/engine/evaluate.h"

typedef struct {
    const char *name;
    const Expr *meaning;
    bool is_read; /* by a later item of `match` */
} Binding;

/* A definition's body sees its parameters and earlier definitions, and nothing of the rule that uses it. */
typedef struct {
    VEC(Binding) bindings;
    Definitions definitions;
} Scope;

typedef struct {
    Ctx *cx;
    const Source *source;
    RuleBody *body;
    Scope scope;
    bool in_pattern;
    int terms, depth;
} Resolver;

#define REJECT(r, e, ...) (source_fail((r)->cx, (r)->source, (e)->begin, __VA_ARGS__), (e))

static const Expr *resolve(Resolver *r, const Expr *e);
static const Expr *resolve_stage(Resolver *r, const Expr *e, const Expr *first);

static Expr *derive(Resolver *r, const Expr *from, ExprKind kind) {
    Expr *e = NEW(r->cx, Expr, 1);
    *e = (Expr){kind, from->begin, from->end, .slot = NO_SLOT, .name = from->name};
    return e;
}

static Expr *add_to(Resolver *r, Expr *e, Exprs *list, const Expr *part) {
    PUSH(r->cx, *list, part);
    if (part->depth >= e->depth) e->depth = part->depth + 1;
    if (e->depth > MAX_RULE_DEPTH)
        source_fail(r->cx, r->source, e->begin, "a rule may nest %d levels deep, with its definitions", MAX_RULE_DEPTH);
    return e;
}

static Expr *add_arg(Resolver *r, Expr *e, const Expr *arg) { return add_to(r, e, &e->args, arg); }

static Expr *with_new_slot(Resolver *r, Expr *e) {
    e->slot = r->body->slot_count++;
    return e;
}

static Binding *find_binding(const Resolver *r, const char *name) {
    for (int i = r->scope.bindings.count - 1; i >= 0; i--)
        if (same(r->scope.bindings.at[i].name, name)) return &r->scope.bindings.at[i];
    return NULL;
}

static const Expr *add_binding(Resolver *r, const char *name, const Expr *meaning) {
    PUSH(r->cx, r->scope.bindings, (Binding){name, meaning});
    return meaning;
}

static void bind_new(Resolver *r, const Expr *name, const Expr *meaning) {
    if (find_binding(r, name->name))
        source_fail(r->cx, r->source, name->begin, "'%s' has a meaning already", name->name);
    add_binding(r, name->name, meaning);
}

static const Expr *new_variable(Resolver *r, const Expr *name) { return with_new_slot(r, derive(r, name, X_NAME)); }

/* However often the result is mentioned, it matches one value, or is computed once. */
static const Expr *shared(Resolver *r, const Expr *e) {
    if (e->kind == X_NAME || e->kind == X_NAMED || e->kind == X_LET || e->kind == X_LITERAL) return e;
    return add_arg(r, with_new_slot(r, derive(r, e, r->in_pattern ? X_NAMED : X_LET)), e);
}

static const Expr *resolve_as(Resolver *r, const Expr *e, bool pattern) {
    bool outer = r->in_pattern;
    r->in_pattern = pattern;
    e = resolve(r, e);
    r->in_pattern = outer;
    return e;
}

static const Expr *resolve_item(Resolver *r, const Expr *e) {
    return e->kind == X_SPREAD ? add_arg(r, derive(r, e, X_SPREAD), resolve(r, e->args.at[0])) : resolve(r, e);
}

static const Definition *find_definition(const Resolver *r, const char *name, ExprKind kind) {
    for (int i = r->scope.definitions.count - 1; i >= 0; i--) {
        const Definition *definition = &r->scope.definitions.at[i];
        if (definition->head->kind == kind && same(definition->head->name, name)) return definition;
    }
    return NULL;
}

/* Puts the arguments of a call in the order of its parameters; one that is not given is NULL. */
static Exprs arrange_arguments(Resolver *r, const Expr *call, const Expr *first, Names parameters, int required) {
    Exprs given = {NEW(r->cx, const Expr *, parameters.count + 1), parameters.count};
    int position = first != NULL;
    given.at[0] = first;
    EACH(each, call->args) {
        const Expr *arg = *each;
        int index = arg->kind == X_PAIR ? 0 : position++;
        while (arg->kind == X_PAIR && index < parameters.count && !same(parameters.at[index], arg->name)) index++;
        if (index >= parameters.count || given.at[index]) {
            position = parameters.count + 1;
            break;
        }
        given.at[index] = resolve(r, arg->kind == X_PAIR ? arg->args.at[0] : arg);
    }
    bool complete = position <= parameters.count;
    for (int i = 0; i < required; i++) complete &= given.at[i] != NULL;
    if (!complete)
        source_fail(r->cx, r->source, call->begin, "the arguments do not fit %s(%s)", call->name,
                    names_join(r->cx, parameters, ", "));
    return given;
}

static const Expr *expand(Resolver *r, const Definition *definition, const Expr *call, const Expr *first) {
    Names parameters = {0};
    EACH(parameter, definition->head->args) PUSH(r->cx, parameters, (*parameter)->name);
    Exprs arguments = arrange_arguments(r, call, first, parameters, parameters.count);
    if (!ok(r->cx)) return call;
    PUSH(r->cx, r->body->spans, definition->span);
    Scope outer = r->scope;
    r->scope = (Scope){.definitions = {outer.definitions.at, (int)(definition - outer.definitions.at)}};
    for (int i = 0; i < parameters.count; i++) add_binding(r, parameters.at[i], shared(r, arguments.at[i]));
    const Expr *body = resolve(r, definition->body);
    r->scope = outer;
    return body;
}

static const Expr *call_function(Resolver *r, const RuleFunction *function, const Expr *call, const Expr *first) {
    Names parameters = {0};
    for (int i = 0; i < MOST_PARAMETERS && function->parameters[i]; i++)
        PUSH(r->cx, parameters, function->parameters[i]);
    Exprs arguments = arrange_arguments(r, call, first, parameters, parameters.count - function->optional);
    Expr *e = derive(r, call, X_CALL), *omitted = derive(r, call, X_LITERAL);
    omitted->literal = datum_none();
    e->function = function;
    EACH(argument, arguments) add_arg(r, e, *argument ? *argument : omitted);
    return e;
}

static const char *suggestion(Resolver *r, const char *name, bool called) {
    Names known = {0};
    if (!called)
        EACH(binding, r->scope.bindings) PUSH(r->cx, known, binding->name);
    EACH(definition, r->scope.definitions)
        if ((definition->head->kind == X_CALL) == called) PUSH(r->cx, known, definition->head->name);
    for (const RuleFunction *function = rule_functions; function->name; function++)
        if (called && function->parameters[0] && !r->in_pattern) PUSH(r->cx, known, function->name);
    return did_you_mean(r->cx, name, known);
}

static const Expr *resolve_call(Resolver *r, const Expr *call, const Expr *first) {
    const Definition *definition = find_definition(r, call->name, X_CALL);
    if (definition) return expand(r, definition, call, first);
    const RuleFunction *function = rule_function_named(call->name);
    if (function && r->in_pattern)
        return REJECT(r, call, "a pattern cannot call %s(); use it after 'when'", call->name);
    if (function) return call_function(r, function, call, first);
    return REJECT(r, call, "there is no function or definition '%s' (operators start with a capital)%s", call->name,
                  suggestion(r, call->name, true));
}

static const Expr *resolve_name(Resolver *r, const Expr *e) {
    Binding *binding = find_binding(r, e->name);
    if (binding) {
        binding->is_read |= r->in_pattern;
        return binding->meaning;
    }
    const Definition *definition = find_definition(r, e->name, X_NAME);
    if (definition) return expand(r, definition, e, NULL);
    if (r->in_pattern) return add_binding(r, e->name, new_variable(r, e));
    const RuleFunction *function = rule_function_named(e->name);
    if (function && !function->parameters[0]) return call_function(r, function, e, NULL);
    return REJECT(r, e, "nothing is called '%s' here%s", e->name, suggestion(r, e->name, false));
}

static Expr *new_operator(Resolver *r, const Expr *from) {
    Expr *e = derive(r, from, X_OPERATOR);
    const Binding *variable = find_binding(r, from->name);
    if (variable) {
        e->slot = variable->meaning->slot;
        e->operators = variable->meaning->operators;
    } else {
        PUSH(r->cx, e->operators, operator_named(r->cx, r->source, from));
    }
    return e;
}

static const Expr *resolve_operator(Resolver *r, const Expr *from, const Expr *first) {
    Expr *e = new_operator(r, from);
    if (first) add_arg(r, e, first);
    EACH(arg, from->args) add_arg(r, e, resolve_item(r, *arg));
    EACH(attr, from->attrs)
        add_to(r, e, &e->attrs, add_arg(r, derive(r, *attr, (*attr)->kind), resolve(r, (*attr)->args.at[0])));
    if (ok(r->cx)) check_operator(r->cx, r->source, e);
    return e;
}

/* On its own, an operator's name is a text, to compare with what `maker` and `readers` give. */
static const Expr *resolve_operator_name(Resolver *r, const Expr *from) {
    if (r->in_pattern)
        return REJECT(r, from,
                      "'%s' is read as an operator, which needs inputs; names of values start with a small letter",
                      from->name);
    Expr *e = new_operator(r, from);
    e->kind = e->slot == NO_SLOT ? X_LITERAL : X_NAME;
    if (e->kind == X_LITERAL) e->literal = datum_text(from->name);
    return e;
}

static const Expr *either(Resolver *r, const Expr *from, const Expr *one, const Expr *other) {
    return add_arg(r, add_arg(r, derive(r, from, X_EITHER), one), other);
}

static const Expr *resolve_optional(Resolver *r, const Expr *e) {
    const Expr *inner = resolve(r, e->args.at[0]);
    if (e->args.at[0]->kind != X_OPERATOR || !inner->args.count) return add_arg(r, derive(r, e, X_OPTIONAL), inner);
    if (inner->args.at[0]->kind == X_SPREAD) return REJECT(r, e, "an optional node needs one first input");
    return either(r, e, inner, inner->args.at[0]);
}

static const Expr *name_pattern(Resolver *r, const Expr *e, const Expr *pattern) {
    const Binding *earlier = find_binding(r, e->name);
    const Expr *variable = earlier ? earlier->meaning : add_binding(r, e->name, new_variable(r, e));
    if (variable->kind != X_NAME && variable->kind != X_NAMED) return REJECT(r, e, "'%s' cannot name a value", e->name);
    Expr *named = derive(r, e, X_NAMED);
    named->slot = variable->slot;
    return add_arg(r, named, pattern);
}

/* What follows `|>`, with `first` as its first input. */
static const Expr *resolve_stage(Resolver *r, const Expr *e, const Expr *first) {
    if (!ok(r->cx) || e->kind == X_OPERATOR || e->kind == X_OPERATOR_NAME)
        return ok(r->cx) ? resolve_operator(r, e, first) : e;
    if (e->kind == X_CALL || e->kind == X_NAME) return resolve_call(r, e, first);
    if (e->kind == X_PIPE) return resolve_stage(r, e->args.at[1], resolve_stage(r, e->args.at[0], first));
    bool forks = e->kind == X_OPTIONAL || e->kind == X_EITHER;
    if (!r->in_pattern || !(forks || e->kind == X_NAMED || (e->kind == X_IF && e->args.count == 2)))
        return REJECT(r, e, "expected an operator after '|>'");
    const Expr *taken = resolve_stage(r, e->args.at[0], first);
    if (forks) return either(r, e, taken, e->kind == X_OPTIONAL ? first : resolve_stage(r, e->args.at[1], first));
    if (e->kind == X_NAMED) return name_pattern(r, e, taken);
    return add_arg(r, add_arg(r, derive(r, e, X_IF), taken), resolve_as(r, e->args.at[1], false));
}

static const Expr *resolve_if(Resolver *r, const Expr *from) {
    if (r->in_pattern && from->args.count == 3) return REJECT(r, from->args.at[2], "a pattern has '|' and no 'else'");
    if (!r->in_pattern && from->args.count == 2) return REJECT(r, from->args.at[1], "this 'if' needs an 'else'");
    Expr *e = add_arg(r, derive(r, from, X_IF), resolve(r, from->args.at[0]));
    for (int i = 1; i < from->args.count; i++) add_arg(r, e, resolve_as(r, from->args.at[i], false));
    return e;
}

static const Expr *resolve_each(Resolver *r, const Expr *from) {
    const Expr *list = resolve(r, from->args.at[1]);
    int visible = r->scope.bindings.count;
    Expr *e = derive(r, from, X_EACH);
    e->slot = add_binding(r, from->name, new_variable(r, from))->slot;
    add_arg(r, add_arg(r, e, resolve_item(r, from->args.at[0])), list);
    if (from->args.count == 3) add_arg(r, e, resolve(r, from->args.at[2]));
    e->count = r->body->slot_count - e->slot;
    r->scope.bindings.count = visible;
    return e;
}

static const Expr *resolve_kind(Resolver *r, const Expr *e) {
    switch (e->kind) {
    case X_LITERAL:
    case X_NEAR:
    case X_ANY: return e;
    case X_NAME: return resolve_name(r, e);
    case X_CALL: return resolve_call(r, e, NULL);
    case X_OPERATOR: return resolve_operator(r, e, NULL);
    case X_OPERATOR_NAME: return resolve_operator_name(r, e);
    case X_PIPE: return resolve_stage(r, e->args.at[1], resolve(r, e->args.at[0]));
    case X_OPTIONAL: return resolve_optional(r, e);
    case X_NAMED: return name_pattern(r, e, resolve(r, e->args.at[0]));
    case X_IF: return resolve_if(r, e);
    case X_EACH: return resolve_each(r, e);
    case X_SPREAD: return REJECT(r, e, "'..' belongs among inputs, attributes or the items of a list");
    case X_PAIR: return REJECT(r, e, "'=' names things after 'match' and 'let'; to compare, write '=='");
    default: break;
    }
    Expr *copy = derive(r, e, e->kind);
    EACH(arg, e->args) add_arg(r, copy, e->kind == X_LIST ? resolve_item(r, *arg) : resolve(r, *arg));
    return copy;
}

static const Expr *resolve(Resolver *r, const Expr *e) {
    if (!ok(r->cx)) return e;
    if (!r->in_pattern && e->kind >= X_ANY && e->kind <= X_NAMED)
        return REJECT(r, e, "'_', 'const', '~', '?', '|' and 'as' belong in a pattern, after 'match'");
    if (r->in_pattern && e->kind > X_CALL && e->kind <= X_EACH)
        return REJECT(r, e, "a pattern cannot hold this; put conditions after 'when'");
    if (++r->terms > MAX_RULE_TERMS)
        return REJECT(r, e, "a rule may have %d terms, with its definitions", MAX_RULE_TERMS);
    if (r->depth > 2 * MAX_RULE_DEPTH) return REJECT(r, e, "the definitions nest too deep");
    r->depth++;
    e = resolve_kind(r, e);
    r->depth--;
    return e;
}

/* for Name in (Operator, ...) */
static void resolve_for(Resolver *r, const Expr *item) {
    if (item->kind != X_IN || item->args.at[0]->kind != X_OPERATOR_NAME) {
        source_fail(r->cx, r->source, item->begin, "expected a capitalised name and operators: for Op in (Relu, Abs)");
        return;
    }
    const Expr *list = resolve(r, item->args.at[1]);
    Expr *variable = with_new_slot(r, derive(r, item->args.at[0], X_OPERATOR));
    Exprs choices = list->kind == X_LIST ? list->args : (Exprs){&list, 1};
    if (!choices.count) source_fail(r->cx, r->source, list->begin, "expected at least one operator");
    EACH(choice, choices) {
        if ((*choice)->kind != X_LITERAL || !(*choice)->name)
            source_fail(r->cx, r->source, (*choice)->begin, "expected an operator's name");
        if (ok(r->cx)) PUSH(r->cx, variable->operators, operator_named(r->cx, r->source, *choice));
    }
    bind_new(r, item->args.at[0], variable);
}

/* The name in `name`, `name?` or `..name`; `_` is an X_ANY. */
static const Expr *output_name(Resolver *r, const Expr *e) {
    const Expr *name = r->in_pattern && (e->kind == X_OPTIONAL || e->kind == X_SPREAD) ? e->args.at[0] : e;
    return name->kind == X_NAME || name->kind == X_ANY ? name : REJECT(r, e, "expected a name for an output");
}

static Result match_outputs(Resolver *r, const Expr *item, const Expr *producer) {
    Expr *names = derive(r, item->args.at[0], X_LIST), *outputs = derive(r, item, X_OUTPUTS);
    add_arg(r, add_arg(r, outputs, names), producer);
    Result result = {outputs};
    if ((r->terms += item->args.at[0]->args.count) > MAX_RULE_TERMS) return (Result){resolve(r, item->args.at[1])};
    EACH(each, item->args.at[0]->args) {
        const Expr *name = output_name(r, *each), *variable = name->kind == X_NAME ? new_variable(r, name) : name;
        const Expr *entry = *each == name ? variable : add_arg(r, derive(r, *each, (*each)->kind), variable);
        add_arg(r, names, entry);
        if (name->kind != X_NAME) continue;
        Expr *named = add_arg(r, derive(r, name, X_NAMED), outputs);
        named->slot = variable->slot;
        bind_new(r, name, named);
        PUSH(r->cx, result.replaced, entry->kind == X_SPREAD ? entry : variable);
    }
    return result;
}

static Result match_item(Resolver *r, const Expr *item) {
    const Expr *target = item->kind == X_PAIR ? item->args.at[0] : NULL;
    const Expr *pattern = resolve(r, target ? item->args.at[1] : item);
    if (target && target->kind == X_LIST && pattern->kind == X_OPERATOR) return match_outputs(r, item, pattern);
    Result result = {add_arg(r, with_new_slot(r, derive(r, item, X_NAMED)), pattern)};
    PUSH(r->cx, result.replaced, result.pattern);
    if (target && target->kind == X_NAME)
        bind_new(r, target, result.pattern);
    else if (target)
        source_fail(r->cx, r->source, target->begin, "expected 'name = pattern' or '(name, name) = Operator(...)'");
    return result;
}

static bool is_read_later(const Resolver *r, const Expr *value) {
    int slot = value->kind == X_SPREAD ? value->args.at[0]->slot : value->slot;
    EACH(binding, r->scope.bindings)
        if (binding->is_read && binding->meaning->slot == slot) return true;
    return false;
}

static void resolve_match(Resolver *r, Exprs items) {
    VEC(Result) candidates = {0};
    r->in_pattern = true;
    EACH(item, items)
        if (ok(r->cx)) PUSH(r->cx, candidates, match_item(r, *item));
    r->in_pattern = false;
    EACH(candidate, candidates) {
        Result result = {candidate->pattern};
        EACH(value, candidate->replaced)
            if (!is_read_later(r, *value)) PUSH(r->cx, result.replaced, *value);
        if (result.replaced.count) PUSH(r->cx, r->body->results, result);
    }
    if (!r->body->results.count) source_fail(r->cx, r->source, items.at[0]->begin, "the pattern has no result");
}

static void let_outputs(Resolver *r, const Expr *target, const Expr *producer) {
    Expr *outputs = add_arg(r, derive(r, producer, X_OUTPUTS), producer);
    outputs->count = target->args.count;
    if ((r->terms += outputs->count) > MAX_RULE_TERMS) resolve(r, target);
    outputs->targets = target;
    const Expr *list = shared(r, outputs);
    for (int i = 0; i < target->args.count && ok(r->cx); i++) {
        if (i > 0 && expr_is_none(target->args.at[i])) continue;
        const Expr *name = output_name(r, target->args.at[i]);
        Expr *index = derive(r, name, X_LITERAL);
        index->literal = datum_int(i);
        if (name->kind == X_NAME) bind_new(r, name, add_arg(r, add_arg(r, derive(r, name, X_INDEX), list), index));
    }
}

static void resolve_let(Resolver *r, const Expr *item) {
    const Expr *target = item->kind == X_PAIR ? item->args.at[0] : NULL;
    const Expr *value = target ? resolve(r, item->args.at[1]) : NULL;
    if (target && target->kind == X_NAME)
        bind_new(r, target, shared(r, value));
    else if (target && target->kind == X_LIST && target->args.count && value->kind == X_OPERATOR)
        let_outputs(r, target, value);
    else
        source_fail(r->cx, r->source, item->begin, "expected 'name = expression' or '(name, name) = Operator(...)'");
}

/* Each part of an `and` is a guard of its own, so that a report can name the one that failed. */
static void add_guards(Resolver *r, const Expr *e) {
    if (e->kind == X_AND)
        EACH(part, e->args) add_guards(r, *part);
    else
        PUSH(r->cx, r->body->guards, e);
}

static void resolve_given(Resolver *r, const Expr *item) {
    if (item->kind != X_PAIR || item->args.at[0]->kind != X_NAME) {
        source_fail(r->cx, r->source, item->begin, "expected 'name = example'");
        return;
    }
    Expr *given = add_arg(r, derive(r, item, X_PAIR), resolve(r, item->args.at[0]));
    Expr example = *item->args.at[1];
    if (example.kind == X_CALL && same(example.name, "tensor") && example.args.count) {
        given->name = example.name;
        example.kind = X_LIST;
    }
    PUSH(r->cx, r->body->givens, add_arg(r, given, resolve(r, COPY(r->cx, &example, 1))));
}

static void resolve_group(Resolver *r, const Clause *clause) {
    const Expr *name = clause->items.at[0];
    const char *dot = name->kind == X_OPERATOR_NAME ? strrchr(name->name, '.') : NULL;
    if (!dot || clause->items.count > 1 || starts_with(name->name, "ai.onnx.") ||
        starts_with(name->name, "com.microsoft."))
        source_fail(r->cx, r->source, name->begin, "expected a domain of your own and a name, such as acme.ConvBn");
    r->body->group = name;
}

static void resolve_clause(Resolver *r, const Clause *clause) {
    bool matched = r->body->results.count > 0, ended = r->body->emits.count || r->body->group;
    if (clause->kind != C_GIVEN && (ended || matched != (clause->kind > C_MATCH))) {
        source_fail(r->cx, r->source, clause->begin,
                    "a rule's order is: for, one match, when, let and exact, one emit or group");
        return;
    }
    if (clause->kind == C_MATCH) resolve_match(r, clause->items);
    if (clause->kind == C_GROUP) resolve_group(r, clause);
    EACH(item, clause->items) {
        if (!ok(r->cx)) return;
        if (clause->kind == C_FOR) resolve_for(r, *item);
        if (clause->kind == C_WHEN) add_guards(r, resolve(r, *item));
        if (clause->kind == C_LET) resolve_let(r, *item);
        if (clause->kind == C_EXACT) r->body->exact = resolve(r, *item);
        if (clause->kind == C_GIVEN) resolve_given(r, *item);
        if (clause->kind == C_EMIT) PUSH(r->cx, r->body->emits, resolve_item(r, *item));
    }
}

static Resolver resolver_new(Ctx *cx, const Source *source) {
    Resolver r = {cx, source, NEW(cx, RuleBody, 1)};
    r.body->source = source;
    return r;
}

const RuleBody *resolve_rule(Ctx *cx, const Source *source, Definitions definitions, Clauses clauses, Span span) {
    Resolver r = resolver_new(cx, source);
    PUSH(cx, r.body->spans, span);
    r.scope.definitions = definitions;
    EACH(clause, clauses)
        if (ok(cx)) resolve_clause(&r, clause);
    if (!r.body->emits.count && !r.body->group)
        source_fail(cx, source, span.begin, "a rule needs a 'match', and then an 'emit' or a 'group'");
    return ok(cx) && plan_results(cx, r.body) ? r.body : NULL;
}

const RuleBody *resolve_expressions(Ctx *cx, const Source *source, Exprs expressions, Names names) {
    Resolver r = resolver_new(cx, source);
    EACH(name, names) add_binding(&r, *name, new_variable(&r, &(Expr){.name = *name}));
    EACH(e, expressions) PUSH(cx, r.body->emits, resolve_item(&r, *e));
    return ok(cx) ? r.body : NULL;
}
