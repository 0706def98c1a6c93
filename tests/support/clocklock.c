/* GCC 12's thread sanitizer does not see pthread_mutex_clocklock, and would report each unlock after one. The daemon's
 * build for it gets this one instead, which takes the lock through a call that the sanitizer knows. */
#include <pthread.h>
#include <time.h>

int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clockid, const struct timespec *abstime) {
    struct timespec now, until;
    clock_gettime(clockid, &now);
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += abstime->tv_sec - now.tv_sec;
    return pthread_mutex_timedlock(mutex, &until);
}
