/* One option's value, from any form that users give to its canonical one. */
#pragma once

#include "api/options/options.h"

/* NULL with E_USAGE says what the option takes. The caller owns the result. */
json_t *option_value(const Option *option, json_t *given, Error *error);

/* The choices as an array, which the caller owns. */
json_t *choice_list(const Option *option);
