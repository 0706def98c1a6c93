#include "server/store/s3_errors.h"

#include "server/store/aws.h"

#define OPENING "S3 answered "
#define EXPIRED "the daemon's temporary credentials have expired; its operator must renew them, or give it a role"
#define UNKNOWN "it does not accept the daemon's credentials; its operator must check them"

typedef struct {
    const char *code;
    S3Trouble trouble;
    const char *meaning;
    bool is_about_region;
} Known;

static const Known known[] = {
    {"RequestTimeout", S3_PASSING, "the upload stalled; try again shortly"},
    {"BadDigest", S3_PASSING, "the upload was damaged on its way; try again shortly"},
    {"IncompleteBody", S3_PASSING, "the upload was cut short; try again shortly"},
    {"OperationAborted", S3_PASSING, "another change was under way; try again shortly"},
    {"SlowDown", S3_PASSING, "it is getting too many requests; try again shortly"},
    {"ExpiredToken", S3_CREDENTIALS, EXPIRED},
    {"TokenRefreshRequired", S3_CREDENTIALS, EXPIRED},
    {"InvalidToken", S3_CREDENTIALS, UNKNOWN},
    {"InvalidAccessKeyId", S3_CREDENTIALS, UNKNOWN},
    {"SignatureDoesNotMatch", S3_CREDENTIALS, UNKNOWN},
    {"RequestTimeTooSkewed", S3_CREDENTIALS, "the daemon's clock is wrong; its operator must set it"},
    {"AccessDenied", S3_LASTING, "that cannot be done with the daemon's credentials; allow it in the bucket's policy"},
    {"NoSuchBucket", S3_LASTING, "the bucket does not exist; check its name"},
    {"InvalidObjectState", S3_LASTING, "the object is archived; restore it in S3, and then try again"},
    {"PermanentRedirect", S3_LASTING, .is_about_region = true},
    {"TemporaryRedirect", S3_LASTING, .is_about_region = true},
    {"AuthorizationHeaderMalformed", S3_LASTING, .is_about_region = true},
    {"IllegalLocationConstraintException", S3_LASTING, .is_about_region = true},
};

static const Known *look_up(const char *code) {
    for (int i = 0; i < COUNT_OF(known); i++)
        if (same(known[i].code, code)) return &known[i];
    return NULL;
}

/* A call that fails after it has answered 200 is to be repeated too. */
S3Trouble s3_trouble(long status, const char *code) {
    enum { TIMEOUT = 408, TOO_MANY = 429, NOT_IMPLEMENTED = 501, FULL = 507 };
    if (look_up(code)) return look_up(code)->trouble;
    bool is_servers = status >= 500 && status != NOT_IMPLEMENTED && status != FULL;
    return status < 300 || status == TIMEOUT || status == TOO_MANY || is_servers ? S3_PASSING : S3_LASTING;
}

const char *s3_complaint(Ctx *cx, long status, const char *code, const char *region, const char *place) {
    const Known *error = look_up(code);
    const char *meaning = error                                    ? error->meaning
                          : s3_trouble(status, code) == S3_PASSING ? "try again shortly"
                                                                   : "it refuses the request";
    if (error ? error->is_about_region : status / 100 == 3)
        meaning =
            format(cx, "the bucket is in %s%s, and the daemon's AWS_REGION is %s; use a bucket there, or change that",
                   *region ? "the region " : "another region", region, aws_region());
    return format(cx, OPENING "%s: %s [%s]", *code ? code : format(cx, "%ld", status), meaning, place);
}

const char *s3_complaint_for_clients(Ctx *cx, const char *message) {
    const char *place = strstr(message, " [");
    return starts_with(message, OPENING) && place ? str_copy(cx, (Str){message, place - message}) : NULL;
}
