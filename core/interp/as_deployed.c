#include "core/interp/as_deployed.h"

#include "core/ops/op.h"
#include "core/ops/quant/dynamic.h"

enum { BLOCK_FOR_WHOLE_COLUMNS = 32 };

bool kernel_run_as_deployed(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]) {
    const Node *n = step->node, *weights = node_is(n, ONNX_MatMul) ? made_by(n->in[1], ONNX_DequantizeLinear) : NULL;
    if (!weights || !weights->in[0]->type.data || made_by(n->in[0], ONNX_DequantizeLinear) ||
        inputs[0].dtype != DT_FLOAT || inputs[0].rank == 0)
        return kernel_run(machine, step, inputs, outputs);
    Tensor aligned, factors[] = {inputs[0], inputs[1]};
    if (!tensor_cast(machine->cx, &inputs[0], DT_FLOAT, &aligned)) return false;
    int64_t block = attr_int(weights, "block_size");
    factors[0].data = rounded_in_blocks(machine->cx, &aligned, block > 0 ? block : BLOCK_FOR_WHOLE_COLUMNS);
    factors[0].buffer = NULL;
    tensor_release(&aligned);
    return kernel_run(machine, step, factors, outputs);
}
