"""Every command holds a shared lock on the home, so that `restore` can take it exclusively."""

import fcntl
import os
from functools import cache
from pathlib import Path


def acquire_shared_lock(home: Path) -> None:
    """Block while a restore is running. The kernel releases the lock when the process exits."""
    fcntl.flock(_open_lock_file(home), fcntl.LOCK_SH)


def acquire_exclusive_lock(home: Path) -> bool:
    try:
        fcntl.flock(_open_lock_file(home), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@cache
def _open_lock_file(home: Path) -> int:
    return os.open(home / "locks" / "in-use.lock", os.O_RDWR | os.O_CREAT, 0o600)
