/* Bearer tokens, and the tenants that they stand for. */
#pragma once

#include "core/base/text.h"

typedef struct Tokens Tokens;

/* Reads a file of `NAME TOKEN` lines. */
Tokens *tokens_load(Ctx *cx, const char *path);
/* Reads the file again. If it is bad, the tokens stay as they were. */
bool tokens_reload(Tokens *tokens, Error *error);
/* NULL if the token is nobody's. The time taken does not depend on how nearly it matches. */
const char *tokens_tenant(Ctx *cx, Tokens *tokens, const char *token);
/* Whether they stand for more than one tenant. For the thread that reloads them. */
bool tokens_name_several(const Tokens *tokens);
