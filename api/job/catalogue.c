#include "api/job/job.h"
#include "api/json/escape.h"
#include "passes/pipeline/schedule.h"

static json_t *pass_json(const ScheduledPass *entry) {
    json_t *rules = json_array();
    EACH(rule, entry->rules)
        json_array_append_new(rules, json_pack("{s:o, s:o, s:o}", "name", json_of_text((*rule)->name), "summary",
                                               json_of_text((*rule)->summary), "text", json_of_text((*rule)->text)));
    return json_pack("{s:s, s:s, s:b, s:o}", "name", entry->pass.name, "summary", entry->pass.summary, "on_request",
                     phase_is_requested(entry->pass.phase), "rules", rules);
}

static bool list_passes(Ctx *cx, void *list) {
    Schedule schedule = {0};
    if (!schedule_passes(cx, (Rules){0}, &schedule)) return false;
    EACH(entry, schedule) json_array_append_new(list, pass_json(entry));
    return true;
}

json_t *passes_catalogue(void) {
    Ctx cx = {0};
    json_t *list = json_array();
    bool listed = ctx_guard(&cx, list_passes, list);
    ctx_close(&cx);
    json_t *catalogue = listed ? json_pack("{s:O}", "passes", list) : NULL;
    json_decref(list);
    return catalogue;
}
