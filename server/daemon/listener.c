#include "server/daemon/listener.h"

#include <curl/curl.h>
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

enum { BACKLOG = 4096 };

static void free_addresses(void *addresses) { freeaddrinfo(addresses); }

/* HOST:PORT, [IPV6]:PORT, or :PORT for every interface. */
static const struct addrinfo *resolve(Ctx *cx, const char *address) {
    const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : "";
    if (!*port || port[strspn(port, "0123456789")] || strtol(port, NULL, 10) > UINT16_MAX) {
        fail(cx, E_USAGE, "--listen takes HOST:PORT, such as 127.0.0.1:8080, and not '%s'", address);
        return NULL;
    }
    Str host = {address, colon - address};
    if (host.size >= 2 && *address == '[') host = (Str){address + 1, host.size - 2};
    /* localhost may resolve to ::1 first, which a client that was given 127.0.0.1 would miss. */
    const char *name = !host.size ? "0.0.0.0" : str_equal(host, str_of("localhost")) ? "127.0.0.1" : str_copy(cx, host);
    struct addrinfo *found;
    int status = getaddrinfo(name, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (status != 0) {
        fail(cx, E_USAGE, "cannot listen on %s: %s", address, gai_strerror(status));
        return NULL;
    }
    ctx_defer(cx, free_addresses, found);
    return found;
}

static bool is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static const char *url_of(Ctx *cx, const ServeSettings *settings, const struct sockaddr *address, socklen_t size) {
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getnameinfo(address, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    return format(cx, address->sa_family == AF_INET6 ? "%s://[%s]:%s" : "%s://%s:%s",
                  settings->tls_cert ? "https" : "http", host, port);
}

bool listener_open(Ctx *cx, const ServeSettings *settings, Listener *listener) {
    const struct addrinfo *address = resolve(cx, settings->listen);
    if (!address) return false;
    if (!is_loopback(address->ai_addr) && !settings->token_file && !settings->make_token && !settings->no_auth)
        return fail(cx, E_USAGE,
                    "anyone who can reach %s could use the daemon and read its jobs; "
                    "give --token-file or --make-token, or --no-auth if the network is trusted",
                    settings->listen);
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_storage bound = {0}; /* with the port that the kernel chose, if it was 0 */
    socklen_t size = sizeof bound;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, BACKLOG) != 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &size) != 0) {
        fail(cx, E_USAGE, "cannot listen on %s: %s; choose another address with --listen", settings->listen,
             strerror(errno));
        if (fd >= 0) close(fd);
        return false;
    }
    *listener = (Listener){fd, url_of(cx, settings, (struct sockaddr *)&bound, size)};
    return true;
}

bool check_health(Ctx *cx, const ServeSettings *settings) {
    const struct addrinfo *address = resolve(cx, settings->listen);
    if (!address) return false;
    /* On Linux, a connection to 0.0.0.0 or :: goes to loopback. */
    const char *url = format(cx, "%s/healthz", url_of(cx, settings, address->ai_addr, address->ai_addrlen));
    CURL *transfer = curl_easy_init();
    curl_easy_setopt(transfer, CURLOPT_URL, url);
    curl_easy_setopt(transfer, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(transfer, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(transfer, CURLOPT_TIMEOUT, 5L);
    curl_easy_setopt(transfer, CURLOPT_NOPROXY, "*");
    /* The certificate is for the daemon's public name, and nothing secret is sent. */
    curl_easy_setopt(transfer, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(transfer, CURLOPT_SSL_VERIFYHOST, 0L);
    CURLcode result = curl_easy_perform(transfer);
    curl_easy_cleanup(transfer);
    return result == CURLE_OK || fail(cx, E_IO, "%s: %s", url, curl_easy_strerror(result));
}
