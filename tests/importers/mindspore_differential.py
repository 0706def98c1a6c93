"""The importer against the real MindSpore. `make test-importers` runs this in an environment of its own.

With SAVE_CASES=1 it also rewrites tests/formats/cases/mindir, which tests/formats reads.
"""

import os
import re
import shutil

import mindspore as ms
import pytest
from importers.mindspore_cases import CASES, Call, export, floats, loop
from mindspore import nn
from mindspore.train import mind_ir_pb2, serialization
from support.mindir import assert_matches
from support.program import ROOT


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    def folder_of(name):
        folder = tmp_path_factory.getbasetemp() / "exported" / name
        if not folder.exists():
            export(name, folder)
        return folder

    return folder_of


def keep(name, folder):
    if os.environ.get("SAVE_CASES"):
        shutil.make_archive(str(ROOT / "tests/formats/cases/mindir" / name), "xztar", folder)


@pytest.mark.parametrize("name", CASES)
def test_networks(graphlathe, exported, name):
    assert_matches(graphlathe, exported(name))
    keep(name, exported(name))


def test_weights_in_a_second_file(graphlathe, tmp_path, monkeypatch):
    monkeypatch.setattr(serialization, "TOTAL_SAVE", 0)
    export("volumes", tmp_path / "case")
    assert (tmp_path / "case/model/net_variables/data_0").exists()
    assert_matches(graphlathe, tmp_path / "case")
    keep("split", tmp_path / "case")


@pytest.mark.parametrize(
    ("make", "options", "words"),
    [
        (lambda: Call(loop), {}, "while loop"),
        (nn.ReLU, {"enc_key": b"0123456789abcdef"}, "encrypted"),
        (nn.ReLU, {"enc_key": b"0123456789abcdef", "enc_mode": "AES-CBC"}, "encrypted"),
        (lambda: nn.BatchNorm1d(3).set_train(), {}, "set_train(False)"),
    ],
)
def test_refusals(graphlathe, tmp_path, make, options, words):
    ms.export(make(), ms.Tensor(floats(2, 3)), file_name=str(tmp_path / "net"), file_format="MINDIR", **options)
    assert words in graphlathe.refuses("inspect", "net.mindir")


def test_every_mapped_operator_has_a_case(exported):
    table = (ROOT / "docs/tables/mappings.md").read_text().split("## MindSpore\n")[1].split("\n#")[0]
    used = set()
    for name in CASES:
        model = mind_ir_pb2.ModelProto.FromString((exported(name) / "model/net.mindir").read_bytes())
        used |= {primitive.op_type for primitive in model.primitives}
    no_longer_written = {"StopGradient"}
    assert set(re.findall(r"`(\w+)`", table)) - used == no_longer_written
