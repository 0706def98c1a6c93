#include "api/options/option_value.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "api/options/quantity.h"
#include "core/base/limits.h"

static json_t *refuse(const Option *option, const json_t *given, const char *wanted, Error *error) {
    char *shown = json_dumps(given, JSON_ENCODE_ANY | JSON_COMPACT);
    error_set(error, E_USAGE, "option '%s' takes %s, not %.120s%s%s", option->name, wanted, shown ? shown : "that",
              option->example ? "; for example: " : "", option->example ? option->example : "");
    free(shown);
    return NULL;
}

static Str trimmed(Str s) {
    s = str_without_bom(s);
    while (s.size && isspace((unsigned char)s.data[0])) s = (Str){s.data + 1, s.size - 1};
    while (s.size && isspace((unsigned char)s.data[s.size - 1])) s.size--;
    return s;
}

static json_t *trimmed_string(Str s) {
    s = trimmed(s);
    return json_stringn(s.data, s.size);
}

static const char *text_or_empty(const json_t *value) { return json_is_string(value) ? json_string_value(value) : ""; }

/* The position of `word` among choices such as "on|off", in any letter case; -1 if it is none of them. */
static int choice_index(const char *choices, const char *word) {
    const char *at = choices;
    for (int index = 0; at && *at; index++) {
        size_t length = strcspn(at, "|");
        if (length == strlen(word) && strncasecmp(at, word, length) == 0) return index;
        at += length + (at[length] == '|');
    }
    return -1;
}

json_t *choice_list(const Option *option) {
    json_t *list = json_array();
    for (const char *at = option->choices; at && *at;) {
        size_t length = strcspn(at, "|");
        json_array_append_new(list, json_stringn(at, length));
        at += length + (at[length] == '|');
    }
    return list;
}

/* NULL unless it says yes or no. */
static json_t *as_boolean(json_t *given) {
    if (json_is_boolean(given)) return given;
    if (json_is_integer(given) && (json_integer_value(given) & ~1) == 0) return json_boolean(json_integer_value(given));
    bool on;
    return parse_switch(text_or_empty(given), &on) ? json_boolean(on) : NULL;
}

static json_t *as_flag(const Option *option, json_t *given, Error *error) {
    return as_boolean(given) ? as_boolean(given) : refuse(option, given, "true or false", error);
}

static json_t *as_choice(const Option *option, json_t *given, Error *error) {
    int index = choice_index(option->choices, text_or_empty(given));
    if (index < 0 && as_boolean(given))
        index = choice_index(option->choices, json_is_true(as_boolean(given)) ? "on" : "off");
    if (index < 0) return refuse(option, given, option->choices, error);
    json_t *choices = choice_list(option), *choice = json_incref(json_array_get(choices, index));
    json_decref(choices);
    return choice;
}

static json_t *as_integer(const Option *option, json_t *given, Error *error) {
    bool bytes = option->kind == OPTION_BYTES;
    int64_t number = json_is_integer(given) ? json_integer_value(given) : -1;
    double real = json_is_real(given) ? json_real_value(given) : -1;
    if (real >= 0 && real < 0x1p53 && real == floor(real)) number = (int64_t)real;
    if (json_is_string(given) && !(bytes ? parse_size : parse_count)(json_string_value(given), &number)) number = -1;
    if (number >= 0) return json_integer(number);
    return refuse(option, given, bytes ? "a number of bytes" : "a whole number from 0 up", error);
}

static json_t *as_number(const Option *option, json_t *given, Error *error) {
    double number = json_is_number(given) ? json_number_value(given) : -1;
    if (json_is_string(given)) {
        char *end;
        number = strtod(json_string_value(given), &end);
        if (*end) number = -1;
    }
    return isfinite(number) && number >= 0 ? json_real(number) : refuse(option, given, "a number from 0 up", error);
}

static json_t *as_word(const Option *option, json_t *given, Error *error) {
    if (json_is_string(given) && !strpbrk(json_string_value(given), "\r\n")) return json_incref(given);
    return refuse(option, given, "one line of text", error);
}

static json_t *as_flag_or_file(const Option *option, json_t *given, Error *error) {
    if (as_boolean(given)) return as_boolean(given);
    const char *name = text_or_empty(given);
    bool plain = *name && strlen(name) <= MAX_FILE_NAME && !strstr(name, "..") && !same(name, ".");
    for (const char *at = name; *at; at++) plain = plain && !iscntrl((unsigned char)*at) && !strchr("/\\", *at);
    return plain ? json_incref(given) : refuse(option, given, "true, or a file name without a folder", error);
}

