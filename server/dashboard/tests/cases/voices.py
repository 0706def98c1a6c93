"""voices.py SILERO: writes samples/, and lopsided.onnx, a checkpoint that computes the same but quantises badly."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

random = np.random.default_rng(0)
Path("samples").mkdir()
for number in range(8):
    tones = 0.3 * np.sin(np.arange(576) * random.uniform(0.03, 0.3, (16, 1))) + random.normal(0, 0.05, (16, 576))
    state = random.normal(0, 0.1, (2, 16, 128))
    np.savez(f"samples/{number}.npz", input=tones.astype("float32"), state=state.astype("float32"), sr=16000)

# One channel is made tiny, and the LSTM's weights for it so large that the others are lost beside them.
CHANGES = {
    "encoder.3.reparam_conv.weight": (0, 1e-3),
    "encoder.3.reparam_conv.bias": (0, 1e-3),
    "decoder.rnn.weight_ih": (np.s_[:, 0], 1e3),
}
model = onnx.load(sys.argv[1])
branches = [each.g for node in model.graph.node for each in node.attribute]
for node in (node for branch in branches for node in branch.node):
    for name, (place, factor) in CHANGES.items():
        if node.output[0].endswith(name):
            weight = numpy_helper.to_array(node.attribute[0].t).copy()
            weight[place] *= factor
            node.attribute[0].t.CopyFrom(numpy_helper.from_array(weight))
onnx.save(model, "lopsided.onnx")
