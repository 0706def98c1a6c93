#include "api/job/load.h"

#include "core/infer/infer.h"

Model *model_load(Ctx *cx, const char *path, ReadOptions options, ReadResult *result) {
    Model *model = model_read(cx, path, options, result);
    if (!model || !model_validate(cx, model) || !infer_model(cx, model)) return NULL;
    model_number_nodes(cx, model);
    return model;
}