static json_t *split_list(const char *text) {
    json_t *list = json_array();
    for (const char *at = text; *at;) {
        size_t length = strcspn(at, ",\r\n");
        Str item = trimmed((Str){at, length});
        if (item.size) json_array_append_new(list, json_stringn(item.data, item.size));
        at += length + (at[length] != '\0');
    }
    return list;
}

/* A scalar as text; NULL for anything else. */
static json_t *scalar_text(json_t *value) {
    if (json_is_string(value)) return json_incref(value);
    if (!json_is_number(value) && !json_is_boolean(value)) return NULL;
    char text[48] = "";
    json_dumpb(value, text, sizeof text - 1, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    return json_string(text);
}

/* [1, null, 3] as "1x?x3". */
static json_t *sizes_text(const json_t *sizes) {
    char text[MAX_RANK * 24] = "";
    if (json_array_size(sizes) > MAX_RANK) return NULL;
    for (size_t i = 0, length = 0; i < json_array_size(sizes); i++) {
        const json_t *size = json_array_get(sizes, i);
        if (!json_is_integer(size) && !json_is_null(size) && !same(text_or_empty(size), "?")) return NULL;
        if (i) text[length++] = 'x';
        if (json_is_integer(size) && json_integer_value(size) != -1)
            length += snprintf(text + length, sizeof text - length, "%lld", json_integer_value(size));
        else
            text[length++] = '?';
    }
    return json_string(text);
}

static json_t *list_of_members(const Option *option, json_t *object) {
    json_t *list = json_array(), *value;
    const char *key;
    json_object_foreach(object, key, value) {
        bool shapes = option->kind == OPTION_SHAPES;
        json_t *text = shapes && json_is_array(value) ? sizes_text(value) : scalar_text(value);
        char separator = shapes && json_is_integer(value) ? '=' : ':';
        json_array_append_new(list,
                              text ? json_sprintf("%s%c%s", key, separator, json_string_value(text)) : json_null());
        json_decref(text);
    }
    return list;
}

static bool is_size(const char *text, size_t length) {
    return length > 0 && length <= 18 && strspn(text, "0123456789") == length;
}

static bool is_shape(const char *item) {
    const char *equals = strrchr(item, '='), *colon = strrchr(item, ':');
    if (equals && equals > item && is_size(equals + 1, strlen(equals + 1))) return true;
    if (!colon || colon == item) return false;
    if (!colon[1]) return true; /* a scalar */
    for (const char *at = colon + 1;; at++) {
        size_t length = strcspn(at, "x");
        if (!is_size(at, length) && !(length == 1 && *at == '?')) return false;
        at += length;
        if (!*at) return true;
    }
}

static bool item_fits(OptionKind kind, const char *item) {
    if (kind == OPTION_SHAPES) return is_shape(item);
    const char *colon = strrchr(item, ':');
    return kind == OPTION_PAIRS ? colon && colon > item && colon[1] : *item != '\0';
}

/* For text that was meant as JSON, and did not parse. */
static json_t *refuse_syntax(const Option *option, const json_t *given, const char *wanted, Error *error) {
    json_error_t problem;
    json_decref(json_loads(json_string_value(given), JSON_REJECT_DUPLICATES, &problem));
    error_set(error, E_USAGE, "option '%s' takes %s; line %d, column %d: %s", option->name, wanted, problem.line,
              problem.column, problem.text);
    return NULL;
}

static json_t *as_list(const Option *option, json_t *given, Error *error) {
    if (option->kind != OPTION_LIST && *text_or_empty(given) == '{')
        return refuse_syntax(option, given, "a list or a JSON object", error);
    const char *wanted = option->kind == OPTION_SHAPES  ? "a list of NAME:SIZExSIZE or SYMBOL=SIZE"
                         : option->kind == OPTION_PAIRS ? "a list of NAME:VALUE"
                                                        : "a list of names";
    json_t *list = json_is_array(given)                                   ? json_copy(given)
                   : json_is_string(given)                                ? split_list(json_string_value(given))
                   : json_is_object(given) && option->kind != OPTION_LIST ? list_of_members(option, given)
                                                                          : NULL;
    if (!list) return refuse(option, given, wanted, error);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *item = json_array_get(list, i);
        bool fits =
            item_fits(option->kind, text_or_empty(item)) && strlen(text_or_empty(item)) == json_string_length(item);
        json_t *kept = !fits             ? refuse(option, json_is_string(item) ? item : given, wanted, error)
                       : option->choices ? as_choice(option, item, error)
                                         : json_incref(item);
        if (kept && json_array_set_new(list, i, kept) == 0) continue;
        json_decref(list);
        return NULL;
    }
    return list;
}

