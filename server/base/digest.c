#include "server/base/digest.h"

#include <nettle/base16.h>
#include <stdlib.h>
#include <unistd.h>

const char *hexadecimal(Ctx *cx, const uint8_t *bytes, size_t size) {
    char *text = NEW(cx, char, 2 * size + 1);
    base16_encode_update(text, size, bytes);
    return text;
}

const char *random_id(Ctx *cx) {
    uint8_t bytes[ID_LENGTH / 2];
    if (getentropy(bytes, sizeof bytes) != 0) abort(); /* only on kernels before 3.17 */
    return hexadecimal(cx, bytes, sizeof bytes);
}

bool is_id(const char *text) { return strspn(text, "0123456789abcdef") == ID_LENGTH && !text[ID_LENGTH]; }

const char *digest_finish(Ctx *cx, struct sha256_ctx *hash) {
    uint8_t bytes[SHA256_DIGEST_SIZE];
    sha256_digest(hash, sizeof bytes, bytes);
    return hexadecimal(cx, bytes, sizeof bytes);
}

const char *digest_of(Ctx *cx, Str bytes) {
    struct sha256_ctx hash;
    sha256_init(&hash);
    if (bytes.size) sha256_update(&hash, bytes.size, (const uint8_t *)bytes.data);
    return digest_finish(cx, &hash);
}
