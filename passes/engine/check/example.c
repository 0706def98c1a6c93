/* Walks the pattern, taking one way at each fork. A node's parts that are nodes are made first; what is left open is
 * then guessed, again and again, until the builder accepts the node. */
#include "passes/engine/check/example.h"

#include "core/infer/infer.h"

enum { GUESSES_FOR_A_NODE = 12 };

/* One way through the forks of a pattern, down to a name, a literal, a list or a node. */
typedef struct {
    const Expr *core; /* NULL if it is omitted */
    int slot;         /* that is to hold it, or NO_SLOT */
    bool constant;
    Datum made; /* unbound until it is known */
} Choice;

typedef VEC(Choice) Choices;

static Datum make_node(Example *x, const Expr *pattern, int slot, int outputs);

static Choice choose(Example *x, const Expr *e) {
    for (Choice choice = {.slot = NO_SLOT};; e = e->args.at[e->kind == X_EITHER ? pick(x, 2) : 0]) {
        if (e->kind == X_NAME || e->kind == X_NAMED) {
            if (choice.slot == NO_SLOT || x->shapes[e->slot].kind) choice.slot = e->slot;
            choice.made = x->ev.slots[e->slot];
        }
        choice.constant |= e->kind == X_CONST;
        bool has_example =
            e->kind == X_OPTIONAL && e->args.at[0]->slot != NO_SLOT && x->ev.slots[e->args.at[0]->slot].kind;
        if (e->kind == X_OPTIONAL && !has_example && one_in(x, 2)) choice.made = datum_none();
        bool forks =
            e->kind == X_NAMED || e->kind == X_CONST || e->kind == X_OPTIONAL || e->kind == X_EITHER || e->kind == X_IF;
        if (forks && choice.made.kind == D_UNBOUND) continue;
        choice.core = e;
        return choice;
    }
}

static Datum remember(Example *x, const Choice *choice, Datum made) {
    if (choice->slot != NO_SLOT) x->ev.slots[choice->slot] = made;
    if (choice->core->kind == X_NAME) x->ev.slots[choice->core->slot] = made;
    return made;
}

static void make_outputs(Example *x, const Expr *pattern) {
    Exprs names = pattern->args.at[0]->args;
    int count = 0, *shares = TEMP(x->ev.cx, int, names.count);
    for (int i = 0; i < names.count; i++)
        count += shares[i] = names.at[i]->kind == X_SPREAD     ? 1 + !one_in(x, 4)
                             : names.at[i]->kind == X_OPTIONAL ? pick(x, 2)
                                                               : 1;
    Datums outputs = list_from(&x->ev, make_node(x, pattern->args.at[1], NO_SLOT, count));
    for (int i = 0, next = 0; i < names.count && ok(x->ev.cx); next += shares[i++]) {
        const Expr *entry = names.at[i], *name = entry->args.count ? entry->args.at[0] : entry;
        if (name->kind != X_NAME) continue;
        x->ev.slots[name->slot] = entry->kind == X_SPREAD ? datum_list(outputs.at + next, shares[i])
                                  : shares[i]             ? outputs.at[next]
                                                          : datum_none();
    }
}

/* Guards may ask what lies before the pattern. */
static void list_makers(Example *x, const Expr *e) {
    bool asks = (e->kind == X_COMPARE || e->kind == X_IN) && e->args.at[0]->kind == X_CALL &&
                same(e->args.at[0]->function->name, "maker");
    for (int i = 0; i < e->args.count && e->kind != X_LET; i++) list_makers(x, e->args.at[i]);
    if (!asks) return;
    const Expr *answer = e->args.at[1];
    Exprs answers = answer->kind == X_LIST ? answer->args : (Exprs){&answer, 1};
    EACH(each, answers) {
        bool is_text = (*each)->kind == X_LITERAL && (*each)->literal.kind == D_TEXT;
        const OpDef *op = is_text ? op_named("", (*each)->literal.text) : NULL;
        if (op) PUSH(x->ev.cx, x->makers, (OperatorName){op->name, "", op->name, op});
    }
}

/* A result of one of those operators, whose first input may be such a result in turn. */
static Datum make_surroundings(Example *x) {
    static const Expr anything = {X_ANY, .slot = NO_SLOT};
    OperatorName *name = &x->makers.at[pick(x, x->makers.count)];
    Expr pattern = {X_OPERATOR, .slot = NO_SLOT, .operators = {name, 1}};
    for (const Operand *operand = op_operands(name->op); operand->name; operand++)
        PUSH(x->ev.cx, pattern.args, &anything);
    Datums outputs = list_from(&x->ev, make_node(x, &pattern, NO_SLOT, name->op->outputs == ANY_OUTPUTS ? 2 : 1));
    return outputs.count ? outputs.at[0] : datum_none();
}

