#include "server/store/credentials.h"

#include <math.h>
#include <pthread.h>
#include <time.h>

#include "server/base/json.h"
#include "server/base/log.h"
#include "server/store/key_sources.h"

/* In seconds. */
static const double renewal_margin = 300, between_rereads = 5, between_fetches = 1, after_failure = 10;

typedef struct {
    Ctx cx;
    const KeySource *source;
    Keys keys;
    double lifetime; /* INFINITY if they name no end */
} Issue;

struct Credentials {
    pthread_mutex_t lock, renewing;
    Issue issue;
    double fetched_at, renew_at, expires_at;
    Error failure; /* of the latest fetch */
};

static bool fetch(Ctx *cx, void *argument) {
    Issue *issue = argument;
    const char *expiration = NULL;
    if (!issue->source->fetch(cx, &issue->keys, &expiration)) return false;
    Keys *keys = &issue->keys;
    if (keys->token && !*keys->token) keys->token = NULL;
    if (!keys->id || !keys->secret || !*keys->id || !*keys->secret || strpbrk(keys->id, "\r\n") ||
        (keys->token && strpbrk(keys->token, "\r\n")))
        return fail(cx, E_IO, "it gave no access key and secret");
    struct tm end = {0};
    issue->lifetime =
        expiration && strptime(expiration, "%Y-%m-%dT%H:%M:%S", &end) ? difftime(timegm(&end), time(NULL)) : INFINITY;
    return true;
}

/* Keys that are still good outlast a source that fails. */
static void renew(Credentials *credentials) {
    Issue issue = {.source = credentials->issue.source};
    bool fetched = json_guard(&issue.cx, fetch, &issue);
    if (!fetched) error_prefix(&issue.cx.error, "no S3 credentials from %s", issue.source->name);
    if (!fetched && credentials->fetched_at && !credentials->failure.code)
        log_failure("credentials not renewed", NULL, &issue.cx.error);
    pthread_mutex_lock(&credentials->lock);
    double now = credentials->fetched_at = seconds_now();
    credentials->failure = issue.cx.error;
    if (fetched) {
        ctx_close(&credentials->issue.cx);
        credentials->issue = issue;
        credentials->expires_at = now + issue.lifetime;
        double wait =
            isinf(issue.lifetime) ? between_rereads : fmax(issue.lifetime - renewal_margin, issue.lifetime / 2);
        credentials->renew_at = now + fmax(wait, between_fetches);
    } else {
        ctx_close(&issue.cx);
        credentials->renew_at = now + fmax(fmin(after_failure, credentials->expires_at - now), between_fetches);
    }
    pthread_mutex_unlock(&credentials->lock);
}

typedef enum { FRESH, DUE, EXPIRED } Age;

static Age age_of(Credentials *credentials) {
    pthread_mutex_lock(&credentials->lock);
    double now = seconds_now();
    Age age = now < credentials->renew_at ? FRESH : now < credentials->expires_at ? DUE : EXPIRED;
    pthread_mutex_unlock(&credentials->lock);
    return age;
}

typedef struct {
    const Credentials *credentials;
    Keys *keys;
} Copying;

static bool copy_keys(Ctx *cx, void *argument) {
    const Copying *copying = argument;
    const Credentials *credentials = copying->credentials;
    const Keys *keys = &credentials->issue.keys;
    if (credentials->failure.code && seconds_now() >= credentials->expires_at)
        return fail(cx, E_IO, "%s", credentials->failure.message);
    *copying->keys = (Keys){str_copy(cx, str_of(keys->id)), str_copy(cx, str_of(keys->secret)),
                            keys->token ? str_copy(cx, str_of(keys->token)) : NULL};
    return true;
}

/* One thread renews. The others wait for it only if they have nothing to go on with. */
bool credentials_keys(Ctx *cx, Credentials *credentials, Keys *keys) {
    Age age = age_of(credentials);
    if (age != FRESH && (age == DUE ? pthread_mutex_trylock : pthread_mutex_lock)(&credentials->renewing) == 0) {
        if (age_of(credentials) != FRESH) renew(credentials);
        pthread_mutex_unlock(&credentials->renewing);
    }
    pthread_mutex_lock(&credentials->lock);
    bool copied = ctx_guard(cx, copy_keys, &(Copying){credentials, keys});
    pthread_mutex_unlock(&credentials->lock);
    return copied;
}

bool credentials_reject(Credentials *credentials) {
    pthread_mutex_lock(&credentials->lock);
    credentials->renew_at = fmin(credentials->renew_at, credentials->fetched_at + between_fetches);
    bool renews = credentials->issue.source->renews;
    pthread_mutex_unlock(&credentials->lock);
    return renews;
}

static void forget(void *credentials) { ctx_close(&((Credentials *)credentials)->issue.cx); }

Credentials *credentials_find(Ctx *cx) {
    Credentials *credentials = NEW(cx, Credentials, 1);
    *credentials = (Credentials){PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, {.source = key_source_named()}};
    if (!credentials->issue.source) {
        fail(
            cx, E_USAGE,
            "S3 needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_WEB_IDENTITY_TOKEN_FILE and "
            "AWS_ROLE_ARN, or AWS_SHARED_CREDENTIALS_FILE, or AWS_CONTAINER_CREDENTIALS_FULL_URI");
        return NULL;
    }
    ctx_defer(cx, forget, credentials);
    renew(credentials);
    if (credentials->failure.code) cx->error = credentials->failure;
    return ok(cx) ? credentials : NULL;
}
