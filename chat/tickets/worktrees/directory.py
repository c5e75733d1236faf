"""A ticket's directory: a git worktree with a branch, or a plain directory. All functions block."""

import itertools
import shutil
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from django.conf import settings
from django.utils.text import slugify
from django.utils.translation import gettext as _

from chat.models import Ticket
from chat.tickets.worktrees.errors import PrivateError
from chat.tickets.worktrees.git import (
    GitError,
    acquire_file_lock,
    is_in_repository,
    resolve_revision,
    run_git,
)
from chat.tickets.worktrees.links import find_metadata_directory, is_linked, link_worktree, read_link

ARCHIVE_INFIX = "-ignored-"


def get_ticket_directory(ticket: Ticket) -> Path:
    return Path(settings.HOME, "tickets", ticket.directory_name)


def list_archive_directories(ticket: Ticket) -> list[Path]:
    """Return the directories that hold the ticket's output from before a merge or discard."""
    directory = get_ticket_directory(ticket)
    return sorted(filter(Path.is_dir, directory.parent.glob(f"{directory.name}{ARCHIVE_INFIX}*")))


def choose_archive_directory(ticket: Ticket) -> Path:
    """Return a path that does not exist yet, so that no earlier output is overwritten."""
    paths = (Path(f"{get_ticket_directory(ticket)}{ARCHIVE_INFIX}{number}") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def plan_directory(ticket: Ticket, source: Path) -> dict[str, str]:
    """Return the branch and base commit. The caller stores them before creating anything, for recovery."""
    # An untracked directory under a repository, such as a dotfiles repository, is not part of it.
    if not _is_tracked(source):
        return {"source": str(source), "repository": "", "subdirectory": ""}
    repository = Path(run_git(source, "rev-parse", "--show-toplevel"))
    # git cannot have both the ref `superchat` and refs under `superchat/`.
    prefix = "superchat-" if has_branch(repository, "superchat") else "superchat/"
    name = f"{prefix}{ticket.pk}-{slugify(ticket.title)[:30]}".rstrip("-")
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return {
        "source": str(source),
        "repository": str(repository),
        "subdirectory": run_git(source, "rev-parse", "--show-prefix"),
        "branch": next(name for name in names if not has_branch(repository, name)),
        "base_branch": get_current_branch(repository),
        "base_commit": run_git(repository, "rev-parse", "HEAD"),
    }


def create_directory(ticket: Ticket) -> None:
    """Create the directory atomically, without deleting anything that already exists at its path."""
    directory, repository = get_ticket_directory(ticket), Path(ticket.repository)
    with lock_directory(ticket):
        if not ticket.repository:
            directory.mkdir(parents=True, exist_ok=True)
            return
        metadata_directory = find_metadata_directory(repository, directory)
        if metadata_directory and not directory.exists() and ticket.has_directory:
            _restore_directory(ticket, metadata_directory)
            return
        if metadata_directory and (directory / ".git").is_file():
            link_worktree(directory, metadata_directory)
            if get_current_branch(directory) == ticket.branch:
                return
        if directory.exists():
            directory.rename(choose_archive_directory(ticket))
        if not has_branch(repository, ticket.branch):
            remove_branch_lock(ticket)
            run_git(repository, "branch", "--no-track", ticket.branch, ticket.base_commit)
        add_worktree(ticket)


def add_worktree(ticket: Ticket) -> None:
    """Check `ticket.branch` out. If the directory exists, it becomes the worktree and its files stay."""
    directory, staging_path = get_ticket_directory(ticket), _clear_staging_path(ticket)
    # `--force` twice, in case git still lists a partially created worktree at this path.
    options = ("--force", "--force", "--no-checkout")
    run_git(Path(ticket.repository), "worktree", "add", *options, "--", str(staging_path), ticket.branch)
    run_git(staging_path, "read-tree", "--reset", "-u", "HEAD")
    metadata_directory = read_link(staging_path / ".git")
    assert metadata_directory
    if not directory.exists():
        staging_path.rename(directory)
    link_worktree(directory, metadata_directory)
    shutil.rmtree(staging_path.parent)


def _restore_directory(ticket: Ticket, metadata_directory: Path) -> None:
    """Recreate the files from the index, which has what the worker committed or staged on any branch."""
    staging_path = _clear_staging_path(ticket)
    staging_path.mkdir()
    run_git(staging_path, f"--git-dir={metadata_directory}", "--work-tree=.", "checkout-index", "--all")
    link_worktree(staging_path.rename(get_ticket_directory(ticket)), metadata_directory)
    staging_path.parent.rmdir()


def get_staging_directory(ticket: Ticket) -> Path:
    """The temporary parent of the ticket's directory during creation or deletion. No worker runs in it."""
    return get_ticket_directory(ticket).with_suffix(".staging")


def _clear_staging_path(ticket: Ticket) -> Path:
    shutil.rmtree(staging_directory := get_staging_directory(ticket), ignore_errors=True)
    staging_directory.mkdir(parents=True, exist_ok=True)
    return staging_directory / ticket.directory_name


def delete_directory(ticket: Ticket) -> None:
    """Rename the directory first, since a partially deleted worktree would look like a worker's change."""
    if (directory := get_ticket_directory(ticket)).exists():
        directory.rename(_clear_staging_path(ticket))
    shutil.rmtree(get_staging_directory(ticket), ignore_errors=True)


def remove_branch_lock(ticket: Ticket) -> None:
    """Remove the ref lock left by a killed git process. Call only while no agent is running."""
    lock = f"refs/heads/{ticket.branch}.lock"
    path = run_git(Path(ticket.repository), "rev-parse", "--path-format=absolute", "--git-path", lock)
    with suppress(FileNotFoundError, NotADirectoryError):  # With reftable storage, `refs/heads` is a file.
        Path(path).unlink()


def get_verified_worktree(ticket: Ticket) -> Path:
    """The worker can edit the `.git` file, and another repository's config could execute commands."""
    directory = get_ticket_directory(ticket)
    metadata_directory = find_metadata_directory(Path(ticket.repository), directory)
    if not (metadata_directory and is_linked(directory, metadata_directory)):
        raise PrivateError(_("%s is no longer a worktree of the repository.") % directory)
    return directory


def get_current_branch(repository: Path) -> str:
    return run_git(repository, "branch", "--show-current")


def _is_tracked(source: Path) -> bool:
    if not is_in_repository(source):
        return False
    try:
        run_git(source, "rev-parse", "--verify", "--quiet", "HEAD")
    except GitError as error:
        if error.status == 1:  # The repository has no commits.
            return False
        raise
    return (source / ".git").exists() or bool(run_git(source, "ls-tree", "HEAD"))


def has_branch(repository: Path, name: str) -> bool:
    return bool(resolve_revision(repository, f"refs/heads/{name}"))


def lock_directory(ticket: Ticket) -> AbstractContextManager[None]:
    """A stopped turn does not wait for its git process to exit, so the next turn must take this lock."""
    return acquire_file_lock(f"ticket-{ticket.pk % 16}")
