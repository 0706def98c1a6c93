#include "passes/targets/runtime_gaps.h"

#include <stdlib.h>

#include "core/ops/op.h"

typedef struct {
    const char *op_type;
    int since, until; /* as in OpDef */
    DTypeSet types;
} RuntimeGap;

/* Sorted by operator. */
static const RuntimeGap gaps[] = {
#include "passes/targets/runtime_gaps.def"
};

DType node_kernel_type(const Node *n) {
    const Value *typed = node_input(n, node_is(n, ONNX_Where) ? 1 : node_is(n, ONNX_OneHot) ? 2 : 0);
    return typed ? typed->type.dtype : n->out_count ? n->out[0]->type.dtype : DT_UNDEFINED;
}

static int by_operator(const void *name, const void *gap) { return strcmp(name, ((const RuntimeGap *)gap)->op_type); }

/* These load, and fail only when they run, so the table's probe cannot see them. */
static bool fails_in_this_form(const Node *n, DType dtype) {
    if (dtype != DT_FLOAT16) return false;
    if (node_is(n, ONNX_Attention)) return node_has_output(n, 3) && (node_input(n, 3) || attr_int(n, "is_causal"));
    bool scatters = node_is(n, ONNX_ScatterND) || node_is(n, ONNX_ScatterElements);
    return scatters && attr_of(n, "reduction") && !same(attr_string(n, "reduction"), "none");
}

bool runtime_lacks(const Node *n, DType dtype, int opset) {
    if (!n->op || *n->domain) return false;
    const RuntimeGap *gap = bsearch(n->op_type, gaps, COUNT_OF(gaps), sizeof *gaps, by_operator);
    while (gap && gap > gaps && same(gap[-1].op_type, n->op_type)) gap--;
    for (; gap && gap < gaps + COUNT_OF(gaps) && same(gap->op_type, n->op_type); gap++)
        if (opset >= gap->since && (!gap->until || opset < gap->until) && dtype_in(dtype, gap->types)) return true;
    return fails_in_this_form(n, dtype);
}

static bool lacks_kernel(const Node *n) { return runtime_lacks(n, node_kernel_type(n), n->opset); }

bool any_runtime_gap(Nodes nodes) {
    EACH(n, nodes)
        if (lacks_kernel(*n)) return true;
    return false;
}

const Node *first_runtime_gap(Ctx *cx, const Model *model) { return model_find_node(cx, model, lacks_kernel); }

void note_runtime_gap(Ctx *cx, const Model *model) {
    const Node *n = first_runtime_gap(cx, model);
    if (n)
        note(cx,
             "ONNX Runtime's CPU provider runs the original, but may not run the result: it has no %s for %s at opset "
             "%d, which %s needs. To run it there, ask for another opset or precision.",
             n->op_type, dtype_name(node_kernel_type(n)), n->opset, node_label(cx, n));
}
