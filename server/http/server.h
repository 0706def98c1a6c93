/* The HTTP server: one thread for each connection. */
#pragma once

#include "server/http/request.h"

/* Serves on a socket that is already listening, and takes it over. `tokens` may be NULL. */
HttpServer *http_start(Ctx *cx, Service *service, Tokens *tokens, int socket);
/* Closes every connection, and waits for their threads. */
void http_stop(HttpServer *server);
