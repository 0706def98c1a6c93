/* The engine that the replicas of a cluster share. A frozen server keeps its connections open and none of its own
 * timeouts, so every answer is awaited here, with a deadline. */
#include <libpq-fe.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "server/base/brief.h"
#include "server/base/clock.h"
#include "server/store/charset.h"
#include "server/store/driver.h"

enum { RECONNECT_MILLISECONDS = 500, QUIET_MILLISECONDS = 10000 };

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
    PQsetnonblocking(connection, true);
    return connection;
}

static bool complain(Ctx *cx, PGconn *connection, const PGresult *result) {
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE), *message = PQerrorMessage(connection);
    return fail(cx, state && same(state, "53100") ? E_DISK_FULL : E_IO, "PostgreSQL: %.*s", (int)strcspn(message, "\n"),
                message);
}

static void clear_result(void *result) { PQclear(result); }

/* Until a result is whole, or the connection broken. False at the deadline, which leaves it busy and not reusable. */
static bool await_result(PGconn *connection, double deadline) {
    for (int unsent; (unsent = PQflush(connection)) > 0 || (unsent == 0 && PQisBusy(connection));) {
        struct pollfd socket = {.fd = PQsocket(connection), .events = POLLIN | (unsent ? POLLOUT : 0)};
        if (poll(&socket, 1, milliseconds_until(deadline)) == 0) return false;
        if (!PQconsumeInput(connection)) break;
    }
    return true;
}

/* The last result of what was just sent; NULL on failure. */
static PGresult *take_results(Ctx *cx, PGconn *connection, bool sent) {
    double deadline = seconds_now() + QUERY_SECONDS;
    PGresult *last = NULL;
    if (!sent) complain(cx, connection, NULL);
    for (PGresult *result; sent; last = result) {
        if (!await_result(connection, deadline)) {
            fail(cx, E_IO, "PostgreSQL has not answered in %d s", QUERY_SECONDS);
            break;
        }
        if (PQstatus(connection) != CONNECTION_OK) complain(cx, connection, NULL);
        if (PQstatus(connection) != CONNECTION_OK || !(result = PQgetResult(connection))) break;
        ctx_defer(cx, clear_result, result);
        ExecStatusType status = PQresultStatus(result);
        if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) complain(cx, connection, result);
    }
    return ok(cx) ? last : NULL;
}

static bool run_script(Ctx *cx, void *connection, const char *statements) {
    return !*statements || take_results(cx, connection, PQsendQuery(connection, statements));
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
    /* The server need not go on with what we have given up, and a replica that freezes must not keep its locks. */
    const char *limits = "SET statement_timeout = '10s'; SET idle_in_transaction_session_timeout = '10s'";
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
    const char *encoding = PQparameterStatus(connection, "server_encoding"), **values = NEW(cx, const char *, count);
    encoding = encoding ? str_copy(cx, str_of(encoding)) : "UTF8";
    for (int i = 0; i < count; i++) values[i] = charset_escape(cx, encoding, parameters[i]);
    PGresult *result =
        take_results(cx, connection, PQsendQueryParams(connection, statement, count, NULL, values, NULL, NULL, 0));
    if (!result) return false;
    for (int row = 0; row < PQntuples(result); row++) {
        const char **cells = NEW(cx, const char *, PQnfields(result));
        for (int column = 0; column < PQnfields(result); column++)
            cells[column] =
                PQgetisnull(result, row, column) ? NULL : charset_unescape(encoding, PQgetvalue(result, row, column));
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

static bool subscribe(Ctx *cx, void *connection) { return run_script(cx, connection, "LISTEN graphlathe"); }

/* After a quiet spell it subscribes again, which shows whether the server is still there. */
static void relay_until_broken(const Listener *listener, PGconn *connection) {
    struct pollfd sources[] = {{.fd = listener->stop, .events = POLLIN},
                               {.fd = PQsocket(connection), .events = POLLIN}};
    for (int ready = 0; !sources[0].revents; ready = poll(sources, COUNT_OF(sources), QUIET_MILLISECONDS)) {
        if (!(ready ? PQconsumeInput(connection) : briefly(NULL, subscribe, connection))) return;
        for (PGnotify *news; (news = PQnotifies(connection)); PQfreemem(news))
            listener->audience.hear(listener->audience.listener, news->extra);
    }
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
                .lock_schema = "SELECT pg_advisory_xact_lock(hashtext('graphlathe'))",
                .find_schema =
                    "SELECT 1 FROM pg_class WHERE relname = 'graphlathe_schema' AND pg_table_is_visible(oid)",
                .make_clock = "CREATE OR REPLACE FUNCTION now_us() RETURNS BIGINT STABLE LANGUAGE SQL AS"
                              " 'SELECT CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS BIGINT)'",
                .copy_grants = "DO $$ DECLARE given record; BEGIN"
                               " FOR given IN SELECT (aclexplode(coalesce(relacl, acldefault('r', relowner)))).*"
                               "  FROM pg_class WHERE oid = 'jobs'::regclass LOOP"
                               " EXECUTE format('GRANT %s ON blobs, usage_entries TO %s', given.privilege_type,"
                               "  CASE given.grantee WHEN 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END);"
                               " END LOOP; END $$"},
    .begin = {[WRITING] = "BEGIN", [WRITING_LAZILY] = "BEGIN; SET LOCAL synchronous_commit = off"},
    .connect = open_connection,
    .disconnect = close_connection,
    .is_reusable = is_reusable,
    .script = run_script,
    .query = run_query,
    .broadcast = "SELECT pg_notify('graphlathe', $1)",
    .listen = start_listening,
};
