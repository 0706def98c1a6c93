#include "passes/engine/evaluate.h"

#include <inttypes.h>

enum { DEEPEST_LIST = 4 };

Datum refuse(Evaluation *ev, const char *format, ...) {
    va_list args;
    va_start(args, format);
    error_vset(&ev->cx->error, E_USAGE, format, args);
    va_end(args);
    return datum_none();
}

static bool take_steps(Evaluation *ev, int64_t count) {
    int64_t most = ev->most_steps && ev->most_steps < MAX_RULE_STEPS ? ev->most_steps : MAX_RULE_STEPS;
    if (count > most - ev->steps) {
        ev->steps = most + 1;
        refuse(ev, "it takes more than %" PRId64 " steps", most);
    } else {
        ev->steps += count;
    }
    return ok(ev->cx);
}

Datum *new_items(Evaluation *ev, int64_t count) { return take_steps(ev, count) ? TEMP(ev->cx, Datum, count) : NULL; }

Datums list_from(Evaluation *ev, Datum d) {
    d = datum_plain(ev->cx, d);
    if (d.kind != D_LIST) refuse(ev, "expected a list, not %s", d.kind == D_NONE ? "none" : "a single thing");
    return d.kind == D_LIST ? d.list : (Datums){0};
}

int64_t number_from(Evaluation *ev, Datum d) {
    d = datum_plain(ev->cx, d);
    if (d.kind == D_INTEGER && dim_is_number(d.integer)) return d.integer.number;
    refuse(ev, "expected a whole number that is known before the model runs");
    return 0;
}

static Datums joined(Evaluation *ev, const Datums parts[], int count) {
    int64_t total = 0;
    for (int i = 0; i < count; i++) total += parts[i].count;
    Datum *items = new_items(ev, total), *next = items;
    for (int i = 0; i < count && items; i++)
        EACH(item, parts[i]) *next++ = *item;
    return (Datums){items, items ? (int)total : 0};
}

static Datums evaluate_item(Evaluation *ev, const Expr *e) {
    if (e->kind == X_SPREAD) return list_from(ev, evaluate(ev, e->args.at[0]));
    Datum *single = TEMP(ev->cx, Datum, 1);
    *single = evaluate(ev, e);
    return (Datums){single, 1};
}

Datums evaluate_all(Evaluation *ev, Exprs list) {
    Datums *parts = TEMP(ev->cx, Datums, list.count);
    for (int i = 0; i < list.count; i++) parts[i] = evaluate_item(ev, list.at[i]);
    return joined(ev, parts, list.count);
}

static Truth truth_of(Evaluation *ev, const Expr *e) { return datum_holds(evaluate(ev, e)); }

static Datum evaluate_each(Evaluation *ev, const Expr *e) {
    Datums source = list_from(ev, evaluate(ev, e->args.at[1]));
    Datums *parts = TEMP(ev->cx, Datums, source.count);
    for (int i = 0; i < source.count && ok(ev->cx); i++) {
        memset(&ev->slots[e->slot], 0, e->count * sizeof(Datum));
        ev->slots[e->slot] = source.at[i];
        Truth kept = e->args.count == 3 ? truth_of(ev, e->args.at[2]) : YES;
        if (kept == UNSURE) refuse(ev, "it is not known whether the condition holds");
        if (kept == YES) parts[i] = evaluate_item(ev, e->args.at[0]);
    }
    return (Datum){D_LIST, .list = joined(ev, parts, source.count)};
}

static Datum item_at(Evaluation *ev, Datums list, Datum position) {
    int64_t index = number_from(ev, position);
    if (!ok(ev->cx) || index < -list.count || index >= list.count)
        return refuse(ev, "a list of %d has no item %" PRId64, list.count, index);
    return list.at[index < 0 ? index + list.count : index];
}

static Datum evaluate_index(Evaluation *ev, const Expr *e) {
    Datums list = list_from(ev, evaluate(ev, e->args.at[0]));
    Datum index = datum_plain(ev->cx, evaluate(ev, e->args.at[1]));
    if (index.kind != D_LIST) return item_at(ev, list, index);
    Datum *picked = new_items(ev, index.list.count);
    for (int i = 0; i < index.list.count && picked; i++) picked[i] = item_at(ev, list, index.list.at[i]);
    return datum_list(picked, index.list.count);
}

