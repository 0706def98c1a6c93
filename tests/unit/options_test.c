#include <math.h>
#include <stdlib.h>

#include "api/json/escape.h"
#include "api/options/command_line.h"
#include "api/options/option_value.h"
#include "api/options/quantity.h"
#include "tests/unit/unit.h"

static json_t *parsed(const char *text) {
    return json_kept(cx, json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL));
}

static json_t *normalized(const char *text) {
    json_t *options = options_normalize(parsed(text), &cx->error);
    return options ? json_kept(cx, options) : NULL;
}

START_TEST(spellings_share_one_canonical_form) {
    static const char *const cases[][2] = {
        {"{\"verify\": \"ON\", \"strip\": \"no\", \"seed\": 0.0, \"skip\": \"\", \"keep\": null}", "{}"},
        {"{\"verify\": false, \"strip\": \"1\"}", "{\"verify\": \"off\", \"strip\": true}"},
        {"{\"fold-limit\": \"2 MiB\", \"rtol\": \"1e-3\"}", "{\"fold_limit\": 2097152, \"rtol\": 0.001}"},
        {"{\"keep\": \"[ab]*, c\"}", "{\"keep\": [\"[ab]*\", \"c\"]}"},
        {"{\"keep\": \"[\\\"a,b\\\"]\"}", "{\"keep\": [\"a,b\"]}"},
        {"{\"shapes\": {\"in:0\": [-1, 3], \"n\": 2}}", "{\"shapes\": [\"in:0:?x3\", \"n=2\"]}"},
        {"{\"labels\": \"run=4=2, step = 9\"}", "{\"labels\": {\"run\": \"4=2\", \"step\": \"9\"}}"},
        {"{\"labels\": {\"step\": 9, \"rate\": 0.1}}", "{\"labels\": {\"step\": \"9\", \"rate\": \"0.1\"}}"},
        {"{\"external_data\": \"True\"}", "{\"external_data\": true}"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_msg(json_equal(normalized(cases[i][0]), parsed(cases[i][1])), "%s %s", cases[i][0],
                      cx->error.message);
        ck_assert(json_equal(normalized(cases[i][1]), parsed(cases[i][1])));
    }
}

START_TEST(bad_options_are_named) {
    static const char *const cases[][2] = {
        {"[]", "JSON object"},
        {"{\"verfy\": \"on\"}", "did you mean 'verify'"},
        {"{\"samples\": \"a.npz\"}", "-F samples=@"},
        {"{\"seed\": \"99999999999999999999\"}", "whole number"},
        {"{\"fold_limit\": \"9999999999999GiB\"}", "bytes"},
        {"{\"atol\": \"nan\"}", "number"},
        {"{\"keep\": [1]}", "list of names"},
        {"{\"keep\": [\"a\\u0000b\"]}", "list of names"},
        {"{\"shapes\": \"x:1x\"}", "SYMBOL=SIZE"},
        {"{\"shapes\": {\"x\": [-2]}}", "SYMBOL=SIZE"},
        {"{\"labels\": {\"a\": []}}", "KEY=VALUE"},
        {"{\"rules\": \"r\\u0000u\\u0000\"}", "UTF-8"},
        {"{\"fold_limit\": 1, \"fold-limit\": 2}", "twice"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) ASSERT_FAILS(normalized(cases[i][0]), E_USAGE, cases[i][1]);
}

START_TEST(the_table_obeys_its_own_kinds) {
    for (const Option *option = option_table; option->name; option++) {
        const char *texts[] = {option->default_text, option->example};
        for (int i = 0; i < COUNT_OF(texts); i++) {
            json_t *value =
                texts[i] ? option_value(option, json_kept(cx, json_string(texts[i])), &cx->error) : json_null();
            ASSERT_OK(value);
            json_decref(value);
        }
    }
}

START_TEST(accessors_fall_back_on_defaults) {
    const json_t *options = normalized("{\"skip\": \"a,b\", \"external_data\": \"w.bin\"}");
    ck_assert_int_eq(option_integer(options, "fold_limit"), 1 << 20);
    ck_assert_str_eq(option_text(options, "require"), "partial");
    ck_assert_ptr_null(option_text(options, "functions"));
    ck_assert(option_flag(options, "external_data") && !option_flag(options, "strip"));
    ck_assert_str_eq(names_join(cx, option_names(cx, options, "skip"), "+"), "a+b");
}

START_TEST(objects_come_as_json_or_as_its_text) {
    const Option edits = {"edits", OPTION_OBJECTS};
    json_t *list = json_kept(cx, option_value(&edits, parsed("\"{\\\"erase\\\": \\\"a\\\"}\""), &cx->error));
    ck_assert(json_equal(list, parsed("[{\"erase\": \"a\"}]")));
    ASSERT_FAILS(option_value(&edits, parsed("\"[\\n{,\""), &cx->error), E_USAGE, "line 2");
    ASSERT_FAILS(option_value(&edits, parsed("[1]"), &cx->error), E_USAGE, "array of objects");
}

START_TEST(any_bytes_become_json_and_printable) {
    const char *name = "é\n\xff\xed\xa0\x80\xc2\x9b";
    ck_assert_str_eq(json_string_value(json_kept(cx, json_of_text(name))), "é\n\\xff\\xed\\xa0\\x80\xc2\x9b");
    ck_assert_str_eq(printable(cx, name, ""), "é\\x0a\\xff\\xed\\xa0\\x80\\xc2\\x9b");
    ck_assert_str_eq(json_string_value(json_kept(cx, json_of_real(-INFINITY))), "-Infinity");
}

START_TEST(each_spelling_of_a_size_has_one_meaning) {
    static const struct {
        const char *text;
        int64_t bytes;
    } sizes[] = {
        {"4096", 4096},           {"64KiB", 65536}, {"16 mib", 16 << 20}, {"512M", 512 << 20}, {"1Gi", 1 << 30},
        {"2T", INT64_C(2) << 40}, {"1.5k", 1536},   {"1GB", 1000000000},  {"2.01MB", 2010000}, {"7B", 7}};
    const char *refused[] = {"", "G", "-1", "1.5", "0x10", "5X", "1Gb/s", "1bb", "1e19", "9000000T", "nan"};
    int64_t bytes;
    for (int i = 0; i < COUNT_OF(sizes); i++)
        ck_assert_msg(parse_size(sizes[i].text, &bytes) && bytes == sizes[i].bytes, "%s", sizes[i].text);
    for (int i = 0; i < COUNT_OF(refused); i++) ck_assert_msg(!parse_size(refused[i], &bytes), "%s", refused[i]);
}

START_TEST(counts_are_exact_and_times_have_units) {
    int64_t count;
    ck_assert(parse_count("9223372036854775807", &count) && count == INT64_MAX);
    ck_assert(!parse_count("9223372036854775808", &count) && !parse_count("1K", &count) && !parse_count("1.5", &count));
    const char *days[] = {"86400", "86400s", "1440m", "24h", "1d"}, *refused[] = {"6M", "5ms", "1 week", "1e999", "s"};
    double seconds;
    for (int i = 0; i < COUNT_OF(days); i++)
        ck_assert_msg(parse_time(days[i], &seconds) && seconds == 86400, "%s", days[i]);
    for (int i = 0; i < COUNT_OF(refused); i++) ck_assert_msg(!parse_time(refused[i], &seconds), "%s", refused[i]);
}

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})

