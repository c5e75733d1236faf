"""Removing a ticket's directory and branch, and archiving untracked output. All functions block."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from django.utils.translation import gettext as _

from chat.models import Ticket
from chat.tickets.worktrees.directory import (
    choose_archive_directory,
    delete_directory,
    get_ticket_directory,
    has_branch,
    lock_directory,
    remove_branch_lock,
)
from chat.tickets.worktrees.errors import format_paths
from chat.tickets.worktrees.git import is_ancestor, resolve_revision, run_git, try_git
from chat.tickets.worktrees.inner_repositories import check_inner_repositories
from chat.tickets.worktrees.links import find_metadata_directory
from chat.tickets.worktrees.manifest import get_manifest_path
from chat.tickets.worktrees.merging import find_target_branch, has_commits_outside_worktree
from chat.tickets.worktrees.output import list_output
from chat.tickets.worktrees.relocation import get_bundle_path
from chat.tickets.worktrees.snapshots import WorktreeSnapshot, take_snapshot
from chat.utils.errors import InvalidRequestError

_DETACHED_CHECKOUT_PATTERN = re.compile(r"^checkout: moving from ([0-9a-f]{40,64}) ", re.MULTILINE)


def has_unmerged_work(ticket: Ticket, including_output: bool) -> bool:
    """Return True if the directory cannot be inspected. Files under `.superchat` are ignored."""
    if not ticket.repository:
        return True
    try:
        if not get_ticket_directory(ticket).exists():
            return not _is_branch_merged(ticket)
        check_inner_repositories(ticket)
        snapshot = take_snapshot(ticket)
        if snapshot.has_changes() or has_commits_outside_worktree(ticket):
            return True
        output = list_output(ticket, snapshot) if including_output else []
        return any(".superchat" not in Path(name).parts for name in output)
    except InvalidRequestError, OSError:
        return True


def archive_output(ticket: Ticket) -> Path | None:
    """Move the ticket's output to a new archive directory, and return that path. None if no output."""
    directory, archive_directory = get_ticket_directory(ticket), choose_archive_directory(ticket)
    snapshot: WorktreeSnapshot | None = None
    if ticket.repository and directory.exists():
        with suppress(InvalidRequestError):  # Without a snapshot, every file is archived.
            snapshot = take_snapshot(ticket)
    for name in (names := list_output(ticket, snapshot)):
        (archive_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).rename(archive_directory / name)
    return archive_directory if names else None


def preserve_detached_commits(ticket: Ticket) -> list[str]:
    """Create branches for commits reachable only from the worktree's reflog. Return notice sentences."""
    repository, notes, branches = Path(ticket.repository), [], []
    if metadata_directory := find_metadata_directory(repository, get_ticket_directory(ticket)):
        reflog = try_git(repository, f"--git-dir={metadata_directory}", "reflog", "--format=%gs") or ""
        for commit in _DETACHED_CHECKOUT_PATTERN.findall(reflog):
            if try_git(repository, "for-each-ref", "--count=1", f"--contains={commit}") == "":
                branches.append(f"{ticket.branch}-detached-{commit[:7]}")
                run_git(repository, "branch", branches[-1], commit)
    if branches:
        notes.append(_("Commits that the worker left on no branch are now on %s.") % format_paths(branches))
    if f"n {ticket.branch}: " in run_git(repository, "stash", "list", "--format=%gs"):
        notes.append(_("What the worker stashed is not merged, and is still in `git stash list`."))
    return notes


def remove_directory(ticket: Ticket, discard_commits: bool) -> list[str]:
    """Idempotent, even after a crash at any point. Return sentences for the notice."""
    repository, directory = Path(ticket.repository), get_ticket_directory(ticket)
    with lock_directory(ticket):
        has_repository = bool(ticket.repository and ticket.branch)
        metadata_directory = find_metadata_directory(repository, directory) if has_repository else None
        delete_directory(ticket)
        for path in (get_manifest_path(ticket), get_bundle_path(ticket)):
            path.unlink(missing_ok=True)
        if metadata_directory:
            shutil.rmtree(metadata_directory)
        if not (has_repository and has_branch(repository, ticket.branch)):
            return []
        remove_branch_lock(ticket)
        is_deletable = discard_commits or _is_branch_merged(ticket)
        if is_deletable and try_git(repository, "branch", "-D", ticket.branch) is not None:
            return []
        return [_("Its branch `%s` was not deleted.") % ticket.branch]


def _is_branch_merged(ticket: Ticket) -> bool:
    repository = Path(ticket.repository)
    tip = resolve_revision(repository, f"refs/heads/{ticket.branch}")
    return not tip or is_ancestor(repository, tip, f"refs/heads/{find_target_branch(ticket)}")