static int bound_of(Evaluation *ev, const Expr *e, int length, int otherwise) {
    Datum given = evaluate(ev, e);
    int64_t bound = given.kind == D_NONE ? otherwise : number_from(ev, given);
    if (bound < 0) bound += length;
    return bound < 0 ? 0 : bound > length ? length : (int)bound;
}

static Datum evaluate_slice(Evaluation *ev, const Expr *e) {
    Datums list = list_from(ev, evaluate(ev, e->args.at[0]));
    int begin = bound_of(ev, e->args.at[1], list.count, 0), end = bound_of(ev, e->args.at[2], list.count, list.count);
    return end > begin ? datum_list(list.at + begin, end - begin) : datum_list(NULL, 0);
}

static Datum evaluate_in(Evaluation *ev, const Expr *e) {
    Datum wanted = evaluate(ev, e->args.at[0]);
    Datums list = list_from(ev, evaluate(ev, e->args.at[1]));
    Truth found = NO;
    for (int i = 0; i < list.count && found != YES; i++)
        found = truth_or(found, datum_same(ev->cx, wanted, list.at[i]));
    return datum_truth(found);
}

/* Between truths it is logic. Otherwise it gives the first that is not none, so that `bias or 0` works. */
static Datum evaluate_or(Evaluation *ev, const Expr *e) {
    Datum left = evaluate(ev, e->args.at[0]);
    if (left.kind == D_NONE) return evaluate(ev, e->args.at[1]);
    if (left.kind != D_TRUTH || left.truth.holds == YES) return left;
    return datum_truth(truth_or(left.truth.holds, truth_of(ev, e->args.at[1])));
}

static Datum evaluate_if(Evaluation *ev, const Expr *e) {
    Truth truth = truth_of(ev, e->args.at[1]);
    if (truth == UNSURE) return refuse(ev, "it is not known whether the condition holds");
    return evaluate(ev, e->args.at[truth == YES ? 0 : 2]);
}

static Datum evaluate_call(Evaluation *ev, const Expr *e) {
    Datum args[MOST_PARAMETERS];
    for (int i = 0; i < e->args.count; i++) args[i] = evaluate(ev, e->args.at[i]);
    return ok(ev->cx) ? e->function->call(ev, args) : datum_none();
}

static Datum evaluate_outputs(Evaluation *ev, const Expr *e) {
    bool *wanted = TEMP(ev->cx, bool, e->count);
    for (int i = 0; i < e->count; i++) wanted[i] = !expr_is_none(e->targets->args.at[i]);
    return (Datum){D_LIST, .list = evaluate_operator(ev, e->args.at[0], wanted, e->count)};
}

static Datum evaluate_name(Evaluation *ev, const Expr *e) {
    if (ev->slots[e->slot].kind != D_UNBOUND) return ev->slots[e->slot];
    if (!ev->awaited || !ev->awaited[e->slot]) return datum_none();
    ev->met_awaited = true;
    return refuse(ev, "'%s' is not found yet", e->name);
}

static Datum evaluate_kind(Evaluation *ev, const Expr *e) {
    const Expr *const *args = e->args.at;
    switch (e->kind) {
    case X_LITERAL: return e->literal;
    case X_NAME:
    case X_NAMED: return evaluate_name(ev, e);
    case X_LET:
        if (ev->slots[e->slot].kind == D_UNBOUND) ev->slots[e->slot] = evaluate(ev, args[0]);
        return ev->slots[e->slot];
    case X_LIST: return (Datum){D_LIST, .list = evaluate_all(ev, e->args)};
    case X_OPERATOR: {
        Datums outputs = evaluate_operator(ev, e, NULL, 1);
        return outputs.count ? outputs.at[0] : datum_none();
    }
    case X_OUTPUTS: return evaluate_outputs(ev, e);
    case X_IF: return evaluate_if(ev, e);
    case X_CALL: return evaluate_call(ev, e);
    case X_AND: {
        Truth left = truth_of(ev, args[0]);
        return datum_truth(left == NO ? NO : truth_and(left, truth_of(ev, args[1])));
    }
    case X_OR: return evaluate_or(ev, e);
    case X_NOT: return datum_truth(truth_not(truth_of(ev, args[0])));
    case X_COMPARE: {
        Datum left = evaluate(ev, args[0]), right = evaluate(ev, args[1]);
        return ok(ev->cx) ? compare(ev, e->name, left, right) : datum_none();
    }
    case X_IN: return evaluate_in(ev, e);
    case X_INDEX: return evaluate_index(ev, e);
    case X_SLICE: return evaluate_slice(ev, e);
    case X_EACH: return evaluate_each(ev, e);
    default: return refuse(ev, "this belongs in a pattern");
    }
}

