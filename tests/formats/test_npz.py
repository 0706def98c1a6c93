"""Arrays go through `run` on a model that returns its inputs."""

import numpy as np
import pytest
from onnx import helper
from support import models

GRID = np.arange(24).reshape(2, 3, 4)
TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", "c8", "c16", ">f4", ">i8", ">c8"]
ARRAYS = {f"typed{i}": GRID.astype(code) for i, code in enumerate(TYPES)} | {
    "fortran": np.asfortranarray(GRID.astype("f4")),
    "scalar": np.float32(3),
    "empty": np.zeros((0, 2), "f4"),
    "scope/naïve:0": np.array([["", "añb"], ["日本", "🙂"]]).T,
}


def echo(path, arrays):
    def described(name, array):
        native = np.dtype(object) if array.dtype.kind == "U" else array.dtype.newbyteorder("=")
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(native), array.shape)

    nodes = [helper.make_node("Identity", [name], [f"{name}.out"]) for name in arrays]
    ends = ([described(name + suffix, array) for name, array in arrays.items()] for suffix in ("", ".out"))
    return models.save(helper.make_model(helper.make_graph(nodes, "echo", *ends)), path / "echo.onnx")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_come_back(graphlathe, tmp_path, save):
    save(tmp_path / "in.npz", **ARRAYS)
    graphlathe("run", echo(tmp_path, ARRAYS), "--samples", "in.npz", "--save", "out.npz")
    results = np.load(tmp_path / "out.npz")
    for name, want in ARRAYS.items():
        got = results[f"{name}.out"]
        assert (got.dtype, got.shape) == (want.dtype.newbyteorder("="), want.shape)
        np.testing.assert_array_equal(got, want)


def test_our_own_zip64_reads_back(graphlathe, tmp_path):
    np.savez(tmp_path / "0.npz", x=GRID)
    graphlathe("run", echo(tmp_path, {"x": GRID}), "--samples", "0.npz", "--save", "1.npz")
    graphlathe("run", echo(tmp_path, {"x.out": GRID}), "--samples", "1.npz", "--save", "2.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "2.npz")["x.out.out"], GRID)


def test_bad_files_are_named(graphlathe, tmp_path):
    model, path = echo(tmp_path, {"x": GRID}), tmp_path / "in.npz"

    def refusal():
        return graphlathe.refuses("run", model, "--samples", path, "--save", "out.npz")

    np.savez(path, x=GRID.astype(object))
    assert "pickled" in refusal()
    np.savez(path, x=np.zeros(2, [("a", "f4")]))
    assert "records" in refusal()
    np.savez(path, x=GRID)
    whole = path.read_bytes()
    for contents, words in [(whole[:-30], "truncated"), (whole[:250] + b"!" + whole[251:], "damaged"), (b"", "empty")]:
        path.write_bytes(contents)
        assert words in refusal()
