"""The two links between a ticket's worktree and its repository, which a move of either breaks.

The worktree's `.git` file names its metadata directory, `worktrees/NAME` in the repository's git directory,
and the `gitdir` file there names that `.git` file. All functions block.
"""

import os
from pathlib import Path

from chat.tickets.worktrees.git import try_git, write_atomically

LINK_PREFIX = "gitdir: "


def find_common_directory(repository: Path) -> Path | None:
    """Return None unless `repository` is the top level of a repository."""
    if not (repository / ".git").exists():
        return None
    output = try_git(repository, "rev-parse", "--path-format=absolute", "--git-common-dir")
    return Path(output) if output else None


def find_metadata_directory(repository: Path, worktree: Path) -> Path | None:
    """Match by the worktree's name, whose random token rules out unrelated repositories."""
    if not (common_directory := find_common_directory(repository)):
        return None
    link_target = read_link(worktree / ".git")
    for candidate in (common_directory / "worktrees").glob(f"{worktree.name}*"):
        if (link_target and link_target.name == candidate.name) or read_link(
            candidate / "gitdir"
        ) == _get_link(worktree):
            return candidate
    return None


def is_linked(worktree: Path, metadata_directory: Path) -> bool:
    links = (read_link(worktree / ".git"), read_link(metadata_directory / "gitdir"))
    return links == (metadata_directory.resolve(), _get_link(worktree))


def link_worktree(worktree: Path, metadata_directory: Path) -> None:
    """Not `git worktree repair`, which follows the `.git` file to whichever repository it names."""
    write_atomically(metadata_directory / "gitdir", f"{_get_link(worktree)}\n")
    temporary_path = worktree.with_name(f"{worktree.name}.link")  # Outside the worktree, so not in a diff.
    write_atomically(temporary_path, f"{LINK_PREFIX}{metadata_directory}\n")
    temporary_path.replace(worktree / ".git")


def read_link(file: Path) -> Path | None:
    try:
        target = os.fsdecode(file.read_bytes()).removeprefix(LINK_PREFIX).removesuffix("\n")
        return (file.parent / target).resolve()
    except OSError, ValueError:
        return None


def _get_link(worktree: Path) -> Path:
    return worktree.resolve() / ".git"
