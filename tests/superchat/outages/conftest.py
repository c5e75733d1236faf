"""Fixtures that make a running server's writes fail. Each returns a context manager factory."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import psutil
import pytest

LOG_BYTES = 2**14  # A file size limit that the server's log is below and its database is above.


def open_database(installation):
    return closing(sqlite3.connect(installation.home / "superchat.sqlite3", timeout=30, isolation_level=None))


@pytest.fixture
def locked_database(stopped_installation):
    @contextmanager
    def lock_database():
        with open_database(stopped_installation) as database:
            database.execute("BEGIN IMMEDIATE")
            yield

    return lock_database


@pytest.fixture
def size_limit(stopped_installation):
    """Makes the server's writes past `free_bytes` of a file fail, with RLIMIT_FSIZE. Needs no root."""

    @contextmanager
    def limit_file_size(free_bytes=0):
        server = psutil.Process(stopped_installation.server.pid)
        soft_limit, hard_limit = server.rlimit(psutil.RLIMIT_FSIZE)
        server.rlimit(psutil.RLIMIT_FSIZE, (free_bytes or LOG_BYTES, hard_limit))
        try:
            yield
        finally:
            if stopped_installation.server.poll() is None:
                server.rlimit(psutil.RLIMIT_FSIZE, (soft_limit, hard_limit))

    return limit_file_size


@pytest.fixture
def full_disk(stopped_installation, size_limit):
    """Puts the home and `TMPDIR` on a small tmpfs. Falls back to `size_limit` if the mount fails."""
    installation, disk = stopped_installation, stopped_installation.directory / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], capture_output=True
    ).returncode:
        yield size_limit
        return

    @contextmanager
    def fill_disk(free_bytes=0):
        with open_database(installation) as database:  # Otherwise SQLite would reuse the space of its WAL.
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with (disk / "filler").open("wb", buffering=0) as filler:
            while shutil.disk_usage(disk).free:
                filler.write(bytes(2**20))
            os.truncate(filler.name, filler.tell() - free_bytes)
        try:
            yield
        finally:
            (disk / "filler").unlink()

    try:
        installation.home = shutil.move(installation.home, disk / "home")
        installation.env |= {"SUPERCHAT_HOME": str(installation.home), "TMPDIR": str(disk)}
        yield fill_disk
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
