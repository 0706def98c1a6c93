#include "api/options/quantity.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base/ctx.h"

/* A long double holds every int64 exactly, which a seed needs. */
typedef struct {
    long double number;
    const char *unit;
} Quantity;

static bool split_quantity(const char *text, Quantity *quantity) {
    if (!isdigit((unsigned char)*text) || strpbrk(text, "xX")) return false; /* strtold reads hexadecimal too */
    char *end;
    quantity->number = strtold(text, &end);
    quantity->unit = end + strspn(end, " ");
    return true;
}

static bool to_integer(long double number, int64_t *integer) {
    if (number >= 0x1p63L || number != floorl(number)) return false;
    *integer = (int64_t)number;
    return true;
}

bool parse_count(const char *text, int64_t *count) {
    Quantity given;
    return split_quantity(text, &given) && !*given.unit && to_integer(given.number, count);
}

bool parse_size(const char *text, int64_t *bytes) {
    static const char prefixes[] = "kmgt";
    Quantity given;
    if (!split_quantity(text, &given)) return false;
    if (!*given.unit || strcasecmp(given.unit, "b") == 0) return to_integer(given.number, bytes);
    const char *prefix = strchr(prefixes, tolower((unsigned char)*given.unit)), *suffix = given.unit + 1;
    bool is_decimal = strcasecmp(suffix, "b") == 0;
    bool is_binary = !*suffix || strcasecmp(suffix, "i") == 0 || strcasecmp(suffix, "ib") == 0;
    if (!prefix || !(is_decimal || is_binary)) return false;
    return to_integer(roundl(given.number * powl(is_decimal ? 1000 : 1024, prefix - prefixes + 1)), bytes);
}

bool parse_time(const char *text, double *seconds) {
    /* Only in lower case, since 6M might be meant as months. */
    static const struct {
        const char *name;
        int seconds;
    } units[] = {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    Quantity given;
    if (!split_quantity(text, &given)) return false;
    for (int i = 0; i < COUNT_OF(units); i++) {
        if (strcmp(given.unit, units[i].name) != 0) continue;
        *seconds = (double)(given.number * units[i].seconds);
        return isfinite(*seconds);
    }
    return false;
}

bool parse_switch(const char *text, bool *on) {
    static const char *const words[] = {"off", "on", "false", "true", "no", "yes", "0", "1"};
    for (int i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) != 0) continue;
        *on = i % 2;
        return true;
    }
    return false;
}
