#include "server/store/key_sources.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <curl/curl.h>
#include <strings.h>

#include "server/base/disk.h"
#include "server/base/json.h"
#include "server/store/aws.h"

#define ECS_AGENT "169.254.170.2"

enum { ANSWER_BYTES = 64 << 10, ANSWER_SECONDS = 5 };

static bool from_variables(Ctx *cx, Keys *keys, const char **expiration) {
    *keys = (Keys){aws_variable("AWS_ACCESS_KEY_ID"), aws_variable("AWS_SECRET_ACCESS_KEY"),
                   aws_variable("AWS_SESSION_TOKEN")};
    return keys->secret || fail(cx, E_USAGE, "set AWS_SECRET_ACCESS_KEY too");
}

static char *trimmed(char *text) {
    for (size_t size = strlen(text); size && isspace((unsigned char)text[size - 1]);) text[--size] = '\0';
    return text + strspn(text, " \t\r\n");
}

static char *text_of_file(Ctx *cx, const char *path) {
    Str contents;
    return file_read(cx, path, SMALL_FILE_BYTES, &contents) ? trimmed(str_copy(cx, str_without_bom(contents))) : NULL;
}

static bool from_file(Ctx *cx, Keys *keys, const char **expiration) {
    const char *path = aws_variable("AWS_SHARED_CREDENTIALS_FILE"), *profile = aws_variable("AWS_PROFILE");
    const char *home = aws_variable("HOME");
    if (!path) path = format(cx, "%s/.aws/credentials", home ? home : "");
    const char *heading = format(cx, "[%s]", profile ? profile : "default");
    bool is_ours = false;
    for (char *rest = text_of_file(cx, path); rest;) {
        char *value = trimmed(strsep(&rest, "\n"));
        if (*value == '[') is_ours = starts_with(value, heading);
        const char *name = trimmed(strsep(&value, "="));
        if (!is_ours || !value) continue;
        if (strcasecmp(name, "aws_access_key_id") == 0) keys->id = trimmed(value);
        if (strcasecmp(name, "aws_secret_access_key") == 0) keys->secret = trimmed(value);
        if (strcasecmp(name, "aws_session_token") == 0) keys->token = trimmed(value);
    }
    return (keys->id && keys->secret) ||
           fail(cx, E_USAGE, "%s has no aws_access_key_id and aws_secret_access_key under %s", path, heading);
}

typedef struct {
    const char *url;
    const char *form;   /* makes it a POST */
    const char *header; /* may be NULL */
    bool skips_proxy;
    long status;
    char text[ANSWER_BYTES];
    size_t size;
} Exchange;

static size_t take_answer(char *data, size_t unit, size_t size, void *argument) {
    Exchange *exchange = argument;
    if (size >= sizeof exchange->text - exchange->size) return 0;
    memcpy(exchange->text + exchange->size, data, size);
    exchange->size += size;
    return size;
}

static bool ask(Ctx *cx, Exchange *exchange) {
    CURL *transfer = curl_easy_init();
    if (!transfer) ctx_out_of_memory(cx);
    struct curl_slist header = {(char *)exchange->header};
    curl_easy_setopt(transfer, CURLOPT_URL, exchange->url);
    if (exchange->form) curl_easy_setopt(transfer, CURLOPT_POSTFIELDS, exchange->form);
    if (exchange->header) curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, &header);
    if (exchange->skips_proxy) curl_easy_setopt(transfer, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer, CURLOPT_TIMEOUT, (long)ANSWER_SECONDS);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, take_answer);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, exchange);
    CURLcode result = curl_easy_perform(transfer);
    curl_easy_getinfo(transfer, CURLINFO_RESPONSE_CODE, &exchange->status);
    curl_easy_cleanup(transfer);
    if (result != CURLE_OK) return fail(cx, E_IO, "%s", curl_easy_strerror(result));
    const char *code = xml_element(cx, exchange->text, "Code");
    return exchange->status == 200 ||
           fail(cx, E_IO, "it answered %ld%s%.64s", exchange->status, code ? " " : "", code ? code : "");
}

