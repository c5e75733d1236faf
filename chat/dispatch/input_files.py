"""Expires the copies of attachments that agents read. The originals stay in the file storage."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

RETENTION_SECONDS = 7 * 24 * 3600


def delete_expired_input_files(input_root: Path) -> None:
    """`input_root` has one directory per context, which has one subdirectory per attachment."""
    cutoff = time.time() - RETENTION_SECONDS
    for input_directory in input_root.glob("*"):
        with suppress(OSError):  # Another turn is deleting the directory too, or it is not empty.
            is_expired = input_directory.stat().st_mtime < cutoff
            for file_directory in input_directory.iterdir():
                if all(
                    path.lstat().st_mtime < cutoff for path in (file_directory, *file_directory.iterdir())
                ):
                    shutil.rmtree(file_directory)
            if is_expired:
                input_directory.rmdir()
