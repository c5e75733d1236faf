"""Submodules and other repositories inside a ticket's worktree. All functions block."""

from pathlib import Path

from django.utils.translation import gettext as _

from chat.models import Ticket
from chat.tickets.worktrees.directory import get_verified_worktree
from chat.tickets.worktrees.git import list_records, resolve_revision, run_git, try_git
from chat.tickets.worktrees.manifest import load_manifest
from chat.tickets.worktrees.output import is_submodule
from chat.tickets.worktrees.snapshots import WORKER_FILES_PATHSPEC
from chat.tickets.worktrees.trees import GITLINK_MODE, read_index_entries
from chat.utils.errors import InvalidRequestError


def check_inner_repositories(ticket: Ticket) -> None:
    """git records only an inner repository's commit id, and its files are deleted after a merge."""
    worktree = get_verified_worktree(ticket)
    untracked_names = list_records(
        worktree, "ls-files", "--others", "--exclude-standard", "--", *WORKER_FILES_PATHSPEC
    )
    names = [name for name, entry in read_index_entries(worktree).items() if entry.startswith(GITLINK_MODE)]
    names += [name.removesuffix("/") for name in untracked_names if name.endswith("/")]
    prepared_entries = load_manifest(ticket).entries
    for name in (name for name in names if any((worktree / name).glob("*"))):
        # Check this first: `git status` would apply the config of a repository that the worker created.
        if is_submodule(worktree, name):
            _check_submodule_is_pushed(worktree, name, ticket)
        elif (
            f"{GITLINK_MODE} {resolve_revision(worktree / name, 'HEAD')}"
            not in prepared_entries.get(name, ())[1:]
        ):
            suggested_message = _("make %s a plain directory of this repository") % name
            params = {"name": name, "ask": f"#{ticket.pk} {suggested_message}"}
            raise InvalidRequestError(
                _("`%(name)s` is a git repository of its own, so its files would be lost. Send `%(ask)s`.")
                % params
            )


def _check_submodule_is_pushed(worktree: Path, name: str, ticket: Ticket) -> None:
    submodule = worktree / name
    has_new_head = try_git(submodule, "rev-parse", "HEAD") != try_git(
        worktree, "rev-parse", f"{ticket.base_commit}:{name}"
    )
    # The submodule's git directory, with its branches and stash, is deleted with the worktree.
    tips = ("--branches", "--glob=refs/stas[h]", *(["HEAD"] if has_new_head else []))
    if run_git(submodule, "rev-list", "-1", *tips, "--not", "--remotes") or run_git(
        submodule, "status", "--porcelain"
    ):
        raise InvalidRequestError(
            _("The submodule `%s` has work that would be lost. Have it committed and pushed.") % name
        )
