"""`make install` and `make deb` give a program that works outside the checkout."""

import pytest
from support.program import make, shell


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
