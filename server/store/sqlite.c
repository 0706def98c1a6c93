/* The engine for one machine: a file in the data folder. */
#include <errno.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "server/store/driver.h"

enum { CACHED_STATEMENTS = 64 };

typedef struct {
    sqlite3 *handle;
    sqlite3_stmt *statements[CACHED_STATEMENTS];
    int next_victim;
} Connection;

/* Since a statement met a damaged page, and until the whole file has passed a check. */
static atomic_bool damaged;

static bool complain(Ctx *cx, sqlite3 *handle) {
    if (sqlite3_errcode(handle) == SQLITE_CORRUPT || sqlite3_errcode(handle) == SQLITE_NOTADB) damaged = true;
    bool full = sqlite3_errcode(handle) == SQLITE_FULL || sqlite3_system_errno(handle) == ENOSPC;
    return fail(cx, full ? E_DISK_FULL : E_IO, "SQLite: %s", sqlite3_errmsg(handle));
}

static void now_us(sqlite3_context *call, int count, sqlite3_value **arguments) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    sqlite3_result_int64(call, now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000);
}

static bool run_script(Ctx *cx, void *resource, const char *statements) {
    Connection *connection = resource;
    return sqlite3_exec(connection->handle, statements, NULL, NULL, NULL) == SQLITE_OK ||
           complain(cx, connection->handle);
}

static void close_connection(void *resource) {
    Connection *connection = resource;
    for (int i = 0; i < CACHED_STATEMENTS; i++) sqlite3_finalize(connection->statements[i]);
    sqlite3_close(connection->handle);
    free(connection);
}

static void *open_connection(Ctx *cx, const char *path) {
    Connection *connection = calloc(1, sizeof *connection);
    if (!connection) ctx_out_of_memory(cx);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, &connection->handle, flags, NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(connection->handle, QUERY_SECONDS * 1000) != SQLITE_OK ||
        sqlite3_create_function(connection->handle, "now_us", 0, SQLITE_UTF8, NULL, now_us, NULL, NULL) != SQLITE_OK)
        complain(cx, connection->handle);
    else if (run_script(cx, connection,
                        "PRAGMA journal_mode = WAL; PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY"))
        return connection;
    close_connection(connection);
    return NULL;
}

static bool is_reusable(void *resource) {
    sqlite3 *handle = ((Connection *)resource)->handle;
    for (sqlite3_stmt *each = NULL; (each = sqlite3_next_stmt(handle, each));)
        if (sqlite3_stmt_busy(each)) return false;
    return sqlite3_get_autocommit(handle);
}

static sqlite3_stmt *prepared(Connection *connection, const char *text) {
    for (int i = 0; i < CACHED_STATEMENTS; i++)
        if (connection->statements[i] && same(sqlite3_sql(connection->statements[i]), text))
            return connection->statements[i];
    sqlite3_stmt **place = &connection->statements[connection->next_victim];
    connection->next_victim = (connection->next_victim + 1) % CACHED_STATEMENTS;
    sqlite3_finalize(*place);
    sqlite3_prepare_v3(connection->handle, text, -1, SQLITE_PREPARE_PERSISTENT, place, NULL);
    return *place;
}

static const char **read_row(Ctx *cx, sqlite3_stmt *statement) {
    const char **cells = NEW(cx, const char *, sqlite3_column_count(statement));
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        if (sqlite3_column_type(statement, i) == SQLITE_NULL) continue;
        const char *text = (const char *)sqlite3_column_text(statement, i);
        if (!text) ctx_out_of_memory(cx);
        cells[i] = str_copy(cx, str_of(text));
    }
    return cells;
}

static bool run_query(Ctx *cx, void *resource, const char *text, const char *const *parameters, int count, Rows *rows) {
    Connection *connection = resource;
    sqlite3_stmt *statement = prepared(connection, text);
    if (!statement) return complain(cx, connection->handle);
    /* To SQLite "$2" is a name, and its place is that of its first use. */
    for (int place = 1; place <= sqlite3_bind_parameter_count(statement); place++) {
        int64_t number = cell_integer(sqlite3_bind_parameter_name(statement, place) + 1);
        sqlite3_bind_text(statement, place, number >= 1 && number <= count ? parameters[number - 1] : NULL, -1,
                          SQLITE_STATIC);
    }
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) PUSH(cx, *rows, read_row(cx, statement));
    if (status != SQLITE_DONE) complain(cx, connection->handle);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return ok(cx);
}

static bool check(Ctx *cx, void *resource) {
    int moved = 0;
    sqlite3_file_control(((Connection *)resource)->handle, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved) return fail(cx, E_IO, "SQLite: the job store's file was moved or removed; put it back, and restart");
    if (!damaged) return true;
    Rows findings = {0};
    sqlite3_db_release_memory(((Connection *)resource)->handle); /* or it would check the pages that it remembers */
    if (run_query(cx, resource, "PRAGMA quick_check(1)", NULL, 0, &findings) && findings.count)
        damaged = !same(findings.at[0][0], "ok");
    return ok(cx) && (!damaged || fail(cx, E_IO, "SQLite: the job store is damaged; restore it from a backup"));
}

const Driver sqlite_driver = {
    .dialect = {.serial_key = "INTEGER PRIMARY KEY AUTOINCREMENT",
                .for_share = "",
                .skip_locked = "",
                .lock_schema = "",
                .find_schema = "SELECT 1 FROM sqlite_master WHERE name = 'graphlathe_schema'",
                .make_clock = "",
                .copy_grants = ""},
    .one_writer = true,
    .begin = {[WRITING] = "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
              [WRITING_LAZILY] = "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE"},
    .connect = open_connection,
    .disconnect = close_connection,
    .is_reusable = is_reusable,
    .script = run_script,
    .query = run_query,
    .check = check,
};
