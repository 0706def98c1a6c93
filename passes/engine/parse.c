/* The grammar, from the loosest binding to the tightest:
 *
 *     item     = either ["=" either]                sum     = product {("+" | "-") product}
 *     either   = choice {"|" choice}                product = unary {("*" | "/" | "%") unary}
 *     choice   = pipe ["if" or ["else" choice]]     unary   = ("-" | "~" | "..") unary | postfix
 *     pipe     = or {"|>" postfix | "as" NAME}      postfix = primary {"?" | "[" index "]"}
 *     or, and, not, then one comparison of sums     primary = literal, name, call, operator, list or group
 *
 * After an error the scanner gives only T_END, so every function here returns a tree and the caller checks once. */
#include <ctype.h>
#include <math.h>

#include "passes/engine/syntax.h"

static const char *const keywords[] = {"rule",  "define", "match", "when", "let",  "emit", "group",
                                       "given", "before", "after", "for",  "in",   "if",   "else",
                                       "and",   "or",     "not",   "as",   "const"};

static const Expr *parse_either(Scanner *s);

static inline bool sees(const Scanner *s, const char *token) {
    return *s->spelling == *token && same(s->spelling, token);
}

static inline bool accept(Scanner *s, const char *token) {
    if (!sees(s, token)) return false;
    scan_next(s);
    return true;
}

static void complain(Scanner *s, const char *expected) {
    if (s->kind == T_END)
        source_fail(s->cx, s->source, s->previous_end, "expected %s, but the text ends", expected);
    else
        source_fail(s->cx, s->source, s->begin, "expected %s, not '%.*s'", expected, s->end - s->begin,
                    s->source->text.data + s->begin);
    scan_next(s);
}

static void expect(Scanner *s, const char *token) {
    if (!accept(s, token)) complain(s, format(s->cx, "'%s'", token));
}

static bool sees_keyword(const Scanner *s) {
    for (int i = 0; i < COUNT_OF(keywords); i++)
        if (sees(s, keywords[i])) return true;
    return false;
}

static const char *take_word(Scanner *s) {
    const char *word = str_copy(s->cx, (Str){s->source->text.data + s->begin, s->end - s->begin});
    scan_next(s);
    return word;
}

static const char *take_name(Scanner *s) {
    if (s->kind == T_WORD && !sees_keyword(s)) return take_word(s);
    complain(s, "a name");
    return "";
}

static Expr *expr_new(Scanner *s, ExprKind kind, int begin) {
    Expr *e = NEW(s->cx, Expr, 1);
    *e = (Expr){kind, begin, s->previous_end, .slot = NO_SLOT};
    return e;
}

static void too_deep(Scanner *s) {
    source_fail(s->cx, s->source, s->begin, "a rule may nest %d levels deep", MAX_RULE_DEPTH);
    scan_next(s);
}

static Expr *add_to(Scanner *s, Expr *e, Exprs *list, const Expr *part) {
    PUSH(s->cx, *list, part);
    e->end = s->previous_end;
    if (part->depth >= e->depth) e->depth = part->depth + 1;
    if (e->depth > MAX_RULE_DEPTH) too_deep(s);
    return e;
}

static Expr *add_arg(Scanner *s, Expr *e, const Expr *arg) { return add_to(s, e, &e->args, arg); }

static Expr *wrap(Scanner *s, ExprKind kind, const char *name, const Expr *first) {
    Expr *e = expr_new(s, kind, first->begin);
    e->name = name;
    return add_arg(s, e, first);
}

static Expr *binary(Scanner *s, ExprKind kind, const char *name, const Expr *left, const Expr *right) {
    return add_arg(s, wrap(s, kind, name, left), right);
}

static Expr *literal(Scanner *s, int begin, Datum datum) {
    Expr *e = expr_new(s, X_LITERAL, begin);
    e->literal = datum;
    return e;
}

/* Every recursion passes through here. */
static const Expr *descend(Scanner *s, const Expr *(*parse)(Scanner *)) {
    if (s->depth > MAX_RULE_DEPTH) {
        too_deep(s);
        return literal(s, s->begin, datum_none());
    }
    s->depth++;
    const Expr *e = parse(s);
    s->depth--;
    return e;
}

static const Expr *parse_named(Scanner *s) {
    Expr *pair = expr_new(s, X_PAIR, s->begin);
    if (s->kind != T_WORD) complain(s, "an attribute's name, or '..'");
    pair->name = ok(s->cx) ? take_word(s) : "";
    expect(s, "=");
    return add_arg(s, pair, parse_either(s));
}

