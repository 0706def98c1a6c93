#include "server/store/s3.h"

#include <ctype.h>
#include <curl/curl.h>
#include <math.h>
#include <nettle/base64.h>
#include <nettle/md5.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "server/base/disk.h"
#include "server/store/signing.h"

enum { TRIES = 6, IDLE_LINKS = 16, SHORT_ANSWER_BYTES = 64 << 10, BLOCK_BYTES = 64 << 10, INSUFFICIENT_STORAGE = 507 };

/* In seconds. No third or later try begins after `last_try`, plus what its body may take. */
static const double usual_patience = 10, last_try = 8, first_pause = 0.1, longest_pause = 5;
/* What we have handed over may still be in a buffer or on its way to a disk, so it buys S3 more time. */
static const double slowest_bytes_a_second = 1 << 20;

struct S3 {
    const char *origin, *host, *root; /* as in https://host:9000, host:9000 and /root */
    const char *region, *user_agent;
    Credentials *credentials;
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
    char region[64], retry_after[16];
    const char *text; /* of a short answer, or an error */
};

static void close_idle_links(S3 *s3) {
    pthread_mutex_lock(&s3->lock);
    while (s3->idle_count) curl_multi_cleanup(s3->idle[--s3->idle_count]);
    pthread_mutex_unlock(&s3->lock);
}

static void disconnect(void *s3) {
    close_idle_links(s3);
    curl_global_cleanup();
}

S3 *s3_connect(Ctx *cx, const char *endpoint) {
    if (!endpoint) endpoint = aws_endpoint(cx, "s3");
    const char *host = strstr(endpoint, "://") ? strstr(endpoint, "://") + strlen("://") : endpoint;
    const char *root = host + strcspn(host, "/");
    size_t length = strlen(root);
    S3 *s3 = NEW(cx, S3, 1);
    *s3 = (S3){.origin = str_copy(cx, (Str){endpoint, root - endpoint}),
               .host = str_copy(cx, (Str){host, root - host}),
               .root = str_copy(cx, (Str){root, length - (length && root[length - 1] == '/')}),
               .region = aws_region(),
               .lock = PTHREAD_MUTEX_INITIALIZER};
    curl_global_init(CURL_GLOBAL_DEFAULT);
    ctx_defer(cx, disconnect, s3);
    s3->user_agent =
        format(cx, "graphlathe/" GRAPHLATHE_VERSION " libcurl/%s", curl_version_info(CURLVERSION_NOW)->version);
    return (s3->credentials = credentials_find(cx)) ? s3 : NULL;
}

