#include "server/http/tokens.h"

#include <nettle/memops.h>
#include <pthread.h>

#include "server/base/digest.h"
#include "server/base/disk.h"

enum { SHORTEST_TOKEN = 16, NAME_SIZE = 64 };

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@"

/* Digests are all of one length, so comparing them does not give away a token's. */
typedef struct {
    char tenant[NAME_SIZE];
    const char *digest;
} Token;

typedef struct {
    Ctx cx;
    const char *path;
    VEC(Token) tokens;
} Table;

struct Tokens {
    pthread_mutex_t lock;
    Table tables[2]; /* the one in force, and room for the next */
    Table *current;
};

static bool add_line(Ctx *cx, Table *table, char *line) {
    const char *name = strtok_r(line, " \t\r", &line);
    if (!name || *name == '#') return true;
    const char *secret = strtok_r(NULL, " \t\r", &line), *rest = secret ? strtok_r(NULL, " \t\r", &line) : NULL;
    if (!secret || (rest && *rest != '#')) return fail(cx, E_USAGE, "write a tenant's name, a space and its token");
    if (strlen(name) >= NAME_SIZE || name[strspn(name, NAME_CHARACTERS)])
        return fail(cx, E_USAGE, "a tenant's name has at most %d letters, digits and . _ - @", NAME_SIZE - 1);
    if (strlen(secret) < SHORTEST_TOKEN)
        return fail(cx, E_USAGE, "a token needs at least %d characters; make one with `openssl rand -hex 24`",
                    SHORTEST_TOKEN);
    Token token = {.digest = digest_of(cx, str_of(secret))};
    memcpy(token.tenant, name, strlen(name) + 1);
    EACH(earlier, table->tokens)
        if (same(earlier->digest, token.digest)) return fail(cx, E_USAGE, "an earlier line has the same token");
    PUSH(cx, table->tokens, token);
    return true;
}

static bool read_table(Ctx *cx, void *argument) {
    Table *table = argument;
    Str contents;
    if (!file_read(cx, table->path, SMALL_FILE_BYTES, &contents)) return false;
    if (contents.size && memchr(contents.data, 0, contents.size))
        return fail(cx, E_USAGE, "%s holds zero bytes, as UTF-16 does; save it as UTF-8", table->path);
    char *rest = str_copy(cx, str_without_bom(contents));
    const char *line_break = strchr(rest, '\n') ? "\n" : "\r";
    for (int number = 1; rest; number++)
        if (!add_line(cx, table, strsep(&rest, line_break)))
            return error_prefix(&cx->error, "%s, line %d", table->path, number);
    return table->tokens.count > 0 || fail(cx, E_USAGE, "%s has no tokens; write one NAME TOKEN a line", table->path);
}

bool tokens_reload(Tokens *tokens, Error *error) {
    Table *old = tokens->current, *fresh = &tokens->tables[old == &tokens->tables[0]];
    *fresh = (Table){.path = old->path};
    if (!ctx_guard(&fresh->cx, read_table, fresh)) {
        *error = fresh->cx.error;
        ctx_close(&fresh->cx);
        return false;
    }
    pthread_mutex_lock(&tokens->lock);
    tokens->current = fresh;
    pthread_mutex_unlock(&tokens->lock);
    ctx_close(&old->cx);
    return true;
}

static void unload(void *tokens) { ctx_close(&((Tokens *)tokens)->current->cx); }

Tokens *tokens_load(Ctx *cx, const char *path) {
    Tokens *tokens = NEW(cx, Tokens, 1);
    pthread_mutex_init(&tokens->lock, NULL);
    tokens->current = &tokens->tables[0];
    tokens->current->path = path;
    ctx_defer(cx, unload, tokens);
    return tokens_reload(tokens, &cx->error) ? tokens : NULL;
}

const char *tokens_tenant(Ctx *cx, Tokens *tokens, const char *token) {
    const char *digest = digest_of(cx, str_of(token));
    char *tenant = NEW(cx, char, NAME_SIZE);
    pthread_mutex_lock(&tokens->lock);
    EACH(known, tokens->current->tokens)
        if (memeql_sec(known->digest, digest, strlen(digest))) memcpy(tenant, known->tenant, NAME_SIZE);
    pthread_mutex_unlock(&tokens->lock);
    return *tenant ? tenant : NULL;
}

bool tokens_name_several(const Tokens *tokens) {
    EACH(token, tokens->current->tokens)
        if (!same(token->tenant, tokens->current->tokens.at[0].tenant)) return true;
    return false;
}
