"""Models as people really send them: in folders and archives, with litter, or by mistake."""

import gzip
import io
import pickle
import tarfile
import zipfile

import onnx
import pytest
from support import models

QUICK = ("--passes", "none", "--verify", "off")


@pytest.fixture
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    models.save(models.wasteful(), folder / "model.onnx", "model.onnx.data")
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def as_zip(files):
    body = io.BytesIO()
    with zipfile.ZipFile(body, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return body.getvalue()


def as_tar(files, mode="w"):
    """A value that is text makes a link."""
    body = io.BytesIO()
    with tarfile.open(fileobj=body, mode=mode) as archive:
        for name, contents in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(contents, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, contents
                archive.addfile(entry)
            else:
                entry.size = len(contents)
                archive.addfile(entry, io.BytesIO(contents))
    return body.getvalue()


def write(folder, files):
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
    return folder


def relocated(parts, *locations):
    model = onnx.load_from_string(parts["model.onnx"])
    for tensor, location in zip(model.graph.initializer, locations * 2, strict=False):
        tensor.external_data[0].value = location
    return model.SerializeToString()


def test_every_packing_gives_the_same_result(graphlathe, tmp_path, parts):
    littered = {f"modèle/{name}": contents for name, contents in parts.items()}
    littered |= {"__MACOSX/modèle/._model.onnx": parts["model.onnx"], "modèle/README.md": b"# Model"}
    whole = models.wasteful().SerializeToString()
    packings = {
        "zip": as_zip(littered),
        "tar": as_tar(littered),
        "tgz": as_tar(parts, "w:gz"),
        "gz": gzip.compress(whole),
    }
    write(tmp_path, packings)
    paths = [*packings, write(tmp_path / "folder", littered), write(tmp_path / "upload", {"part": as_zip(parts)})]
    results = {graphlathe.optimize(path, *QUICK)[0].read_bytes() for path in paths}
    assert len(results) == 1
    assert not list(tmp_path.glob(".graphlathe-*"))


def test_text_with_a_bom_and_crlf_is_the_same_model(graphlathe, tmp_path):
    text = b"# made by hand\ng (float[2] x) => (float[2] y) {\n  y = Relu(x)\n}\n"
    write(tmp_path, {"clean": text, "windows": b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")})
    assert len({graphlathe.optimize(name, *QUICK)[0].read_bytes() for name in ("clean", "windows")}) == 1


def test_a_hugging_face_cache_is_read_through_its_links(graphlathe, tmp_path, parts):
    write(tmp_path / "blobs", {f"hash-{name}": contents for name, contents in parts.items()})
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    for name in parts:
        (snapshot / name).symlink_to(f"../../blobs/hash-{name}")
    assert graphlathe.optimize(snapshot / "model.onnx", *QUICK)[0].exists()
    assert graphlathe.optimize(snapshot, *QUICK)[0].exists()


def test_no_file_outside_the_models_folder_is_read(graphlathe, tmp_path, parts):
    outside = write(tmp_path, {"outside": parts["model.onnx.data"]}) / "outside"
    for location in (str(outside), "../outside", "sub/../../outside", "..\\outside", "link"):
        folder = write(tmp_path / "model", {"model.onnx": relocated(parts, location)})
        if location == "link":
            (folder / "link").symlink_to(outside)
        assert "outside the model's folder" in graphlathe.refuses("inspect", folder / "model.onnx")


def test_a_part_sent_flat_serves_one_location_in_a_subfolder(daemon, parts):
    def post(*locations):
        sent = {"model.onnx": relocated(parts, *locations), "w.bin": parts["model.onnx.data"]}
        return daemon.post("/optimize", files=[("model", item) for item in sent.items()])

    assert post("weights/w.bin").ok
    assert "'b/w.bin' is missing" in post("a/w.bin", "b/w.bin").json()["detail"]


def test_missing_data_shows_how_to_send_it(daemon, parts):
    detail = daemon.post("/optimize", data=parts["model.onnx"]).json()["detail"]
    assert "curl -f -F model=@model.onnx -F model=@model.onnx.data localhost:8080/optimize -o lean.onnx" in detail


def mistakes(parts):
    model, pointer = parts["model.onnx"], b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
    return [
        (b"", "empty"),
        (model[:1], "truncated"),
        (model[:100], "truncated"),
        (model + model, "given twice"),
        (pointer, "Git LFS"),
        (b"\n<!DOCTYPE html><html>", "HTML"),
        (as_zip({"archive/data.pkl": b"."}), "PyTorch"),
        (pickle.dumps({}), "pickle"),
        (b'\x10\0\0\0\0\0\0\0{"w":{}}', "safetensors"),
        (b"GGUF\3\0\0\0", "GGUF"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        (as_zip({"config.json": b"{}", "model.weights.h5": b"\x89HDF\r\n"}), "Keras"),
        ("g () => ()".encode("utf-16"), "UTF-16"),
        (b"some words", "not a model"),
        (as_zip(parts)[:-900], "truncated"),
        (as_zip({}), "empty"),
        (as_zip({"inner.zip": as_zip(parts)}), "inside an archive"),
        (as_zip({"a.onnx": model, "b.onnx": model}), "several models: a.onnx, b.onnx"),
        (as_tar({"../model.onnx": model}), "leads outside"),
        (as_tar(parts | {"model.onnx.data": "elsewhere"}), "link"),
        (as_tar(parts | {"model.onnx.data": pointer}), "Git LFS"),
        (as_tar(parts | {"model.onnx.data": b"short"}), "truncated"),
        (as_tar({"model.onnx": model, "MODEL.ONNX.DATA": b"x"}), "must match exactly"),
        (as_zip({f"{i}/": b"" for i in range(20001)}), "limit of 20000"),
    ]


def test_each_mistake_is_named(graphlathe, tmp_path, parts):
    for contents, words in mistakes(parts):
        assert words in graphlathe.refuses("inspect", write(tmp_path, {"file": contents}) / "file")


def test_an_archive_that_unpacks_hugely_is_refused_at_once(graphlathe, tmp_path):
    entry = tarfile.TarInfo("model.onnx")
    entry.size = 1 << 32
    write(tmp_path, {"file": gzip.compress(entry.tobuf() + bytes(4096))})
    assert "unpacks to more than" in graphlathe.refuses("inspect", "file")