static const Expr *parse_argument(Scanner *s) {
    Scanner ahead = *s;
    if (s->kind == T_WORD) scan_next(&ahead);
    return s->kind == T_WORD && sees(&ahead, "=") ? parse_named(s) : parse_either(s);
}

static const Expr *parse_attribute(Scanner *s) { return sees(s, "..") ? parse_either(s) : parse_named(s); }

static void parse_list(Scanner *s, Expr *e, Exprs *list, const Expr *(*parse)(Scanner *), const char *close) {
    while (!sees(s, close) && ok(s->cx)) {
        add_to(s, e, list, descend(s, parse));
        if (!accept(s, ",")) break;
    }
    if (!accept(s, close)) complain(s, format(s->cx, "',' or '%s'", close));
    e->end = s->previous_end;
}

static Datum literal_named(const char *word) {
    if (!strchr("bcdfinstu", *word) || !word[1]) return (Datum){D_UNBOUND}; /* spares most names the search */
    if (same(word, "none")) return datum_none();
    if (same(word, "inf")) return datum_real(INFINITY);
    if (same(word, "true") || same(word, "false")) return datum_int(*word == 't');
    return dtype_named(word) ? datum_int(dtype_named(word)) : (Datum){D_UNBOUND};
}

static const Expr *parse_word(Scanner *s) {
    int begin = s->begin;
    const char *word = take_word(s);
    Datum meaning = literal_named(word);
    if (meaning.kind != D_UNBOUND) return literal(s, begin, meaning);
    bool is_operator = *word != '$' && (isupper((unsigned char)*word) || strchr(word, '.'));
    Expr *e = expr_new(s, is_operator ? X_OPERATOR_NAME : same(word, "_") ? X_ANY : X_NAME, begin);
    e->name = word;
    if (e->kind != X_ANY && accept(s, "(")) {
        e->kind = is_operator ? X_OPERATOR : X_CALL;
        parse_list(s, e, &e->args, is_operator ? parse_either : parse_argument, ")");
    }
    if (is_operator && accept(s, "{")) {
        e->kind = X_OPERATOR;
        parse_list(s, e, &e->attrs, parse_attribute, "}");
    }
    return e;
}

static const Expr *parse_or(Scanner *s);

static const Expr *parse_brackets(Scanner *s, int begin, const char *close) {
    Expr *list = expr_new(s, X_LIST, begin);
    if (!sees(s, close)) add_arg(s, list, descend(s, parse_either));
    if (list->args.count && *close == ']' && accept(s, "for")) {
        list->kind = X_EACH;
        list->name = take_name(s);
        expect(s, "in");
        add_arg(s, list, descend(s, parse_or));
        if (accept(s, "if")) add_arg(s, list, descend(s, parse_or));
    } else if (accept(s, ",")) {
        parse_list(s, list, &list->args, parse_either, close);
        return list;
    }
    expect(s, close);
    list->end = s->previous_end;
    if (*close == ']' || list->args.count != 1 || list->args.at[0]->kind == X_SPREAD) return list;
    Expr *group = COPY(s->cx, list->args.at[0], 1);
    if (group->kind == X_NAME) return group;
    group->begin = begin;
    group->end = list->end;
    return group;
}

static const Expr *parse_primary(Scanner *s) {
    int begin = s->begin;
    if (accept(s, "(")) return parse_brackets(s, begin, ")");
    if (accept(s, "[")) return parse_brackets(s, begin, "]");
    if (accept(s, "const")) {
        if (s->kind == T_WORD && !sees_keyword(s)) return add_arg(s, expr_new(s, X_CONST, begin), parse_word(s));
        complain(s, "a name");
    }
    if (s->kind == T_WORD && !sees_keyword(s)) return parse_word(s);
    bool quoted_weight = accept(s, "$");
    Datum datum = s->literal;
    if (s->kind != T_LITERAL || (quoted_weight && datum.kind != D_TEXT))
        complain(s, quoted_weight ? "a weight's name" : "a value");
    scan_next(s);
    if (!quoted_weight || !ok(s->cx)) return literal(s, begin, datum);
    Expr *weight = expr_new(s, X_NAME, begin);
    weight->name = format(s->cx, "$%s", datum.text);
    return weight;
}

static const Expr *parse_bound(Scanner *s) {
    return sees(s, ":") || sees(s, "]") ? literal(s, s->begin, datum_none()) : descend(s, parse_either);
}

static const Expr *parse_postfix(Scanner *s) {
    for (const Expr *e = parse_primary(s);;) {
        if (accept(s, "?")) {
            e = wrap(s, X_OPTIONAL, NULL, e);
            continue;
        }
        if (!accept(s, "[")) return e;
        if (sees(s, "]")) complain(s, "an index");
        Expr *index = binary(s, X_INDEX, NULL, e, parse_bound(s));
        if (accept(s, ":")) add_arg(s, index, parse_bound(s))->kind = X_SLICE;
        expect(s, "]");
        index->end = s->previous_end;
        e = index;
    }
}

