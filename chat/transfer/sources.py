"""Detecting the format of a file to import."""

from collections.abc import Iterator
from pathlib import Path

from django.utils.translation import gettext as _

from chat.transfer import dsh_super_chat, jsonl
from chat.transfer.records import ImportItem
from chat.utils.errors import InvalidRequestError

SQLITE_HEADER = b"SQLite format 3\0"


def find_source(path: Path) -> Path:
    """If `path` is a directory, it is dsh-super-chat's `stateDir`."""
    if not path.is_dir():
        return path
    for name in ("chat.sqlite", "chat.json"):
        if (path / name).exists():
            return path / name
    raise InvalidRequestError(_("This directory has no chat.sqlite or chat.json."))


def read_source(path: Path) -> Iterator[ImportItem]:
    with path.open("rb") as file:
        header = file.read(4096)
    if not header.strip():
        raise InvalidRequestError(_("It is empty."))
    if header.startswith(SQLITE_HEADER):
        return dsh_super_chat.read_sqlite(path)
    if path.suffix.lower() == ".jsonl" or f'"{jsonl.HEADER_TYPE}"'.encode() in header:
        return jsonl.read_jsonl(path)
    return dsh_super_chat.read_json(path)
