"""The manual's commands work as written, and its links and flags exist."""

import re
import subprocess
import sys
import tarfile

import numpy as np
import pytest
from onnx import numpy_helper
from support import models
from support.daemon import Daemon
from support.program import BINARY, ENVIRONMENT, ROOT, TIMEOUT
from support.saved_cases import unpacked

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)

# These change the machine or need a cluster. test_install.py and tests/service do the like on their own servers.
NOT_RUN = ("make ", "pip ", "kubectl ", "export AWS_")
NEEDS_PYTORCH = re.compile(r"\b(torch|transformers)\b")

NET = """g (float[batch,3,8,8] image, int64[batch] ids) => (float[batch,2] logits, int64[batch] doubled)
    <int64[2] rows = {0, 256}> {
    ["/layer1/pool/Conv"] pooled = Conv<pads=[1,1,1,1]>(image, first)
    ["/layer2/layer2.0/act/Relu"] active = Relu(pooled)
    ["/layer2/layer2.1/conv/Conv"] mixed = Conv(active, second)
    flat = Reshape(mixed, rows)
    logits = MatMul(flat, head)
    doubled = Add(ids, ids)
}"""
FROZEN = """node { name: "Mul" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "softmax" op: "Softmax" input: "Mul" }"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def lay_out_what_the_manual_names(folder, page):
    net = models.parse(NET, first=(3, 3, 3, 3), second=(4, 3, 1, 1), head=(256, 2))
    # A page whose commands send a second file gets one that the model reads.
    models.save(net, folder / "model.onnx", data="model.onnx.data" if page.stem in ("README", "formats") else None)
    (folder / "model.onnx.data").touch()
    models.save(net, folder / "slim.onnx")
    (folder / "export").mkdir()
    models.save(net, folder / "export/model.onnx")
    with tarfile.open(folder / "model.tar.gz", "w:gz") as archive:
        archive.add(folder / "slim.onnx", "model.onnx")
    feed = {"image": np.ones((1, 3, 8, 8), np.float32), "ids": np.ones(1, np.int64)}
    np.savez(folder / "inputs.npz", **feed)
    (folder / "samples").mkdir()
    for index, image in enumerate(np.random.default_rng(0).random((16, 1, 3, 8, 8), np.float32)):
        np.savez(folder / f"samples/{index}.npz", image=image, ids=[index])
    (folder / "test_data_set_0").mkdir()
    for index, array in enumerate(feed.values()):
        (folder / f"test_data_set_0/input_{index}.pb").write_bytes(numpy_helper.from_array(array).SerializeToString())
    np.savez(folder / "weights.npz", adapter=np.ones((3, 3, 1, 1), np.float32))
    (folder / "edits.json").write_text(blocks(ROOT / "docs/edits.md", "json")[0])
    (folder / "my.rules").write_text(blocks(ROOT / "docs/rules.md", "rules")[0])
    (folder / "frozen.pb").write_text(FROZEN)
    (unpacked(ROOT / "tests/formats/cases/tensorflow/variables.tar.xz", folder / "case") / "model").rename(
        folder / "saved_model"
    )
    (folder / "examples").symlink_to(ROOT / "examples")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("manual"), "--workers", 1) as daemon:
        yield daemon


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:sh|python)")], ids=lambda page: page.stem)
def test_the_commands_work(page, service, tmp_path):
    lay_out_what_the_manual_names(tmp_path, page)
    (tmp_path / "graphlathe-data").symlink_to(service.data)
    environment = ENVIRONMENT | {"PATH": f"{BINARY.parent}:{ENVIRONMENT['PATH']}", "PYTHONPATH": f"{ROOT}/api/python"}

    def run(*command, **more):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment | more, capture_output=True, text=True, timeout=TIMEOUT
        )
        assert done.returncode == 0, command[-1] + done.stderr

    for language, script in blocks(page, "(sh|python)"):
        if language == "python":
            if NEEDS_PYTORCH.search(script):
                continue
            run(sys.executable, "-c", script, **({"GRAPHLATHE_SERVER": service.url} if "Client" in script else {}))
        elif not script.startswith(NOT_RUN):
            script = re.sub(r"localhost:8080|https://lathe\.example\.com", service.url, script)
            script = script.replace("graphlathe-submit", f"{sys.executable} -m graphlathe")
            run("bash", "-eu", "-o", "pipefail", "-c", script, no_proxy="*")


@each_page
def test_no_command_stands_where_it_is_not_run(page):
    rest = re.sub(r"^```\w+\n.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    assert "```" not in rest and not re.search(r"^    (graphlathe|curl)", rest, re.MULTILINE)


@each_page
def test_make_targets_exist(page):
    recipes = "".join(path.read_text() for path in (ROOT / "Makefile", *ROOT.glob("mk/*.mk")))
    named = set(re.findall(r"(?:`|^)make ([a-z-]+)", "".join(re.findall(r"`[^`]+`", page.read_text())), re.MULTILINE))
    assert named <= set(re.findall(r"^([a-z-]+):", recipes, re.MULTILINE))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)
    assert page.stem == "README" or f"({page.relative_to(ROOT)})" in PAGES[0].read_text()


def test_the_daemons_flags_are_those_of_the_manual(graphlathe):
    settings = (ROOT / "docs/operations.md").read_text().split("## Settings")[1].split("\n## ")[0]
    listed = re.findall(r"--[a-z0-9-]+", "".join(re.findall(r"^\| `.*? \|", settings, re.MULTILINE)))
    assert {*listed, "--help"} == set(
        re.findall(r"^  (--[a-z0-9-]+)", graphlathe("serve", "--help").stdout, re.MULTILINE)
    )


def test_what_stands_for_other_tools_flags_exists(graphlathe):
    ours = "".join(re.findall(r"^\| .*? \| (.*) \|$", (ROOT / "docs/migrating.md").read_text(), re.MULTILINE))
    usage = graphlathe("optimize", "--help").stdout
    for flag, value in re.findall(r"`(--[a-z-]+) ?([^`]*)`", ours):
        assert re.search(rf"^  {flag}\b", usage, re.MULTILINE), flag
        if re.fullmatch(r"[a-z0-9,-]+", value):
            graphlathe("optimize", models.EXAMPLE, "lean.onnx", "--verify", "off", flag, value)
