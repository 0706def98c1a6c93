/* The tables, and their version. */
#pragma once

#include "server/store/database.h"

/* Makes the tables, or brings them up to date. Refuses a store that a later release wrote. */
bool schema_prepare(Ctx *cx, Database *database);
