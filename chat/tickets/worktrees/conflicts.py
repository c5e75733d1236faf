"""Finding unresolved conflicts in a worktree, regardless of what is staged. All functions block."""

import re
from collections import defaultdict

from chat.models import Ticket
from chat.tickets.worktrees.git import list_records, run_git
from chat.tickets.worktrees.snapshots import WorktreeSnapshot
from chat.tickets.worktrees.trees import (
    GITLINK_MODE,
    SYMLINK_MODE,
    compare_trees,
    read_blob,
    read_tree_entries,
)

DEFAULT_MARKER_SIZE = 7
BINARY_PROBE_CHARACTERS = 8_000  # The length that git reads to detect a binary file.


def list_unresolved_files(ticket: Ticket, snapshot: WorktreeSnapshot) -> list[str]:
    unmerged_stages = _read_stages(snapshot, "--unmerged")
    entries = read_tree_entries(snapshot.worktree, snapshot.tree) if unmerged_stages else {}
    names = {
        name for name, stages in unmerged_stages.items() if _is_untouched(snapshot, name, stages, entries)
    }
    conflicted_names = {*unmerged_stages, *_read_stages(snapshot, "--resolve-undo")}
    options = ("--text", "-G", "^(<<<|>>>)")
    for name, (old_entry, new_entry) in compare_trees(
        snapshot.worktree, snapshot.start, snapshot.tree, *options
    ).items():
        if not old_entry and snapshot.start == ticket.base_commit and name not in conflicted_names:
            continue  # Nothing was merged into this new file, so its markers are content, such as a fixture.
        size_attribute = _get_attribute(snapshot, "conflict-marker-size", name)
        marker_size = int(size_attribute) if size_attribute.isdecimal() else DEFAULT_MARKER_SIZE
        # git lengthens the markers of a nested conflict.
        marker_pattern = re.compile(
            rf"^(?:<{{{marker_size},{marker_size + 3}}}|>{{{marker_size},{marker_size + 3}}}) ", re.MULTILINE
        )
        old_count, new_count = (
            len(marker_pattern.findall(read_blob(snapshot.worktree, entry)))
            for entry in (old_entry, new_entry)
        )
        if new_count > old_count:
            names.add(name)
    return sorted(names)


def _read_stages(snapshot: WorktreeSnapshot, option: str) -> dict[str, dict[str, str]]:
    """Return entries by path and stage. Stage "2" is ours, and "3" is theirs."""
    stages: dict[str, dict[str, str]] = defaultdict(dict)
    for record in list_records(snapshot.worktree, "ls-files", option):
        fields, name = record.split("\t", 1)
        entry, _, stage = fields.rpartition(" ")
        stages[name][stage] = entry
    return stages


def _is_untouched(
    snapshot: WorktreeSnapshot, name: str, stages: dict[str, str], entries: dict[str, str]
) -> bool:
    """Whether git could write no markers for this conflict, and the file is still as git left it."""
    ours, theirs = stages.get("2"), stages.get("3")
    if not (entry := entries.get(name)) or entry != (ours or theirs):
        return False
    return (
        not (ours and theirs)
        or any(side.startswith((GITLINK_MODE, SYMLINK_MODE)) for side in (ours, theirs))
        or any(
            "\0" in read_blob(snapshot.worktree, stage_entry)[:BINARY_PROBE_CHARACTERS]
            for stage_entry in stages.values()
        )
        or _get_attribute(snapshot, "merge", name) in ("unset", "binary")
    )


def _get_attribute(snapshot: WorktreeSnapshot, attribute: str, name: str) -> str:
    return run_git(snapshot.worktree, "check-attr", "-z", attribute, "--", name).split("\0")[2]
