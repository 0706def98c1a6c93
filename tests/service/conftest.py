import pytest

from service.samples import TOKENS
from service.servers import Minio, Postgres
from service.stores import ClusterStore, LocalStore


@pytest.fixture(scope="package")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="package")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def cluster(tmp_path, postgres, minio):
    return ClusterStore(tmp_path, postgres, minio)


@pytest.fixture
def local(tmp_path):
    return LocalStore(tmp_path)


@pytest.fixture(params=["local", "cluster"])
def store(request):
    """Runs the test on SQLite with files, and again on PostgreSQL with S3."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def token_file(tmp_path):
    path = tmp_path / "tokens"
    path.write_text("".join(f"{name} {token}\n" for name, token in TOKENS.items()))
    return path
