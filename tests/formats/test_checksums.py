"""A container that has a checksum never gives changed weights."""

import bz2
import gzip
import hashlib
import io
import lzma
import random
import subprocess
import tarfile
import zipfile

import onnx
import pytest
from support import models
from support.program import ROOT

MODEL = models.wasteful().SerializeToString()


def as_tar(contents):
    body, entry = io.BytesIO(), tarfile.TarInfo("model.onnx")
    entry.size = len(contents)
    with tarfile.open(fileobj=body, mode="w") as archive:
        archive.addfile(entry, io.BytesIO(contents))
    return body.getvalue() + bytes(1 << 20)  # a tar reader stops long before the checksum


def as_zip(contents, method):
    body = io.BytesIO()
    with zipfile.ZipFile(body, "w", method) as archive:
        archive.writestr(zipfile.ZipInfo("model.onnx"), contents, method)
    return body.getvalue()


def zstd(contents):
    return subprocess.run(["zstd", "--check"], input=contents, capture_output=True, check=True).stdout


PACKINGS = {
    "gz": lambda: gzip.compress(MODEL, 0, mtime=0),
    "tar.gz": lambda: gzip.compress(as_tar(MODEL), mtime=0),
    "gz of two members": lambda: gzip.compress(MODEL[:5000], mtime=0) + gzip.compress(MODEL[5000:], mtime=0),
    "tar.bz2": lambda: bz2.compress(as_tar(MODEL)),
    "tar.xz": lambda: lzma.compress(as_tar(MODEL)),
    "tar.zst": lambda: zstd(as_tar(MODEL)),
    "stored zip": lambda: as_zip(MODEL, zipfile.ZIP_STORED),
    "deflated zip": lambda: as_zip(MODEL, zipfile.ZIP_DEFLATED),
}


def flipped(contents, bit):
    return contents[: bit // 8] + bytes([contents[bit // 8] ^ 1 << bit % 8]) + contents[bit // 8 + 1 :]


def weights_read_from(graphlathe, contents):
    """None if the file is refused."""
    (graphlathe.folder / "file").write_bytes(contents)
    done = graphlathe("inspect", "file", "--weights", code=None)
    assert done.returncode in (0, 2), done.stderr
    return done.stdout if done.returncode == 0 else None


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_damaged_archive_is_refused(graphlathe, packing):
    packed, whole = PACKINGS[packing](), weights_read_from(graphlathe, MODEL)
    assert whole and weights_read_from(graphlathe, packed) == whole
    for bit in random.Random(0).sample(range(8 * len(packed)), 12):
        assert weights_read_from(graphlathe, flipped(packed, bit)) in (None, whole), bit
    assert weights_read_from(graphlathe, flipped(packed, 4 * len(packed))) is None
    assert "truncated or damaged" in graphlathe.refuses("inspect", "file")
    assert "zip" in packing or weights_read_from(graphlathe, packed[:-2]) is None


@pytest.mark.parametrize("padding", [bytes(1000), b"\r\n"])
def test_padding_after_gzip_is_no_damage(graphlathe, padding):
    assert weights_read_from(graphlathe, PACKINGS["tar.gz"]() + padding)


@pytest.mark.parametrize("name", ["variables.index", "variables.data-00000-of-00001"])
def test_a_damaged_checkpoint_is_refused(graphlathe, tmp_path, name):
    with tarfile.open(ROOT / "tests/formats/cases/tensorflow/variables.tar.xz") as archive:
        archive.extractall(tmp_path)
    graphlathe("inspect", "model")
    path = tmp_path / "model/variables" / name
    contents = path.read_bytes()
    path.write_bytes(flipped(contents, 8 * (contents.index(b"OBJECT_GRAPH") if "index" in name else 0)))
    assert "damaged" in graphlathe.refuses("inspect", "model")


def test_external_data_is_held_to_its_checksum(graphlathe, tmp_path):
    path, data = models.save(models.wasteful(), tmp_path / "model.onnx", "w.bin"), tmp_path / "w.bin"
    model = onnx.load(path, load_external_data=False)
    for weight in model.graph.initializer:
        weight.external_data.add(key="checksum", value=hashlib.sha1(data.read_bytes()).hexdigest())
    path.write_bytes(model.SerializeToString())
    graphlathe("optimize", path, "lean.onnx", "--external-data")
    data.write_bytes(flipped(data.read_bytes(), 100))
    assert "'w.bin' is damaged" in graphlathe.refuses("inspect", path)
