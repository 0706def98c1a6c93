#include "api/report/verdict_json.h"

#include "api/json/escape.h"
#include "api/report/provenance_json.h"

enum { MOST_REGIONS = 2000, MOST_REGION_NAMES = 100 };

static json_t *agreement_json(const Agreement *agreement) {
    return json_pack("{s:o, s:i, s:o, s:o, s:o, s:o}", "name", json_of_text(agreement->name), "trials",
                     agreement->trials, "max_abs_error", json_of_real(agreement->max_abs_error), "max_rel_error",
                     json_of_real(agreement->max_rel_error), "tolerance", json_of_real(agreement->tolerance), "nodes",
                     node_numbers_json(agreement->nodes));
}

/* The worst first. */
static json_t *regions_json(const Verdict *verdict) {
    const Agreement *worst[MOST_REGIONS + 1];
    int count = 0;
    EACH(region, verdict->regions) {
        if (count == MOST_REGIONS && region->max_rel_error <= worst[count - 1]->max_rel_error) continue;
        int place = count;
        for (; place > 0 && worst[place - 1]->max_rel_error < region->max_rel_error; place--)
            worst[place] = worst[place - 1];
        worst[place] = region;
        count += count < MOST_REGIONS;
    }
    json_t *list = json_array();
    for (int i = 0; i < count; i++) json_array_append_new(list, agreement_json(worst[i]));
    return list;
}

static json_t *difference_json(const Difference *difference) {
    Names region = {0};
    const char *names[MOST_REGION_NAMES];
    region.at = names;
    EACH(name, difference->region)
        if (region.count < MOST_REGION_NAMES && !names_have(region, *name)) names[region.count++] = *name;
    json_t *object = json_pack("{s:o, s:o, s:o, s:o}", "value", json_of_text(difference->value), "message",
                               json_of_text(difference->message), "trial", json_of_text(difference->trial), "region",
                               json_of_names(region));
    set_node_number(object, "node_before", node_number(difference->original_node));
    set_node_number(object, "node_after", node_number(difference->result_node));
    return object;
}

static json_t *rolled_back_json(const Rollback *rollback) {
    json_t *list = json_array();
    if (!rollback) return list;
    EACH(each, rollback->undone) {
        json_t *entry = json_pack("{s:o, s:o, s:o, s:o, s:b}", "rule", json_of_text(each->rule), "node",
                                  json_of_text(each->node), "value", json_of_text(each->value), "message",
                                  json_of_text(each->message), "everywhere", each->everywhere);
        set_node_number(entry, "node_before", each->number);
        json_array_append_new(list, entry);
    }
    return list;
}

json_t *verdict_json(const Verdict *verdict, const Rollback *rollback) {
    static const Verdict unverified = {STATUS_UNVERIFIED};
    if (!verdict) verdict = &unverified;
    json_t *outputs = json_array(), *not_checked = json_array();
    /* Past a change that could not be checked, a trial goes on with other values, and so tells nothing of the outputs.
     */
    bool has_gap = verdict->status == STATUS_INCONCLUSIVE && verdict->first_unchecked.what;
    EACH(output, verdict->outputs)
        json_array_append_new(outputs, agreement_json(has_gap ? &(Agreement){.name = output->name} : output));
    EACH(each, verdict->not_checked)
        json_array_append_new(
            not_checked, json_pack("{s:o, s:o}", "what", json_of_text(each->what), "why", json_of_text(each->why)));
    json_t *object = json_pack(
        "{s:s, s:i, s:I, s:o, s:o, s:i, s:i, s:i, s:i, s:o, s:o, s:o}", "status", verify_status_name(verdict->status),
        "trials", verdict->trials.count, "seed", (json_int_t)verdict->seed, "inputs", json_of_names(verdict->trials),
        "outputs", outputs, "expected_outputs", verdict->expected_outputs, "regions_checked", verdict->regions.count,
        "arms_forced", verdict->arms_forced, "regions_run_alone", verdict->regions_run_alone, "regions",
        regions_json(verdict), "not_checked", not_checked, "rolled_back", rolled_back_json(rollback));
    if (verdict->advice) json_object_set_new(object, "advice", json_of_text(verdict->advice));
    if (verdict->status == STATUS_MISMATCH)
        json_object_set_new(object, "mismatch", difference_json(&verdict->difference));
    return object;
}
