/* The simplifications that a rule cannot express. The pass table has a line on each. */
#pragma once

#include "passes/rewrite/rewrite.h"

bool fold_constants(PassRun *run, Graph *g);
bool remove_dead_code(PassRun *run);
bool merge_equal_nodes(PassRun *run);
bool merge_equal_weights(PassRun *run);
bool inline_branches(PassRun *run, Graph *g);
bool unroll_loops(PassRun *run, Graph *g);
bool inline_functions(PassRun *run);
bool resolve_sequences(PassRun *run, Graph *g);
bool move_transposes(PassRun *run, Graph *g);
bool slices_to_split(PassRun *run, Graph *g);
bool fold_split_terms(PassRun *run, Graph *g);
bool fold_into_trees(PassRun *run, Graph *g);
bool spread_attention_scales(PassRun *run, Graph *g);
bool merge_label_encoders(PassRun *run, Graph *g);

/* Drops the functions that nothing calls, and the imports that no node uses. */
void remove_unused_definitions(Ctx *cx, Model *model);
