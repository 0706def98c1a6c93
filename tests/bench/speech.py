"""Compares a speech synthesiser with its optimised self in ONNX Runtime, where a plain comparison would say nothing.

    python -m bench.speech piper en_US-ljspeech-medium.onnx
    python -m bench.speech kokoro model.onnx af_heart.bin

Piper draws noise. Kokoro takes the sine of a phase of thousands of radians, so its waveform agrees only if its pitch
keeps every bit.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from support import oracle
from support.program import BINARY

# "Hello world, this is a test.", in each model's own numbering of phonemes.
PIPER_PHONEMES = [
    20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 122, 24, 17, 8, 3,
    41, 74, 31, 3, 74, 38, 3, 50, 3, 32, 120, 61, 31, 32, 10,
]  # fmt: skip
KOKORO_PHONEMES = [
    50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 3, 16,
    81, 102, 61, 16, 102, 68, 16, 70, 16, 62, 156, 86, 61, 62, 4,
]  # fmt: skip


def gap(found, expected):
    """The largest difference, as a share of the largest value."""
    if found.shape != expected.shape:
        return f"shapes {found.shape} and {expected.shape}"
    return f"{np.abs(found - expected).max() / np.abs(expected).max():.1e}"


def seeded(model):
    for node in model.graph.node:
        if node.op_type.startswith("Random"):
            node.attribute.append(onnx.helper.make_attribute("seed", float(sum(node.output[0].encode()))))
    return model


def compare_piper(original, result):
    ids = np.array([[1, 0, *(each for phoneme in PIPER_PHONEMES for each in (phoneme, 0)), 2]])
    sessions = [oracle.session(seeded(onnx.load(path))) for path in (result, original)]
    for title, scales in (("no noise", [0, 1, 0]), ("its usual noise, seeded", [0.667, 1, 0.333])):
        feed = {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.float32(scales)}
        found, expected = (session.run(None, feed)[0] for session in sessions)
        print(f"{title}: {expected.size} samples, waveform off by {gap(found, expected)}")


def compare_kokoro(original, result, voices):
    sessions = [oracle.session(path) for path in (result, original)]
    for voice in voices:
        style = np.fromfile(voice, np.float32).reshape(-1, 1, 256)[len(KOKORO_PHONEMES)]
        for speed in (1, 1.3):
            feed = {"input_ids": np.array([[0, *KOKORO_PHONEMES, 0]]), "style": style, "speed": np.float32([speed])}
            found, expected = (session.run(None, feed)[0] for session in sessions)
            print(f"{voice.stem} at speed {speed}: {expected.size} samples, waveform off by {gap(found, expected)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    kinds = parser.add_subparsers(dest="kind", required=True)
    kinds.add_parser("piper").add_argument("model", type=Path)
    kokoro = kinds.add_parser("kokoro")
    kokoro.add_argument("model", type=Path)
    kokoro.add_argument("voices", type=Path, nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.onnx")
        subprocess.run([BINARY, "optimize", arguments.model, result], check=True)
        if arguments.kind == "piper":
            compare_piper(arguments.model, result)
        else:
            compare_kokoro(arguments.model, result, arguments.voices)


if __name__ == "__main__":
    main()