bool s3_parse_address(Ctx *cx, const char *address, S3Object *object) {
    const char *bucket = starts_with(address, "s3://") ? address + strlen("s3://") : "";
    size_t length = strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789.-_");
    if (!isalnum((unsigned char)*bucket) || (bucket[length] && bucket[length] != '/'))
        return fail(cx, E_USAGE, "'%.200s' is not an address of the form s3://BUCKET/KEY", address);
    *object = (S3Object){str_copy(cx, (Str){bucket, length}), bucket + length + (bucket[length] == '/')};
    return true;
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

static void keep_header(Str line, const char *name, char *value, size_t room) {
    size_t start = strlen(name), end = line.size;
    if (line.size <= start || strncasecmp(line.data, name, start) != 0) return;
    while (start < end && isspace((unsigned char)line.data[start])) start++;
    while (start < end && isspace((unsigned char)line.data[end - 1])) end--;
    snprintf(value, room, "%.*s", (int)(end - start), line.data + start);
}

static size_t take_header(char *data, size_t unit, size_t size, void *context) {
    S3Answer *answer = context;
    Str line = {data, size};
    keep_header(line, "ETag:", answer->call.etag, sizeof answer->call.etag);
    keep_header(line, "Retry-After:", answer->retry_after, sizeof answer->retry_after);
    keep_header(line, "x-amz-bucket-region:", answer->region, sizeof answer->region);
    return size;
}

static void describe_request(Ctx *cx, S3Answer *answer, Keys keys, const char *content_md5) {
    const S3 *s3 = answer->s3;
    const S3Call *call = &answer->call;
    CURL *transfer = answer->transfer;
    const char *path = format(cx, "%s/%s/%s", s3->root, call->object.bucket, url_encode(cx, call->object.key, "/"));
    const char *query = call->query ? call->query : "";
    Names lines = sign_for_s3(cx, (Unsigned){call->method, s3->host, path, query, content_md5}, keys, s3->region);
    EACH(line, lines) {
        struct curl_slist *longer = curl_slist_append(answer->headers, *line);
        if (!longer) ctx_out_of_memory(cx);
        answer->headers = longer;
    }
    curl_easy_setopt(transfer, CURLOPT_URL, format(cx, "%s%s%s%s", s3->origin, path, *query ? "?" : "", query));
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
    curl_easy_setopt(transfer, CURLOPT_USERAGENT, s3->user_agent);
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
        double patience = fmax(answer->call.patience, usual_patience) + (double)answer->sent / slowest_bytes_a_second;
        if (end || broken || (!answer->pending_size && seconds_now() - answer->last_sign_of_life > patience)) {
            answer->ended = true;
            answer->result = end ? end->data.result : CURLE_OPERATION_TIMEDOUT;
        } else if (!answer->pending_size) {
            curl_multi_poll(answer->link, NULL, 0, 1000, NULL);
        }
    }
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

static const char *read_text(Ctx *cx, S3Answer *answer) {
    Text text = {0};
    char block[4096];
    for (ssize_t size; text.size < SHORT_ANSWER_BYTES && (size = s3_read(answer, block, sizeof block)) > 0;)
        text_append(cx, &text, (Str){block, size});
    s3_close(answer);
    return text_string(&text);
}

/* These words go into messages, so they are cut at anything odd. */
static void keep_word(char *word, size_t room, const char *text) {
    size_t size = 0;
    for (; text && size < room - 1 && (isalnum((unsigned char)text[size]) || text[size] == '-'); size++)
        word[size] = text[size];
    word[size] = '\0';
}

/* Whether it worked. */
static bool hear_out(Ctx *cx, S3Answer *answer, S3Call *call, bool reads_text) {
    advance(answer);
    curl_easy_getinfo(answer->transfer, CURLINFO_RESPONSE_CODE, &call->status);
    bool worked = call->status / 100 == 2;
    answer->text = reads_text || !worked ? read_text(cx, answer) : "";
    if (answer->result != CURLE_OK && call->status < 300) call->status = 0;
    if (answer->result == CURLE_OPERATION_TIMEDOUT) close_idle_links(answer->s3); /* they would be as silent */
    memcpy(call->etag, answer->call.etag, sizeof call->etag);
    keep_word(call->code, sizeof call->code, xml_element(cx, answer->text, "Code"));
    const char *region = xml_element(cx, answer->text, "Region");
    keep_word(answer->region, sizeof answer->region, region ? region : answer->region);
    return worked && call->status && (!call->ends_with || strstr(answer->text, call->ends_with));
}

static S3Answer *start(Ctx *cx, S3 *s3, const S3Call *call, const char *content_md5) {
    Keys keys;
    if (!credentials_keys(cx, s3->credentials, &keys)) return NULL;
    S3Answer *answer = NEW(cx, S3Answer, 1);
    *answer = (S3Answer){.s3 = s3, .call = *call};
    ctx_defer(cx, close_answer, answer);
    pthread_mutex_lock(&s3->lock);
    answer->link = s3->idle_count ? s3->idle[--s3->idle_count] : curl_multi_init();
    pthread_mutex_unlock(&s3->lock);
    if (!answer->link || !(answer->transfer = curl_easy_init())) ctx_out_of_memory(cx);
    describe_request(cx, answer, keys, content_md5);
    curl_multi_add_handle(answer->link, answer->transfer);
    return answer;
}

/* With it S3 refuses a body that was damaged on its way, and a bucket with Object Lock takes none without. */
static const char *md5_of_body(Ctx *cx, const S3Call *call) {
    struct md5_ctx hash;
    md5_init(&hash);
    char block[BLOCK_BYTES];
    for (int64_t at = 0, size; at < call->size; at += size) {
        size = call->size - at < BLOCK_BYTES ? call->size - at : BLOCK_BYTES;
        if (!call->text && !read_exactly(cx, call->fd, block, size, call->offset + at)) return NULL;
        md5_update(&hash, size, (const uint8_t *)(call->text ? call->text + at : block));
    }
    uint8_t digest[MD5_DIGEST_SIZE];
    md5_digest(&hash, sizeof digest, digest);
    char *text = NEW(cx, char, BASE64_ENCODE_RAW_LENGTH(sizeof digest) + 1);
    base64_encode_raw(text, sizeof digest, digest);
    return text;
}

static void complain(Ctx *cx, const S3Call *call, const S3Answer *answer) {
    const char *place = format(cx, "%s s3://%s/%s", call->method, call->object.bucket, call->object.key);
    if (!call->status)
        fail(cx, E_IO, "S3: %s: %s", place, curl_easy_strerror(answer->result));
    else
        fail(cx, call->status == INSUFFICIENT_STORAGE ? E_DISK_FULL : E_IO, "%s",
             s3_complaint(cx, call->status, call->code, answer->region, place));
}

/* The pauses double, and are spread so that requests which failed together do not come back together. */
static double pause_after(const S3Answer *answer, int tries) {
    double spread = 0.5 + 0.5 * fmod(seconds_now() * 1e6, 997) / 997;
    return fmin(fmax(first_pause * (1 << (tries - 1)) * spread, strtod(answer->retry_after, NULL)), longest_pause);
}

static S3Answer *persist(Ctx *cx, S3 *s3, S3Call *call, bool reads_text) {
    if (call->text) call->size = (int64_t)strlen(call->text);
    const char *content_md5 = same(call->method, "PUT") ? md5_of_body(cx, call) : NULL;
    double until = seconds_now() + last_try + call->patience + 2 * (double)call->size / slowest_bytes_a_second;
    for (int tries = 1; ok(cx); tries++) {
        S3Answer *answer = start(cx, s3, call, content_md5);
        if (!answer || hear_out(cx, answer, call, reads_text)) return answer;
        s3_close(answer);
        S3Trouble trouble = s3_trouble(call->status, call->code);
        bool may_help = trouble == S3_PASSING || (trouble == S3_CREDENTIALS && credentials_reject(s3->credentials));
        /* A connection that has gone silent says little of the next, so the first failure is always tried again. */
        if (may_help && tries < (call->tries ? call->tries : TRIES) && (tries == 1 || seconds_now() < until))
            usleep((useconds_t)(pause_after(answer, tries) * 1e6));
        else
            complain(cx, call, answer);
    }
    return NULL;
}

S3Answer *s3_send(Ctx *cx, S3 *s3, S3Call *call) { return persist(cx, s3, call, false); }

const char *s3_exchange(Ctx *cx, S3 *s3, S3Call *call) {
    const S3Answer *answer = persist(cx, s3, call, true);
    return answer ? answer->text : NULL;
}
