"""Reading git trees and indexes. All functions block."""

import itertools
from collections.abc import Mapping
from pathlib import Path

from chat.tickets.worktrees.git import list_records, run_git

# An entry is "MODE OBJECT_ID", or "" for a path that is absent.
TreeEntries = Mapping[str, str]

GITLINK_MODE = "160000"
SYMLINK_MODE = "120000"
ABSENT_MODE = "000000"


def read_tree_entries(directory: Path, tree: str) -> dict[str, str]:
    records = (record.split("\t", 1) for record in list_records(directory, "ls-tree", "-r", tree))
    return {path: " ".join(fields.split()[::2]) for fields, path in records}


def read_index_entries(directory: Path, **variables: str) -> dict[str, str]:
    records = (
        record.split("\t", 1) for record in list_records(directory, "ls-files", "--stage", **variables)
    )
    return {path: " ".join(fields.split()[:2]) for fields, path in records}


def compare_trees(directory: Path, old_tree: str, new_tree: str, *options: str) -> dict[str, tuple[str, str]]:
    """Return the old and the new entry of each path that differs."""
    changes = {}
    records = list_records(directory, "diff-tree", "-r", "--raw", *options, old_tree, new_tree)
    for fields, path in itertools.batched(records, 2, strict=True):
        old_mode, new_mode, old_id, new_id, _status = fields.removeprefix(":").split()
        changes[path] = (_format_entry(old_mode, old_id), _format_entry(new_mode, new_id))
    return changes


def write_index_entries(directory: Path, entries: TreeEntries, **variables: str) -> None:
    null_id = "0" * len(run_git(directory, "hash-object", "--stdin"))
    records = [f"{entry or f'0 {null_id}'}\t{path}" for path, entry in entries.items()]
    run_git(directory, "update-index", "-z", "--index-info", stdin=records, **variables)


def read_blob(directory: Path, entry: str) -> str:
    """Return "" for an entry that is absent or a submodule."""
    mode, _, object_id = entry.partition(" ")
    return run_git(directory, "cat-file", "blob", object_id) if mode not in ("", GITLINK_MODE) else ""


def _format_entry(mode: str, object_id: str) -> str:
    return "" if mode == ABSENT_MODE else f"{mode} {object_id}"
