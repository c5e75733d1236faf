"""Decides which files a guest's turn may read without approval. All functions do blocking I/O."""

import os
from collections.abc import Iterator
from pathlib import Path

from chat.tickets.worktrees.git import is_in_repository, try_git

CONTEXT_FILE_NAMES = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")  # In pi's order of precedence.


def find_shared_context_file(workspace: Path) -> Path | None:
    """Return the workspace's agent instructions file, if it is shared with guests."""
    root = workspace.resolve()
    paths = ((root / name).resolve() for name in CONTEXT_FILE_NAMES)
    files = (path for path in paths if path.is_file() and path.is_relative_to(root))
    return next((path for path in files if is_shared_with_guests(path, root)), None)


def is_shared_with_guests(target: Path, root: Path) -> bool:
    """Whether every file at or under `target` is shared. Both paths are resolved, and `root` holds `target`.

    In a git repository, tracked files are shared. Elsewhere, files with no dot-prefixed path component are.
    """
    directories = [path for path in reversed([target, *target.parents]) if path.is_relative_to(root)]
    repository = root if is_in_repository(root) else next(filter(_is_repository, directories), None)
    if not repository:
        return not any(_has_dot_name(path.relative_to(root)) for path in _walk_files(target))
    if _has_dot_name(repository.relative_to(root)):
        return False
    pathspec = f":(literal){target.relative_to(repository)}"
    git_output = try_git(repository, "ls-files", "-z", "--recurse-submodules", "--", pathspec) or ""
    tracked_paths = {repository / name for name in git_output.split("\0")}
    return all(path in tracked_paths for path in _walk_files(target))


def _is_repository(directory: Path) -> bool:
    return os.path.lexists(directory / ".git")


def _has_dot_name(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _walk_files(target: Path) -> Iterator[Path]:
    """A symlink counts as a file. Yields nothing if `target` does not exist."""
    if not os.path.isdir(target):  # noqa: PTH112  Path.is_dir raises for a name that is too long.
        yield from filter(os.path.lexists, [target])
    for directory, _subdirectories, names in target.walk():
        yield from (directory / name for name in names)
