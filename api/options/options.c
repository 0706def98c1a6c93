#include "api/options/options.h"

#include <assert.h>
#include <stdlib.h>

#include "api/json/json_memory.h"
#include "api/options/option_value.h"

enum { MOST_OPTIONS = 128 };

static bool is_spelling_of(const char *given, const char *name) {
    for (; *name; given++, name++)
        if ((*given == '-' ? '_' : *given) != *name) return false;
    return !*given;
}

const Option *option_named(const char *name, Error *error) {
    const char *known[MOST_OPTIONS];
    int count = 0;
    for (const Option *option = option_table; option->name; option++) {
        if (is_spelling_of(name, option->name)) return option;
        assert(count < MOST_OPTIONS);
        known[count++] = option->name;
    }
    if (same(name, "samples") || same(name, "weights"))
        error_set(error, E_USAGE, "'%s' is an .npz file and not an option; send it as a part: -F %s=@FILE.npz", name,
                  name);
    else
        error_set(error, E_USAGE, "there is no option '%.100s'; did you mean '%s'?", name,
                  nearest_name(name, (Names){known, count}));
    return NULL;
}

static const Option *known_option(const char *name) {
    const Option *option = option_named(name, &(Error){0});
    assert(option && "the name is in option_table.c");
    return option;
}

/* Null if the option has none. */
static json_t *default_value(const Option *option) {
    if (!option->default_text) return json_null();
    json_t *text = json_string(option->default_text), *value = option_value(option, text, &(Error){0});
    json_decref(text);
    return value;
}

static bool is_default_or_empty(const Option *option, const json_t *value) {
    json_t *by_default = default_value(option);
    bool is_default = json_equal(value, by_default);
    json_decref(by_default);
    return is_default || json_is_null(value) || (json_is_string(value) && !json_string_length(value)) ||
           (json_is_array(value) && !json_array_size(value)) || (json_is_object(value) && !json_object_size(value));
}

static bool add_option(json_t *options, const char *name, json_t *given, Error *error) {
    const Option *option = option_named(name, error);
    if (!option) return false;
    if (json_is_null(given)) return true;
    if (json_object_get(options, option->name))
        return error_set(error, E_USAGE, "option '%s' is given twice; keep one", option->name);
    json_t *value = option_value(option, given, error);
    bool added = value && (is_default_or_empty(option, value) || json_object_set(options, option->name, value) == 0);
    json_decref(value);
    return added || error_set(error, E_MEMORY, "out of memory while reading option '%s'", option->name);
}

json_t *options_normalize(json_t *given, Error *error) {
    if (given && !json_is_object(given) && !json_is_null(given)) {
        error_set(error, E_USAGE, "options are a JSON object, such as {\"verify\": \"thorough\"}");
        return NULL;
    }
    JsonMark mark = json_mark();
    json_t *options = json_object(), *value;
    const char *name;
    bool added = true;
    json_object_foreach(given, name, value) added = added && add_option(options, name, value, error);
    if (json_whole_since(mark, error) && added) return options;
    json_decref(options);
    return NULL;
}

json_t *options_in_effect(const json_t *options) {
    json_t *all = json_object();
    for (const Option *option = option_table; option->name; option++) {
        const json_t *given = json_object_get(options, option->name);
        if (given || option->default_text)
            json_object_set_new(all, option->name, given ? json_deep_copy(given) : default_value(option));
    }
    return all;
}

json_t *options_catalogue(void) {
    static const char *const kinds[] = {[OPTION_FLAG] = "flag",
                                        [OPTION_CHOICE] = "choice",
                                        [OPTION_INTEGER] = "integer",
                                        [OPTION_BYTES] = "bytes",
                                        [OPTION_NUMBER] = "number",
                                        [OPTION_WORD] = "word",
                                        [OPTION_TEXT] = "text",
                                        [OPTION_LIST] = "list",
                                        [OPTION_PAIRS] = "pairs",
                                        [OPTION_SHAPES] = "shapes",
                                        [OPTION_LABELS] = "labels",
                                        [OPTION_OBJECTS] = "objects",
                                        [OPTION_FLAG_OR_FILE] = "flag-or-file"};
    json_t *list = json_array();
    for (const Option *option = option_table; option->name; option++)
        json_array_append_new(list,
                              json_pack("{s:s, s:s, s:s, s:o, s:o, s:s?, s:b, s:b}", "name", option->name, "kind",
                                        kinds[option->kind], "help", option->help, "default", default_value(option),
                                        "choices", choice_list(option), "example", option->example, "common",
                                        (option->use & COMMON) != 0, "verify", (option->use & ALSO_VERIFY) != 0));
    return json_pack("{s:o}", "options", list);
}

const json_t *option_json(const json_t *options, const char *name) {
    return json_object_get(options, known_option(name)->name);
}

bool option_given(const json_t *options, const char *name) { return option_json(options, name) != NULL; }

const char *option_text(const json_t *options, const char *name) {
    const json_t *value = option_json(options, name);
    return value ? json_string_value(value) : known_option(name)->default_text;
}

bool option_flag(const json_t *options, const char *name) {
    const json_t *value = option_json(options, name);
    const char *default_text = known_option(name)->default_text;
    return value ? !json_is_false(value) : default_text && same(default_text, "true");
}

int64_t option_integer(const json_t *options, const char *name) {
    if (option_given(options, name)) return json_integer_value(option_json(options, name));
    json_t *by_default = default_value(known_option(name));
    int64_t number = json_integer_value(by_default);
    json_decref(by_default);
    return number;
}

double option_number(const json_t *options, const char *name) {
    if (option_given(options, name)) return json_number_value(option_json(options, name));
    return option_text(options, name) ? strtod(option_text(options, name), NULL) : 0;
}

Names option_names(Ctx *cx, const json_t *options, const char *name) {
    const json_t *list = option_json(options, name);
    Names names = {0};
    for (size_t i = 0; i < json_array_size(list); i++) PUSH(cx, names, json_string_value(json_array_get(list, i)));
    return names;
}
