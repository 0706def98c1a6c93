/* The other models in a folder that a command writes to. */
#pragma once

#include "core/base/text.h"

/* Looks for a model beside `data`, other than `model`, that keeps weights in that file. Sets `*user` to its path, or to
 * NULL. Returns false on an error. */
bool find_other_user(Ctx *cx, const char *data, const char *model, const char **user);
