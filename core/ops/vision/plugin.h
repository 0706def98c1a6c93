#pragma once

/* Vendors' plugins are known in this domain alone, to which passes/convert/plugins.c moves those that must go. */
#define PLUGIN_DOMAIN "graphlathe.plugin"
