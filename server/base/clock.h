/* Deadlines, in `seconds_now` time, for the calls that wait. */
#pragma once

#include <math.h>
#include <time.h>

#include "core/base/ctx.h"

/* For CLOCK_MONOTONIC. */
static inline struct timespec moment_in(double seconds) {
    double whole, fraction = modf(seconds_now() + seconds, &whole);
    return (struct timespec){(time_t)whole, (long)(fraction * 1e9)};
}

/* For poll; never negative. */
static inline int milliseconds_until(double deadline) { return (int)ceil(fmax(deadline - seconds_now(), 0) * 1000); }
