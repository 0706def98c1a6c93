"""Fixtures for every Python test. GRAPHLATHE_BINARY chooses the build; helpers are in tests/support."""

import pytest

pytest.register_assert_rewrite("support")

from support.daemon import Daemon  # noqa: E402
from support.program import Program  # noqa: E402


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
