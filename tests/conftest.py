"""Fixtures for every Python test. GRAPHLATHE_BINARY chooses the build; helpers are in tests/support."""

import importlib
import os
import subprocess

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # its newest versions send usage data

pytest.register_assert_rewrite("support")

from support.daemon import Daemon  # noqa: E402
from support.program import BINARY, ROOT, SANITIZED, Program  # noqa: E402


def fail_if_skipped(report):
    """CI has everything that a test needs. Only a build with sanitizers or counters may leave some out."""
    if report.skipped and os.environ.get("CI") and not SANITIZED and "coverage" not in BINARY.parts:
        report.outcome, report.longrepr = "failed", f"no test may be skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.fixture
def graphlathe(tmp_path):
    """The command line, run in the test's own folder."""
    return Program(tmp_path)


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    """One daemon with default settings, for tests that neither stop it nor count its jobs."""
    with Daemon(tmp_path_factory.mktemp("daemon")) as running:
        yield running


@pytest.fixture(scope="session")
def daemon_url(daemon):
    return daemon.url


@pytest.fixture(params=["program", "service"])
def lathe(request, monkeypatch):
    """The Python package, at work on this machine and then through the daemon."""
    monkeypatch.setenv("GRAPHLATHE_BINARY", str(BINARY))
    monkeypatch.setenv("GRAPHLATHE_SERVER", request.getfixturevalue("daemon_url") if request.param == "service" else "")
    return importlib.import_module("graphlathe")


@pytest.fixture(scope="session")
def failing_calls(tmp_path_factory):
    """A value for LD_PRELOAD."""
    if SANITIZED:
        pytest.skip("the sanitizer must be the first to load")
    if "coverage" in BINARY.parts:
        pytest.skip("gcov's own calls would fail too, and it does not check them")
    library, source = tmp_path_factory.mktemp("preload") / "failing_calls.so", ROOT / "tests/support/failing_calls.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library, source], check=True)
    return str(library)
