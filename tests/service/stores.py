"""The two kinds of store, each with the little that tests need to see inside it."""

import json
import sqlite3
from contextlib import closing

from support.daemon import Daemon

ONE_WORKER = ("--workers", 1, "--spare-workers", 0)


class Store:
    def blob_of(self, job, role, index=0):
        (lists,) = self.execute(
            f"SELECT '[' || inputs || ',' || coalesce(outputs, '[]') || ']' FROM jobs WHERE id = '{job}'"
        )
        return [file["blob"] for files in json.loads(lists) for file in files if file["role"] == role][index]

    def harm(self, key, change):
        """`change` gets the blob's bytes, and gives new ones or None. Returns the old ones."""
        whole = self.read(key)
        self.write(key, change(whole))
        return whole


class LocalStore(Store):
    def __init__(self, folder):
        self.folder = folder

    def daemon(self, *flags):
        return Daemon(self.folder, *ONE_WORKER, *flags)

    def blobs(self):
        return [path for path in (self.folder / "data/blobs").rglob("*") if path.is_file()]

    def lose_blobs(self):
        for path in self.blobs():
            path.unlink()

    def path_of(self, key):
        return self.folder / "data/blobs" / key[:2] / key

    def read(self, key):
        return self.path_of(key).read_bytes()

    def write(self, key, contents):
        path = self.path_of(key)
        if contents is None:
            return path.unlink()
        if path.exists():
            path.chmod(0o600)
        path.write_bytes(contents)

    def execute(self, statement):
        with closing(sqlite3.connect(self.folder / "data/jobs.sqlite", timeout=60)) as database, database:
            return [str(row[0]) for row in database.execute(statement)]


class ClusterStore(Store):
    def __init__(self, folder, postgres, minio, database=None):
        self.folder, self.postgres, self.minio = folder, postgres, minio
        self.database, self.bucket = database or postgres.new_database(), minio.new_bucket()

    @property
    def schema(self):
        return self.execute("SELECT current_schema()")[0]

    def daemon(self, *flags, name="replica"):
        stores = ("--database", self.database, "--blobs", f"s3://{self.bucket}/blobs", "--s3-endpoint", self.minio.url)
        return Daemon(self.folder / name, *ONE_WORKER, *stores, *flags, environment=self.minio.credentials)

    def blobs(self):
        return self.minio.listing(self.bucket)

    def lose_blobs(self):
        for key in self.blobs():
            self.minio.call("DELETE", f"{self.bucket}/{key}")

    def read(self, key):
        return self.minio.call("GET", f"{self.bucket}/blobs/{key}")

    def write(self, key, contents):
        self.minio.call("DELETE" if contents is None else "PUT", f"{self.bucket}/blobs/{key}", contents)

    def execute(self, statement):
        return self.postgres.query(self.database, statement)
