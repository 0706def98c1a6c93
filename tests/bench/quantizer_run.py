"""python -m bench.quantizer_run PEER IN OUT SAMPLES: one other quantiser. Prints its CPU seconds after imports."""

import importlib
import sys
import time
from types import SimpleNamespace

import onnx
from support import lossy

RUNTIME = "onnxruntime.quantization"


def dynamic_products(library, source, result, _feeds):
    library.quantize_dynamic(source, result, op_types_to_quantize=["MatMul", "Gather"], per_channel=True)


def static_pairs(library, source, result, feeds):
    waiting = [None, *reversed(feeds)]
    settings = {"per_channel": True, "activation_type": library.QuantType.QUInt8}
    library.quantize_static(source, result, SimpleNamespace(get_next=waiting.pop), **settings)


def blocks_of_bytes(library, source, result, _feeds):
    tool = library.MatMulNBitsQuantizer(source, bits=8, block_size=128, is_symmetric=True, accuracy_level=4)
    tool.process()
    tool.model.save_model_to_file(result)


def nncf(library, source, result, feeds):
    model = onnx.load(source)
    settings = {"model_type": library.ModelType.TRANSFORMER} if is_transformer(model) else {}
    settings["preset"] = library.QuantizationPreset.MIXED
    onnx.save(library.quantize(model, library.Dataset(feeds), **settings), result)


def is_transformer(model):
    kinds = [node.op_type for node in model.graph.node]
    return kinds.count("MatMul") > kinds.count("Conv")


PEERS = {
    "ORT dynamic": (RUNTIME, dynamic_products),
    "ORT static": (RUNTIME, static_pairs),
    "ORT blocks": (f"{RUNTIME}.matmul_nbits_quantizer", blocks_of_bytes),
    "NNCF": ("nncf", nncf),
}

if __name__ == "__main__":
    peer, source, result, folder = sys.argv[1:]
    module, quantize = PEERS[peer]
    arguments = importlib.import_module(module), source, result, lossy.load_samples(folder)
    start = time.process_time()
    quantize(*arguments)
    print(time.process_time() - start)
