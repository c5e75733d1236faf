"""Backing up attachments when SUPERCHAT_STORAGE is outside the home directory."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage

from chat.models import Attachment

DIRECTORY_NAME = "files"  # In a home, and in a backup.


def is_storage_external() -> bool:
    return getattr(default_storage, "location", None) != str(settings.HOME / DIRECTORY_NAME)


def download_files(temporary_directory: Path) -> Iterator[tuple[str, Path]]:
    """Yield `(archive_name, path)` for each attachment. The next iteration overwrites `path`."""
    for key in list(Attachment.objects.values_list("key", flat=True)):
        if default_storage.exists(key):
            with (
                default_storage.open(key) as source_file,
                (copy_path := temporary_directory / "attachment").open("wb") as file,
            ):
                shutil.copyfileobj(source_file, file)
            yield f"{DIRECTORY_NAME}/{key}", copy_path


def upload_files(directory: Path) -> None:
    for path in directory.glob("*"):
        if path.is_file() and not (
            default_storage.exists(path.name) and default_storage.size(path.name) == path.stat().st_size
        ):
            default_storage.delete(path.name)  # An earlier attempt may have left a partial file.
            with path.open("rb") as file:
                default_storage.save(path.name, File(file))
