#include "server/store/s3.h"

#include <ctype.h>
#include <curl/curl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum { TRIES = 3, IDLE_LINKS = 16, SILENT_SECONDS = 60, SHORT_ANSWER_BYTES = 64 << 10 };

struct S3 {
    const char *endpoint, *signing, *access_key, *secret_key, *session_token;
    pthread_mutex_t lock;
    CURLM *idle[IDLE_LINKS]; /* each keeps a connection alive */
    int idle_count;
};

struct S3Answer {
    S3 *s3;
    S3Call call;
    int64_t sent;
    CURLM *link;
    CURL *transfer;
    struct curl_slist *headers;
    char *pending; /* received, and not yet read from `taken` on */
    size_t pending_size, capacity, taken;
    double last_sign_of_life;
    bool ended;
    CURLcode result;
    char etag[128];
};

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void disconnect(void *resource) {
    S3 *s3 = resource;
    while (s3->idle_count) curl_multi_cleanup(s3->idle[--s3->idle_count]);
    curl_global_cleanup();
}

S3 *s3_connect(Ctx *cx, const char *endpoint) {
    const char *region = variable("AWS_REGION");
    if (!region) region = variable("AWS_DEFAULT_REGION");
    if (!region) region = "us-east-1";
    if (!endpoint) endpoint = variable("AWS_ENDPOINT_URL");
    if (!endpoint) endpoint = format(cx, "https://s3.%s.amazonaws.com", region);
    size_t length = strlen(endpoint);
    S3 *s3 = NEW(cx, S3, 1);
    *s3 = (S3){.endpoint = str_copy(cx, (Str){endpoint, length - (endpoint[length - 1] == '/')}),
               .signing = format(cx, "aws:amz:%s:s3", region),
               .access_key = variable("AWS_ACCESS_KEY_ID"),
               .secret_key = variable("AWS_SECRET_ACCESS_KEY"),
               .session_token = variable("AWS_SESSION_TOKEN"),
               .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!s3->access_key || !s3->secret_key) {
        fail(cx, E_USAGE, "S3 needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
        return NULL;
    }
    curl_global_init(CURL_GLOBAL_DEFAULT);
    ctx_defer(cx, disconnect, s3);
    return s3;
}

bool s3_parse_address(Ctx *cx, const char *address, S3Object *object) {
    const char *bucket = starts_with(address, "s3://") ? address + strlen("s3://") : "";
    size_t length = strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789.-_");
    if (!isalnum((unsigned char)*bucket) || (bucket[length] && bucket[length] != '/'))
        return fail(cx, E_USAGE, "'%.200s' is not an address of the form s3://BUCKET/KEY", address);
    *object = (S3Object){str_copy(cx, (Str){bucket, length}), bucket + length + (bucket[length] == '/')};
    return true;
}

const char *s3_encode(Ctx *cx, const char *text, const char *spared) {
    Text encoded = {0};
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (isalnum(*at) || strchr("-._~", *at) || strchr(spared, *at))
            text_append(cx, &encoded, (Str){(const char *)at, 1});
        else
            text_printf(cx, &encoded, "%%%02X", *at);
    }
    return text_string(&encoded);
}

static size_t give_body(char *buffer, size_t unit, size_t count, void *context) {
    S3Answer *answer = context;
    const S3Call *call = &answer->call;
    ssize_t size = call->size - answer->sent < (int64_t)count ? call->size - answer->sent : (int64_t)count;
    if (call->text)
        memcpy(buffer, call->text + answer->sent, size);
    else if (size && (size = pread(call->fd, buffer, size, call->offset + answer->sent)) <= 0)
        return CURL_READFUNC_ABORT;
    answer->sent += size;
    answer->last_sign_of_life = seconds_now();
    return size;
}

static size_t take_body(char *data, size_t unit, size_t size, void *context) {
    S3Answer *answer = context;
    if (!size) return 0;
    if (answer->pending_size + size > answer->capacity) {
        char *larger = realloc(answer->pending, 2 * answer->pending_size + size);
        if (!larger) return 0;
        answer->pending = larger;
        answer->capacity = 2 * answer->pending_size + size;
    }
    memcpy(answer->pending + answer->pending_size, data, size);
    answer->pending_size += size;
    return size;
}

static size_t take_header(char *line, size_t unit, size_t size, void *context) {
    S3Answer *answer = context;
    const size_t name = strlen("ETag: "), line_end = 2;
    if (size > name + line_end && strncasecmp(line, "ETag: ", name) == 0)
        snprintf(answer->etag, sizeof answer->etag, "%.*s", (int)(size - name - line_end), line + name);
    return size;
}

static void add_header(S3Answer *answer, const char *line) {
    struct curl_slist *longer = curl_slist_append(answer->headers, line);
    if (longer) answer->headers = longer;
}

