/* The passes that rest on symbolic shapes. The pass table says what each does. */
#pragma once

#include "passes/rewrite/rewrite.h"

bool learn_sizes(PassRun *run);
bool rule_out_branches(PassRun *run, Graph *g);
bool remove_shape_no_ops(PassRun *run, Graph *g);
bool fix_shape_operands(PassRun *run, Graph *g);
bool settle_by_ranges(PassRun *run, Graph *g);
bool separate_grids(PassRun *run, Graph *g);
bool merge_views(PassRun *run, Graph *g);
bool transposes_to_views(PassRun *run, Graph *g);
bool absorb_views(PassRun *run, Graph *g);
bool merge_layouts(PassRun *run, Graph *g);
bool remove_expands(PassRun *run, Graph *g);
bool resolve_slab_updates(PassRun *run, Graph *g);
bool share_shape_arithmetic(PassRun *run, Graph *g);
bool movements_to_gather(PassRun *run, Graph *g);
