"""Compares a speech synthesiser with its optimised self in ONNX Runtime, where a plain comparison would say nothing.

    python -m bench.speech piper en_US-ljspeech-medium.onnx
    python -m bench.speech kokoro model.onnx af_heart.bin

Piper draws noise. Kokoro takes the sine of a phase of thousands of radians, and then the angle of a spectrum, so a
change in the last bit of its pitch gives another waveform that sounds the same.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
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
KOKORO_DURATIONS, KOKORO_PITCH = "/encoder/Cast_output_0", "/encoder/F0_proj/Conv_output_0"


def gap(found, expected):
    """The largest difference, as a share of the largest value."""
    if found.shape != expected.shape:
        return f"shapes {found.shape} and {expected.shape}"
    return f"{np.abs(found - expected).max() / np.abs(expected).max():.1e}"


def spectral_gap(found, expected):
    """The distance between the magnitudes of their spectrograms, as a share of one's norm."""
    frames = [np.lib.stride_tricks.sliding_window_view(wave.ravel(), 1024)[::256] for wave in (found, expected)]
    one, other = (np.abs(np.fft.rfft(each * np.hanning(1024))) for each in frames)
    return f"{np.linalg.norm(one - other) / np.linalg.norm(other):.3f}"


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


def showing(path, *names):
    model = onnx.load(path)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return oracle.session(model)


def taking(path, name):
    """The value of this name becomes an input."""
    model = onnx.load(path)
    next(node for node in model.graph.node if name in node.output).output[0] = "unused"
    model.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    return oracle.session(model)


def compare_kokoro(original, result, scoped, voice):
    style = np.fromfile(voice, np.float32).reshape(-1, 1, 256)[len(KOKORO_PHONEMES)]
    feed = {"input_ids": np.array([[0, *KOKORO_PHONEMES, 0]]), "style": style, "speed": np.float32([1])}
    reference = showing(original, KOKORO_DURATIONS, KOKORO_PITCH)
    wave, durations, pitch = reference.run(None, feed)
    our_wave, our_durations, our_pitch = showing(result, KOKORO_DURATIONS, KOKORO_PITCH).run(None, feed)
    print(f"{wave.size} samples, peak {np.abs(wave).max():.2f}, pitch up to {pitch.max():.0f} Hz")
    print(f"durations equal: {np.array_equal(durations, our_durations)}; pitch off by {gap(our_pitch, pitch)}")

    def report(title, found):
        print(f"{title}: waveform off by {gap(found, wave)}, spectrogram by {spectral_gap(found, wave)}")

    report("the result", our_wave)
    same = feed | {KOKORO_PITCH: pitch}
    report("the result, given the original's pitch", taking(result, KOKORO_PITCH).run(None, same)[0])
    report("the result with its encoder exempt", oracle.session(scoped).run(None, feed)[0])
    for seed in range(8):
        towards = np.random.default_rng(seed).choice(np.float32([-np.inf, np.inf]), style.shape)
        moved_wave, _, moved_pitch = reference.run(None, feed | {"style": np.nextafter(style, towards)})
        report(f"the original, with its voice moved by one bit (pitch off by {gap(moved_pitch, pitch)})", moved_wave)
    report("the original, optimised by ONNX Runtime", onnxruntime.InferenceSession(original).run(None, feed)[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    kinds = parser.add_subparsers(dest="kind", required=True)
    kinds.add_parser("piper").add_argument("model", type=Path)
    kokoro = kinds.add_parser("kokoro")
    kokoro.add_argument("model", type=Path)
    kokoro.add_argument("voice", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.onnx")
        subprocess.run([BINARY, "optimize", arguments.model, result], check=True)
        if arguments.kind == "piper":
            compare_piper(arguments.model, result)
        else:
            scoped = Path(folder, "scoped.onnx")
            subprocess.run([BINARY, "optimize", arguments.model, scoped, "--scope", "!/encoder"], check=True)
            compare_kokoro(arguments.model, result, scoped, arguments.voice)


if __name__ == "__main__":
    main()
