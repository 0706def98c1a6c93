#include "api/report/report.h"

#include <math.h>

#include "api/json/escape.h"
#include "api/report/flops.h"
#include "api/report/provenance_json.h"
#include "core/infer/layouts.h"
#include "passes/convert/precision.h"
#include "passes/rewrite/cost.h"

enum { MOST_PLACES = 2000 }; /* listed for one rule */

static void set_named(json_t *object, const char *name, json_t *value) {
    json_t *key = json_of_text(name);
    json_object_set_new(object, json_string_value(key), value);
    json_decref(key);
}

static void set_count(json_t *object, const char *name, int64_t count) { set_named(object, name, json_integer(count)); }

json_t *layouts_json(Ctx *cx, const Model *model) {
    Layouts layouts = layouts_infer(cx, model);
    json_t *object = json_kept(cx, json_object());
    EACH(v, layouts.known)
        if ((*v)->name && *(*v)->name)
            set_named(object, (*v)->name, json_string(layout_text(cx, layout_of(&layouts, *v))));
    return json_incref(object);
}

/* The context owns the list. */
static json_t *interface_json(Ctx *cx, Values values) {
    json_t *list = json_kept(cx, json_array());
    EACH(v, values) {
        const char *type = type_text(cx, &(*v)->type);
        json_t *entry = json_pack("{s:o, s:o}", "name", json_of_text((*v)->name), "type", json_of_text(type));
        if ((*v)->is_input && (*v)->weight) json_object_set_new(entry, "has_default", json_true());
        json_array_append_new(list, entry);
    }
    return list;
}

json_t *model_summary(Ctx *cx, const Model *model, const char *file_format, int64_t bytes) {
    ModelTotals totals = model_totals(cx, model);
    Flops counted = graph_flops(flop_counter(cx, model), model->graph);
    json_t *inputs = interface_json(cx, model->graph->inputs),
           *outputs = interface_json(cx, graph_outputs(model->graph));
    json_t *operators = json_object(), *opsets = json_object();
    EACH(each, totals.operators) set_count(operators, each->op_type, each->count);
    EACH(opset, model->opsets) set_count(opsets, *opset->domain ? opset->domain : "ai.onnx", opset->version);
    json_t *flops = counted.known < 0x1p62 ? json_integer(llround(counted.known)) : json_of_real(counted.known);
    return json_pack("{s:i, s:I, s:I, s:o, s:I, s:i, s:o, s:s, s:i, s:o, s:O, s:O}", "nodes", totals.nodes, "bytes",
                     (json_int_t)bytes, "parameters", (json_int_t)totals.parameters, "flops", flops, "flops_unknown",
                     (json_int_t)counted.unknown, "open_sizes", open_input_sizes(model), "operators", operators,
                     "format", file_format, "ir_version", model->ir_version, "opsets", opsets, "inputs", inputs,
                     "outputs", outputs);
}

json_t *rule_tallies_json(const PassRun *run) {
    json_t *list = json_kept(run->cx, json_array());
    Map places = {0}; /* by rule */
    EACH(each, run->tallies) {
        const RuleTally *tally = *each;
        double seconds = round(tally->seconds * 1e6) / 1e6;
        if (!tally->rewrites && seconds == 0) continue;
        json_t *entry = json_pack("{s:o, s:o, s:i, s:f, s:[]}", "name", json_of_text(tally->rule), "pass",
                                  json_of_text(tally->pass), "rewrites", tally->rewrites, "seconds", seconds, "at");
        if (json_array_append_new(list, entry) == 0)
            map_put(run->cx, &places, tally->rule, json_object_get(entry, "at"));
    }
    EACH(record, run->log) {
        json_t *names = map_get(&places, record->rule);
        if (names && record->node && *record->node && json_array_size(names) < MOST_PLACES)
            json_array_append_new(names, json_of_text(record->node));
    }
    return json_incref(list);
}

json_t *operators_introduced(const json_t *before, const json_t *after) {
    json_t *list = json_array(), *operators = json_object_get(after, "operators"), *count;
    const char *name;
    json_object_foreach(operators, name, count) {
        if (!json_object_get(json_object_get(before, "operators"), name))
            json_array_append_new(list, json_string(name));
    }
    return list;
}

static json_t *holdouts_json(const PrecisionAccount *account, Provenance *provenance) {
    json_t *list = json_array();
    for (int i = 0; i < account->holdouts.count && i < MOST_PLACES; i++) {
        const Holdout *each = &account->holdouts.at[i];
        json_t *nodes = node_numbers_json(provenance ? survivors_of(provenance, each->at) : (Nodes){0});
        json_array_append_new(list, json_pack("{s:o, s:o, s:s, s:o}", "node", json_of_text(each->node), "op",
                                              json_of_text(each->op_type), "why", each->why, "nodes", nodes));
    }
    return list;
}

json_t *precision_json(const PassRun *run, const Verdict *verdict, Provenance *provenance) {
    const PrecisionAccount *account = precision_account(run);
    Nodes movers = {0};
    for (int i = 0; provenance && i < account->movers.count && movers.count < MOST_PLACES; i++) {
        Nodes survivors = survivors_of(provenance, account->movers.at[i]);
        EACH(n, survivors) PUSH(run->cx, movers, *n);
    }
    json_t *object =
        json_pack("{s:s, s:i, s:o, s:o}", "type", dtype_name(run->policy->precision), "converted", account->converted,
                  "kept_fp32", holdouts_json(account, provenance), "movers_fp32", node_numbers_json(movers));
    if (!verdict || !verdict->outputs.count) return object;
    const Agreement *worst = verdict->outputs.at;
    EACH(output, verdict->outputs)
        if (output->max_rel_error > worst->max_rel_error) worst = output;
    json_object_set_new(object, "output", json_of_text(worst->name));
    json_object_set_new(object, "max_abs_error", json_of_real(worst->max_abs_error));
    json_object_set_new(object, "max_rel_error", json_of_real(worst->max_rel_error));
    json_object_set_new(object, "tolerance", json_of_real(worst->tolerance));
    return object;
}
