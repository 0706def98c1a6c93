/* Snappy, with which some builds of TensorFlow compress a checkpoint's index. */
#pragma once

#include "core/base/text.h"

/* Replaces `bytes` with what they expand to, in the arena. False, with no error set, if they are damaged. */
bool snappy_expand(Ctx *cx, Str *bytes);
