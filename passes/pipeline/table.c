#include "passes/attention/attention.h"
#include "passes/convert/convert.h"
#include "passes/convert/precision.h"
#include "passes/layout/layout.h"
#include "passes/packing/packing.h"
#include "passes/pipeline/pipeline.h"
#include "passes/quantize/quantize.h"
#include "passes/rewrite/forms.h"
#include "passes/shape/shape.h"
#include "passes/simplify/simplify.h"

static bool inlines_by_cost(const Policy *policy) { return policy->functions == FUNCTIONS_BY_COST; }
static bool inlines_all(const Policy *policy) { return policy->functions == FUNCTIONS_INLINE; }
static bool converts_bodies(const Policy *policy) { return restricts_operators(policy) || changes_precision(policy); }
static bool respells(const Policy *policy) { return converts_opset(policy) || policy->quantize.mode; }
static bool has_quantization_plan(const Policy *policy) { return policy->study != NULL; }
static bool keeps_layouts(const Policy *policy) { return !wants_layouts(policy); }
static bool targets_onnxruntime(const Policy *policy) { return policy->target == TARGET_ONNXRUNTIME; }
static bool may_pack(const Policy *policy) {
    return targets_onnxruntime(policy) && !narrows_floats(policy) && keeps_layouts(policy);
}

static bool lowers_opset(const PassRun *run) {
    return run->policy->opset && run->policy->opset < opset_version(run->model->opsets, "");
}
static bool forbids_forms(const PassRun *run) { return run->forms != FORMS_FREE; }
static void aim_at_opset(PassRun *run) { run->target_opset = run->policy->opset; }
static void aim_at_opset_if_newer(PassRun *run) { run->target_opset = lowers_opset(run) ? 0 : run->policy->opset; }
static void rule_out_forms(PassRun *run) { run->forms = FORMS_MUST_GO; }

const PipelineStage stage_table[] = {
    /* A newer opset comes first, so that simplification can use it. */
    {RUN_UNTIL_CONVERTED, PHASE_CONVERT, PHASE_OPSET, .begin = aim_at_opset_if_newer},
    {RUN_ONCE, PHASE_USER_RULES, PHASE_USER_RULES, .then_simplify = true},
    /* An older one comes after, since simplification leaves fewer nodes that it cannot express. */
    {RUN_UNTIL_CONVERTED, PHASE_CONVERT, PHASE_OPSET, .wanted = lowers_opset, .begin = aim_at_opset,
     .then_simplify = true},
    {RUN_ONCE, PHASE_FINISH, PHASE_FINISH, .then_simplify = true},
    /* Most replacements for a forbidden form would hide a pattern from the passes above. */
    {RUN_UNTIL_CONVERTED, PHASE_CONVERT, PHASE_OPSET, .wanted = forbids_forms, .begin = rule_out_forms,
     .then_simplify = true},
    {RUN_ONCE, PHASE_PRECISION, PHASE_LAYOUT, .then_simplify = true},
    {RUN_ONCE, PHASE_PACK, PHASE_LAST},
    {END_OF_STAGES},
};

