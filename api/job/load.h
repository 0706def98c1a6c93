/* A model from its files, ready to run or to rewrite. */
#pragma once

#include "core/formats/formats.h"

/* Reads, validates and infers. `result` may be NULL. */
Model *model_load(Ctx *cx, const char *path, ReadOptions options, ReadResult *result);