static void describe_request(Ctx *cx, S3Answer *answer) {
    const S3 *s3 = answer->s3;
    const S3Call *call = &answer->call;
    CURL *transfer = answer->transfer;
    curl_easy_setopt(transfer, CURLOPT_URL,
                     format(cx, "%s/%s/%s%s%s", s3->endpoint, call->object.bucket, s3_encode(cx, call->object.key, "/"),
                            call->query ? "?" : "", call->query ? call->query : ""));
    curl_easy_setopt(transfer, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(transfer, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(transfer, CURLOPT_NOBODY, (long)same(call->method, "HEAD"));
    curl_easy_setopt(transfer, CURLOPT_RANGE, call->range);
    if (same(call->method, "PUT") || same(call->method, "POST")) {
        curl_easy_setopt(transfer, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(transfer, CURLOPT_INFILESIZE_LARGE, (curl_off_t)call->size);
        curl_easy_setopt(transfer, CURLOPT_READFUNCTION, give_body);
        curl_easy_setopt(transfer, CURLOPT_READDATA, answer);
    }
    curl_easy_setopt(transfer, CURLOPT_AWS_SIGV4, s3->signing);
    curl_easy_setopt(transfer, CURLOPT_USERNAME, s3->access_key);
    curl_easy_setopt(transfer, CURLOPT_PASSWORD, s3->secret_key);
    add_header(answer, "x-amz-content-sha256: UNSIGNED-PAYLOAD");
    if (s3->session_token) add_header(answer, format(cx, "x-amz-security-token: %s", s3->session_token));
    curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, answer->headers);
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT, 5L);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, answer);
    curl_easy_setopt(transfer, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(transfer, CURLOPT_HEADERDATA, answer);
}

void s3_close(S3Answer *answer) {
    S3 *s3 = answer->s3;
    if (!answer->link) return;
    curl_multi_remove_handle(answer->link, answer->transfer);
    curl_easy_cleanup(answer->transfer);
    curl_slist_free_all(answer->headers);
    free(answer->pending);
    pthread_mutex_lock(&s3->lock);
    bool kept = s3->idle_count < IDLE_LINKS;
    if (kept) s3->idle[s3->idle_count++] = answer->link;
    pthread_mutex_unlock(&s3->lock);
    if (!kept) curl_multi_cleanup(answer->link);
    answer->link = NULL;
}

static void close_answer(void *answer) { s3_close(answer); }

/* Drives the transfer until there are bytes to read, or it has ended. */
static void advance(S3Answer *answer) {
    answer->last_sign_of_life = seconds_now();
    while (!answer->ended && answer->taken == answer->pending_size) {
        answer->taken = answer->pending_size = 0;
        bool broken = curl_multi_perform(answer->link, &(int){0}) != CURLM_OK;
        const CURLMsg *end = curl_multi_info_read(answer->link, &(int){0});
        if (end || broken || seconds_now() - answer->last_sign_of_life > SILENT_SECONDS) {
            answer->ended = true;
            answer->result = end ? end->data.result : CURLE_OPERATION_TIMEDOUT;
        } else if (!answer->pending_size) {
            curl_multi_poll(answer->link, NULL, 0, 1000, NULL);
        }
    }
}

static S3Answer *send_once(Ctx *cx, S3 *s3, S3Call *call) {
    S3Answer *answer = NEW(cx, S3Answer, 1);
    *answer = (S3Answer){.s3 = s3, .call = *call};
    if (call->text) answer->call.size = (int64_t)strlen(call->text);
    ctx_defer(cx, close_answer, answer);
    pthread_mutex_lock(&s3->lock);
    answer->link = s3->idle_count ? s3->idle[--s3->idle_count] : curl_multi_init();
    pthread_mutex_unlock(&s3->lock);
    if (!answer->link || !(answer->transfer = curl_easy_init())) ctx_out_of_memory(cx);
    describe_request(cx, answer);
    curl_multi_add_handle(answer->link, answer->transfer);
    advance(answer);
    curl_easy_getinfo(answer->transfer, CURLINFO_RESPONSE_CODE, &call->status);
    if (answer->result != CURLE_OK) call->status = 0;
    return answer;
}

S3Answer *s3_send(Ctx *cx, S3 *s3, S3Call *call) {
    S3Answer *answer = send_once(cx, s3, call);
    for (int tries = 1; tries < TRIES && (call->status == 0 || call->status >= 500); tries++) {
        s3_close(answer);
        usleep(50000 << tries);
        answer = send_once(cx, s3, call);
    }
    if (call->status / 100 == 2) return answer;
    const char *cause = call->status ? s3_element(cx, s3_text(cx, answer), "Code") : curl_easy_strerror(answer->result);
    s3_close(answer);
    fail(cx, call->status == 507 ? E_DISK_FULL : E_IO, "S3: %s s3://%s/%s: %s", call->method, call->object.bucket,
         call->object.key, cause ? cause : format(cx, "status %ld", call->status));
    return NULL;
}

ssize_t s3_read(S3Answer *answer, char *buffer, size_t size) {
    advance(answer);
    size_t available = answer->pending_size - answer->taken;
    if (!available) return answer->result == CURLE_OK ? 0 : -1;
    if (size > available) size = available;
    memcpy(buffer, answer->pending + answer->taken, size);
    answer->taken += size;
    return (ssize_t)size;
}

const char *s3_text(Ctx *cx, S3Answer *answer) {
    Text text = {0};
    char block[4096];
    for (ssize_t size; text.size < SHORT_ANSWER_BYTES && (size = s3_read(answer, block, sizeof block)) > 0;)
        text_append(cx, &text, (Str){block, size});
    s3_close(answer);
    return text_string(&text);
}

const char *s3_etag(const S3Answer *answer) { return answer->etag; }

const char *s3_element(Ctx *cx, const char *xml, const char *name) {
    const char *tag = format(cx, "<%s>", name), *start = strstr(xml, tag);
    if (!start) return NULL;
    start += strlen(tag);
    return str_copy(cx, (Str){start, strcspn(start, "<")});
}
