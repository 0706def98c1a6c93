/* Numbers and switches as users write them, in a job's options, in flags and in the daemon's variables.
 * Each function returns false for any other text, and its caller words the error. None takes a sign. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* "1000" or "1e3". */
bool parse_count(const char *text, int64_t *count);
/* "4096", "1.5G" or "16 MiB", in any letter case. K, Ki and KiB are 1,024 bytes, and KB is 1,000; so on up to T. */
bool parse_size(const char *text, int64_t *bytes);
/* "90s", "15m", "12h" or "7d". A number alone is seconds. */
bool parse_time(const char *text, double *seconds);
/* true, on, yes or 1, and their opposites, in any letter case. */
bool parse_switch(const char *text, bool *on);
