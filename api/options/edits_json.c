#include "api/options/edits_json.h"

typedef struct {
    const char *verb;     /* the key whose value is the place */
    const char *text_key; /* required, if there is one */
    const char *port_key;
    const char *other_key;
} EditForm;

static const EditForm forms[] = {
    [EDIT_ERASE] = {"erase", .port_key = "input"},
    [EDIT_BEFORE] = {"before", "insert", "input", "name"},
    [EDIT_AFTER] = {"after", "insert", "output", "name"},
    [EDIT_REPLACE] = {"replace", "with", .other_key = "name"},
    [EDIT_CONNECT] = {"connect", "to", "input"},
    [EDIT_RENAME] = {"rename", "to"},
    [EDIT_SET] = {"set", "attribute", .other_key = "value"},
};

static bool find_kind(Ctx *cx, const json_t *object, EditKind *kind) {
    Names verbs = {0};
    for (*kind = 0; (int)*kind < COUNT_OF(forms); ++*kind) {
        if (json_object_get(object, forms[*kind].verb)) return true;
        PUSH(cx, verbs, forms[*kind].verb);
    }
    return fail(cx, E_USAGE, "it needs one of the keys %s", names_join(cx, verbs, ", "));
}

static bool keys_fit(Ctx *cx, const json_t *object, const EditForm *form) {
    const char *keys[] = {form->verb, form->text_key, form->port_key, form->other_key}, *key;
    Names known = {0};
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (keys[i]) PUSH(cx, known, keys[i]);
    const json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        if (!names_have(known, key))
            return fail(cx, E_USAGE, "'%s' does not go with '%s'; its keys are %s", key, form->verb,
                        names_join(cx, known, ", "));
    }
    return true;
}

static const char *text_at(Ctx *cx, const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    if (!text || !*text) fail(cx, E_USAGE, "'%s' must be given, as a string that is not empty", key);
    return text;
}

static bool read_port(Ctx *cx, const json_t *port, const char *key, int *index) {
    if (port && (!json_is_integer(port) || json_integer_value(port) < 0 || json_integer_value(port) > INT32_MAX))
        return fail(cx, E_USAGE, "'%s' must be a whole number, counted from 0", key);
    *index = (int)json_integer_value(port);
    return true;
}

static bool read_list(Ctx *cx, const json_t *array, Attr *attr) {
    int count = (int)json_array_size(array), integers = 0, numbers = 0, texts = 0;
    int64_t *ints = NEW(cx, int64_t, count);
    float *floats = NEW(cx, float, count);
    Str *strings = NEW(cx, Str, count);
    for (int i = 0; i < count; i++) {
        const json_t *item = json_array_get(array, i);
        integers += json_is_integer(item);
        numbers += json_is_number(item);
        texts += json_is_string(item);
        ints[i] = json_integer_value(item);
        floats[i] = (float)json_number_value(item);
        strings[i] = (Str){json_string_value(item), json_string_length(item)};
    }
    if (integers == count)
        *attr = ints_attr(attr->name, (Ints){ints, count});
    else if (numbers == count)
        *attr = floats_attr(attr->name, (Floats){floats, count});
    else if (texts == count)
        *attr = (Attr){attr->name, ATTR_STRINGS, .strings = {strings, count}};
    else
        return fail(cx, E_USAGE, "a list in 'value' must hold numbers alone, or strings alone");
    return true;
}

static bool read_attr(Ctx *cx, const json_t *value, const char *name, Attr *attr) {
    *attr = (Attr){name, ATTR_OTHER};
    if (json_is_array(value)) return read_list(cx, value, attr);
    if (json_is_boolean(value))
        *attr = int_attr(name, json_is_true(value));
    else if (json_is_integer(value))
        *attr = int_attr(name, json_integer_value(value));
    else if (json_is_real(value))
        *attr = float_attr(name, (float)json_real_value(value));
    else if (json_is_string(value))
        *attr = string_attr(name, json_string_value(value));
    else if (!json_is_null(value))
        return fail(cx, E_USAGE, "'value' must be a number, a string, a list, or null to remove the attribute");
    return true;
}

static bool read_edit(Ctx *cx, const json_t *object, Edit *edit) {
    if (!find_kind(cx, object, &edit->kind)) return false;
    const EditForm *form = &forms[edit->kind];
    if (!keys_fit(cx, object, form)) return false;
    edit->place = text_at(cx, object, form->verb);
    if (form->text_key) edit->text = text_at(cx, object, form->text_key);
    if (json_object_get(object, "name")) edit->name = text_at(cx, object, "name");
    if (form->port_key) read_port(cx, json_object_get(object, form->port_key), form->port_key, &edit->port);
    return ok(cx) &&
           (edit->kind != EDIT_SET || read_attr(cx, json_object_get(object, "value"), edit->text, &edit->attr));
}

bool edits_from_json(Ctx *cx, const json_t *array, Edits *edits) {
    if (json_array_size(array) > MAX_EDITS)
        return fail(cx, E_LIMIT, "%zu edits are past the limit of %d; a rule can make one change in many places",
                    json_array_size(array), MAX_EDITS);
    for (size_t i = 0; i < json_array_size(array); i++) {
        Edit edit = {0};
        if (!read_edit(cx, json_array_get(array, i), &edit)) return error_prefix(&cx->error, "edit %zu", i + 1);
        PUSH(cx, *edits, edit);
    }
    return true;
}
