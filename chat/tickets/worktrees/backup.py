"""Backing up unmerged work. A worktree's commits are in the user's repository, so they are bundled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from chat.models import Ticket
from chat.stream.ticket_state import record_directory
from chat.tickets.worktrees.directory import (
    get_ticket_directory,
    get_verified_worktree,
    has_branch,
    lock_directory,
)
from chat.tickets.worktrees.git import list_records, run_git
from chat.tickets.worktrees.links import find_metadata_directory, link_worktree
from chat.tickets.worktrees.output import list_output
from chat.tickets.worktrees.relocation import (
    get_bundle_path,
    locate_workspace,
    repair_ticket,
    restore_worktree,
)
from chat.tickets.worktrees.snapshots import take_snapshot
from chat.utils.errors import InvalidRequestError


@dataclass(frozen=True)
class WorktreeBackup:
    directory: Path
    ignored_paths: set[Path]
    bundle: Path | None


def back_up_worktrees(temporary_directory: Path, warn: Callable[[str], None]) -> Iterator[WorktreeBackup]:
    for ticket in _list_tickets_with_worktrees():
        try:
            repair_ticket(ticket)
            directory = get_verified_worktree(ticket).resolve()
            bundle, commits = (
                temporary_directory / get_bundle_path(ticket).name,
                [f"{ticket.base_commit}..HEAD"],
            )
            if has_branch(directory, ticket.branch):  # The worker may have switched away from it.
                commits.append(f"refs/heads/{ticket.branch}")
            if run_git(directory, "rev-list", "--max-count=1", *commits):
                run_git(directory, "bundle", "create", str(bundle), *commits)
        except InvalidRequestError as error:
            params = {"ticket": ticket, "reason": error}
            warn(_("%(ticket)s: its files are kept, but not its commits. %(reason)s") % params)
            continue
        try:
            ignored_paths = _find_reproducible_paths(ticket, directory)
        except InvalidRequestError:
            # git cannot list the output files, for example if an inner repository has no commit.
            ignored_paths = {directory / ".git"}
        yield WorktreeBackup(directory, ignored_paths, bundle if bundle.exists() else None)


def _find_reproducible_paths(ticket: Ticket, directory: Path) -> set[Path]:
    """Return the ignored paths that contain no ticket output: caches and prepared files."""
    output = {directory / name for name in list_output(ticket, take_snapshot(ticket))}
    output_parents = {parent for path in output for parent in path.parents}
    ignored_names = list_records(
        directory, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory"
    )
    pending_paths, reproducible_paths = [directory / name for name in (".git", *ignored_names)], set()
    while pending_paths:
        if (path := pending_paths.pop()) in output_parents:
            pending_paths += path.iterdir()
        elif path not in output:
            reproducible_paths.add(path)
    return reproducible_paths


def restore_worktrees(old_tickets_directory: Path) -> Iterator[str]:
    """Relink restored directories as worktrees, and yield a warning for each failure."""
    for ticket in _list_tickets_with_worktrees():
        try:
            _restore_worktree(ticket, old_tickets_directory / ticket.directory_name)
        except InvalidRequestError as error:
            params = {"ticket": ticket, "directory": get_ticket_directory(ticket), "reason": error}
            yield (
                _("%(ticket)s: its files are in %(directory)s, but it cannot be merged. %(reason)s") % params
            )


def _list_tickets_with_worktrees() -> list[Ticket]:
    tickets: QuerySet[Ticket] = Ticket.objects.filter(has_directory=True).exclude(repository="")
    return [ticket for ticket in tickets if get_ticket_directory(ticket).is_dir()]


def _restore_worktree(ticket: Ticket, old_directory: Path) -> None:
    if old_directory.exists() and (
        metadata_directory := find_metadata_directory(Path(ticket.repository), old_directory)
    ):
        link_worktree(old_directory, metadata_directory)
    with lock_directory(ticket):
        record_directory(ticket, **locate_workspace(ticket))
        restore_worktree(ticket)
