/* What database.c needs from an engine. */
#pragma once

#include "server/store/database.h"

enum { QUERY_SECONDS = 10 }; /* for a statement, and for the wait for a connection */

typedef struct {
    Dialect dialect;
    bool one_writer;
    const char *begin[WRITING_LAZILY + 1]; /* the script that starts each kind of session that writes */

    void *(*connect)(Ctx *cx, const char *address);
    void (*disconnect)(void *connection);
    /* Is it still connected, and outside any transaction? */
    bool (*is_reusable)(void *connection);
    bool (*script)(Ctx *cx, void *connection, const char *statements);
    bool (*query)(Ctx *cx, void *connection, const char *statement, const char *const *parameters, int count,
                  Rows *rows);
    bool (*check)(Ctx *cx, void *connection); /* may be NULL */

    /* For an engine that several daemons share: a statement that sends $1 to all of them, and a way to hear it
     * until the context closes. */
    const char *broadcast;
    bool (*listen)(Ctx *cx, const char *address, Audience audience);
} Driver;

extern const Driver sqlite_driver, postgres_driver;
