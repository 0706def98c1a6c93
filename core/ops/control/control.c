/* Operators that run subgraphs. Only their schemas are here: core/infer and core/interp do their work. */
#include "core/ops/op.h"

#define CARRIED(name) \
    { name, ANY_DTYPE, VARIADIC, .kind = KIND_OTHER }

const OpDef control_ops[] = {
    {.name = "If",
     .types = ONLY(BOOL),
     .operands = OPERANDS({"cond"}),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("then_branch", GRAPH), REQUIRED_ATTR("else_branch", GRAPH)),
     .outputs = ANY_OUTPUTS,
     .flags = OP_CONTROL,
     LAYOUT_RULE(BRANCHES)},
    {.name = "Loop",
     .operands = OPERANDS({"M", ONLY(INT64), OPTIONAL, .role = OPERAND_SIZE}, {"cond", ONLY(BOOL), OPTIONAL},
                          CARRIED("v_initial")),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("body", GRAPH)),
     .outputs = ANY_OUTPUTS,
     .flags = OP_CONTROL,
     LAYOUT_RULE(CARRIES)},
    /* In its first form every operand has a batch axis in front. */
    {.name = "Scan",
     .since = 8,
     .until = 9,
     .operands =
         OPERANDS({"sequence_lens", ONLY(INT64), OPTIONAL}, {"initial_state_and_scan_inputs", ANY_DTYPE, VARIADIC}),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("body", GRAPH), REQUIRED_ATTR("num_scan_inputs", INT),
                        OPTIONAL_ATTR("directions", INTS)),
     .outputs = ANY_OUTPUTS,
     .flags = OP_CONTROL},
    {.name = "Scan",
     .since = 9,
     .operands = OPERANDS({"initial_state_and_scan_inputs", ANY_DTYPE, VARIADIC}),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("body", GRAPH), REQUIRED_ATTR("num_scan_inputs", INT),
                        OPTIONAL_ATTR("scan_input_axes", INTS), OPTIONAL_ATTR("scan_input_directions", INTS),
                        OPTIONAL_ATTR("scan_output_axes", INTS), OPTIONAL_ATTR("scan_output_directions", INTS)),
     .outputs = ANY_OUTPUTS,
     .flags = OP_CONTROL,
     LAYOUT_RULE(CARRIES)},
    {.name = "SequenceMap",
     .since = 17,
     .operands = OPERANDS({"input_sequence", ANY_DTYPE, .kind = KIND_SEQUENCE}, CARRIED("additional_inputs")),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("body", GRAPH)),
     .outputs = ANY_OUTPUTS,
     .flags = OP_CONTROL},
    {0},
};
