#pragma once

#include "core/graph/graph.h"

/* Vendors' plugins are unknown operators, until `forbid` or `allow` rules one out. Then its nodes move to
 * PLUGIN_DOMAIN, where the interpreter can run them and passes/rules/plugins.rules takes them apart. Leaves the model
 * inferred. */
bool adopt_plugins(Ctx *cx, Model *model, Names forbid, Names allow);
