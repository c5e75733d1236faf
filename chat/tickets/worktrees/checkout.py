"""Fast-forwarding the owner's checked-out branch as a transaction. All functions block.

The files are written first, then the index, and the branch moves last. A journal in the git directory
records both commits during the update, so that an interrupted update can be rolled back.
The caller holds the merge lock.
"""

import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from django.utils.translation import gettext as _

from chat.tickets.worktrees.errors import PrivateError, format_paths
from chat.tickets.worktrees.git import (
    get_git_directory,
    is_ancestor,
    resolve_revision,
    run_git,
    write_atomically,
)
from chat.tickets.worktrees.trees import GITLINK_MODE, compare_trees, read_index_entries, read_tree_entries
from chat.utils.errors import InvalidRequestError

JOURNAL_NAME = "superchat-merge"
INDEX_NAME = "superchat-index"
LOCK_CONTENT = "Superchat is merging. If it was killed, start it again: it cleans up and removes this file.\n"
LOCK_TIMEOUT_SECONDS = 3.0
LOCK_POLL_INTERVAL_SECONDS = 0.05
WRITE_BLOCK_BYTES = 4096  # A write that is interrupted ends at a multiple of this.

TreeChanges = Mapping[str, tuple[str, str]]


def fast_forward(repository: Path, branch: str, old_commit: str, new_commit: str) -> None:
    """Move `branch` from `old_commit` to `new_commit`. If this raises, the checkout is unchanged."""
    git_directory, ref = get_git_directory(repository), f"refs/heads/{branch}"
    _check_no_overwrites(repository, compare_trees(repository, old_commit, new_commit))
    try:
        with _lock_index(git_directory):
            if run_git(repository, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD").split() != [
                old_commit,
                ref,
            ]:
                raise InvalidRequestError(_("The repository changed during the merge. Merge again."))
            with _edit_index(git_directory) as variables:
                run_git(repository, "update-index", "-q", "--refresh", **variables)
                write_atomically(git_directory / JOURNAL_NAME, f"{ref} {old_commit} {new_commit}\n")
                run_git(repository, "read-tree", "-m", "-u", old_commit, new_commit, **variables)
            run_git(repository, "update-ref", "ORIG_HEAD", old_commit)
            run_git(repository, "update-ref", "-m", "merge: Superchat", ref, new_commit, old_commit)
            (git_directory / JOURNAL_NAME).unlink()
    except InvalidRequestError, OSError:
        recover_checkout(repository)
        if not is_ancestor(repository, new_commit, ref):
            raise


def recover_checkout(repository: Path) -> None:
    """After an interrupted `fast_forward`, reset the files it wrote to HEAD. Keep the owner's later edits."""
    git_directory = get_git_directory(repository)
    if not (journal := git_directory / JOURNAL_NAME).exists():
        if _is_own_lock(lock := git_directory / "index.lock"):
            lock.unlink()
        return
    ref, old_commit, new_commit = os.fsdecode(journal.read_bytes()).split()
    with _lock_index(git_directory):
        _remove_ref_locks(repository, ref, {"", old_commit, new_commit})
        # Once the branch has moved, every file was complete, and any difference is the owner's.
        if not is_ancestor(repository, new_commit, ref) and resolve_revision(
            repository, f"{new_commit}^{{commit}}"
        ):
            changes, head_entries = (
                compare_trees(repository, old_commit, new_commit),
                read_tree_entries(repository, "HEAD"),
            )
            _restore_index(repository, git_directory, changes, head_entries)
            _restore_files(repository, changes, head_entries)
        journal.unlink()


@contextmanager
def _lock_index(git_directory: Path) -> Iterator[None]:
    """Acquire `index.lock`. `LOCK_CONTENT` distinguishes Superchat's stale lock from another program's."""
    lock, deadline = git_directory / "index.lock", time.monotonic() + LOCK_TIMEOUT_SECONDS
    while not _is_own_lock(lock):
        with suppress(FileExistsError), lock.open("x") as file:
            file.write(LOCK_CONTENT)
            break
        if time.monotonic() > deadline:
            summary = _("Another git process is using the repository.")
            raise PrivateError(f"{summary} " + _("If none is, delete `%s` and merge again.") % lock, summary)
        time.sleep(LOCK_POLL_INTERVAL_SECONDS)
    try:
        yield
    finally:
        if _is_own_lock(lock):
            lock.unlink()


def _is_own_lock(lock: Path) -> bool:
    try:
        return lock.read_bytes() == LOCK_CONTENT.encode()
    except FileNotFoundError:
        return False


@contextmanager
def _edit_index(git_directory: Path) -> Iterator[dict[str, str]]:
    """Yield the variables that make git use a copy of the index, which replaces the index on success."""
    index_copy = git_directory / INDEX_NAME
    index_copy.with_suffix(".lock").unlink(missing_ok=True)
    shutil.copy2(git_directory / "index", index_copy)
    try:
        yield {"GIT_INDEX_FILE": str(index_copy)}
        index_copy.replace(git_directory / "index")
    finally:
        index_copy.unlink(missing_ok=True)
        index_copy.with_suffix(".lock").unlink(missing_ok=True)


