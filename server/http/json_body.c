/* The application/json form of a request: {"model": {"base64" | "text" | "job" | "s3": ...}, "options": {...}}. */
#include <nettle/base64.h>
#include <pthread.h>

#include "core/base/file.h"
#include "server/base/json.h"
#include "server/http/s3_source.h"
#include "server/http/upload.h"

static bool add_base64(Upload *upload, const char *role, const char *text) {
    Ctx *cx = &upload->request->cx;
    enum { STEP = 32 << 10 };
    uint8_t block[BASE64_DECODE_LENGTH(STEP)];
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    bool valid = spool_begin(upload->spool, role, role);
    for (size_t left = strlen(text), step, size; valid && left; left -= step, text += step) {
        step = left < STEP ? left : STEP;
        valid = base64_decode_update(&decoder, &size, block, step, text) &&
                spool_write(upload->spool, (Str){(const char *)block, size});
    }
    if (!valid || !base64_decode_final(&decoder))
        return fail(cx, E_USAGE, "'%s.base64' is not base64 in the standard alphabet, with its padding", role);
    return spool_end(upload->spool);
}

static bool add_text(Upload *upload, const char *role, const char *text) {
    return spool_begin(upload->spool, role, format(&upload->request->cx, "%s.onnxtxt", role)) &&
           spool_write(upload->spool, str_of(text)) && spool_end(upload->spool);
}

static bool is_list_of_strings(const json_t *value) {
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_string(json_array_get(value, i))) return false;
    return json_array_size(value) > 0;
}

typedef struct {
    const char *role, *address;
} Address;

typedef struct {
    Upload *upload;
    const char *path;
    json_t *body;
    VEC(Address) addresses; /* copied afterwards, as that takes long */
} Reading;

static bool add_addresses(Reading *reading, const char *role, const json_t *value) {
    Ctx *cx = &reading->upload->request->cx;
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    for (size_t i = 0; i < count; i++) {
        const char *address = json_string_value(json_is_array(value) ? json_array_get(value, i) : value);
        PUSH(cx, reading->addresses, (Address){role, str_copy(cx, str_of(address))});
    }
    return true;
}

static bool add_model(Reading *reading, const char *role, json_t *source) {
    Upload *upload = reading->upload;
    const char *way = json_object_size(source) == 1 ? json_object_iter_key(json_object_iter(source)) : "";
    const json_t *value = json_object_get(source, way);
    const char *text = json_string_value(value);
    if (text && same(way, "base64")) return add_base64(upload, role, text);
    if (text && same(way, "text")) return add_text(upload, role, text);
    if (text && same(way, "job")) return upload_add_earlier(upload, role, text);
    if ((text || is_list_of_strings(value)) && same(way, "s3")) return add_addresses(reading, role, value);
    return fail(&upload->request->cx, E_USAGE,
                "'%s' must be an object with one string, under \"base64\", \"text\", \"job\" or \"s3\"", role);
}

static bool read_members(Ctx *cx, void *argument) {
    Reading *reading = argument;
    Upload *upload = reading->upload;
    json_t *body = reading->body;
    Names roles = model_roles(upload->kind);
    const char *key;
    json_t *value;
    json_object_foreach(body, key, value) {
        if (same(key, "options") && !json_is_object(value)) return fail(cx, E_USAGE, "'options' must be an object");
        if (same(key, "options"))
            upload_add_options(upload, value);
        else if (same(key, "rules") && upload->kind == JOB_CHECK_RULES)
            upload_add_option(upload, key, value);
        else if (!names_have(roles, key))
            return fail(cx, E_USAGE, "unknown member '%.100s'; the body takes '%s' and 'options'", key,
                        roles.count ? names_join(cx, roles, "', '") : "rules");
    }
    EACH(role, roles)
        if (ok(cx)) add_model(reading, *role, json_object_get(body, *role));
    return ok(cx);
}

static bool parse_body(Ctx *brief, void *argument) {
    Reading *reading = argument;
    Str text;
    if (!file_map(brief, reading->path, &text)) return false;
    if (!text.size) return fail(brief, E_USAGE, "the body is empty, though its Content-Type says JSON");
    return (reading->body = parse_json_object(brief, text, "the body")) != NULL;
}

/* Bodies are parsed one at a time, and let go before the wait for the job, so that many clients cost no more memory. */
bool read_json_body(Upload *upload, const char *path) {
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    Ctx *cx = &upload->request->cx, brief = {0};
    Reading reading = {.upload = upload, .path = path};
    pthread_mutex_lock(&one_at_a_time);
    if (json_guard(&brief, parse_body, &reading))
        json_guard(cx, read_members, &reading);
    else
        cx->error = brief.error;
    ctx_close(&brief);
    pthread_mutex_unlock(&one_at_a_time);

    Names roles = model_roles(upload->kind);
    EACH(role, roles) {
        Names addresses = {0};
        EACH(entry, reading.addresses)
            if (same(entry->role, *role)) PUSH(cx, addresses, entry->address);
        if (addresses.count && ok(cx)) spool_from_s3(upload->request, upload->spool, *role, addresses);
    }
    return ok(cx);
}
