/* The other models in a folder that a command writes to. */
#pragma once

#include "core/base/text.h"

/* A model beside `data` that keeps weights in that file, and would outlast the replacing of `model`. NULL with no
 * error if there is none. */
const char *other_user_of(Ctx *cx, const char *data, const char *model);