const Pass pass_table[] = {
    {"inline-all-functions", "Replaces every call of a local function by its body.", PHASE_CONVERT,
     .run_model = inline_functions, .wanted = inlines_all},
    {"inline-for-conversion", "Inlines the local functions that hold an operator which the options replace or change.",
     PHASE_CONVERT, .run_model = inline_for_conversion, .wanted = converts_bodies},
    {"widen-floats", "Turns 16-bit weights and arithmetic into float32.", PHASE_CONVERT, .run_model = widen_floats,
     .wanted = changes_precision},
    {"decompose-einsum", "Turns an Einsum that the options rule out into products and sums.", PHASE_CONVERT,
     .run = decompose_einsums, .wanted = restricts_operators},
    {"decompose", "Decomposes the composite operators that the options rule out.", PHASE_CONVERT,
     .rules = "decompositions.rules", .wanted = restricts_operators},
    {"lower-plugins", "Replaces DeformConv and vendors' plugins by standard operators, if the options rule them out.",
     PHASE_CONVERT, .rules = "plugins.rules", .wanted = restricts_operators},
    {"lower-operators", "Replaces simple operators that the options rule out by equivalent ones.", PHASE_CONVERT,
     .rules = "lowerings.rules", .wanted = restricts_operators},
    {"lower-attributes", "Replaces a forbidden attribute by nodes with the same effect, such as a Pad for pads.",
     PHASE_CONVERT, .rules = "forms.rules", .wanted = restricts_forms},
    {"split-gathers", "Splits a Gather into several that have at most gather_limit indices each.", PHASE_CONVERT,
     .run = split_gathers, .wanted = restricts_forms},
    {"lift-scalars", "Gives scalars rank 1, if scalars are forbidden.", PHASE_CONVERT, .run = lift_scalars,
     .wanted = restricts_forms},
    {"expand-broadcasts", "Expands operands to their result's shape, if broadcasting is forbidden.", PHASE_CONVERT,
     .run = expand_broadcasts, .wanted = restricts_forms},
    {"respell-forms", "Rewrites nodes that have no single equivalent in the requested opset.", PHASE_CONVERT,
     .rules = "opsets.rules", .wanted = respells},
    {"convert-opset", "Writes every node in the requested opset's form.", PHASE_OPSET, .run_model = convert_opset,
     .wanted = converts_opset},

    {"remove-dead-code", "Drops nodes, outputs, weights, functions and imports that nothing needs.", PHASE_SIMPLIFY,
     .run_model = remove_dead_code},
    {"inline-functions", "Replaces calls by the function's body where that leaves no more nodes.", PHASE_SIMPLIFY,
     .run_model = inline_functions, .wanted = inlines_by_cost},
    {"learn-sizes", "Infers which sizes must be equal or positive for the model to run; it changes no node.",
     PHASE_SIMPLIFY, .run_model = learn_sizes},
    {"rule-out-branches", "Fixes the condition of an If when the nodes after it cannot run on one branch's result.",
     PHASE_SIMPLIFY, .run = rule_out_branches},
    {"inline-branches", "Replaces an If whose condition is known by the branch that it takes.", PHASE_SIMPLIFY,
     .run = inline_branches},
    {"fold-constants", "Computes what depends on constants and known shapes alone, within a cap on growth.",
     PHASE_SIMPLIFY, .run = fold_constants, .exact = true,
     .after = {"inline-branches"}}, /* an untaken branch is not worth folding */
    {"unroll-loops", "Replaces a Loop with a known trip count by copies of its body, if that leaves no more nodes.",
     PHASE_SIMPLIFY, .run = unroll_loops},
    {"resolve-sequences", "Reads the items of a sequence or an optional from the nodes that put them there.",
     PHASE_SIMPLIFY, .run = resolve_sequences, .exact = true},
    {"remove-no-ops", "Drops operators that do nothing.", PHASE_SIMPLIFY, .rules = "no_ops.rules"},
    {"remove-shape-no-ops", "Drops a Reshape, Flatten, Squeeze, Expand, Tile or Slice that changes nothing.",
     PHASE_SIMPLIFY, .run = remove_shape_no_ops, .exact = true},
    {"fix-shape-operands", "Turns computed shapes and bounds into constants that hold for every input size.",
     PHASE_SIMPLIFY, .run = fix_shape_operands, .exact = true,
     .after = {"learn-sizes"}}, /* a -1 needs sizes that are not 0 */
    {"settle-by-ranges", "Decides comparisons, Min, Max and Abs of positions whose range leaves one answer.",
     PHASE_SIMPLIFY, .run = settle_by_ranges, .exact = true},
    {"merge-views", "Makes one node, or none, of a run of Reshape, Flatten, Squeeze and Unsqueeze.", PHASE_SIMPLIFY,
     .run = merge_views, .exact = true},
    {"separate-grids", "Turns a GatherND by grids of positions into a Gather along each axis.", PHASE_SIMPLIFY,
     .run = separate_grids, .exact = true, .after = {"merge-views"}}, /* which may find it to be a view */
    {"remove-expands", "Lets elementwise nodes broadcast in the place of an Expand or a ConstantOfShape.",
     PHASE_SIMPLIFY, .run = remove_expands, .exact = true},
    {"absorb-views", "Drops a Reshape, Flatten, Squeeze or Unsqueeze if the nodes before it can work in its shape.",
     PHASE_SIMPLIFY, .run = absorb_views, .exact = true},
    {"merge-layouts", "Merges a run of Transposes and Reshapes into one Transpose, and Gathers after it into a Split.",
     PHASE_SIMPLIFY, .run = merge_layouts, .exact = true},
    {"resolve-slab-updates", "Turns ScatterNDs that overwrite a tensor slice by slice into a Concat.", PHASE_SIMPLIFY,
     .run = resolve_slab_updates, .exact = true},
    {"share-shape-arithmetic", "Computes each size that is known only at run time once, in the fewest nodes.",
     PHASE_SIMPLIFY, .run = share_shape_arithmetic, .exact = true,
     .after = {"fix-shape-operands"}}, /* which leaves less to share */
    {"merge-equal-weights", "Keeps one of several equal weights.", PHASE_SIMPLIFY, .run_model = merge_equal_weights},
    {"merge-equal-nodes", "Keeps one of several nodes that compute the same.", PHASE_SIMPLIFY,
     .run_model = merge_equal_nodes, .exact = true,
     .after = {"merge-equal-weights"}}, /* it compares inputs by identity */
    {"simplify-einsum", "Turns an Einsum that is just a MatMul, a Transpose or a sum into that.", PHASE_SIMPLIFY,
     .run = simplify_einsums, .exact = true},
    {"fuse-normalizations", "Recognises normalisations that are spelt out.", PHASE_SIMPLIFY,
     .rules = "normalizations.rules", .after = {"merge-equal-nodes"}}, /* a pattern reads one value in two places */
    {"fuse-activations", "Recognises activations that are spelt out.", PHASE_SIMPLIFY, .rules = "activations.rules",
     .after = {"merge-equal-nodes"}},
    {"lift-scales", "Moves constant factors, such as attention's, back into the weights that can absorb them.",
     PHASE_SIMPLIFY, .rules = "scales.rules"},
    {"fold-into-convolutions", "Moves BatchNormalization, factors, terms and padding into convolutions and pools.",
     PHASE_SIMPLIFY, .rules = "convolutions.rules", .after = {"fuse-activations"}}, /* whose constants it would take */
    {"fold-into-products", "Moves factors, terms and Transposes into MatMul and Gemm.", PHASE_SIMPLIFY,
     .rules = "products.rules", .after = {"fuse-activations", "fuse-normalizations"}},
    {"fold-split-terms", "Moves a term that is added to one part of a Split into the bias of the layer before it.",
     PHASE_SIMPLIFY, .run = fold_split_terms},
    {"merge-arithmetic", "Shortens chains of casts, bounds, constant arithmetic and reductions.", PHASE_SIMPLIFY,
     .rules = "arithmetic.rules", .after = {"fuse-activations", "fuse-normalizations"}},
    {"merge-movements", "Shortens chains of Transpose, Slice, Concat, Gather and Pad.", PHASE_SIMPLIFY,
     .rules = "movement.rules"},
    {"merge-quantizations", "Drops nodes that a QuantizeLinear undoes or makes redundant.", PHASE_SIMPLIFY,
     .rules = "quantization.rules"},
    {"merge-label-encoders", "Makes one LabelEncoder of two in a row.", PHASE_SIMPLIFY, .run = merge_label_encoders},
    {"fold-into-trees", "Moves a Scaler, an Imputer or a choice of columns into the trees that read it.",
     PHASE_SIMPLIFY, .run = fold_into_trees},
    {"do-less-work", "Shrinks tensors before costly nodes, and enlarges them after.", PHASE_SIMPLIFY,
     .rules = "less_work.rules"},
    {"move-transposes", "Moves Transposes through the graph to where the fewest bytes need them.", PHASE_SIMPLIFY,
     .run = move_transposes, .exact = true},
    {"slices-to-split", "Turns Slices that together cover one axis into a Split.", PHASE_SIMPLIFY,
     .run = slices_to_split, .exact = true},

    /* These come late, since they need all that can be known of sizes and masks. */
    {"fuse-rotary", "Turns a rotary embedding that is spelt out into RotaryEmbedding.", PHASE_FINISH,
     .run = fuse_standard_rotary},
    {"ort-rotary", "Turns a rotary embedding that is spelt out into ONNX Runtime's RotaryEmbedding.", PHASE_FINISH,
     .run = fuse_runtime_rotary, .wanted = targets_onnxruntime, .after = {"fuse-rotary"}},
    {"fuse-attention", "Turns attention, with its masks, shared heads and cache, into Attention.", PHASE_FINISH,
     .run = fuse_standard_attention, .after = {"ort-rotary"}}, /* which leaves queries and keys in rows */
    {"ort-attention", "Turns attention into ONNX Runtime's Attention or MultiHeadAttention.", PHASE_FINISH,
     .run = fuse_runtime_attention, .wanted = targets_onnxruntime, .after = {"fuse-attention"}},
    {"drop-nan-guards", "Drops PyTorch's guard against NaN after a Softmax of finite scores.", PHASE_FINISH,
     .run = drop_nan_guards, .exact = true, .after = {"ort-attention"}},
    {"share-score-terms", "Sums once the terms that every layer adds to its scores.", PHASE_FINISH,
     .rules = "attention.rules", .after = {"ort-attention"}},
    {"fuse-for-onnxruntime", "Adds the fused operators that speed ONNX Runtime up and that it does not fuse by itself.",
     PHASE_FINISH, .rules = "onnxruntime.rules", .wanted = targets_onnxruntime, .before = {"share-projections"}},
    {"share-projections", "Computes queries, keys and values together.", PHASE_FINISH, .rules = "projections.rules"},
    {"spread-attention-scales", "Moves attention's factor into all of its joined weights, and the layer after it.",
     PHASE_FINISH, .run = spread_attention_scales, .after = {"share-projections"}},
    {"transposes-to-views", "Turns a remaining Transpose that moves only axes of size 1 into a Reshape.", PHASE_FINISH,
     .run = transposes_to_views, .exact = true, .wanted = keeps_layouts, .after = {"share-projections"}},
    {"movements-to-gather", "Turns nodes that only reorder the blocks of one tensor into a Gather.", PHASE_FINISH,
     .run = movements_to_gather, .exact = true},

    {"narrow-floats", "Turns float32 weights and arithmetic into 16 bits, wherever trials show that to be safe.",
     PHASE_PRECISION, .run_model = narrow_floats, .wanted = narrows_floats},
    {LAYOUT_PASS, "Gives convolutions and the interface the requested layouts, with the fewest bytes converted.",
     PHASE_LAYOUT, .run_model = change_layouts, .wanted = wants_layouts},

    {PACKING_PASS, "Runs an encoder's matrix products on the tokens that reach an output, and not on the padding.",
     PHASE_PACK, .run = skip_padding, .wanted = may_pack, .exact = true},

    {"guard-empty-batches", "Keeps an empty batch that the model refused from crashing MultiHeadAttention.", PHASE_LAST,
     .run = guard_empty_batches},
    {"quantize", "Gives each layer the form that the search within max_error chose for it.", PHASE_LAST,
     .run_model = quantize_layers, .wanted = has_quantization_plan},
    {0},
};