/* The token is read each time, as Kubernetes replaces it. */
static bool from_web_identity(Ctx *cx, Keys *keys, const char **expiration) {
    const char *role = aws_variable("AWS_ROLE_ARN"), *session = aws_variable("AWS_ROLE_SESSION_NAME");
    if (!role) return fail(cx, E_USAGE, "set AWS_ROLE_ARN too");
    const char *token = text_of_file(cx, aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE"));
    if (!token) return false;
    Exchange *sts = NEW(cx, Exchange, 1);
    sts->url = aws_endpoint(cx, "sts");
    sts->form = format(
        cx, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=%s&RoleSessionName=%s&WebIdentityToken=%s",
        url_encode(cx, role, ""), url_encode(cx, session ? session : "graphlathe", ""), url_encode(cx, token, ""));
    if (!ask(cx, sts)) return false;
    *keys = (Keys){xml_element(cx, sts->text, "AccessKeyId"), xml_element(cx, sts->text, "SecretAccessKey"),
                   xml_element(cx, sts->text, "SessionToken")};
    *expiration = xml_element(cx, sts->text, "Expiration");
    return true;
}

/* Secrets go unencrypted only to this machine, and to the agents of ECS and EKS on it. */
static bool is_private(Ctx *cx, const char *url) {
    static const char *hosts[] = {"localhost", "[::1]", ECS_AGENT, "169.254.170.23", "[fd00:ec2::23]"};
    if (!starts_with(url, "http://")) return starts_with(url, "https://");
    const char *start = url + strlen("http://");
    const char *host =
        str_copy(cx, (Str){start, *start == '[' ? strcspn(start, "]") + !!strchr(start, ']') : strcspn(start, ":/?#")});
    struct in_addr address;
    bool is_loopback =
        inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return (is_loopback || names_have((Names){hosts, COUNT_OF(hosts)}, host)) &&
           !memchr(start, '@', strcspn(start, "/?#"));
}

static bool from_container(Ctx *cx, Keys *keys, const char **expiration) {
    const char *path = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *token_file = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    const char *token = token_file ? text_of_file(cx, token_file) : aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    Exchange *agent = NEW(cx, Exchange, 1);
    agent->url = path ? format(cx, "http://" ECS_AGENT "%s", path) : aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    agent->header = token ? format(cx, "Authorization: %s", token) : NULL;
    agent->skips_proxy = starts_with(agent->url, "http://");
    if (!is_private(cx, agent->url))
        fail(cx, E_USAGE, "its address must be https://, or http:// on loopback or the agent of ECS or EKS");
    if (token && strpbrk(token, "\r\n")) fail(cx, E_USAGE, "its authorization token has a line break");
    if (!ok(cx) || !ask(cx, agent)) return false;
    json_t *answer = json_loads(agent->text, 0, NULL);
    if (!answer) return fail(cx, E_IO, "its answer is not JSON");
    json_kept(cx, answer);
    *keys = (Keys){json_string_at(answer, "AccessKeyId"), json_string_at(answer, "SecretAccessKey"),
                   json_string_at(answer, "Token")};
    *expiration = json_string_at(answer, "Expiration");
    return true;
}

static const KeySource sources[] = {
    {"AWS_ACCESS_KEY_ID", {"AWS_ACCESS_KEY_ID"}, from_variables},
    {"the web identity", {"AWS_WEB_IDENTITY_TOKEN_FILE"}, from_web_identity, .renews = true},
    {"the credentials file", {"AWS_SHARED_CREDENTIALS_FILE", "AWS_PROFILE"}, from_file, .renews = true},
    {"the container's agent",
     {"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"},
     from_container,
     .renews = true},
};

const KeySource *key_source_named(void) {
    for (const KeySource *source = sources; source < sources + COUNT_OF(sources); source++)
        for (int i = 0; i < COUNT_OF(source->variables); i++)
            if (source->variables[i] && aws_variable(source->variables[i])) return source;
    return NULL;
}