static void surround_if_open(Example *x, Choice *choice) {
    bool is_open = choice->made.kind == D_UNBOUND && (choice->core->kind == X_NAME || choice->core->kind == X_ANY);
    if (!is_open || choice->constant || (choice->slot != NO_SLOT && x->shapes[choice->slot].kind)) return;
    if (x->makers.count && ok(x->ev.cx) && one_in(x, 2)) choice->made = remember(x, choice, make_surroundings(x));
}

/* Makes it if it is a node, and otherwise leaves it open. */
static Choice make_part(Example *x, const Expr *pattern) {
    Choice choice = choose(x, pattern);
    if (choice.made.kind != D_UNBOUND || !ok(x->ev.cx)) return choice;
    if (choice.core->kind == X_OUTPUTS) {
        make_outputs(x, choice.core);
        choice.made = choice.slot == NO_SLOT ? datum_none() : x->ev.slots[choice.slot];
    } else if (choice.core->kind == X_OPERATOR) {
        Datums outputs = list_from(&x->ev, make_node(x, choice.core, choice.slot, 1));
        choice.made = remember(x, &choice, outputs.count ? outputs.at[0] : datum_none());
    }
    return choice;
}

/* A literal or a list in the pattern overrules the guess, which gives the length and the items that are open. */
static Datum fit_guess(Example *x, const Expr *core, Datum guess) {
    bool is_literal = core->kind == X_LITERAL || core->kind == X_NEAR;
    if (is_literal && (guess.kind != D_LIST || core->literal.kind == D_NONE)) return core->literal;
    if (!is_literal && core->kind != X_LIST) return guess;
    int count = is_literal ? guess.list.count : core->args.count;
    Datum *items = TEMP(x->ev.cx, Datum, count);
    for (int i = 0; i < count; i++) {
        Choice item = choose(x, is_literal ? core : core->args.at[i]);
        Datum own = guess.kind == D_LIST && guess.list.count ? guess.list.at[i % guess.list.count] : datum_int(1);
        items[i] = item.made.kind != D_UNBOUND ? item.made : remember(x, &item, fit_guess(x, item.core, own));
    }
    return datum_list(items, count);
}

static Datum tensor_shaped(Example *x, Datum shape, bool constant) {
    const Tensor *dims = constant_elements(&x->ev, shape, DT_INT64);
    return dims ? guess_tensor(x, x->dtype, tensor_ints(x->ev.cx, dims), constant) : datum_none();
}

static Datum fill_operand(Example *x, const Site *site, const Choice *choice, int index) {
    if (choice->made.kind != D_UNBOUND) return choice->made;
    if (choice->slot != NO_SLOT && x->ev.slots[choice->slot].kind != D_UNBOUND) return x->ev.slots[choice->slot];
    if (choice->slot != NO_SLOT && x->shapes[choice->slot].kind == D_LIST)
        return remember(x, choice, tensor_shaped(x, x->shapes[choice->slot].list.at[0], choice->constant));
    if (choice->core->kind == X_ANY && site->op && operand_def(site->op, index)->arity == OPTIONAL && one_in(x, 3))
        return datum_none();
    bool is_fixed = choice->core->kind != X_NAME && choice->core->kind != X_ANY;
    return remember(x, choice, fit_guess(x, choice->core, guess_operand(x, site, index, choice->constant || is_fixed)));
}

static const Expr *holding(Ctx *cx, ExprKind kind, const char *name, Datum d) {
    Expr *e = TEMP(cx, Expr, 2);
    const Expr **inner = TEMP(cx, const Expr *, 1);
    e[0] = (Expr){X_LITERAL, .literal = d};
    *inner = &e[0];
    e[1] = (Expr){kind, .name = name, .args = {inner, 1}};
    return &e[kind != X_LITERAL];
}

static int operands_left(const OpDef *op, int index) {
    int count = 0;
    while (op && operand_def(op, index + count)->name && operand_def(op, index + count)->arity == REQUIRED) count++;
    return count;
}

