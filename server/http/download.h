/* Sends stored files, with ETag and Range. */
#pragma once

#include "server/http/request.h"

/* The files are those of `request->job`. Several go as a tar. `save_as` is the name that a browser offers, or NULL to
 * show it in place. */
bool reply_files(Request *request, JobFiles files, const char *media_type, const char *save_as);
