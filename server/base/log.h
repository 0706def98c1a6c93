/* One line an event on standard error: JSON, or plain words when a person is watching a terminal. */
#pragma once

#include "core/base/error.h"

/* The fields are a json_pack format for an object, and its values. */
void log_info(const char *event, const char *fields, ...);
void log_warning(const char *event, const char *fields, ...);
/* `job` may be NULL. */
void log_failure(const char *event, const char *job, const Error *error);
