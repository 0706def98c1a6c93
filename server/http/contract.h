/* api/openapi.yaml, which the build compiles in. */
#pragma once

#include "core/base/ctx.h"

const char *contract_as_json(Ctx *cx);
