"""Rewrites tests/formats/cases/tensorflow, which keeps the importer tested where TensorFlow is not installed.

From tests/, in the environment that `make test-importers` makes: python -m importers.tensorflow_save_cases
"""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from importers.tensorflow_cases import CONTROL_FLOW, LISTS, OPERATORS, UNSHAPED
from importers.tensorflow_support import as_graph, as_saved_model, floats

CASES = Path(__file__).parents[1] / "formats/cases/tensorflow"
BULKY = {"resizes", "transposed", "pools"}


def thinned(function):
    """Keeps every fifth variant of a case that has dozens."""
    return lambda *xs: function(*xs)[::5]


def with_variables(folder):
    table, scale = tf.Variable(floats(7, 3)), tf.Variable(2.0)
    scaled = tf.function(lambda x: tf.cond(x[0, 0] > 0, lambda: x * scale, lambda: x - scale))
    return as_saved_model(folder, lambda ids: scaled(tf.gather(table, ids)), [np.int32([6, 0])], owned=[table, scale])


def store(name, save):
    with tempfile.TemporaryDirectory() as folder:
        saved = save(Path(folder))
        np.savez(Path(folder, "inputs.npz"), **saved.feed)
        np.savez(Path(folder, "outputs.npz"), **saved.expected)
        shutil.make_archive(str(CASES / name), "xztar", folder, owner="root", group="root")


if __name__ == "__main__":
    shutil.rmtree(CASES, ignore_errors=True)
    store("variables", with_variables)
    for name, (function, *arrays) in (OPERATORS | CONTROL_FLOW).items():
        if name not in ("bicubic", "other_branches"):
            kept = thinned(function) if name in BULKY else function
            store(name, partial(as_graph, function=kept, arrays=arrays, open_sizes=True))
    for name, (function, *arrays) in (CONTROL_FLOW | LISTS).items():
        store(f"{name}_2", partial(as_saved_model, function=function, arrays=arrays))
    for name, (function, *arrays) in UNSHAPED.items():
        save = as_saved_model if name in ("branching", "looping") else as_graph
        store(f"unshaped_{name}", partial(save, function=function, arrays=arrays, open_sizes=None))
