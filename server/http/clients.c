#include "server/http/clients.h"

#include <linux/tcp.h>
#include <math.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>

static const double slowest_bytes_a_second = 1024;
static const double patience_in_a_crowd = 1; /* seconds */
/* A reader's system takes bytes in gulps, and says nothing until most of one is read. */
static const double largest_gulp = 256 << 10;

struct Client {
    Clients *all;
    Client *next, **link;
    int socket;
    bool cut, unwanted;
    ClientPhase phase;
    double paid_until; /* the moment up to which it has kept pace */
    double paused_at;
    uint64_t delivered;   /* bytes that its system has acknowledged */
    double reading_until; /* when the slowest reader would be through those */
};

struct Clients {
    pthread_mutex_t lock;
    Client *first;
    int count, limit; /* not counting those that were cut */
    double timeout;
};

Clients *clients_new(Ctx *cx, int limit, double timeout) {
    Clients *clients = NEW(cx, Clients, 1);
    *clients = (Clients){.lock = PTHREAD_MUTEX_INITIALIZER, .limit = limit, .timeout = timeout};
    return clients;
}

/* Its thread sees the end of the stream and cleans up. The socket stays open until after `client_leaves`. */
static void cut(Client *client) {
    shutdown(client->socket, SHUT_RDWR);
    client->cut = true;
    client->all->count--;
}

static bool is_waited_for(const Client *client) { return !client->cut && client->phase != BEING_SERVED; }

static void make_room(Clients *clients, int wanted) {
    double now = seconds_now();
    while (clients->count + wanted > clients->limit) {
        Client *victim = NULL;
        for (Client *client = clients->first; client; client = client->next) {
            bool lags =
                client->phase == AWAITING_HEADERS || client->unwanted || now - client->paid_until > patience_in_a_crowd;
            if (is_waited_for(client) && lags && (!victim || client->paid_until < victim->paid_until)) victim = client;
        }
        if (!victim) return;
        cut(victim);
    }
}

/* What we hand to the socket shows little of a download's pace, since megabytes may wait there. */
static void credit_delivery(Client *client, double now) {
    struct tcp_info info = {0};
    if (getsockopt(client->socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0) return;
    double bytes = (double)(info.tcpi_bytes_acked - client->delivered);
    client->delivered = info.tcpi_bytes_acked;
    double earned = fmax(client->reading_until, client->paid_until) + bytes / slowest_bytes_a_second;
    client->reading_until =
        client->phase == MOVING_BODY ? fmin(earned, now + largest_gulp / slowest_bytes_a_second) : 0;
}

void clients_sweep(Clients *clients) {
    pthread_mutex_lock(&clients->lock);
    double now = seconds_now();
    for (Client *client = clients->first; client; client = client->next) {
        if (!is_waited_for(client)) continue;
        credit_delivery(client, now);
        if (now - fmax(client->paid_until, client->reading_until) > clients->timeout) cut(client);
    }
    make_room(clients, 0);
    pthread_mutex_unlock(&clients->lock);
}

Client *client_arrives(Clients *clients, int socket) {
    Client *client = malloc(sizeof *client);
    if (!client) {
        shutdown(socket, SHUT_RDWR);
        return NULL;
    }
    pthread_mutex_lock(&clients->lock);
    make_room(clients, 1);
    *client = (Client){clients, clients->first, &clients->first, socket, .paid_until = seconds_now()};
    if (client->next) client->next->link = &client->next;
    clients->first = client;
    clients->count++;
    pthread_mutex_unlock(&clients->lock);
    return client;
}

void client_leaves(Client *client) {
    if (!client) return;
    pthread_mutex_lock(&client->all->lock);
    *client->link = client->next;
    if (client->next) client->next->link = client->link;
    client->all->count -= !client->cut;
    pthread_mutex_unlock(&client->all->lock);
    free(client);
}

void client_enters(Client *client, ClientPhase phase) {
    if (!client) return;
    pthread_mutex_lock(&client->all->lock);
    double now = seconds_now();
    if (phase == AWAITING_HEADERS || client->phase == AWAITING_HEADERS)
        client->paid_until = now;
    else if (client->phase == BEING_SERVED)
        client->paid_until += now - client->paused_at;
    client->paused_at = now;
    client->phase = phase;
    if (phase == AWAITING_HEADERS) client->unwanted = false;
    pthread_mutex_unlock(&client->all->lock);
}

void client_moved(Client *client, size_t bytes) {
    if (!client) return;
    client_enters(client, MOVING_BODY);
    pthread_mutex_lock(&client->all->lock);
    double now = seconds_now(), earned = client->paid_until + (double)bytes / slowest_bytes_a_second;
    client->paid_until = earned < now ? earned : now;
    pthread_mutex_unlock(&client->all->lock);
}

void client_is_unwanted(Client *client) {
    if (!client) return;
    pthread_mutex_lock(&client->all->lock);
    client->unwanted = true;
    pthread_mutex_unlock(&client->all->lock);
}

bool client_has_left(const Client *client) {
    return !client || poll(&(struct pollfd){.fd = client->socket, .events = POLLRDHUP}, 1, 0) > 0;
}
