/* Steps that keep nothing: each runs in a context of its own, which closes when it ends. */
#pragma once

#include "api/json/json_memory.h"

/* A failure goes to `error`, unless that holds one already or is NULL. */
static inline bool briefly(Error *error, bool (*step)(Ctx *, void *), void *argument) {
    Ctx brief = {0};
    bool done = json_guard(&brief, step, argument);
    ctx_close(&brief);
    if (error && error->code == E_NONE && !ok(&brief)) *error = brief.error;
    return done;
}
