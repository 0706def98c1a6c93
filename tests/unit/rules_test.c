/* The rule language's errors and limits. What rules do is in tests/graphs. */
#include <stdlib.h>

#include "core/base/random.h"
#include "passes/engine/check/check.h"
#include "passes/engine/formula.h"
#include "passes/engine/rules.h"
#include "tests/unit/unit.h"

static bool parses(const char *text) { return rules_parse(cx, "my.rules", str_of(text), &(Rules){0}); }

static const char *repeated(const char *text, int count) {
    Text all = {0};
    for (int i = 0; i < count; i++) text_append(cx, &all, str_of(text));
    return text_string(&all);
}

START_TEST(an_error_has_line_column_and_caret) {
    ASSERT_FAILS(parses("rule broken\n  match Tanh(x)\n  emit  Relu(ghost)\n"), E_USAGE,
                 "my.rules, line 3, column 14: nothing is called 'ghost' here; did you mean 'x'?\n"
                 "    emit  Relu(ghost)\n"
                 "               ^");
}

START_TEST(each_mistake_is_named) {
    static const char *const mistakes[][2] = {
        {"match Relu(x) emit x", "expected 'rule' or 'define'"},
        {"rule a match Relu(x)", "needs a 'match', and then an 'emit' or a 'group'"},
        {"rule a emit x match Relu(x)", "a rule's order is"},
        {"rule a match Relu(x emit x", "expected ',' or ')', not 'emit'"},
        {"rule a match Relu(x) emit", "but the text ends"},
        {"rule a match Rellu(x) emit x", "did you mean 'Relu'?"},
        {"rule a match relu(x) emit x", "operators start with a capital"},
        {"rule a match Relu(X) emit X", "names of values start with a small letter"},
        {"rule a match Relu(x, y) emit x", "2 inputs do not fit Relu("},
        {"rule a match Softmax(x){axes=1} emit x", "did you mean 'axis'?"},
        {"rule a match Softmax(x){axis=\"last\"} emit x", "'axis' is of type int"},
        {"rule a match Softmax(x){axis=1, axis=2} emit x", "given twice"},
        {"rule a match Squeeze(x){axes=a} emit x", "as an input in every opset"},
        {"rule a match Relu(x) when rnk(x) == 1 emit x", "did you mean 'rank'?"},
        {"rule a match Relu(x) when dim(x) == 1 emit x", "do not fit dim(x, axis)"},
        {"rule a match Relu(x) when rank(x) = 1 emit x", "write '=='"},
        {"rule a match Relu(x) emit x | x", "belong in a pattern"},
        {"rule a match Relu(x) emit x if true", "needs an 'else'"},
        {"rule a match Relu(x > 0) emit x", "put conditions after 'when'"},
        {"rule a match x |> Relu? emit x", "a result must come from an operator"},
        {"rule a match Relu(x), Abs(y) emit x, y", "shares no value"},
        {"rule a match Relu(x) emit x, x", "1 results"},
        {"rule a match Relu(x) let x = 1 emit x", "has a meaning already"},
        {"rule a match Relu(x) group Block", "a domain of your own"},
        {"rule a match Relu(x) emit x * 1e999", "out of range"},
        {"rule a match Relu(x) emit x * 2x", "this is no number"},
        {"rule a match Relu(x) emit x; ", "no meaning in a rule"},
        {"rule a match Pad(x, p){mode=\"edge} emit x", "no closing"},
        {"rule a match Relu(x) emit x rule a match Abs(x) emit x", "called 'a' already"},
        {"define f(x) = f(x) rule a match Relu(f(x)) emit x", "no function or definition 'f'"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++) ASSERT_FAILS(parses(mistakes[i][0]), E_USAGE, mistakes[i][1]);
}

START_TEST(a_file_from_another_editor_reads_the_same) {
    Rules rules = {0};
    const char *text =
        "\xEF\xBB\xBFrule my-rule-2  # Does it. \r\n\tbefore fold-constants, b\r\n\tmatch Relu(x)\r\n\temit x\r\n";
    ASSERT_OK(rules_parse(cx, "my.rules", str_of(text), &rules));
    ck_assert_str_eq(rules.at[0]->name, "my-rule-2");
    ck_assert_str_eq(rules.at[0]->summary, "Does it.");
    ck_assert_str_eq(names_join(cx, rules.at[0]->before, " "), "fold-constants b");
    ASSERT_FAILS(parses("rule a\r\n match Relu(x)\r\n emit y\r\n"), E_USAGE, "line 3, column 7");
    ASSERT_FAILS(rules_parse(cx, "my.rules", (Str){"\xFF\xFEr\0u\0", 6}, &rules), E_USAGE, "save it as UTF-8");
}

START_TEST(size_and_nesting_are_limited) {
    const char *start = "rule a match Relu(x) emit ";
    ASSERT_FAILS(parses(format(cx, "%s%s", start, repeated("(", 100000))), E_USAGE, "levels deep");
    ASSERT_FAILS(parses(format(cx, "%s%sx", start, repeated("-", 100000))), E_USAGE, "levels deep");
    ASSERT_FAILS(parses(format(cx, "%s%sx", start, repeated("x + ", 100000))), E_USAGE, "levels deep");
    ASSERT_FAILS(parses(format(cx, "%sSum(%s)", start, repeated("-x, ", 3000))), E_USAGE, "terms");
    ASSERT_FAILS(parses(format(cx, "rule a match Sum(%s) emit 1", repeated("_, ", 100000))), E_USAGE, "terms");
    ASSERT_FAILS(parses(format(cx, "rule a match Sum(%s) emit 1", repeated("x, ", 100000))), E_USAGE, "terms");
    ASSERT_FAILS(parses(repeated(" ", MAX_RULES_BYTES + 1)), E_LIMIT, "KiB");
    ASSERT_FAILS(parses(repeated("define a = 1\n", MAX_RULES + 1)), E_LIMIT, "rules and definitions");
    const char *doubling = format(cx, "define f(x) = x + x\n%s", repeated("define f(x) = f(x) + f(x)\n", 40));
    ASSERT_FAILS(parses(format(cx, "%s%sf(x)", doubling, start)), E_USAGE, "terms");
}

/* Puts a run of the text in the place of another, so that most of the result is still the language. */
static Str mutated(Ctx *own, Str text, Random *random) {
    size_t from = random_below(random, text.size), to = random_below(random, text.size);
    while (from && !strchr(" (,[", text.data[from - 1])) from--;
    while (to && !strchr(" (,[", text.data[to - 1])) to--;
    size_t taken = strcspn(text.data + from, " ),]\n"), dropped = strcspn(text.data + to, " ),]\n");
    return str_of(
        format(own, "%.*s%.*s%s", (int)to, text.data, (int)taken, text.data + from, text.data + to + dropped));
}

START_TEST(each_built_in_rule_parses_from_its_excerpt) {
    for (const RuleFile *file = builtin_rule_files; file->name; file++)
        EACH(rule, file->rules) {
            Rules alone = {0};
            ASSERT_OK(rules_parse(cx, file->name, str_of((*rule)->excerpt), &alone));
            ck_assert_int_eq(alone.count, 1);
            ck_assert_str_eq(alone.at[0]->text, (*rule)->text);
        }
}

START_TEST(a_damaged_rule_is_refused_or_runs) {
    enum { MUTATIONS_OF_A_FILE = 40 };
    const char *seed = getenv("SEED");
    Random random = {seed ? strtoull(seed, NULL, 10) : 1};
    int ran = 0;
    for (const RuleFile *file = builtin_rule_files; file->name; file++)
        for (int i = 0; i < MUTATIONS_OF_A_FILE; i++) {
            const Rule *whole = file->rules.at[i % file->rules.count];
            Ctx own = {0};
            Rules rules = {0};
            RuleFinding finding;
            if (!rules_parse(&own, file->name, mutated(&own, str_of(whole->excerpt), &random), &rules))
                ck_assert_msg(own.error.code == E_USAGE && strchr(own.error.message, '^'), "%s", own.error.message);
            if (ok(&own) && rules.count && !same(rules.at[0]->text, whole->text)) {
                ck_assert_msg(rule_check(&own, rules.at[0], i, false, &finding), "%s", own.error.message);
                ran++;
            }
            ctx_close(&own);
        }
    ck_assert_int_gt(ran, 0);
}

START_TEST(a_formula_broadcasts_across_its_chunks) {
    enum { A = 37, B = 41, C = 43 };
    Tensor whole, middle, result;
    ASSERT_OK(tensor_alloc(cx, &whole, DT_FLOAT, INTS(A, 1, C)) && tensor_alloc(cx, &middle, DT_FLOAT16, INTS(B, 1)));
    for (int i = 0; i < A * C; i++) tensor_set_real(&whole, i, i);
    for (int i = 0; i < B; i++) tensor_set_real(&middle, i, i + 1);
    const Formula *f =
        formula_apply(cx, F_DIV, formula_leaf(cx, &whole, DT_FLOAT), formula_leaf(cx, &middle, DT_FLOAT16));
    ASSERT_OK(formula_compute(cx, f, DT_FLOAT, false, &result));
    int wrong = 0;
    for (int a = 0, i = 0; a < A; a++)
        for (int b = 0; b < B; b++)
            for (int c = 0; c < C; c++) wrong += tensor_real(&result, i++) != (float)((double)(a * C + c) / (b + 1));
    ck_assert_int_eq(wrong, 0);
    const Formula *large =
        formula_apply(cx, F_MUL, f, formula_leaf(cx, tensor_of_scalar(cx, DT_DOUBLE, 100), DT_UNDEFINED));
    ASSERT_FAILS(formula_compute(cx, large, DT_FLOAT16, false, &result), E_USAGE, "overflows float16");
}

SUITE(rules, an_error_has_line_column_and_caret, each_mistake_is_named, a_file_from_another_editor_reads_the_same,
      size_and_nesting_are_limited, each_built_in_rule_parses_from_its_excerpt, a_damaged_rule_is_refused_or_runs,
      a_formula_broadcasts_across_its_chunks)
