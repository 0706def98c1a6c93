#include "api/report/accuracy_json.h"

#include "api/json/escape.h"
#include "api/report/provenance_json.h"

static json_t *real_if(bool applies, double value) { return applies ? json_of_real(value) : json_null(); }
static json_t *text_or_null(const char *text) { return text ? json_of_text(text) : json_null(); }

static json_t *output_json(const OutputAccuracy *o, Budget budget) {
    double asked = agreement_asked(o, budget);
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "name", json_of_text(o->name), "error",
                     real_if(o->is_float, o->error), "error_bound", real_if(o->is_float, o->error_bound), "cosine",
                     real_if(o->is_float, o->cosine), "agreement", json_of_real(o->agreement), "agreement_bound",
                     json_of_real(o->agreement_bound), "min_agreement", real_if(asked, asked));
}

json_t *accuracy_json(const Accuracy *accuracy, const Verdict *verdict) {
    Budget budget = accuracy->budget;
    json_t *outputs = json_array(), *sources = json_array();
    EACH(output, accuracy->outputs) json_array_append_new(outputs, output_json(output, budget));
    EACH(each, accuracy->sources)
        json_array_append_new(sources,
                              json_pack("{s:o, s:o, s:o, s:o, s:o}", "node", json_of_text(each->node), "op",
                                        json_of_text(each->op_type), "value", json_of_text(each->value), "error",
                                        json_of_real(each->error), "error_before", json_of_real(each->error_before)));
    return json_pack("{s:o, s:o, s:i, s:b, s:o, s:o}", "max_error", real_if(budget.max_error, budget.max_error),
                     "min_agreement", real_if(budget.min_agreement, budget.min_agreement), "samples", accuracy->samples,
                     "within_budget", verdict->status == STATUS_APPROXIMATE, "outputs", outputs, "worst_layers",
                     sources);
}

static json_t *layer_json(const LayerAccount *layer, Nodes nodes) {
    return json_pack("{s:o, s:o, s:o, s:s, s:o, s:o, s:o, s:o}", "node", json_of_text(layer->node), "output",
                     json_of_text(layer->output), "op", json_of_text(layer->op_type), "form", layer->form,
                     "error_share", json_of_real(layer->error_share), "reason", text_or_null(layer->reason),
                     "techniques", json_of_names(layer->techniques), "nodes", node_numbers_json(nodes));
}

static double bytes_of(const json_t *report, const char *side) {
    return json_number_value(json_object_get(json_object_get(report, side), "bytes"));
}

json_t *quantization_json(const QuantizationAccount *account, const json_t *report, const PassRun *run) {
    json_t *layers = json_array(), *curve = json_array();
    const ModelHistory *history = run->model->history;
    Provenance *provenance = history ? provenance_of(run->cx, run->model) : NULL;
    EACH(layer, account->layers) {
        Nodes nodes = history ? survivors_of(provenance, history->by_id.at[layer->node_id]) : (Nodes){0};
        json_array_append_new(layers, layer_json(layer, nodes));
    }
    EACH(point, account->curve)
        json_array_append_new(curve, json_pack("{s:o, s:o, s:o}", "error", json_of_real(point->error), "time",
                                               json_of_real(point->time), "size", json_of_real(point->size)));
    return json_pack("{s:O, s:o, s:i, s:i, s:i, s:o, s:o, s:o, s:o, s:o}", "mode",
                     json_object_get(json_object_get(report, "options"), "quantize"), "max_error",
                     json_of_real(account->max_error), "calibration_samples", account->calibration_samples,
                     "search_samples", account->search_samples, "searches", account->searches, "expected_time",
                     json_of_real(account->expected.time), "size",
                     json_of_real(bytes_of(report, "after") / bytes_of(report, "before")), "advice",
                     text_or_null(account->advice), "layers", layers, "curve", curve);
}
