#include "server/store/database.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "server/base/clock.h"
#include "server/store/driver.h"

enum { MAX_CONNECTIONS = 8 };

struct Database {
    const Driver *driver;
    const char *address;
    Audience audience;
    pthread_mutex_t writer; /* SQLite's own wait for its lock sleeps and polls */
    pthread_mutex_t lock;
    pthread_cond_t returned;
    void *idle[MAX_CONNECTIONS];
    int idle_count, lent_count;
};

struct Session {
    Ctx *cx;
    Database *database;
    Intent intent;
    bool open;
    void *connection;
    Names news;
};

static void close_idle_connections(void *resource) {
    Database *database = resource;
    while (database->idle_count) database->driver->disconnect(database->idle[--database->idle_count]);
}

Database *database_open(Ctx *cx, const char *address, Audience audience) {
    bool shared = starts_with(address, "postgresql://") || starts_with(address, "postgres://");
    Database *database = NEW(cx, Database, 1);
    *database = (Database){.driver = shared ? &postgres_driver : &sqlite_driver,
                           .address = address,
                           .audience = audience,
                           .writer = PTHREAD_MUTEX_INITIALIZER,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .returned = PTHREAD_COND_INITIALIZER};
    ctx_defer(cx, close_idle_connections, database);
    if (!session_end(session_begin(cx, database, READING))) return NULL;
    return !database->driver->listen || database->driver->listen(cx, address, audience) ? database : NULL;
}

const Dialect *database_dialect(const Database *database) { return &database->driver->dialect; }

static bool fail_as_busy(Ctx *cx) { return fail(cx, E_IO, "the job store has been busy for %d s", QUERY_SECONDS); }

/* Takes a place in the pool, and the connection that is idle there if there is one. */
static bool borrow(Database *database, void **connection, struct timespec until) {
    pthread_mutex_lock(&database->lock);
    while (database->lent_count == MAX_CONNECTIONS &&
           pthread_cond_clockwait(&database->returned, &database->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    bool has_place = database->lent_count < MAX_CONNECTIONS;
    database->lent_count += has_place;
    *connection = has_place && database->idle_count ? database->idle[--database->idle_count] : NULL;
    pthread_mutex_unlock(&database->lock);
    return has_place;
}

static void give_back(Database *database, void *connection) {
    pthread_mutex_lock(&database->lock);
    database->lent_count--;
    if (connection) database->idle[database->idle_count++] = connection;
    pthread_cond_signal(&database->returned);
    pthread_mutex_unlock(&database->lock);
}

/* What has silenced one connection has most likely silenced the idle ones too, and each would cost a deadline. */
static void *unless_broken(Database *database, void *connection) {
    if (!connection || database->driver->is_reusable(connection)) return connection;
    database->driver->disconnect(connection);
    pthread_mutex_lock(&database->lock);
    close_idle_connections(database);
    pthread_mutex_unlock(&database->lock);
    return NULL;
}

static bool excludes_writers(const Session *session) {
    return session->intent != READING && session->database->driver->one_writer;
}

/* A connection that is left inside a transaction is closed, which rolls it back. */
static void release(void *resource) {
    Session *session = resource;
    if (!session->open) return;
    session->open = false;
    give_back(session->database, unless_broken(session->database, session->connection));
    if (excludes_writers(session)) pthread_mutex_unlock(&session->database->writer);
}

Session *session_begin(Ctx *cx, Database *database, Intent intent) {
    const Driver *driver = database->driver;
    Session *session = NEW(cx, Session, 1);
    *session = (Session){.cx = cx, .database = database, .intent = intent};
    if (!ok(cx)) return session;
    ctx_defer(cx, release, session);
    struct timespec until = moment_in(QUERY_SECONDS);
    bool has_turn =
        !excludes_writers(session) || pthread_mutex_clocklock(&database->writer, CLOCK_MONOTONIC, &until) == 0;
    session->open = has_turn && borrow(database, &session->connection, until);
    if (!session->open) {
        if (has_turn && excludes_writers(session)) pthread_mutex_unlock(&database->writer);
        fail_as_busy(cx);
        return session;
    }
    session->connection = unless_broken(database, session->connection);
    if (!session->connection) session->connection = driver->connect(cx, database->address);
    if (intent != READING) session_script(session, driver->begin[intent]);
    return session;
}

bool session_end(Session *session) {
    if (session->intent != READING) session_script(session, "COMMIT");
    release(session);
    if (!ok(session->cx)) return false;
    Audience audience = session->database->audience;
    EACH(news, session->news) audience.hear(audience.listener, *news);
    return true;
}

bool database_check(Ctx *cx, Database *database) {
    if (!database->driver->check) return true;
    Session *session = session_begin(cx, database, READING);
    if (ok(cx)) database->driver->check(cx, session->connection);
    return session_end(session);
}

void session_abandon(Session *session) {
    if (session->intent != READING) session_script(session, "ROLLBACK");
    release(session);
}

void session_announce(Session *session, const char *news) {
    PUSH(session->cx, session->news, news);
    if (session->database->driver->broadcast) SQL(session, session->database->driver->broadcast, news);
}

void session_script(Session *session, const char *statements) {
    if (ok(session->cx)) session->database->driver->script(session->cx, session->connection, statements);
}

Rows session_query(Session *session, const char *statement, const char *const *parameters, int count) {
    Rows rows = {0};
    Ctx *cx = session->cx;
    if (ok(cx) && session->database->driver->query(cx, session->connection, statement, parameters, count, &rows))
        return rows;
    return (Rows){0};
}

const char *sql_integer(Ctx *cx, int64_t value) { return format(cx, "%" PRId64, value); }

int64_t cell_integer(const char *cell) { return cell ? strtoll(cell, NULL, 10) : 0; }