def _remove_ref_locks(repository: Path, ref: str, own_contents: set[str]) -> None:
    for name in (ref, "HEAD", "ORIG_HEAD"):
        lock = Path(run_git(repository, "rev-parse", "--path-format=absolute", "--git-path", f"{name}.lock"))
        if lock.exists() and lock.read_text(errors="replace").strip() in own_contents:
            lock.unlink()


def _check_no_overwrites(repository: Path, changes: TreeChanges) -> None:
    """`git read-tree` overwrites ignored files without asking."""
    occupied_paths = set()
    for name, (old_entry, new_entry) in changes.items():
        if not new_entry or (old_entry and not old_entry.startswith(GITLINK_MODE)):
            continue
        path = repository / name
        parents = (repository / parent for parent in reversed(Path(name).parents[:-1]))
        if conflicting_path := next(filter(_is_file_or_link, itertools.chain(parents, [path])), None):
            occupied_paths.add(conflicting_path)
        elif not new_entry.startswith(GITLINK_MODE):
            occupied_paths.update(root / file for root, _directories, files in path.walk() for file in files)
    names = (str(path.relative_to(repository)) for path in occupied_paths)
    if untracked_names := sorted(name for name in names if not changes.get(name, ("", ""))[0]):
        raise PrivateError(
            _("Files of the repository that git does not track would be overwritten: %s. Move them first.")
            % format_paths(untracked_names)
        )


def _is_file_or_link(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _restore_index(
    repository: Path, git_directory: Path, changes: TreeChanges, head_entries: dict[str, str]
) -> None:
    index_entries = read_index_entries(repository)
    names = [
        name
        for name, (_old_entry, new_entry) in changes.items()
        if index_entries.get(name, "") in {"", new_entry} - {head_entries.get(name, "")}
    ]
    if names:
        with _edit_index(git_directory) as variables:
            options = ("--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
            run_git(repository, "--literal-pathspecs", "reset", *options, "HEAD", stdin=names, **variables)


def _restore_files(repository: Path, changes: TreeChanges, head_entries: dict[str, str]) -> None:
    disk_entries = _hash_files(repository, [name for name in changes if _is_own_file(repository, name)])
    for name, entry in disk_entries.items():
        # Modes are not compared with the new entry's, since git ignores them where core.fileMode is off.
        is_new_version = entry.split()[1:] == changes[name][1].split()[1:]
        if entry != head_entries.get(name) and (is_new_version or _is_truncated(repository, name, changes)):
            (repository / name).unlink()
            with suppress(OSError):  # Stop at the first non-empty directory.
                for parent in Path(name).parents[:-1]:
                    (repository / parent).rmdir()
    missing_names = [
        name for name in changes if name in head_entries and not _is_file_or_link(repository / name)
    ]
    for name in missing_names:
        with suppress(OSError):  # git may have created an empty directory tree at this path.
            for root, _directories, _files in (repository / name).walk(top_down=False):
                root.rmdir()
    missing_names = [
        name for name in missing_names if not (repository / name).exists() and _is_creatable(repository, name)
    ]
    with _edit_index(get_git_directory(repository)) as variables:
        # Files outside a sparse checkout are absent on purpose.
        records = run_git(repository, "ls-files", "-z", "-t").split("\0")
        names = {record[2:] for record in records if record.startswith("H")}.intersection(missing_names)
        run_git(repository, "checkout-index", "--index", "-z", "--stdin", stdin=sorted(names), **variables)


def _is_own_file(repository: Path, name: str) -> bool:
    return _is_creatable(repository, name) and _is_file_or_link(repository / name)


def _is_creatable(repository: Path, name: str) -> bool:
    return not any(_is_file_or_link(repository / parent) for parent in Path(name).parents[:-1])


def _hash_files(repository: Path, names: list[str]) -> dict[str, str]:
    """Return the entry that git would store for each file."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        variables = {"GIT_INDEX_FILE": str(Path(temporary_directory, "index"))}
        run_git(repository, "update-index", "--add", "--info-only", "-z", "--stdin", stdin=names, **variables)
        return read_index_entries(repository, **variables)


def _is_truncated(repository: Path, name: str, changes: TreeChanges) -> bool:
    """Whether git was killed while it wrote either version of the file."""
    if (path := repository / name).is_symlink() or path.stat().st_size % WRITE_BLOCK_BYTES:
        return False
    if not (content := path.read_bytes()):
        return True
    object_ids = (entry.split()[1] for entry in changes[name] if entry and not entry.startswith(GITLINK_MODE))
    versions = (
        run_git(repository, "cat-file", "--filters", f"--path={name}", object_id) for object_id in object_ids
    )
    return any(os.fsencode(version).startswith(content) for version in versions)
