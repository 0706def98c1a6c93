/* SQL over a pool of connections. SQLite and PostgreSQL run the same statements, but for the words in `Dialect`.
 *
 * A failure sticks to the context: later statements do nothing and return no rows, and `session_end` rolls back.
 * Nothing here waits without a deadline. */
#pragma once

#include "core/base/text.h"

typedef struct Database Database;
typedef struct Session Session;

/* Every cell is text, or NULL. */
typedef VEC(const char **) Rows;

typedef enum {
    READING,
    WRITING,        /* on the disk before `session_end` returns */
    WRITING_LAZILY, /* a power cut may undo it */
} Intent;

typedef struct {
    const char *serial_key;  /* the type of a key that counts up */
    const char *for_share;   /* keeps the selected rows until the transaction ends */
    const char *skip_locked; /* the same, passing over rows that another holds */
    const char *lock_schema; /* lets one replica at a time look at the schema and change it */
    const char *find_schema; /* has a row if the tables were made */
    const char *make_clock;  /* provides now_us() */
    const char *copy_grants; /* lets whoever may use `jobs` use the tables that were added later */
} Dialect;

/* Told of each announcement once it is committed, whichever replica made it. It is called on any thread. */
typedef struct {
    void (*hear)(void *listener, const char *news);
    void *listener;
} Audience;

/* `address` is a postgresql:// URL, or the path of a SQLite file. The database closes with the context. */
Database *database_open(Ctx *cx, const char *address, Audience audience);
const Dialect *database_dialect(const Database *database);
/* Fails if the store is known to be damaged, though some statements may still work. */
bool database_check(Ctx *cx, Database *database);

Session *session_begin(Ctx *cx, Database *database, Intent intent);
bool session_end(Session *session);
/* Undoes the session's work, with no error. */
void session_abandon(Session *session);
void session_announce(Session *session, const char *news);
/* Statements with no parameters. */
void session_script(Session *session, const char *statements);
Rows session_query(Session *session, const char *statement, const char *const *parameters, int count);

/* Parameters are $1, $2 and so on: strings, or NULL. */
#define SQL(session, statement, ...)                                           \
    session_query(session, statement, (const char *[]){NULL, __VA_ARGS__} + 1, \
                  COUNT_OF(((const char *[]){NULL, __VA_ARGS__})) - 1)

const char *sql_integer(Ctx *cx, int64_t value);
/* NULL is 0. */
int64_t cell_integer(const char *cell);