/* Whoever gets a list may read all of it, so it counts for its size each time. */
static void count_list(Evaluation *ev, Datums list, int depth) {
    if (depth > DEEPEST_LIST) refuse(ev, "lists may nest %d deep", DEEPEST_LIST);
    if (!take_steps(ev, list.count)) return;
    EACH(item, list)
        if (item->kind == D_LIST) count_list(ev, item->list, depth + 1);
}

Datum evaluate(Evaluation *ev, const Expr *e) {
    if (!ok(ev->cx)) return datum_none();
    Datum d = take_steps(ev, 1) ? evaluate_kind(ev, e) : datum_none();
    if (d.kind == D_LIST && ok(ev->cx)) count_list(ev, d.list, 1);
    if (d.kind == D_CONSTANT || d.kind == D_TRUTH ? in_time(ev->cx) : ok(ev->cx)) return d;
    if (!ev->failed_at) ev->failed_at = e;
    return datum_none();
}

Datums evaluate_emits(Evaluation *ev, Exprs emits, const bool wanted[], int count) {
    const Expr *first = emits.at[0];
    Datums given = emits.count == 1 && first->kind == X_OPERATOR ? evaluate_operator(ev, first, wanted, count)
                                                                 : evaluate_all(ev, emits);
    if (!ok(ev->cx) && !ev->failed_at) ev->failed_at = first;
    return ok(ev->cx) ? given : (Datums){0};
}

static bool build_emits(Evaluation *ev, const RuleBody *body, int outputs, DType dtype, Values *results) {
    Datums given = evaluate_emits(ev, body->emits, NULL, outputs);
    EACH(d, given) PUSH(ev->cx, *results, value_from(ev, *d, natural_dtype(*d) ? natural_dtype(*d) : dtype));
    evaluation_close(ev);
    if (ok(ev->cx) || error_is_fatal(ev->cx->error.code)) return ok(ev->cx);
    const char *reason = str_copy(ev->cx, str_of(ev->cx->error.message));
    forgive(ev->cx);
    return source_fail(ev->cx, body->source, (ev->failed_at ? ev->failed_at : body->emits.at[0])->begin, "%s", reason);
}

bool emit_expression(Builder *b, const char *what, Str text, const EmitScope *scope, int outputs, Values *results) {
    Ctx *cx = b->cx;
    Names names = {0};
    EACH(each, scope->values) PUSH(cx, names, each->name);
    if (scope->attrs_from) PUSH(cx, names, "a");
    Scanner s = scanner_open(cx, what, text);
    Exprs expressions = parse_expressions(&s);
    const RuleBody *body = ok(cx) ? resolve_expressions(cx, s.source, expressions, names) : NULL;
    if (!body) return false;

    Arena mark = temp_mark(cx);
    Evaluation ev = {cx, b, .slots = TEMP(cx, Datum, body->slot_count), .room = INT64_MAX};
    for (int i = 0; i < scope->values.count; i++) ev.slots[i] = datum_value(scope->values.at[i].value);
    if (scope->attrs_from)
        ev.slots[scope->values.count] = (Datum){D_ATTRS, .attrs = scope->attrs_from->attrs, .owner = scope->attrs_from};
    const Value *first = scope->values.count ? scope->values.at[0].value : NULL;
    bool built = build_emits(&ev, body, outputs, first ? first->type.dtype : DT_UNDEFINED, results);
    temp_release(cx, mark);
    return built;
}
