"""The manifest of files created by the preparation command, stored next to the ticket's directory."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from chat.models import Ticket
from chat.tickets.worktrees.directory import get_ticket_directory
from chat.tickets.worktrees.git import write_atomically


@dataclass
class Manifest:
    # For each path that git does not ignore: its entry before and after the command.
    entries: dict[str, list[str]] = field(default_factory=dict)
    # For each file, ignored or not: its signature after the command.
    signatures: dict[str, str] = field(default_factory=dict)
    # The state before a run of the command whose result is not recorded yet. None at other times.
    initial_tree: str | None = None
    initial_signatures: dict[str, str] = field(default_factory=dict)


def get_manifest_path(ticket: Ticket) -> Path:
    return get_ticket_directory(ticket).with_suffix(".prepared")


def load_manifest(ticket: Ticket) -> Manifest:
    try:
        return Manifest(**json.loads(get_manifest_path(ticket).read_bytes()))
    except FileNotFoundError:
        return Manifest()


def save_manifest(ticket: Ticket, manifest: Manifest) -> None:
    write_atomically(get_manifest_path(ticket), json.dumps(asdict(manifest)))


def format_signature(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"
