#include "server/store/aws.h"

#include <ctype.h>
#include <stdlib.h>

const char *aws_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *aws_region(void) {
    const char *region = aws_variable("AWS_REGION");
    if (!region) region = aws_variable("AWS_DEFAULT_REGION");
    return region ? region : "us-east-1";
}

const char *aws_endpoint(Ctx *cx, const char *service) {
    const char *endpoint = aws_variable(same(service, "s3") ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL_STS");
    if (!endpoint) endpoint = aws_variable("AWS_ENDPOINT_URL");
    const char *region = aws_region();
    return endpoint
               ? endpoint
               : format(cx, "https://%s.%s.amazonaws.com%s", service, region, starts_with(region, "cn-") ? ".cn" : "");
}

const char *url_encode(Ctx *cx, const char *text, const char *spared) {
    Text encoded = {0};
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (isalnum(*at) || strchr("-._~", *at) || strchr(spared, *at))
            text_append(cx, &encoded, (Str){(const char *)at, 1});
        else
            text_printf(cx, &encoded, "%%%02X", *at);
    }
    return text_string(&encoded);
}

const char *xml_element(Ctx *cx, const char *xml, const char *name) {
    const char *tag = format(cx, "<%s>", name), *start = strstr(xml, tag);
    if (!start) return NULL;
    start += strlen(tag);
    return str_copy(cx, (Str){start, strcspn(start, "<")});
}
