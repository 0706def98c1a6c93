/* Splits a multipart/form-data body (RFC 7578) as it arrives. libmicrohttpd's own parser refuses forms that are valid
 * and common: names without quotes, a parameter after the boundary, and an epilogue. */
#pragma once

#include "core/base/text.h"

typedef struct Multipart Multipart;

/* A part ends where the next begins, or with the body. */
typedef struct {
    bool (*begin)(void *owner, const char *name, const char *file_name); /* "" for no file name */
    bool (*take)(void *owner, Str bytes);
    void *owner;
} PartReader;

Multipart *multipart_begin(Ctx *cx, const char *content_type, PartReader reader);
bool multipart_take(Multipart *form, Str bytes);
/* Fails unless the closing boundary has come. */
bool multipart_end(Multipart *form);
