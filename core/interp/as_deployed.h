/* Where a runtime's arithmetic on a quantised model is coarser than the specification's. */
#pragma once

#include "core/interp/session.h"

/* As `kernel_run`. But ONNX Runtime turns a MatMul of floats and dequantised weights into its MatMulNBits, which rounds
 * the floats to 8 bits in blocks, and so does this. */
bool kernel_run_as_deployed(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]);

static inline Machine machine_as_deployed(Session *session) {
    return (Machine){session->cx, session, kernel_run_as_deployed, block_run};
}
static inline bool machine_run(Machine *machine, const Tensor inputs[], Tensor outputs[]) {
    return block_run(machine, machine->session->program->main, inputs, outputs);
}
