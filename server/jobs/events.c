#include "server/jobs/events.h"

#include "server/base/clock.h"
#include "server/store/records.h"

struct Events {
    pthread_mutex_t lock;
    Watch *watches;
    Audience pool;
};

Events *events_new(Ctx *cx) {
    Events *events = NEW(cx, Events, 1);
    pthread_mutex_init(&events->lock, NULL);
    return events;
}

/* NULL stirs every watch. */
static void stir(Events *events, const char *job) {
    pthread_mutex_lock(&events->lock);
    for (Watch *watch = events->watches; watch; watch = watch->next) {
        if (job && !same(watch->job, job)) continue;
        watch->stirred = true;
        pthread_cond_signal(&watch->changed);
    }
    pthread_mutex_unlock(&events->lock);
}

void events_hear(void *listener, const char *news) {
    Events *events = listener;
    if (!same(news, NEWS_OF_WORK)) {
        stir(events, news);
        return;
    }
    pthread_mutex_lock(&events->lock);
    if (events->pool.hear) events->pool.hear(events->pool.listener, news);
    pthread_mutex_unlock(&events->lock);
}

void events_on_work(Events *events, Audience pool) {
    pthread_mutex_lock(&events->lock);
    events->pool = pool;
    pthread_mutex_unlock(&events->lock);
}

void events_wake_all(Events *events) { stir(events, NULL); }

static void end_watch(void *resource) {
    Watch *watch = resource;
    if (!watch->events) return;
    pthread_mutex_lock(&watch->events->lock);
    *watch->link = watch->next;
    if (watch->next) watch->next->link = watch->link;
    pthread_mutex_unlock(&watch->events->lock);
    pthread_cond_destroy(&watch->changed);
}

Watch *watch_job(Ctx *cx, Events *events, const char *job) {
    Watch *watch = NEW(cx, Watch, 1);
    ctx_defer(cx, end_watch, watch);
    pthread_mutex_lock(&events->lock);
    *watch = (Watch){.events = events,
                     .job = job,
                     .changed = PTHREAD_COND_INITIALIZER,
                     .next = events->watches,
                     .link = &events->watches};
    if (watch->next) watch->next->link = &watch->next;
    events->watches = watch;
    pthread_mutex_unlock(&events->lock);
    return watch;
}

void watch_wait(Watch *watch, double seconds) {
    struct timespec until = moment_in(seconds);
    pthread_mutex_lock(&watch->events->lock);
    while (!watch->stirred &&
           pthread_cond_clockwait(&watch->changed, &watch->events->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    watch->stirred = false;
    pthread_mutex_unlock(&watch->events->lock);
}
