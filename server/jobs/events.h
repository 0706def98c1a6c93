/* Wakes whoever waits for a job to change, and the pool when there is work. Any thread may call these. */
#pragma once

#include <pthread.h>

#include "server/store/database.h"

typedef struct Events Events;

typedef struct Watch {
    Events *events;
    const char *job;
    bool stirred;
    pthread_cond_t changed;
    struct Watch *next, **link;
} Watch;

Events *events_new(Ctx *cx);
/* The database's audience: `news` is a job's id, or NEWS_OF_WORK. */
void events_hear(void *listener, const char *news);
/* Who is told of work; a zeroed audience for nobody. */
void events_on_work(Events *events, Audience pool);
void events_wake_all(Events *events);

/* Begin to watch before reading the job, so that no change slips in between. The watch ends with the context. */
Watch *watch_job(Ctx *cx, Events *events, const char *job);
/* Returns when the job may have changed since the last call, or after `seconds`. */
void watch_wait(Watch *watch, double seconds);
