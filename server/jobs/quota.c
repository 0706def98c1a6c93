#include "server/jobs/quota.h"

#include <math.h>

#include "server/base/disk.h"
#include "server/store/ledger.h"

#define BUCKET_QUOTA (INT64_C(1) << 40) /* a bucket does not say how much room it has */

enum { STEP_BYTES = 8 << 20, REPEATS_AT_ONCE = 3 };

typedef struct Reservations {
    pthread_mutex_t lock;
    Reservation *first;
} Reservations;

Reservations *reservations_new(Ctx *cx) { return COPY(cx, &(Reservations){PTHREAD_MUTEX_INITIALIZER}, 1); }

/* UNSET if the operator left it to us. */
static int64_t given_quota(const Service *service, const char *tenant) {
    int64_t bytes = service->has_several_tenants ? UNSET : 0;
    EACH(quota, service->settings->quotas) {
        if (quota->tenant && same(quota->tenant, tenant)) return quota->bytes;
        if (!quota->tenant) bytes = quota->bytes;
    }
    return bytes;
}

bool has_quota(const Service *service, const char *tenant) { return given_quota(service, tenant) != 0; }

/* A tenant may hold as much as it leaves free. That needs no count of tenants, and follows whatever else uses the disk:
 * of 100 GB the first can take 50, and the next 25. */
static int64_t half_the_room(const char *folder, int64_t held) {
    int64_t half = (held + room_in(folder)) / 2;
    return half > 0 ? half : 1;
}

int64_t quota_of(const Service *service, const char *tenant, int64_t stored) {
    int64_t given = given_quota(service, tenant);
    if (given != UNSET) return given;
    return service->blobs->folder ? half_the_room(service->blobs->folder, stored) : BUCKET_QUOTA;
}

void reservation_end(Reservation *reservation) {
    Reservations *all = reservation->service->reservations;
    pthread_mutex_lock(&all->lock);
    Reservation **link = &all->first;
    while (*link && *link != reservation) link = &(*link)->next;
    if (*link) *link = reservation->next;
    pthread_mutex_unlock(&all->lock);
}

static void end_with_context(void *reservation) { reservation_end(reservation); }

Reservation *reservation_new(Ctx *cx, const Service *service, const char *tenant) {
    Reservations *all = service->reservations;
    Reservation *reservation = NEW(cx, Reservation, 1);
    *reservation = (Reservation){service, tenant};
    ctx_defer(cx, end_with_context, reservation);
    pthread_mutex_lock(&all->lock);
    reservation->next = all->first;
    all->first = reservation;
    pthread_mutex_unlock(&all->lock);
    return reservation;
}

typedef struct {
    int64_t by_others, written;
} Reserved;

/* Returns what the tenant has reserved now. */
static Reserved resize(Reservation *reservation, int64_t bytes) {
    Reservations *all = reservation->service->reservations;
    Reserved reserved = {0};
    pthread_mutex_lock(&all->lock);
    reservation->bytes = bytes;
    for (const Reservation *each = all->first; each; each = each->next) {
        if (!same(each->tenant, reservation->tenant)) continue;
        reserved.by_others += each == reservation ? 0 : each->bytes;
        reserved.written += each->written;
    }
    pthread_mutex_unlock(&all->lock);
    return reserved;
}

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static double mebibytes(int64_t bytes) { return ceil((double)bytes / (1 << 20) * 10) / 10; }

/* The ledger is read after the reservations, so that bytes which pass from them to it meanwhile are not missed. */
bool reserve(Ctx *cx, Reservation *reservation, int64_t bytes, bool more_may_follow) {
    const Service *service = reservation->service;
    const char *tenant = reservation->tenant;
    if (bytes <= reservation->bytes || !has_quota(service, tenant)) return true;
    Reserved reserved = resize(reservation, bytes);
    if (bytes <= reservation->repeated && reserved.by_others < REPEATS_AT_ONCE * reservation->repeated) return true;
    int64_t stored = ledger_usage(cx, service->database, tenant);
    int64_t quota = quota_of(service, tenant, stored + reserved.written);
    int64_t room = quota - stored - reserved.by_others, scratch_room = ENDLESS_ROOM;
    if (given_quota(service, tenant) == UNSET)
        scratch_room = half_the_room(service->scratch, reserved.written) - reserved.by_others;
    if (bytes > room)
        fail(cx, E_LIMIT,
             "your jobs hold %.1f MiB, and %.1f MiB more would pass your quota of %.1f MiB; delete jobs that you no "
             "longer need, or ask the operator for a larger --quota",
             mebibytes(stored + reserved.by_others), mebibytes(bytes), mebibytes(quota));
    if (bytes > scratch_room)
        fail(cx, E_LIMIT,
             "your files in transit would pass your quota of half the server's scratch disk; send fewer at "
             "once, or ask the operator to set --quota");
    int64_t ahead = more_may_follow ? least(STEP_BYTES, (least(room, scratch_room) - bytes) / 4) : 0;
    resize(reservation, ok(cx) ? bytes + ahead : 0);
    return ok(cx);
}