static Datum fill_spread(Example *x, Site *site, const Choice *choice, int index) {
    if (choice->made.kind != D_UNBOUND) return choice->made;
    Datum shapes = choice->slot == NO_SLOT ? datum_none() : x->shapes[choice->slot];
    bool variadic = !site->op || operand_def(site->op, index)->arity == VARIADIC;
    int count = shapes.kind == D_LIST ? shapes.list.count : variadic ? pick(x, 3) : operands_left(site->op, index);
    Datum *items = TEMP(x->ev.cx, Datum, count);
    for (int i = 0; i < count; i++) {
        items[i] = shapes.kind == D_LIST ? tensor_shaped(x, shapes.list.at[i], false)
                                         : guess_operand(x, site, index + i, !variadic);
        if (!site->like && items[i].kind == D_VALUE) site->like = &items[i].value->type;
    }
    return remember(x, choice, datum_list(items, count));
}

static void fill_operands(Example *x, Site *site, const Expr *pattern, Choices choices, Expr *call) {
    for (int i = 0, index = 0; i < choices.count && ok(x->ev.cx); i++) {
        bool spreads = pattern->args.at[i]->kind == X_SPREAD;
        Datum d = spreads ? fill_spread(x, site, &choices.at[i], index) : fill_operand(x, site, &choices.at[i], index);
        if (d.kind == D_VALUE && (!site->like || index == 0)) site->like = &d.value->type;
        index += d.kind == D_LIST && spreads ? d.list.count : 1;
        PUSH(x->ev.cx, call->args, holding(x->ev.cx, spreads ? X_SPREAD : X_LITERAL, NULL, d));
    }
}

static bool names_attr(const Expr *pattern, const char *name) {
    EACH(attr, pattern->attrs)
        if (name ? (*attr)->kind == X_PAIR && same((*attr)->name, name) : (*attr)->kind == X_SPREAD) return true;
    return false;
}

static void fill_attrs(Example *x, const Site *site, const Expr *pattern, Expr *call) {
    Ctx *cx = x->ev.cx;
    EACH(attr, pattern->attrs) {
        if ((*attr)->kind == X_SPREAD) continue;
        const AttrDef *def = site->op ? attr_in_any_opset(site->op, (*attr)->name) : NULL;
        Choice choice = choose(x, (*attr)->args.at[0]);
        if (choice.made.kind == D_UNBOUND)
            choice.made =
                remember(x, &choice, fit_guess(x, choice.core, def ? guess_attr(x, site, def) : datum_int(1)));
        PUSH(cx, call->attrs, holding(cx, X_PAIR, (*attr)->name, choice.made));
    }
    for (const AttrDef *def = site->op ? site->op->attrs : NULL; def && def->attr.name; def++) {
        const char *name = def->attr.name;
        if (names_attr(pattern, name) || operand_once_called(site->op, name)) continue;
        if (def->presence == MUST_BE_GIVEN || (names_attr(pattern, NULL) && one_in(x, 3)))
            PUSH(cx, call->attrs, holding(cx, X_PAIR, name, guess_attr(x, site, def)));
    }
}

static const OperatorName *choose_operator(Example *x, const Expr *pattern) {
    EACH(name, pattern->operators)
        if (pattern->slot != NO_SLOT && x->ev.slots[pattern->slot].text == name->name) return name;
    const OperatorName *name = &pattern->operators.at[pick(x, pattern->operators.count)];
    if (pattern->slot != NO_SLOT) x->ev.slots[pattern->slot] = datum_text(name->name);
    return name;
}

static Site site_of(Example *x, const OperatorName *name, Choices choices, int slot, int outputs) {
    Site site = {name->op, .length = 1 + one_in(x, 3), .outputs = outputs};
    if (slot != NO_SLOT && x->shapes[slot].kind == D_LIST) site.result_shape = x->shapes[slot].list.at[0];
    EACH(choice, choices) {
        if (!site.like && choice->made.kind == D_VALUE) site.like = &choice->made.value->type;
        if (choice->core->kind == X_LIST) site.length = choice->core->args.count;
    }
    return site;
}