static bool is_number(const Expr *e) {
    return e->kind == X_LITERAL && (e->literal.kind == D_INTEGER || e->literal.kind == D_REAL);
}

static const Expr *parse_unary(Scanner *s) {
    int begin = s->begin;
    if (accept(s, "..")) return add_arg(s, expr_new(s, X_SPREAD, begin), descend(s, parse_unary));
    bool near = sees(s, "~");
    if (!accept(s, "-") && !accept(s, "~")) return parse_postfix(s);
    const Expr *operand = descend(s, parse_unary);
    if (near && !is_number(operand)) source_fail(s->cx, s->source, begin, "'~' goes before a number");
    if (!is_number(operand)) {
        Expr *negation = wrap(s, X_OPERATOR, opcode_name(ONNX_Neg), operand);
        negation->begin = begin;
        return negation;
    }
    Datum number = operand->literal;
    if (!near) number = number.kind == D_REAL ? datum_real(-number.real) : datum_int(-number.integer.number);
    Expr *e = literal(s, begin, number);
    e->kind = near ? X_NEAR : X_LITERAL;
    return e;
}

static const Expr *parse_product(Scanner *s) {
    for (const Expr *e = parse_unary(s);;) {
        const char *name = accept(s, "*")   ? opcode_name(ONNX_Mul)
                           : accept(s, "/") ? opcode_name(ONNX_Div)
                           : accept(s, "%") ? opcode_name(ONNX_Mod)
                                            : NULL;
        if (!name) return e;
        e = binary(s, X_OPERATOR, name, e, parse_unary(s));
    }
}

static const Expr *parse_sum(Scanner *s) {
    for (const Expr *e = parse_product(s);;) {
        const char *name = accept(s, "+") ? opcode_name(ONNX_Add) : accept(s, "-") ? opcode_name(ONNX_Sub) : NULL;
        if (!name) return e;
        e = binary(s, X_OPERATOR, name, e, parse_product(s));
    }
}

static const Expr *parse_comparison(Scanner *s) {
    static const char *const comparisons[] = {"==", "!=", "<", "<=", ">", ">="};
    const Expr *left = parse_sum(s);
    for (int i = 0; i < COUNT_OF(comparisons); i++)
        if (accept(s, comparisons[i])) return binary(s, X_COMPARE, comparisons[i], left, parse_sum(s));
    if (accept(s, "in")) return binary(s, X_IN, NULL, left, parse_sum(s));
    if (!accept(s, "not")) return left;
    expect(s, "in");
    return wrap(s, X_NOT, NULL, binary(s, X_IN, NULL, left, parse_sum(s)));
}

static const Expr *parse_not(Scanner *s) {
    int begin = s->begin;
    return accept(s, "not") ? add_arg(s, expr_new(s, X_NOT, begin), descend(s, parse_not)) : parse_comparison(s);
}

static const Expr *parse_and(Scanner *s) {
    const Expr *e = parse_not(s);
    while (accept(s, "and")) e = binary(s, X_AND, NULL, e, parse_not(s));
    return e;
}

static const Expr *parse_or(Scanner *s) {
    const Expr *e = parse_and(s);
    while (accept(s, "or")) e = binary(s, X_OR, NULL, e, parse_and(s));
    return e;
}

static const Expr *parse_pipe(Scanner *s) {
    for (const Expr *e = parse_or(s);;) {
        if (accept(s, "|>"))
            e = binary(s, X_PIPE, NULL, e, parse_postfix(s));
        else if (accept(s, "as"))
            e = wrap(s, X_NAMED, take_name(s), e);
        else
            return e;
    }
}

static const Expr *parse_choice(Scanner *s) {
    const Expr *e = parse_pipe(s);
    if (!accept(s, "if")) return e;
    Expr *choice = binary(s, X_IF, NULL, e, parse_or(s));
    return accept(s, "else") ? add_arg(s, choice, descend(s, parse_choice)) : choice;
}

static const Expr *parse_either(Scanner *s) {
    const Expr *e = parse_choice(s);
    while (accept(s, "|")) e = binary(s, X_EITHER, NULL, e, parse_choice(s));
    return e;
}

static Exprs parse_items(Scanner *s) {
    Exprs items = {0};
    do {
        const Expr *e = parse_either(s);
        if (accept(s, "=")) e = binary(s, X_PAIR, NULL, e, parse_either(s));
        PUSH(s->cx, items, e);
    } while (accept(s, ","));
    return items;
}