/* Takes the reference to `value`. */
static bool add_label(json_t *labels, Str key, json_t *value) {
    bool fits = value && key.size > 0 && key.size <= MAX_LABEL_LENGTH &&
                json_string_length(value) <= MAX_LABEL_LENGTH && json_object_size(labels) < MAX_LABELS &&
                strlen(json_string_value(value)) == json_string_length(value);
    if (fits) json_object_setn(labels, key.data, key.size, value);
    json_decref(value);
    return fits;
}

static json_t *as_labels(const Option *option, json_t *given, Error *error) {
    json_t *labels = json_object(), *value;
    json_t *list = json_is_string(given) ? split_list(json_string_value(given)) : json_incref(given);
    bool fits = json_is_array(list) || json_is_object(list);
    const char *key;
    json_object_foreach(list, key, value) fits = fits && add_label(labels, str_of(key), scalar_text(value));
    for (size_t i = 0; fits && i < json_array_size(list); i++) {
        const char *item = text_or_empty(json_array_get(list, i)), *equals = strchr(item, '=');
        fits = equals && add_label(labels, trimmed((Str){item, equals - item}), trimmed_string(str_of(equals + 1)));
    }
    json_decref(list);
    if (fits) return labels;
    json_decref(labels);
    char wanted[96];
    snprintf(wanted, sizeof wanted, "up to %d of KEY=VALUE, each part at most %d bytes", MAX_LABELS, MAX_LABEL_LENGTH);
    return refuse(option, given, wanted, error);
}

static json_t *as_objects(const Option *option, json_t *given, Error *error) {
    if (json_is_object(given)) return json_pack("[O]", given);
    if (json_is_string(given)) return refuse_syntax(option, given, "a JSON array of objects", error);
    bool fits = json_is_array(given);
    for (size_t i = 0; i < json_array_size(given); i++) fits = fits && json_is_object(json_array_get(given, i));
    return fits ? json_incref(given) : refuse(option, given, "a JSON array of objects", error);
}

/* Trims a string, and parses it if it is a JSON array or object. One that does not parse stays a string, since it may
 * be a glob such as "[ab]*". */
static json_t *unwrapped(const Option *option, json_t *given) {
    if (!json_is_string(given)) return json_incref(given);
    Str text = trimmed(str_of(json_string_value(given)));
    json_t *parsed =
        option->kind >= OPTION_LIST ? json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, NULL) : NULL;
    return parsed ? parsed : json_stringn(text.data, text.size);
}

json_t *option_value(const Option *option, json_t *given, Error *error) {
    static json_t *(*const readers[])(const Option *, json_t *, Error *) = {
        [OPTION_FLAG] = as_flag,     [OPTION_CHOICE] = as_choice,   [OPTION_INTEGER] = as_integer,
        [OPTION_BYTES] = as_integer, [OPTION_NUMBER] = as_number,   [OPTION_WORD] = as_word,
        [OPTION_LIST] = as_list,     [OPTION_PAIRS] = as_list,      [OPTION_SHAPES] = as_list,
        [OPTION_LABELS] = as_labels, [OPTION_OBJECTS] = as_objects, [OPTION_FLAG_OR_FILE] = as_flag_or_file};
    if (json_is_string(given) && strlen(json_string_value(given)) != json_string_length(given))
        return refuse(option, given, "text without NUL bytes (save it as UTF-8)", error);
    /* A text is not trimmed, so that an error's line number is that of the author's file. */
    if (option->kind == OPTION_TEXT)
        return json_is_string(given) ? json_incref(given) : refuse(option, given, "text", error);

    json_t *plain = unwrapped(option, given);
    json_t *value =
        json_is_string(plain) && !json_string_length(plain) ? json_null() : readers[option->kind](option, plain, error);
    json_decref(plain);
    return value;
}
