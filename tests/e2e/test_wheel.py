"""pip gives the whole optimiser where it can, and else the client."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import models
from support.program import BINARY, ROOT, make, shell

PIP = (sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-deps", "--no-build-isolation")


@pytest.fixture(scope="module")
def version():
    return shell(BINARY, "--version").split()[1]


@pytest.fixture(scope="module")
def wheel():
    make("wheel")
    (only,) = BINARY.parent.glob("graphlathe-*.whl")
    return only


@pytest.fixture(scope="module")
def program(wheel, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    shell(*PIP, "--ignore-installed", "--prefix", prefix, wheel)
    return prefix / "bin/graphlathe"


def python(site, script):
    """With no program on the PATH."""
    environment = {"PYTHONPATH": str(site), "PATH": "/nowhere"}
    command = [sys.executable, "-c", f"import graphlathe; model = {str(models.EXAMPLE)!r}; {script}"]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_wheel_is_small_and_has_its_licences(wheel, version):
    assert wheel.name.startswith(f"graphlathe-{version}-py3-none-manylinux_2_28_")
    assert wheel.stat().st_size < 25e6
    names = {name.rpartition("licenses/")[2] for name in zipfile.ZipFile(wheel).namelist()}
    assert {"NOTICE", "glibc.txt", "libarchive.txt", "jansson.txt", "xxhash.txt", "LGPL-2.1"} <= names


def test_the_program_needs_nothing_of_the_system(program, tmp_path):
    assert "NEEDED" not in shell("readelf", "--dynamic", program)
    shutil.copy(program, tmp_path)
    shutil.copy(models.EXAMPLE, tmp_path / "model.onnxtxt")
    shell(BINARY, "optimize", "model.onnxtxt", "usual.onnx", cwd=tmp_path)
    alone = ("chroot", ".") if os.geteuid() == 0 else ()
    for suffix in ("gz", "bz2", "xz", "zst"):
        shell("tar", "-acf", f"model.tar.{suffix}", "model.onnxtxt", cwd=tmp_path)
        assert "verified" in shell(*alone, "./graphlathe", "optimize", f"model.tar.{suffix}", "lean.onnx", cwd=tmp_path)
        assert (tmp_path / "lean.onnx").read_bytes() == (tmp_path / "usual.onnx").read_bytes()

    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.write(models.EXAMPLE, "modèle/模型.onnxtxt")
    assert "verified" in shell(*alone, "./graphlathe", "optimize", "model.zip", "lean.onnx", cwd=tmp_path)
    serve = [*alone, "./graphlathe", "serve"]
    done = subprocess.run(serve, cwd=tmp_path, env={"PATH": "/usr/sbin"}, capture_output=True, text=True)
    assert "not in the Python wheel" in done.stderr


def test_serve_says_where_the_daemon_is_and_uses_one_on_the_path(program):
    done = subprocess.run([program, "serve"], env={"PATH": "/nowhere"}, capture_output=True, text=True)
    assert done.returncode == 4 and "not in the Python wheel" in done.stderr
    assert "--listen" in shell(program, "serve", "--help", env={"PATH": str(BINARY.parent)})


def test_python_finds_the_program_that_came_with_it(program):
    (site,) = program.parents[1].glob("lib/*/site-packages")
    done = python(site, "print(graphlathe.verify(model, graphlathe.optimize(model)).status)")
    assert done.stdout == "verified\n", done.stderr


def test_the_repository_installs_as_the_wheel_does(program, tmp_path):
    shell(*PIP, "--target", tmp_path, ROOT, env=os.environ | {"BUILD": os.path.relpath(BINARY.parent, ROOT)})
    assert (tmp_path / "bin/graphlathe").read_bytes() == program.read_bytes()
    assert "nodes" in python(tmp_path, "print(graphlathe.inspect(model))").stdout


def test_without_the_build_packages_a_url_gives_the_client(tmp_path, daemon_url, version):
    repository, site = tmp_path / "repository", tmp_path / "site"
    for folder in ("api/python", "mk", "tools"):
        shutil.copytree(ROOT / folder, repository / folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    for file in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / file, repository)
    with (repository / "mk/dependencies.mk").open("a") as file:
        file.write("TOOL_PACKAGES += a-missing-package\n")
    for words in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-m", "t"]):
        shell("git", *words, cwd=repository)

    said = shell(*PIP, "--target", site, f"git+{repository.as_uri()}")
    assert f"Successfully installed graphlathe-{version}+client" in said
    assert "client alone" in python(site, "graphlathe.optimize(model)").stderr
    submit = (site / "bin/graphlathe-submit", models.EXAMPLE, "lean.onnx", "--server", daemon_url)
    assert "verified" in shell(*submit, cwd=tmp_path, env={"PYTHONPATH": str(site)})
