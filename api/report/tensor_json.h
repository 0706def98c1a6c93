/* Constants and attributes as the graph JSON shows them. The caller owns each result. */
#pragma once

#include <jansson.h>

#include "core/graph/attr.h"

/* {elements, first: [...], hash, min?, max?, mean?, deviation?, zeros?, not_finite?} */
json_t *tensor_json(const Tensor *t);
/* {name, kind, value}. A long list is cut, and then has a `length`. A graph's value is null. */
json_t *attr_json(const Attr *attr);
