/* Reads a request's body, in any of its three forms, into files and options. */
#pragma once

#include "server/http/multipart.h"
#include "server/http/request.h"
#include "server/http/spool.h"

typedef enum { RAW_BODY, MULTIPART_BODY, JSON_BODY } BodyForm;

typedef struct Upload {
    Request *request;
    JobKind kind;
    BodyForm form;
    json_t *options; /* as given so far */
    Spool *spool;

    Multipart *parser;
    struct {
        bool open, is_file;
        const char *name, *file_name;
        Text text;
    } part;
    const char *earlier_job; /* the `job` field of a form */
    int sample_count;
    size_t text_bytes;
} Upload;

/* Refuses what the headers and the query already show to be wrong. `repeated` is as in Reservation. */
Upload *upload_begin(Request *request, JobKind kind, int64_t repeated);
bool upload_take(Upload *upload, Str bytes);
/* Fills in the job's kind, inputs, options and labels. */
bool upload_finish(Upload *upload, Job *job);

/* The names under which a job of this kind takes its models. */
Names model_roles(JobKind kind);
bool upload_add_option(Upload *upload, const char *name, json_t *value);
bool upload_add_options(Upload *upload, json_t *options);
/* `what` names the text in messages. NULL unless it is an object of modest depth and breadth. */
json_t *parse_json_object(Ctx *cx, Str text, const char *what);

/* json_body.c */
bool read_json_body(Upload *upload, const char *path);

/* earlier_upload.c: adds the files of that job's upload, with its model under `role`, but for those that were sent
 * anew. */
bool upload_add_earlier(Upload *upload, const char *role, const char *job_id);