/* The flags and then the operands of a command that takes one; NULL if it is refused. */
static const char *split(char *const *words) {
    FlagSyntax flags[] = {{"quiet", VALUE_NONE}, {"strip", VALUE_OPTIONAL}, {"fold_limit", VALUE_REQUIRED}};
    CommandLine line;
    if (!command_line_parse(cx, &(CommandSyntax){"try", {flags, COUNT_OF(flags)}, 1}, words, &line)) return NULL;
    Names parts = {0};
    EACH(flag, line.flags) PUSH(cx, parts, format(cx, "%s=%s", flag->name, flag->value));
    EACH(operand, line.operands) PUSH(cx, parts, *operand);
    return line.wants_help ? "help" : names_join(cx, parts, " ");
}

START_TEST(flags_are_told_from_operands) {
    ck_assert_str_eq(split(WORDS("--strip", "in", "--strip", "no")), "strip=true strip=no in");
    ck_assert_str_eq(split(WORDS("--strip", "false", "--quiet", "-")), "strip=false quiet= -");
    ck_assert_str_eq(split(WORDS("--fold-limit", "-1", "--fold_limit=a=b")), "fold_limit=-1 fold_limit=a=b");
    ck_assert_str_eq(split(WORDS("--", "--help")), "--help");
    ck_assert_str_eq(split(WORDS("--wrong", "-h")), "help");
    ASSERT_FAILS(split(WORDS("--fold-limit", "--quiet")), E_USAGE, "needs a value");
    ASSERT_FAILS(split(WORDS("--quiet=yes")), E_USAGE, "takes no value");
    ASSERT_FAILS(split(WORDS("-quiet")), E_USAGE, "did you mean '--quiet'");
}

SUITE(options, each_spelling_of_a_size_has_one_meaning, counts_are_exact_and_times_have_units,
      flags_are_told_from_operands, spellings_share_one_canonical_form, bad_options_are_named,
      the_table_obeys_its_own_kinds, accessors_fall_back_on_defaults, objects_come_as_json_or_as_its_text,
      any_bytes_become_json_and_printable)
