/* The address that the daemon serves on. */
#pragma once

#include "server/base/settings.h"

typedef struct {
    int socket;
    const char *url;
} Listener;

/* Refuses an address beyond loopback unless there are tokens, or --no-auth. */
bool listener_open(Ctx *cx, const ServeSettings *settings, Listener *listener);
/* Asks the daemon with these settings, on this machine, for /healthz. */
bool check_health(Ctx *cx, const ServeSettings *settings);