/* The list of its outputs. */
static Datum make_node(Example *x, const Expr *pattern, int slot, int outputs) {
    Ctx *cx = x->ev.cx;
    const OperatorName *name = choose_operator(x, pattern);
    Choices choices = {0};
    EACH(arg, pattern->args) PUSH(cx, choices, make_part(x, (*arg)->kind == X_SPREAD ? (*arg)->args.at[0] : *arg));
    if (choices.count && pattern->args.at[0]->kind != X_SPREAD) surround_if_open(x, &choices.at[0]);
    size_t slots_size = x->slot_count * sizeof(Datum);
    Datum *before = memcpy(TEMP(cx, Datum, x->slot_count), x->ev.slots, slots_size);
    for (int guess = 1; ok(cx); guess++) {
        Site site = site_of(x, name, choices, slot, outputs);
        Expr call = {X_OPERATOR, .slot = NO_SLOT, .name = name->name, .operators = {(OperatorName *)name, 1}};
        fill_operands(x, &site, pattern, choices, &call);
        fill_attrs(x, &site, pattern, &call);
        Datums made = ok(cx) ? evaluate_operator(&x->ev, &call, NULL, outputs) : (Datums){0};
        if (ok(cx) || guess == GUESSES_FOR_A_NODE || !forgive(cx)) return (Datum){D_LIST, .list = made};
        memcpy(x->ev.slots, before, slots_size);
    }
    return datum_none();
}

/* Now and then a suggestion is passed over, to meet the guards from the other side. */
static void take_suggestions(Example *x, Exprs givens) {
    EACH(each, givens) {
        const Expr *name = (*each)->args.at[0];
        if (name->slot != NO_SLOT && !one_in(x, 4 * givens.count))
            ((*each)->name ? x->shapes : x->ev.slots)[name->slot] = evaluate(&x->ev, (*each)->args.at[1]);
    }
}

/* In a model, others read a match's inputs too. */
static void add_other_readers(Example *x, Values *outputs) {
    Builder *b = x->ev.b;
    EACH(input, b->graph->inputs)
        if ((*input)->uses) PUSH(b->cx, *outputs, BUILD(b, ONNX_Shape, *input));
}

static bool finish(Ctx *cx, Graph *g, Values outputs) {
    graph_set_outputs(cx, g, outputs);
    for (int i = g->inputs.count - 1; i >= 0; i--)
        if (!g->inputs.at[i]->uses) graph_remove_input(g, g->inputs.at[i]);
    graph_sweep_weights(g);
    model_name_values(cx, g->model);
    return model_validate(cx, g->model) && infer_model(cx, g->model);
}

Model *example_for(Ctx *cx, const Rule *rule, uint64_t seed) {
    static const int opsets[] = {9, 11, 13, 17, 18, 20, 23, 24, NEWEST_OPSET}, ranks[] = {1, 2, 2, 3, 3, 4, 4, 5};
    static const DType types[] = {DT_FLOAT, DT_FLOAT, DT_FLOAT, DT_FLOAT, DT_FLOAT16, DT_DOUBLE, DT_INT32, DT_INT64};
    const RuleBody *body = rule->body;
    Model *model = model_new(cx, op_find);
    Builder b = {cx, model->graph};
    Example x = {{cx, &b, .slots = TEMP(cx, Datum, body->slot_count), .room = INT64_MAX},
                 {seed},
                 .slot_count = body->slot_count,
                 .shapes = TEMP(cx, Datum, body->slot_count)};
    model->ir_version = 11;
    opset_set(cx, &model->opsets, "", opsets[pick(&x, COUNT_OF(opsets))]);
    x.dtype = types[pick(&x, COUNT_OF(types))];
    x.rank = ranks[pick(&x, COUNT_OF(ranks))];
    x.size = 2 + pick(&x, 2);
    x.has_open_batch = one_in(&x, 4);
    take_suggestions(&x, body->givens);
    EACH(result, body->results) list_makers(&x, result->pattern);
    EACH(guard, body->guards) list_makers(&x, *guard);
    x.ev.keeps_nodes = true;
    int reader = pick(&x, 4);
    Values outputs = {0};
    EACH(result, body->results) {
        Choice made = make_part(&x, result->pattern);
        if (result->pattern->kind == X_NAMED) x.ev.slots[result->pattern->slot] = made.made;
        Datums values = evaluate_all(&x.ev, result->replaced);
        EACH(d, values)
            if (d->kind == D_VALUE)
                PUSH(cx, outputs, reader == 0 ? BUILD(&b, ONNX_Reshape, d->value, build_ints(&b, INTS(-1))) : d->value);
    }
    if (outputs.count && one_in(&x, 4)) add_other_readers(&x, &outputs);
    evaluation_close(&x.ev);
    if (!outputs.count) fail(cx, E_USAGE, "it has no result");
    return ok(cx) && finish(cx, b.graph, outputs) ? model : NULL;
}
