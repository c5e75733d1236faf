"""Repairing a ticket's paths after its workspace, its repository or the home directory has moved.

All functions block and use the database.
"""

import itertools
import os
from pathlib import Path

from django.utils.translation import gettext as _

from chat.agents.config import get_default_workspace
from chat.models import Agent, Ticket, Topic
from chat.stream.ticket_state import record_directory
from chat.tickets.worktrees.directory import add_worktree, get_ticket_directory, has_branch, lock_directory
from chat.tickets.worktrees.errors import PrivateError
from chat.tickets.worktrees.git import is_ancestor, resolve_revision, run_git, try_git
from chat.tickets.worktrees.links import (
    find_common_directory,
    find_metadata_directory,
    is_linked,
    link_worktree,
)


def repair_ticket(ticket: Ticket) -> None:
    """Update the paths and worktree links. Raise `InvalidRequestError` if the repository is not found."""
    if paths := locate_workspace(ticket):
        record_directory(ticket, **paths)
    if ticket.repository and ticket.has_directory and _needs_link(ticket):
        with lock_directory(ticket):
            ticket.refresh_from_db(fields=["branch"])
            if ticket.branch and _needs_link(ticket):
                _relink_worktree(ticket)


def locate_workspace(ticket: Ticket) -> dict[str, str]:
    """Return the fields that a move has changed. A path that is still valid is never replaced."""
    has_source = not ticket.source or _resolve_path(ticket.source).is_dir()
    has_repository = not ticket.repository or _is_same_project(ticket, Path(ticket.repository))
    if has_source and has_repository and not _has_lost_worktree(ticket):
        return {}
    workspaces = _read_workspace_settings()
    own_workspace = workspaces.get(ticket.source_setting)
    if not ticket.repository:
        return {"source": str(own_workspace)} if own_workspace else {}
    repositories = {workspace: _find_repository(workspace) for workspace in workspaces.values()}
    own_repository = repositories[own_workspace] if own_workspace else None
    # Any workspace setting may point to the repository that owns this worktree. A clone has the same
    # commits, so matching by commit is allowed only for `ticket.source_setting`.
    for repository in dict.fromkeys(
        filter(None, [Path(ticket.repository), own_repository, *repositories.values()])
    ):
        if find_metadata_directory(repository, get_ticket_directory(ticket)):
            break
    else:
        if has_repository:
            repository = Path(ticket.repository)
        elif own_repository and _is_same_project(ticket, own_repository):
            repository = own_repository
        else:
            summary = _("Its repository cannot be found.")
            hint = _("It was at `%s`. If it has moved, update the workspace of its agent or topic.")
            raise PrivateError(f"{summary} {hint % ticket.repository}", summary)
    source = repository / ticket.subdirectory
    if not source.is_dir() and own_workspace and own_repository == repository:
        source = own_workspace
    paths = {"repository": str(repository), "source": str(source)}
    return {name: path for name, path in paths.items() if path != getattr(ticket, name)}


def _read_workspace_settings() -> dict[str, Path]:
    """Return the existing workspace directories, keyed by `Ticket.source_setting` value."""
    source_owners: list[Agent | Topic] = [*Agent.objects.all(), *Topic.objects.exclude(workspace="")]
    paths = {
        Ticket.format_source_setting(source_owner): _resolve_path(
            source_owner.workspace or str(get_default_workspace())
        )
        for source_owner in source_owners
    }
    return {setting: path for setting, path in paths.items() if path.is_dir()}


def _resolve_path(configured_path: str) -> Path:
    return Path(os.path.expanduser(configured_path)).resolve()  # noqa: PTH111  # Path raises for an unknown user.


def _find_repository(workspace: Path) -> Path | None:
    top_level = try_git(workspace, "rev-parse", "--show-toplevel")
    return Path(top_level) if top_level else None


def _is_same_project(ticket: Ticket, repository: Path) -> bool:
    commit = f"{ticket.base_commit}^{{commit}}"
    return bool(find_common_directory(repository) and resolve_revision(repository, commit))


def _has_lost_worktree(ticket: Ticket) -> bool:
    """True if, for example, the repository was moved and a clone was created at its old path."""
    is_worktree = ticket.repository and ticket.has_directory
    return bool(
        is_worktree and not find_metadata_directory(Path(ticket.repository), get_ticket_directory(ticket))
    )


def _needs_link(ticket: Ticket) -> bool:
    """Return False if the worker replaced the worktree with a new repository."""
    directory = get_ticket_directory(ticket)
    if not directory.is_dir() or (directory / ".git").is_dir():
        return False
    metadata_directory = find_metadata_directory(Path(ticket.repository), directory)
    return not (metadata_directory and is_linked(directory, metadata_directory))


def _relink_worktree(ticket: Ticket) -> None:
    directory, repository = get_ticket_directory(ticket), Path(ticket.repository)
    if metadata_directory := find_metadata_directory(repository, directory):
        link_worktree(directory, metadata_directory)
    elif (directory / ".git").exists() and has_branch(repository, ticket.branch):
        add_worktree(ticket)  # git pruned the worktree while its path was invalid.
    else:
        restore_worktree(ticket)


def get_bundle_path(ticket: Ticket) -> Path:
    return get_ticket_directory(ticket).with_suffix(".bundle")


def restore_worktree(ticket: Ticket) -> None:
    """Relink the files as a worktree. No branch is moved, since it may have commits newer than a backup."""
    repository, bundle = Path(ticket.repository), get_bundle_path(ticket)
    lines = run_git(repository, "bundle", "unbundle", str(bundle)).splitlines() if bundle.exists() else []
    tips = {ref: commit for commit, ref in map(str.split, lines)}
    head = tips.pop("HEAD", ticket.base_commit)
    tip = next((commit for commit in tips.values() if not is_ancestor(repository, commit, head)), head)
    names = itertools.chain(
        [ticket.branch], (f"{ticket.branch}-restored-{number}" for number in itertools.count(1))
    )
    branch = next(name for name in names if not has_branch(repository, name))
    run_git(repository, "branch", "--no-track", branch, tip)
    record_directory(ticket, branch=branch)
    add_worktree(ticket)
    if head != tip:  # The worker had switched away from the commits on its branch.
        run_git(get_ticket_directory(ticket), "update-ref", "--no-deref", "HEAD", head)
        run_git(get_ticket_directory(ticket), "read-tree", "--reset", "-i", head)
    bundle.unlink(missing_ok=True)
