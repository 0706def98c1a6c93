/* Keeps slow and stalled connections from holding their threads. The library's own timeout is satisfied by one byte a
 * second, so each client here has to earn its time by moving bytes. */
#pragma once

#include "core/base/ctx.h"

typedef struct Clients Clients;
typedef struct Client Client;

/* Beyond `limit` connections, the one that is furthest behind gives way to a newcomer. */
Clients *clients_new(Ctx *cx, int limit, double timeout);
/* Cuts off those that are too far behind. Call it a few times a second. */
void clients_sweep(Clients *clients);

/* NULL if memory has ended, and the connection is then cut. The calls below accept NULL. */
Client *client_arrives(Clients *clients, int socket);
void client_leaves(Client *client);

/* The clock runs only while the server waits for the client: for a request's headers, or for a body to move. */
typedef enum { AWAITING_HEADERS, MOVING_BODY, BEING_SERVED } ClientPhase;
void client_enters(Client *client, ClientPhase phase);
void client_moved(Client *client, size_t bytes);
/* Its body is being thrown away, so until its next request it gives way to a newcomer at any pace. */
void client_is_unwanted(Client *client);
bool client_has_left(const Client *client);
