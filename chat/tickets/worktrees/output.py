"""A ticket's output: files that are not merged, because git ignores them or there is no repository.

All functions block.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from chat.models import Ticket
from chat.tickets.worktrees.directory import get_ticket_directory
from chat.tickets.worktrees.git import get_git_directory, list_records, try_git
from chat.tickets.worktrees.manifest import format_signature, load_manifest
from chat.tickets.worktrees.snapshots import WorktreeSnapshot
from chat.tickets.worktrees.trees import GITLINK_MODE, read_tree_entries

CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55"  # From the Cache Directory Tagging Specification.
# A directory with one of these names is a cache only if its build tool's manifest is next to it.
CACHE_MANIFESTS = {
    "node_modules": ("package.json",),
    ".next": ("package.json",),
    "target": ("Cargo.toml", "pom.xml"),
    ".gradle": ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
}
OUTPUT_IGNORE_FILE = ".superchat/outbox/.gitignore"


def list_output(ticket: Ticket, snapshot: WorktreeSnapshot | None) -> list[str]:
    """Return paths relative to the ticket's directory. Without `snapshot`, no file counts as tracked."""
    manifest, directory = load_manifest(ticket), get_ticket_directory(ticket)
    tracked_files = list_tracked_files(snapshot.worktree, snapshot.tree) if snapshot else set()
    return [
        name
        for name, file_stat in scan_files(directory, tracked_files)
        if manifest.signatures.get(name) != format_signature(file_stat)
    ]


def list_tracked_files(worktree: Path, tree: str) -> set[str]:
    names = set()
    for name, entry in read_tree_entries(worktree, tree).items():
        if not entry.startswith(GITLINK_MODE):
            names.add(name)
        elif is_submodule(worktree, name):
            inner_names = list_records(worktree / name, "ls-files", "--recurse-submodules")
            names.update(f"{name}/{inner_name}" for inner_name in (".git", *inner_names))
    return names | {".git"}


def is_submodule(worktree: Path, name: str) -> bool:
    """Distinguish a submodule from a repository that the worker created, whose config could run commands."""
    git_directory = Path(try_git(worktree / name, "rev-parse", "--absolute-git-dir") or "")
    return git_directory.is_relative_to(get_git_directory(worktree) / "modules")


def scan_files(directory: Path, tracked_files: set[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the files and links that are not in `tracked_files` or a cache. No link is followed."""
    source_directories = {name.rpartition("/")[0] for name in tracked_files}
    for root, directory_names, file_names in directory.walk(on_error=_raise_unless_missing):
        prefix = "" if root == directory else f"{root.relative_to(directory)}/"
        directory_names[:] = sorted(
            name
            for name in directory_names
            if prefix + name in source_directories or not is_cache_directory(root / name)
        )
        for name in sorted(prefix + name for name in file_names):
            is_bytecode = root.name == "__pycache__" and name.endswith(".pyc")
            if name in tracked_files or is_bytecode or name.endswith(OUTPUT_IGNORE_FILE):
                continue
            with suppress(FileNotFoundError):  # A running worker removed it.
                file_stat = (directory / name).lstat()
                if stat.S_ISREG(file_stat.st_mode) or stat.S_ISLNK(file_stat.st_mode):
                    yield name, file_stat


def _raise_unless_missing(error: OSError) -> None:
    """An unreadable directory must not be treated as empty."""
    if not isinstance(error, FileNotFoundError):
        raise error


def is_cache_directory(directory: Path) -> bool:
    """Whether a marker file shows that a tool can regenerate `directory`. Its name alone is not enough."""
    manifests = (directory.parent / name for name in CACHE_MANIFESTS.get(directory.name, ()))
    if any(path.is_file() for path in (directory / "pyvenv.cfg", *manifests)):
        return True
    if not (tag_path := directory / "CACHEDIR.TAG").is_file():
        return False
    with tag_path.open("rb") as file:
        return file.read(len(CACHE_TAG)) == CACHE_TAG
