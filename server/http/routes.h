/* The route table, and the handlers that it names. */
#pragma once

#include "server/http/request.h"

typedef enum {
    OPEN_TO_PROBES, /* whoever asks, under any host name */
    OPEN,           /* needs no token, and tells nothing about any tenant */
    FOR_TENANTS,
} Access;

typedef struct Route {
    const char *method, *path; /* "{id}" is a job of the caller's, which the handler finds in `request->job` */
    Access access;
    bool (*handle)(Request *request);
    /* Runs before the body is read. Without one, the body is dropped. */
    bool (*prepare)(Request *request);
} Route;

/* Finds the route, checks who is asking, and prepares for the body. */
bool route_request(Request *request);
bool handle_request(Request *request);

/* access.c */
bool check_access(Request *request, Access access);

/* submit_routes.c */
bool prepare_optimize(Request *request);
bool prepare_verify(Request *request);
bool prepare_rule_check(Request *request);
bool post_job(Request *request);
bool post_rule_check(Request *request);
bool get_graph(Request *request);

/* job_routes.c */
bool list_jobs(Request *request);
bool get_job(Request *request);
bool get_model(Request *request);
bool get_counterexample(Request *request);
bool cancel_job(Request *request);
bool delete_job(Request *request);

/* event_stream.c */
bool get_events(Request *request);

/* dashboard_routes.c */
bool get_dashboard(Request *request);
bool get_asset(Request *request);

/* info_routes.c */
bool get_contract(Request *request);
bool get_passes(Request *request);
bool get_options(Request *request);
bool get_status(Request *request);
bool get_health(Request *request);
bool get_readiness(Request *request);
bool get_metrics(Request *request);
