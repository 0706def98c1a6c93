/* The option table. One name serves as query parameter, JSON key and flag, and `GET /options` lists the table.
 * This file needs jansson and core/base alone, so that the daemon can refuse a bad option before the upload. */
#pragma once

#include <jansson.h>

#include "core/base/error.h"

/* Checks names, types and choices, and returns the options in one canonical form: only those that differ from their
 * defaults. Any value may come as a string, as it does from a query or a flag. NULL with E_USAGE names the nearest
 * match. The caller owns the result. */
json_t *options_normalize(json_t *given, Error *error);

/* The table as `GET /options` shows it. The caller owns the result. */
json_t *options_catalogue(void);
