/* Who may ask. With tokens, a web page cannot know one. Without them, being able to connect is the only credential,
 * and a page on any site could borrow the browser's: directly, which Origin shows, or by pointing its own domain name
 * at this machine, which Host shows. */
#include <arpa/inet.h>
#include <strings.h>

#include "server/http/routes.h"

static const char *without_port(Ctx *cx, const char *authority) {
    if (*authority == '[') return str_copy(cx, (Str){authority + 1, strcspn(authority + 1, "]")});
    return str_copy(cx, (Str){authority, strcspn(authority, ":")});
}

/* Nobody else can give an address, or localhost, a meaning of their own. */
static bool is_our_name(const ServeSettings *settings, const char *name) {
    struct in6_addr address;
    if (strcasecmp(name, "localhost") == 0 || inet_pton(AF_INET, name, &address) == 1 ||
        inet_pton(AF_INET6, name, &address) == 1)
        return true;
    EACH(listed, settings->hosts)
        if (strcasecmp(*listed, name) == 0) return true;
    return false;
}

static bool check_web_page(Request *request) {
    const char *host = request_header(request, MHD_HTTP_HEADER_HOST), *origin = request_header(request, "Origin");
    const char *name = host ? without_port(&request->cx, host) : NULL;
    if (name && !is_our_name(request->service->settings, name))
        return refuse(request, MHD_HTTP_FORBIDDEN, "foreign-host",
                      "without tokens, the daemon answers only to localhost and to addresses; "
                      "if '%.100s' is its name, start it with --hosts or --token-file",
                      name);
    const char *scheme_end = origin ? strstr(origin, "://") : NULL;
    if (origin && !(scheme_end && host && strcasecmp(scheme_end + strlen("://"), host) == 0))
        return refuse(request, MHD_HTTP_FORBIDDEN, "foreign-origin", "a page from %.100s may not use this daemon",
                      origin);
    return true;
}

static bool check_token(Request *request) {
    const char *given = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    bool is_bearer = given && strncasecmp(given, "Bearer ", strlen("Bearer ")) == 0;
    if (is_bearer) {
        given += strlen("Bearer");
        request->tenant = tokens_tenant(&request->cx, request->server->tokens, given + strspn(given, " "));
    }
    if (request->tenant) return true;
    add_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    return refuse(request, MHD_HTTP_UNAUTHORIZED, "unauthorized", "%s",
                  is_bearer ? "the token is not in the daemon's token file; ask its operator for one"
                            : "this daemon needs a token; send the header 'Authorization: Bearer TOKEN'");
}

bool check_access(Request *request, Access access) {
    if (access == OPEN_TO_PROBES) return true;
    if (request->server->tokens) return access == OPEN || check_token(request);
    request->tenant = DEFAULT_TENANT;
    return check_web_page(request);
}
