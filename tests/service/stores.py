"""The two kinds of store, each with the little that tests need to see inside it."""

import sqlite3
from contextlib import closing

from support.daemon import Daemon


class LocalStore:
    def __init__(self, folder):
        self.folder = folder

    def daemon(self, *flags):
        return Daemon(self.folder, "--workers", 1, *flags)

    def blobs(self):
        return [path for path in (self.folder / "data/blobs").rglob("*") if path.is_file()]

    def lose_blobs(self):
        for path in self.blobs():
            path.unlink()

    def execute(self, statement):
        with closing(sqlite3.connect(self.folder / "data/jobs.sqlite")) as database, database:
            database.execute(statement)


class ClusterStore:
    def __init__(self, folder, postgres, minio):
        self.folder, self.postgres, self.minio = folder, postgres, minio
        self.database, self.bucket = postgres.new_database(), minio.new_bucket()

    def daemon(self, *flags, name="replica"):
        stores = ("--database", self.database, "--blobs", f"s3://{self.bucket}/blobs", "--s3-endpoint", self.minio.url)
        return Daemon(self.folder / name, "--workers", 1, *stores, *flags, environment=self.minio.credentials)

    def blobs(self):
        return self.minio.listing(self.bucket)

    def lose_blobs(self):
        for key in self.blobs():
            self.minio.call("DELETE", f"{self.bucket}/{key}")

    def execute(self, statement):
        return self.postgres.query(self.database, statement)
