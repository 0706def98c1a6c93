/* The flags of `graphlathe serve`. Each is also an environment variable: --token-file is GRAPHLATHE_TOKEN_FILE. */
#pragma once

#include <stdio.h>

#include "server/base/settings.h"

/* A flag wins over its variable, and that over the default. */
bool flags_read(Ctx *cx, char **argv, ServeSettings *settings);
void flags_print_help(FILE *out);
