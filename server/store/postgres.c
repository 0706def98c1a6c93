/* The engine that the replicas of a cluster share. */
#include <libpq-fe.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "server/store/driver.h"

enum { RECONNECT_MILLISECONDS = 500 };

static void ignore_notice(void *unused, const char *message) {}

/* The URL comes last, so whatever it sets wins over these. */
static PGconn *dial(const char *url) {
    const char *keys[] = {"connect_timeout",
                          "tcp_user_timeout",
                          "keepalives_idle",
                          "client_encoding",
                          "application_name",
                          "dbname",
                          NULL};
    const char *values[] = {"5", "15000", "15", "UTF8", "graphlathe", url, NULL};
    PGconn *connection = PQconnectdbParams(keys, values, true);
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    return connection;
}

static bool complain(Ctx *cx, PGconn *connection, const PGresult *result) {
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE), *message = PQerrorMessage(connection);
    return fail(cx, state && same(state, "53100") ? E_DISK_FULL : E_IO, "PostgreSQL: %.*s", (int)strcspn(message, "\n"),
                message);
}

static void clear_result(void *result) { PQclear(result); }

static bool accept_result(Ctx *cx, PGconn *connection, PGresult *result) {
    ctx_defer(cx, clear_result, result);
    ExecStatusType status = PQresultStatus(result);
    return status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || complain(cx, connection, result);
}

static bool run_script(Ctx *cx, void *connection, const char *statements) {
    return accept_result(cx, connection, PQexec(connection, statements));
}

static void close_connection(void *connection) { PQfinish(connection); }

static void *open_connection(Ctx *cx, const char *url) {
    /* libpq quotes a URL that it cannot parse, password and all. */
    PQconninfoOption *parsed = PQconninfoParse(url, NULL);
    if (!parsed) {
        fail(cx, E_USAGE, "--database is not a valid URL; percent-encode any special character in the password");
        return NULL;
    }
    PQconninfoFree(parsed);
    PGconn *connection = dial(url);
    /* A replica that freezes must not keep its locks. */
    const char *limits = "SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '10s'";
    if (PQstatus(connection) == CONNECTION_OK ? run_script(cx, connection, limits) : complain(cx, connection, NULL))
        return connection;
    PQfinish(connection);
    return NULL;
}

/* An idle connection has nothing to read, unless the server has said goodbye. */
static bool is_reusable(void *connection) {
    return PQtransactionStatus(connection) == PQTRANS_IDLE &&
           poll(&(struct pollfd){.fd = PQsocket(connection), .events = POLLIN}, 1, 0) == 0;
}

static bool run_query(Ctx *cx, void *connection, const char *statement, const char *const *parameters, int count,
                      Rows *rows) {
    PGresult *result = PQexecParams(connection, statement, count, NULL, parameters, NULL, NULL, 0);
    if (!accept_result(cx, connection, result)) return false;
    for (int row = 0; row < PQntuples(result); row++) {
        const char **cells = NEW(cx, const char *, PQnfields(result));
        for (int column = 0; column < PQnfields(result); column++)
            cells[column] = PQgetisnull(result, row, column) ? NULL : PQgetvalue(result, row, column);
        PUSH(cx, *rows, cells);
    }
    return true;
}

/* Notifications only hasten things. Those lost while the server is away are made up for by polling. */
typedef struct {
    const char *url;
    Audience audience;
    int stop;
    pthread_t thread;
} Listener;

static void relay_until_broken(const Listener *listener, PGconn *connection) {
    PQclear(PQexec(connection, "LISTEN graphlathe"));
    struct pollfd sources[] = {{.fd = listener->stop, .events = POLLIN},
                               {.fd = PQsocket(connection), .events = POLLIN}};
    while (PQstatus(connection) == CONNECTION_OK && poll(sources, 2, -1) > 0 && !sources[0].revents &&
           PQconsumeInput(connection))
        for (PGnotify *news; (news = PQnotifies(connection)); PQfreemem(news))
            listener->audience.hear(listener->audience.listener, news->extra);
}

static void *relay(void *argument) {
    const Listener *listener = argument;
    do {
        PGconn *connection = dial(listener->url);
        relay_until_broken(listener, connection);
        PQfinish(connection);
    } while (poll(&(struct pollfd){.fd = listener->stop, .events = POLLIN}, 1, RECONNECT_MILLISECONDS) <= 0);
    return NULL;
}

static void stop_listening(void *resource) {
    Listener *listener = resource;
    eventfd_write(listener->stop, 1);
    pthread_join(listener->thread, NULL);
    close(listener->stop);
}

static bool start_listening(Ctx *cx, const char *url, Audience audience) {
    Listener *listener = NEW(cx, Listener, 1);
    *listener = (Listener){.url = url, .audience = audience, .stop = eventfd(0, EFD_CLOEXEC)};
    if (listener->stop < 0 || pthread_create(&listener->thread, NULL, relay, listener) != 0)
        return fail(cx, E_INTERNAL, "cannot start the thread that listens to PostgreSQL");
    ctx_defer(cx, stop_listening, listener);
    return true;
}

const Driver postgres_driver = {
    .dialect = {.serial_key = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
                .for_share = " FOR SHARE",
                .skip_locked = " FOR UPDATE SKIP LOCKED",
                .prelude = "SELECT pg_advisory_xact_lock(hashtext('graphlathe'));"
                           "CREATE OR REPLACE FUNCTION now_us() RETURNS BIGINT STABLE LANGUAGE SQL AS"
                           " 'SELECT CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS BIGINT)'"},
    .begin = {[WRITING] = "BEGIN", [WRITING_LAZILY] = "BEGIN; SET LOCAL synchronous_commit = off"},
    .connect = open_connection,
    .disconnect = close_connection,
    .is_reusable = is_reusable,
    .script = run_script,
    .query = run_query,
    .broadcast = "SELECT pg_notify('graphlathe', $1)",
    .listen = start_listening,
};
