#include "server/store/signing.h"

#include <nettle/hmac.h>
#include <time.h>

#include "server/base/digest.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define PAYLOAD "UNSIGNED-PAYLOAD" /* Content-MD5 is signed, and stands for it */

static Str hmac(Ctx *cx, Str key, const char *text) {
    struct hmac_sha256_ctx state;
    uint8_t *code = NEW(cx, uint8_t, SHA256_DIGEST_SIZE);
    hmac_sha256_set_key(&state, key.size, (const uint8_t *)key.data);
    hmac_sha256_update(&state, strlen(text), (const uint8_t *)text);
    hmac_sha256_digest(&state, SHA256_DIGEST_SIZE, code);
    return (Str){(const char *)code, SHA256_DIGEST_SIZE};
}

Names sign_for_s3(Ctx *cx, Unsigned request, Keys keys, const char *region) {
    char moment[sizeof "20130524T000000Z"];
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    /* Sorted by name. */
    const char *headers[][2] = {{"content-md5", request.content_md5},
                                {"host", request.host},
                                {"x-amz-content-sha256", PAYLOAD},
                                {"x-amz-date", moment},
                                {"x-amz-security-token", keys.token}};
    Names names = {0}, lines = {0};
    for (int i = 0; i < COUNT_OF(headers); i++) {
        if (!headers[i][1]) continue;
        PUSH(cx, names, headers[i][0]);
        PUSH(cx, lines, format(cx, "%s:%s", headers[i][0], headers[i][1]));
    }
    const char *signed_names = names_join(cx, names, ";");
    const char *canonical = format(cx, "%s\n%s\n%s\n%s\n\n%s\n" PAYLOAD, request.method, request.path, request.query,
                                   names_join(cx, lines, "\n"), signed_names);

    const char *steps[] = {format(cx, "%.8s", moment), region, "s3", "aws4_request"};
    const char *scope = names_join(cx, (Names){steps, COUNT_OF(steps)}, "/");
    Str key = str_of(format(cx, "AWS4%s", keys.secret));
    for (int i = 0; i < COUNT_OF(steps); i++) key = hmac(cx, key, steps[i]);
    Str signature =
        hmac(cx, key, format(cx, ALGORITHM "\n%s\n%s\n%s", moment, scope, digest_of(cx, str_of(canonical))));
    PUSH(cx, lines,
         format(cx, "Authorization: " ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s", keys.id, scope,
                signed_names, hexadecimal(cx, (const uint8_t *)signature.data, signature.size)));
    return lines;
}
