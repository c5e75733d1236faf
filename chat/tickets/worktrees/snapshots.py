"""Snapshots of a worktree as a git tree, which is the input of diffs and merges. All functions block."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from chat.models import Ticket
from chat.tickets.worktrees.directory import get_verified_worktree
from chat.tickets.worktrees.git import get_git_directory, list_records, resolve_revision, run_git, try_git
from chat.tickets.worktrees.manifest import load_manifest
from chat.tickets.worktrees.trees import read_index_entries, read_tree_entries, write_index_entries

WORKER_FILES_PATHSPEC = (".", ":(exclude,glob)**/.superchat/**")  # Excludes Superchat's own files.


@dataclass(frozen=True)
class WorktreeSnapshot:
    worktree: Path
    tree: str  # Includes uncommitted changes, and excludes the preparation command's files.
    start: str  # The merge base of the worktree and the base branch.

    def has_changes(self) -> bool:
        return self.tree != run_git(self.worktree, "rev-parse", f"{self.start}^{{tree}}")


def take_snapshot(ticket: Ticket) -> WorktreeSnapshot:
    worktree = get_verified_worktree(ticket)
    start = find_merge_base(
        worktree, ticket, "HEAD", *filter(None, [resolve_revision(worktree, "MERGE_HEAD")])
    )
    with stage_all_files(worktree) as variables:
        if prepared_entries := load_manifest(ticket).entries:
            index_entries, base_entries = (
                read_index_entries(worktree, **variables),
                read_tree_entries(worktree, start),
            )
            original_entries = {
                path: old_entry
                for path, (old_entry, new_entry) in prepared_entries.items()
                if index_entries.get(path, "") == new_entry != base_entries.get(path, "")
            }
            write_index_entries(worktree, original_entries, **variables)
        return WorktreeSnapshot(worktree, run_git(worktree, "write-tree", **variables), start)


def find_merge_base(directory: Path, ticket: Ticket, *tips: str) -> str:
    """Return the merge base of the ticket's base branch and the merge of `tips`."""
    return try_git(directory, "merge-base", f"refs/heads/{ticket.base_branch}", *tips) or ticket.base_commit


@contextmanager
def stage_all_files(worktree: Path) -> Iterator[dict[str, str]]:
    """Yield environment variables that select a temporary index, since the worker may be using its own."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        variables = {"GIT_INDEX_FILE": str(Path(temporary_directory, "index"))}
        shutil.copy2(get_git_directory(worktree) / "index", variables["GIT_INDEX_FILE"])
        clear_skip_flags(worktree, **variables)
        run_git(worktree, "add", "--all", "--sparse", "--", *WORKER_FILES_PATHSPEC, **variables)
        yield variables


def clear_skip_flags(worktree: Path, **variables: str) -> None:
    """git ignores edits to a file flagged assume-unchanged or skip-worktree, so they would be lost."""
    flagged_names = (record[2:] for record in list_records(worktree, "ls-files", "-v") if record[0] in "hsS")
    if names := [name for name in flagged_names if os.path.lexists(worktree / name)]:
        for option in ("--no-assume-unchanged", "--no-skip-worktree"):
            run_git(worktree, "update-index", option, "-z", "--stdin", stdin=names, **variables)
