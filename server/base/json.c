#include "server/base/json.h"

#include <stdlib.h>

json_t *json_restore(Ctx *cx, const char *text) {
    return text ? json_kept(cx, json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)) : json_null();
}

const char *json_print(Ctx *cx, const json_t *value, size_t flags) {
    char *text = json_dumps(value, flags | JSON_ENCODE_ANY);
    if (!text) ctx_out_of_memory(cx);
    ctx_defer(cx, free, text);
    return text;
}

const char *json_canonical(Ctx *cx, const json_t *value) {
    return json_print(cx, value, JSON_COMPACT | JSON_SORT_KEYS);
}

bool is_utf8(const char *text) {
    json_t *value = json_string(text);
    bool valid = value != NULL;
    json_decref(value);
    return valid;
}
