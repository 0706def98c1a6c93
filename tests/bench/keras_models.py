"""Keras's image models as SavedModels: our result beside that of tf2onnx followed by onnxslim.

Run it in the environment that `make test-importers` makes: python tests/bench/keras_models.py FOLDER
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import keras
import numpy as np
import onnx
import onnxruntime

BINARY = Path(__file__).parents[2] / "build/graphlathe"
IMAGES = np.random.default_rng(0).uniform(0, 255, (2, 224, 224, 3)).astype(np.float32)


def export(name: str, folder: Path) -> np.ndarray:
    """Untrained, with the statistics of one batch, so that the signal neither dies nor explodes on its way."""
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, classifier_activation=None)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(keras.random.normal(layer.beta.shape, stddev=0.1))
    model(IMAGES, training=True)
    model.export(folder, verbose=False)
    return model(IMAGES).numpy()


def run(*command: object) -> None:
    subprocess.run([str(part) for part in command], check=True, capture_output=True)


def operators(path: Path) -> Counter[str]:
    return Counter(node.op_type for node in onnx.load(path).graph.node if node.op_type != "Constant")


def compare(name: str, folder: Path) -> bool:
    saved, ours, theirs = folder / name, folder / f"{name}.onnx", folder / f"{name}.peer.onnx"
    if not theirs.exists():
        np.save(folder / f"{name}.npy", export(name, saved))
        run(sys.executable, "-m", "tf2onnx.convert", "--saved-model", saved, "--opset", 18, "--output", theirs)
        run(sys.executable, "-m", "onnxslim", theirs, theirs)
    run(BINARY, "optimize", saved, ours)
    session, expected = onnxruntime.InferenceSession(ours), np.load(folder / f"{name}.npy")
    error = (
        np.abs(session.run(None, {session.get_inputs()[0].name: IMAGES})[0] - expected).max() / np.abs(expected).max()
    )
    mine, peer = operators(ours), operators(theirs)
    print(f"{name}: {mine.total()} nodes, the peers {peer.total()}; error {error:.1e} of the largest output")
    print(f"  only ours {dict(mine - peer)}; only theirs {dict(peer - mine)}")
    return error < 1e-3 and mine.total() <= peer.total()


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    held = [compare(name, Path(sys.argv[1])) for name in ("MobileNetV2", "ResNet50", "EfficientNetB0")]
    sys.exit(not all(held))
