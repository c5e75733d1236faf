"""Storing and reading the contents of attachments."""

import mimetypes
import os
import re
import unicodedata
import uuid
from dataclasses import dataclass
from pathlib import PurePosixPath

from django.core.files import File
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, default_storage

from chat.utils.images import INPUT_TYPES, detect_image_type
from chat.utils.text import sanitize_text

MAX_NAME_BYTES = 200  # Within `Attachment.name`, and a file system's limit of 255.
MAX_EXTENSION_BYTES = 20
BINARY_TYPE = "application/octet-stream"


class DurableStorage(FileSystemStorage):
    """Calls fsync, so that a file is on disk before the row that references it commits."""

    def save(self, name: str | None, content: File[bytes], max_length: int | None = None) -> str:  # type: ignore[override]
        saved_name = super().save(name, content, max_length)
        for path in (self.path(saved_name), self.location):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        return saved_name


@dataclass(frozen=True)
class StoredFile:
    name: str
    content_type: str
    size: int
    key: str


def store_file(name: str, data: bytes) -> StoredFile:
    """Save `data` under a random key. `name` is untrusted, so it is never used as a storage path."""
    safe_name = sanitize_file_name(name)
    content_type = detect_content_type(safe_name, data)
    key = uuid.uuid4().hex
    try:
        key = default_storage.save(key, ContentFile(data))
    except OSError:
        default_storage.delete(key)  # Remove the partial file.
        raise
    return StoredFile(safe_name, content_type, len(data), key)


def sanitize_file_name(name: str) -> str:
    """Return the last component of `name`, without control characters, in at most `MAX_NAME_BYTES`."""
    component = re.split(r"[/\\]", sanitize_text(name).rstrip("/\\"))[-1]
    name = "".join(
        character
        for character in component
        if character.isprintable() or unicodedata.category(character) == "Zs"
    ).strip()
    extension = PurePosixPath(name).suffix
    if len(extension.encode()) > MAX_EXTENSION_BYTES:
        extension = ""
    stem = name.removesuffix(extension).encode()[: MAX_NAME_BYTES - len(extension.encode())]
    name = stem.decode(errors="ignore") + extension
    return name if name.strip(". ") else "file"


def detect_content_type(name: str, data: bytes) -> str:
    """An image's type comes only from `data`. Any other file's comes from `name`."""
    extension_type = mimetypes.guess_file_type(name)[0] or BINARY_TYPE
    return detect_image_type(data) or (
        BINARY_TYPE if extension_type in INPUT_TYPES.values() else extension_type
    )


def read_file(key: str) -> bytes:
    with default_storage.open(key) as file:
        return bytes(file.read())
