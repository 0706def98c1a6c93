/* The options `inputs` and `outputs`. Cutting the whole translation is best, since inference then knows the new inputs'
 * shapes and edits can reach every node. Only if that fails does an importer get to see them, and cut first. */
#include "core/formats/import/import.h"

static Names distinct(Ctx *cx, Names names) {
    Map seen = {0};
    Names each_once = {0};
    EACH(name, names) {
        if (!map_get(&seen, *name)) PUSH(cx, each_once, *name);
        map_put(cx, &seen, *name, *name);
    }
    return each_once;
}

static bool has_tensors(Ctx *cx, const Model *model, Names names) {
    Values values = model_values(cx, model);
    EACH(name, names)
        if (!values_find(values, *name)) return false;
    return true;
}

Model *import_read(Ctx *cx, const Format *kind, Bundle *bundle, Str contents) {
    Names inputs = distinct(cx, bundle->options.inputs), outputs = distinct(cx, bundle->options.outputs);
    struct {
        bool worth_trying;
        Names inputs, outputs;
    } earlier[] = {{inputs.count || outputs.count}, {inputs.count && outputs.count, .outputs = outputs}};
    int notes = cx->notes.count;
    for (int i = 0; i < COUNT_OF(earlier) && !kind->cuts_first; i++) {
        if (!earlier[i].worth_trying) continue;
        bundle->options.inputs = earlier[i].inputs;
        bundle->options.outputs = earlier[i].outputs;
        Model *model = kind->read(cx, bundle, contents);
        if (model && has_tensors(cx, model, inputs) && has_tensors(cx, model, outputs)) return model;
        if (!forgive(cx)) return NULL;
        cx->notes.count = notes;
    }
    bundle->options.inputs = inputs;
    bundle->options.outputs = outputs;
    return kind->read(cx, bundle, contents);
}

void import_lacks(Import *import, const char *option, const char *name, Names known) {
    if (!import->misnamed)
        import->misnamed = format(import->cx, "%s: the model has no tensor '%s'%s", option, name,
                                  did_you_mean(import->cx, name, known));
}
