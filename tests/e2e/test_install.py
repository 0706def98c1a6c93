"""`make install` and `make deb` give a program that works outside the checkout, and pip a client."""

import shutil
import subprocess
import sys

import pytest
from support import models
from support.program import BINARY, ROOT


def shell(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


def make(*arguments):
    shell("make", "-C", ROOT, "--assume-old=all", f"BUILD={BINARY.parent}", *arguments)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    make("deb", f"DEB={folder}/graphlathe.deb")
    shell("dpkg-deb", "--extract", folder / "graphlathe.deb", folder)
    return folder


def test_the_package_runs_the_main_job(unpacked):
    example = unpacked / "usr/share/doc/graphlathe/examples/encoder.onnxtxt"
    assert "verified" in shell(unpacked / "usr/bin/graphlathe", "optimize", example, "lean.onnx", cwd=unpacked).lower()
    assert "libmicrohttpd" in shell("dpkg-deb", "--field", unpacked / "graphlathe.deb", "Depends")
    assert "ExecStart=/usr/bin/graphlathe serve" in (unpacked / "usr/lib/systemd/system/graphlathe.service").read_text()


def test_the_man_page_has_every_command(unpacked):
    page = shell("zcat", unpacked / "usr/share/man/man1/graphlathe.1.gz")
    assert all(words in page for words in ("GRAPHLATHE SERVE", "GRAPHLATHE OPTIMIZE", r"\-\-fold\-limit"))


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("op", "optimize"),
        ("optimize --fold", "--fold-limit"),
        ("optimize --verify t", "thorough"),
        ("serve --li", "--listen"),
    ],
)
def test_completion_offers_commands_flags_and_choices(unpacked, line, offered):
    script = """source usr/share/bash-completion/completions/graphlathe
        COMP_WORDS=("$0" "$@") COMP_CWORD=$#
        _graphlathe "$0" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}" """
    assert shell("bash", "-c", script, "usr/bin/graphlathe", *line.split(), cwd=unpacked).split() == [offered]


def test_uninstall_leaves_no_file(tmp_path):
    places = (f"DESTDIR={tmp_path}/staged here", "PREFIX=/opt/tools")
    make("install", *places)
    assert shell(tmp_path / "staged here/opt/tools/bin/graphlathe", "--version").startswith("graphlathe ")
    make("uninstall", *places)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_client_installs_and_runs_a_job(tmp_path, daemon_url, source):
    package, site = tmp_path / "repository/api/python", tmp_path / "site"
    shutil.copytree(ROOT / "api/python", package, ignore=shutil.ignore_patterns("build", "*.egg-info", "__pycache__"))
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check")
    if source == "wheel":
        shell(*pip, "wheel", "--no-deps", package, cwd=tmp_path)
        (wanted,) = tmp_path.glob("*.whl")
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-m", "t"],
        ):
            shell("git", *words, cwd=package.parents[1])
        wanted = f"git+{package.parents[1].as_uri()}#subdirectory=api/python"
    shell(*pip, "install", "--no-deps", "--target", site, wanted)
    submit = (site / "bin/graphlathe-submit", models.EXAMPLE, "lean.onnx", "--server", daemon_url)
    assert "verified" in shell(*submit, cwd=tmp_path, env={"PYTHONPATH": str(site)})
    assert (site / f"graphlathe-{shell(BINARY, '--version').split()[1]}.dist-info").exists()
