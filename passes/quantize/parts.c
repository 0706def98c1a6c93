/* The error of an output is set against its spread, which can hide the ruin of what matters in it: scores that are
 * joined to boxes of 640 pixels, or logits of which a mask has set some to -1e9. So the search holds such parts to the
 * budget too. An integer output changes too seldom to tell layers apart, and the floats that it is made from stand for
 * it. */
#include "passes/quantize/study.h"

enum { MOST_PARTS = 64, MOST_VISITED = 16 * MOST_PARTS };

/* A term is hidden if its variance is less than this share of the output's. */
#define HIDDEN 1e-4

typedef struct {
    const Study *study;
    Parts parts;
    int most_parts, output;
    Map visited;
} Walk;

static bool may_vary(const Value *v) {
    return v && !v->type.data && v->producer && v->producer->op && !node_has_trait(v->producer, TRAIT_READS_SHAPE);
}

static void add_part(Walk *w, const Value *v, bool is_term) {
    if (!value_is_output(v) && w->parts.count < w->most_parts)
        PUSH(w->study->cx, w->parts, (Part){v, w->output, is_term});
}

/* What a layer takes in is not computed by itself once the layer is quantised. */
static void add_terms(Walk *w, const Node *sum) {
    for (int i = 0; i < sum->in_count && !layer_at(w->study, sum); i++)
        if (may_vary(sum->in[i])) add_part(w, sum->in[i], true);
}

static void walk_back(Walk *w, const Value *v, bool is_part) {
    void **mark = map_slot_by_address(w->study->cx, &w->visited, v);
    if (*mark || !may_vary(v) || w->visited.count > MOST_VISITED) return;
    *mark = mark;
    const Node *n = v->producer;
    bool is_float = dtype_is_float(v->type.dtype), joins = NODE_IS_ANY(n, ONNX_Concat, ONNX_Where, ONNX_Pad);
    if (is_part && is_float) add_part(w, v, false);
    if (is_float && NODE_IS_ANY(n, ONNX_Add, ONNX_Sub)) add_terms(w, n);
    if (is_float && !joins && !node_only_moves(n) && !node_has_flag(n, OP_VIEW)) return;
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i] && (!is_float || input_role(n, i) == OPERAND_DATA)) walk_back(w, n->in[i], !is_float || joins);
}

Parts outputs_and_parts(const Study *study) {
    Values outputs = graph_outputs(study->run->model->graph);
    Walk w = {study, .most_parts = outputs.count + MOST_PARTS};
    for (int i = 0; i < outputs.count; i++) PUSH(study->cx, w.parts, (Part){outputs.at[i], i});
    for (; w.output < outputs.count; w.output++) walk_back(&w, outputs.at[w.output], false);
    return w.parts;
}

bool part_counts(Parts parts, int index) {
    const Part *part = &parts.at[index];
    return !part->is_term || part->variance < HIDDEN * parts.at[part->output].variance;
}
