"""Repairs pi's session files. pi starts an empty session if its file is corrupt or has another `cwd`."""

import json
import os
import uuid
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from django.conf import settings

from chat.utils.errors import MALFORMED_DATA_ERRORS


class HistoryState(Enum):
    COMPLETE = auto()
    TRUNCATED = auto()  # The last entry is incomplete. pi reads the entries before it.
    MISSING = auto()


@dataclass(frozen=True)
class _SessionFile:
    path: Path
    header: dict[str, Any]
    state: HistoryState


def get_session_directory() -> Path:
    return Path(settings.HOME, "pi-sessions")


def prepare_session(session_id: str, workspace: Path) -> HistoryState:
    """Update the session file so that pi finds the history from `workspace`. Does blocking I/O."""
    cwd, usable_files = str(workspace.resolve()), []
    for path in get_session_directory().glob(f"*_{session_id}.jsonl"):
        if (file := _read_session_file(path)).state is HistoryState.MISSING:
            path.rename(f"{path}.{uuid.uuid4().hex[:8]}.damaged")
        else:
            usable_files.append(file)
    if not usable_files:
        return HistoryState.MISSING
    # An earlier release made one file for each directory that the session ran in.
    file = max(
        usable_files, key=lambda candidate: (candidate.header["cwd"] == cwd, candidate.path.stat().st_mtime)
    )
    if file.header["cwd"] != cwd:
        _replace_header(file.path, file.header | {"cwd": cwd})
    return file.state


def _read_session_file(path: Path) -> _SessionFile:
    """pi skips a line that it cannot parse, and so loses every entry before the gap in the parent chain."""
    with path.open("rb") as lines:
        header = _parse_entry(next(lines, b""))
        entry_ids: set[str] = set()
        is_intact = header.get("type") == "session" and "cwd" in header
        entry, has_messages = header, False
        for line in lines:
            if entry := _parse_entry(line):
                is_intact &= entry.get("parentId") is None or str(entry["parentId"]) in entry_ids
                has_messages |= entry.get("type") == "message"
                entry_ids.add(entry["id"])
    if not (is_intact and has_messages):
        return _SessionFile(path, header, HistoryState.MISSING)
    return _SessionFile(path, header, HistoryState.COMPLETE if entry else HistoryState.TRUNCATED)


def _parse_entry(line: bytes) -> dict[str, Any]:
    """Return an empty dict if `line` is not an entry."""
    try:
        entry: dict[str, Any] = json.loads(line)
        return entry if isinstance(entry["id"], str) else {}
    except MALFORMED_DATA_ERRORS:
        return {}


def _replace_header(path: Path, header: dict[str, Any]) -> None:
    entries = path.read_bytes().partition(b"\n")[2]
    with (temporary_path := path.with_suffix(".new")).open("wb") as file:
        file.writelines([json.dumps(header).encode(), b"\n", entries])
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)
