/* One list of what can go wrong. The command line maps it to exit codes, and the daemon to HTTP statuses. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#define PRINTF_LIKE(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

typedef enum {
    E_NONE,
    E_USAGE,       /* a bad option, rule or edit */
    E_BAD_MODEL,   /* not a model, or one that breaks its format's rules */
    E_BAD_DATA,    /* tensors that the model does not accept */
    E_UNSUPPORTED, /* valid, but not something that we implement */
    E_LIMIT,       /* past a stated limit of size or depth */
    E_DIFFERS,     /* the result does not compute what the original does */
    E_UNCHECKED,   /* verification ended below `require` */
    /* The rest come from the machine and not from the input, so trying another way cannot help. */
    E_MEMORY,
    E_TIMEOUT,
    E_DISK_FULL,
    E_IO,
    E_INTERNAL,
} ErrorCode;

/* Holds its own text, so it outlives the arena of the job that failed. */
typedef struct {
    ErrorCode code;
    char message[2048];
} Error;

/* The first error wins. These return false, so that a caller can `return error_set(...)`. */
bool error_set(Error *error, ErrorCode code, const char *format, ...) PRINTF_LIKE(3, 4);
bool error_vset(Error *error, ErrorCode code, const char *format, va_list args) PRINTF_LIKE(3, 0);
/* Appends the text of errno, and takes the code from it. */
bool error_from_errno(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts "PLACE: " before the message. */
bool error_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);

static inline bool error_is_fatal(ErrorCode code) { return code >= E_MEMORY; }

/* The stable name that clients see, such as "bad-model", and the way back; an unknown name gives E_INTERNAL. */
const char *error_name(ErrorCode code);
ErrorCode error_named(const char *name);
static inline void error_clear(Error *error) { error->code = E_NONE; }

/* The static analyzer does not look into variadic functions, so it is told that these leave an error and return false.
 * Their definitions put the name in parentheses, which keeps the macro from applying. */
#ifdef __clang_analyzer__
#define FAILS(error, call)                           \
    ({                                               \
        call;                                        \
        if (!(error)->code) __builtin_unreachable(); \
        false;                                       \
    })
#define error_set(error, ...) FAILS(error, error_set(error, __VA_ARGS__))
#define error_from_errno(error, ...) FAILS(error, error_from_errno(error, __VA_ARGS__))
#define error_prefix(error, ...) FAILS(error, error_prefix(error, __VA_ARGS__))
#endif
