#include "passes/edit/prepare.h"

#include "core/graph/history.h"
#include "core/graph/module.h"
#include "core/infer/caches.h"
#include "core/infer/infer.h"
#include "passes/convert/plugins.h"
#include "passes/edit/cut.h"
#include "passes/edit/early_opsets.h"
#include "passes/edit/pin.h"
#include "passes/edit/retype.h"
#include "passes/rewrite/forms.h"

/* Before IR 4 every initializer had to be listed as an input, and exporters kept the habit for years. */
static bool lists_weights_by_habit(const Model *model, int listed) {
    enum { MOST_LISTED_ON_PURPOSE = 10 };
    return model->ir_version < 4 || (listed == model->graph->weights.count && listed > MOST_LISTED_ON_PURPOSE);
}

static bool freeze_overridable(Ctx *cx, Model *model, Overridable choice) {
    Graph *g = model->graph;
    int listed = 0;
    EACH(weight, g->weights) listed += (*weight)->is_input;
    if (!listed || choice == OVERRIDABLE_KEEP) return true;
    if (choice == OVERRIDABLE_BY_MODEL) {
        if (!lists_weights_by_habit(model, listed)) return true;
        note(cx,
             "%d initializers were also listed as inputs, as old exporters did, and are now constants. Set "
             "overridable=keep to keep them as inputs.",
             listed);
    }
    graph_freeze_defaults(g);
    return infer_model(cx, model);
}

static bool cuts(const Preparation *preparation) {
    return preparation->inputs.count || preparation->outputs.count || preparation->drop_outputs.count;
}

bool changes_meaning(const Preparation *preparation) {
    return cuts(preparation) || preparation->shapes.count || preparation->edits.count ||
           preparation->input_types.count || preparation->output_types.count ||
           names_have(preparation->forbid, FORM_SCALARS);
}

bool prepare_model(Ctx *cx, Model *model, const Preparation *preparation) {
    model->assumes = preparation->assumes;
    model->assumes.nonempty = false; /* it is about the inputs that the edits and cuts leave */
    if (model->assumes.names && !infer_model(cx, model)) return false;
    if (!freeze_overridable(cx, model, preparation->overridable)) return false;
    history_enter(cx, model, (Change){"convert-opset"});
    if (!respell_early_opset(cx, model, preparation->opset)) return false;
    modules_assign(cx, model);
    if (preparation->edits.count && !edits_apply(cx, model, preparation->edits, preparation->weights)) return false;
    history_enter(cx, model, (Change){"cut", .discards = true});
    if (cuts(preparation) &&
        !(cut_model(cx, model, preparation->inputs, preparation->outputs, preparation->drop_outputs) &&
          infer_model(cx, model)))
        return false;
    if (preparation->shapes.count && !(pin_shapes(cx, model, preparation->shapes) && infer_model(cx, model)))
        return false;
    if (preparation->assumes.nonempty && !assume_nonempty(cx, model)) return false;
    history_enter(cx, model, (Change){"lower-plugins"});
    if (!adopt_plugins(cx, model, preparation->forbid, preparation->allow)) return false;
    history_enter(cx, model, (Change){"retype-interface"});
    return retype_interface(cx, model, preparation->input_types, preparation->output_types) &&
           (!names_have(preparation->forbid, FORM_SCALARS) || lift_interface(cx, model));
}
