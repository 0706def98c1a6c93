/* The little of Amazon's conventions that S3 and its sources of credentials share. */
#pragma once

#include "core/base/text.h"

/* NULL if it is unset or empty. */
const char *aws_variable(const char *name);
const char *aws_region(void);
/* `service` is "s3" or "sts". From AWS_ENDPOINT_URL_SERVICE or AWS_ENDPOINT_URL, or else Amazon's own. */
const char *aws_endpoint(Ctx *cx, const char *service);

/* Percent-encodes all but the unreserved characters and those in `spared`. */
const char *url_encode(Ctx *cx, const char *text, const char *spared);
/* The text of the first <name> in an answer, or NULL. */
const char *xml_element(Ctx *cx, const char *xml, const char *name);
