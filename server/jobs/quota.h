/* What a tenant may store. Its usage is what the ledger has, and what it has reserved on this replica: uploads on their
 * way in, and results on their way to the store. */
#pragma once

#include "server/jobs/service.h"

typedef struct Reservation {
    const Service *service;
    const char *tenant;
    int64_t bytes;
    atomic_int_least64_t written; /* how many of them are on the disk already */
    int64_t repeated;             /* for a repeat of an accepted request, which will store nothing: about its size */
    struct Reservation *next;
} Reservation;

struct Reservations *reservations_new(Ctx *cx);

bool has_quota(const Service *service, const char *tenant);
/* For a tenant that holds `stored` bytes; 0 for no limit. */
int64_t quota_of(const Service *service, const char *tenant, int64_t stored);

/* It starts at no bytes, and ends with the context at the latest. */
Reservation *reservation_new(Ctx *cx, const Service *service, const char *tenant);
/* Grows it to at least `bytes`, or fails with E_LIMIT. With `more_may_follow` it takes some more if it can. */
bool reserve(Ctx *cx, Reservation *reservation, int64_t bytes, bool more_may_follow);
void reservation_end(Reservation *reservation);
