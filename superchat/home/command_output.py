"""File and error helpers for the commands that read and write a user's files."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from django.core.management.base import CommandError
from django.db import DatabaseError
from django.utils.translation import gettext as _

from chat.utils.errors import InvalidRequestError


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InvalidRequestError as error:
        raise CommandError(f"{path}: {error}") from error
    except OSError as error:
        raise CommandError(f"{error.filename or path}: {error.strerror or error}.") from error
    except (DatabaseError, sqlite3.Error) as error:
        raise CommandError(_("Cannot use the database: %s. Run doctor.") % error) from error


@contextmanager
def open_private_file(path: Path, replace: bool) -> Iterator[IO[bytes]]:
    """Write a mode 0600 temporary file, and rename it to `path` after fsync."""
    _check_output_path(path, replace)
    if not path.parent.is_dir():
        raise InvalidRequestError(_("The directory %s does not exist.") % path.parent)
    descriptor, temporary_path = tempfile.mkstemp(prefix=".superchat-", suffix=".part", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        _check_output_path(path, replace)
        Path(temporary_path).replace(path)
    finally:
        Path(temporary_path).unlink(missing_ok=True)


def _check_output_path(path: Path, replace: bool) -> None:
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise InvalidRequestError(_("It is a directory, a link or a device. Name a file."))
    if path.exists() and path.stat().st_size and not replace:
        raise InvalidRequestError(_("It already exists. Choose another name, or add --force to replace it."))
