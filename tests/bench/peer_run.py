"""python -m bench.peer_run PEER IN OUT: one peer with its defaults. Prints its seconds, without Python's start-up."""

import importlib
import sys
import time

import onnx

PEERS = ("onnxsim", "onnxslim", "onnxscript", "onnxruntime")


def optimize(name, library, source, result):
    if name == "onnxruntime":
        options = library.SessionOptions()
        options.graph_optimization_level = library.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = result
        library.InferenceSession(source, options)
    elif name == "onnxslim":
        library.slim(source, result)
    else:
        model = onnx.load(source)
        onnx.save(library.simplify(model)[0] if name == "onnxsim" else library.optimize(model), result)


if __name__ == "__main__":
    peer, *paths = sys.argv[1:]
    module = importlib.import_module("onnxscript.optimizer" if peer == "onnxscript" else peer)
    start = time.perf_counter()
    optimize(peer, module, *paths)
    print(time.perf_counter() - start)