Exprs parse_expressions(Scanner *s) {
    Exprs items = parse_items(s);
    if (s->kind != T_END) complain(s, "the end of the expression");
    return items;
}

static void parse_pass_names(Scanner *s, Rule *rule, Names *names) {
    do {
        int offset = s->begin;
        PUSH(s->cx, *names, scan_pass_name(s));
        PUSH(s->cx, rule->orderings, {names->at[names->count - 1], offset});
    } while (accept(s, ","));
}

bool rule_orderings_exist(Ctx *cx, const Rule *rule, Names known) {
    EACH(each, rule->orderings)
        if (!names_have(known, each->name))
            return source_fail(cx, rule->body->source, each->offset,
                               "'%s' is ordered against '%s', which is no pass or rule%s", rule->name, each->name,
                               did_you_mean(cx, each->name, known));
    return true;
}

static bool parse_clause(Scanner *s, Rule *rule, Clauses *clauses) {
    static const char *const openers[] = {[C_FOR] = "for",   [C_MATCH] = "match", [C_WHEN] = "when",  [C_LET] = "let",
                                          [C_EMIT] = "emit", [C_GROUP] = "group", [C_GIVEN] = "given"};
    int begin = s->begin;
    bool is_before = sees(s, "before");
    if (accept(s, "before") || accept(s, "after")) {
        parse_pass_names(s, rule, is_before ? &rule->before : &rule->after);
        return true;
    }
    if (accept(s, "exact")) { /* it is no keyword, since no expression can go on with a name */
        Clause clause = {C_EXACT, begin};
        PUSH(s->cx, clause.items, accept(s, "if") ? parse_or(s) : literal(s, begin, datum_int(1)));
        PUSH(s->cx, *clauses, clause);
        return true;
    }
    for (int kind = 0; kind < COUNT_OF(openers); kind++)
        if (openers[kind] && accept(s, openers[kind])) {
            PUSH(s->cx, *clauses, (Clause){kind, begin, parse_items(s)});
            return true;
        }
    return false;
}

static bool at_end_of_statement(const Scanner *s) { return s->kind == T_END || sees(s, "rule") || sees(s, "define"); }

static const Rule *parse_rule(Scanner *s, int begin, Definitions definitions) {
    Rule *rule = NEW(s->cx, Rule, 1);
    rule->name = scan_pass_name(s);
    rule->summary = comment_after(s->cx, s->source, s->previous_end);
    Clauses clauses = {0};
    while (parse_clause(s, rule, &clauses)) continue;
    if (!at_end_of_statement(s))
        complain(s, "',', a clause (for, match, when, let, exact, emit, group, before, after) or the next rule");
    if (!ok(s->cx)) return rule;
    rule->text = str_copy(s->cx, (Str){s->source->text.data + begin, s->previous_end - begin});
    rule->body = resolve_rule(s->cx, s->source, definitions, clauses, (Span){begin, s->previous_end});
    if (!rule->body) return rule;
    rule->is_single_node = rule->body->is_single_node;
    EACH(root, rule->body->results.at[0].roots) PUSH(s->cx, rule->roots, root->type);
    return rule;
}

static Definition parse_definition(Scanner *s, int begin) {
    const Expr *head = parse_primary(s);
    bool well_formed = head->kind == X_NAME || head->kind == X_CALL;
    EACH(parameter, head->args) well_formed &= (*parameter)->kind == X_NAME;
    if (!well_formed)
        source_fail(s->cx, s->source, head->begin, "a definition starts with lower-case names: define square(x) = ...");
    expect(s, "=");
    const Expr *body = parse_either(s);
    return (Definition){{begin, s->previous_end}, head, body};
}

bool rules_parse(Ctx *cx, const char *file_name, Str text, Rules *rules) {
    Scanner s = scanner_open(cx, file_name, text);
    Definitions definitions = {0};
    for (int count = 1; s.kind != T_END && ok(cx); count++) {
        int begin = s.begin;
        if (count > MAX_RULES)
            return fail(cx, E_LIMIT, "%s: a file may have %d rules and definitions", file_name, MAX_RULES);
        if (accept(&s, "define")) {
            PUSH(cx, definitions, parse_definition(&s, begin));
            continue;
        }
        if (!accept(&s, "rule")) complain(&s, "'rule' or 'define'");
        const Rule *rule = parse_rule(&s, begin, definitions);
        EACH(earlier, *rules)
            if (same((*earlier)->name, rule->name))
                source_fail(cx, s.source, begin, "there is a rule called '%s' already", rule->name);
        if (ok(cx)) PUSH(cx, *rules, rule);
    }
    return ok(cx);
}
