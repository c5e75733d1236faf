"""Merging a worker's changes into the user's repository. All functions block."""

from dataclasses import dataclass
from pathlib import Path

from django.utils.translation import gettext as _

from chat.models import Ticket
from chat.tickets.worktrees.checkout import fast_forward, recover_checkout
from chat.tickets.worktrees.conflicts import list_unresolved_files
from chat.tickets.worktrees.directory import (
    get_current_branch,
    get_verified_worktree,
    has_branch,
    lock_directory,
    remove_branch_lock,
)
from chat.tickets.worktrees.errors import PrivateError, format_paths
from chat.tickets.worktrees.git import (
    GitError,
    acquire_file_lock,
    get_git_directory,
    get_identity_variables,
    is_ancestor,
    resolve_revision,
    run_git,
)
from chat.tickets.worktrees.inner_repositories import check_inner_repositories
from chat.tickets.worktrees.snapshots import WorktreeSnapshot, clear_skip_flags, take_snapshot
from chat.utils.errors import InvalidRequestError

# Files in a git directory while an operation has more commits to apply.
SEQUENCE_FILES = ("rebase-merge", "rebase-apply", "sequencer", "BISECT_LOG")
OPERATION_FILES = (*SEQUENCE_FILES, "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
USAGE_ERROR_STATUS = 129


@dataclass(frozen=True)
class MergeResult:
    branch: str
    commit: str
    start_commit: str  # The merged changes are the diff from `start_commit` to `commit`.


def merge_ticket(ticket: Ticket) -> MergeResult | None:
    """Return None if there is nothing to merge. An `InvalidRequestError` leaves the repository unchanged.

    Idempotent. If `ticket.reviewed_tree` is set, only that tree is merged.
    """
    repository = Path(ticket.repository)
    with lock_directory(ticket), acquire_file_lock("merge"):
        recover_checkout(repository)
        check_inner_repositories(ticket)
        snapshot = take_snapshot(ticket)
        is_reviewed = ticket.reviewed_tree in ("", snapshot.tree)
        if not (is_reviewed and snapshot.has_changes()) and (
            earlier_merge := _find_earlier_merge(ticket, snapshot)
        ):
            return earlier_merge
        if not is_reviewed:
            raise InvalidRequestError(
                _("Its files have changed in the meantime. Read its diff again, then merge.")
            )
        _check_worktree(ticket, snapshot)
        if not snapshot.has_changes():
            return None
        branch = _choose_target_branch(repository, ticket)
        if run_git(repository, "status", "--porcelain", "--untracked-files=no") or _has_git_state_file(
            repository, OPERATION_FILES
        ):
            raise InvalidRequestError(
                _("The repository has uncommitted changes. Commit or stash them first.")
            )
        head, tip = run_git(repository, "rev-parse", "HEAD"), _commit_pending_changes(ticket, snapshot)
        if is_ancestor(repository, tip, head):
            return _find_earlier_merge(ticket, snapshot) or MergeResult(branch, tip, ticket.base_commit)
        # Merge without a working tree, so that a conflict or a crash cannot leave a partial merge.
        tree = _write_merged_tree(repository, head, tip, ticket, branch)
        parents, message = ("-p", head, "-p", tip), ("-m", f"Merge ticket {ticket.pk}: {ticket.title}")
        commit = run_git(
            repository, "commit-tree", tree, *parents, *message, **get_identity_variables(repository)
        )
        fast_forward(repository, branch, head, commit)
        return MergeResult(branch, commit, head)


def find_target_branch(ticket: Ticket) -> str:
    """Return `base_branch` if it exists, else the checked-out branch if it has `base_commit`, else ""."""
    repository = Path(ticket.repository)
    if ticket.base_branch and has_branch(repository, ticket.base_branch):
        return ticket.base_branch
    branch = get_current_branch(repository)
    return branch if branch != ticket.branch and is_ancestor(repository, ticket.base_commit, "HEAD") else ""


def _choose_target_branch(repository: Path, ticket: Ticket) -> str:
    if not (target_branch := find_target_branch(ticket)):
        raise InvalidRequestError(
            _("There is no branch to merge into. Check out one that has the commit `%s`, then merge again.")
            % ticket.base_commit[:12]
        )
    if (branch := get_current_branch(repository)) != target_branch:
        params = {"now": branch or "HEAD", "base": target_branch}
        raise PrivateError(
            _("The repository is on `%(now)s`, and this ticket started from `%(base)s`.") % params,
            _("The repository is not on `%s`.") % target_branch,
        )
    return target_branch


def _find_earlier_merge(ticket: Ticket, snapshot: WorktreeSnapshot) -> MergeResult | None:
    """Find a merge of the worktree's HEAD made by the owner, or by Superchat just before a crash."""
    worktree, branch = snapshot.worktree, find_target_branch(ticket)
    tip, ref = run_git(worktree, "rev-parse", "HEAD"), f"refs/heads/{branch}"
    if not branch or tip == ticket.base_commit or not is_ancestor(worktree, tip, ref):
        return None
    merges = run_git(
        worktree, "rev-list", "--reverse", "--merges", "--parents", "--ancestry-path", f"{tip}..{ref}"
    )
    for commit, first_parent, *other_parents in map(str.split, merges.splitlines()):
        if tip in other_parents:
            return MergeResult(branch, commit, first_parent)
    # A fast-forward does not record its direction, so require a commit in the worktree's reflog.
    if any(entry.startswith("commit") for entry in run_git(worktree, "reflog", "--format=%gs").splitlines()):
        return MergeResult(branch, tip, ticket.base_commit)
    return None


def has_commits_outside_worktree(ticket: Ticket) -> bool:
    """Whether the ticket's branch has commits that are in neither HEAD nor the target branch."""
    refs = (f"refs/heads/{ticket.branch}", "--not", "HEAD", f"refs/heads/{find_target_branch(ticket)}")
    return bool(
        run_git(get_verified_worktree(ticket), "rev-list", "--max-count=1", "--ignore-missing", *refs, "--")
    )


def _check_worktree(ticket: Ticket, snapshot: WorktreeSnapshot) -> None:
    if names := list_unresolved_files(ticket, snapshot):
        error_message = _("The worker has not resolved the conflicts in %s.") % format_paths(names)
        suggested_message = _("resolve the conflicts and stage the files")
    elif _has_git_state_file(snapshot.worktree, SEQUENCE_FILES):
        error_message = _("The worker is in the middle of a rebase, cherry-pick or bisect.")
        suggested_message = _("finish or abort the git operation")
    elif has_commits_outside_worktree(ticket):
        error_message = _("The worker left commits on `%s` and switched away from it.") % ticket.branch
        suggested_message = _("bring all your work onto %s and check it out") % ticket.branch
    else:
        return
    raise InvalidRequestError(f"{error_message} " + _("Send `%s`.") % f"#{ticket.pk} {suggested_message}")


def _commit_pending_changes(ticket: Ticket, snapshot: WorktreeSnapshot) -> str:
    """Commit the snapshot on the ticket's branch, whichever branch the worker switched to."""
    worktree, ref = snapshot.worktree, f"refs/heads/{ticket.branch}"
    # The agent has exited, so any lock file is stale, left by a killed git process.
    for lock in get_git_directory(worktree).glob("*.lock"):
        lock.unlink()
    remove_branch_lock(ticket)
    if get_current_branch(worktree) != ticket.branch:
        run_git(worktree, "update-ref", ref, "HEAD")
        run_git(worktree, "symbolic-ref", "HEAD", ref)
    clear_skip_flags(worktree)
    run_git(worktree, "read-tree", "--reset", "-i", snapshot.tree)
    if snapshot.tree != run_git(worktree, "rev-parse", "HEAD^{tree}") or resolve_revision(
        worktree, "MERGE_HEAD"
    ):
        options = ("--quiet", "--cleanup=whitespace", "-m", ticket.title)
        run_git(worktree, "commit", *options, **get_identity_variables(worktree))
    return run_git(worktree, "rev-parse", "HEAD")


def _has_git_state_file(directory: Path, names: tuple[str, ...]) -> bool:
    git_directory = get_git_directory(directory)
    return any((git_directory / name).exists() for name in names)


def _write_merged_tree(repository: Path, head: str, tip: str, ticket: Ticket, branch: str) -> str:
    try:
        return run_git(repository, "merge-tree", "--write-tree", "--name-only", "--no-messages", head, tip)
    except GitError as error:
        if error.status == USAGE_ERROR_STATUS:
            raise InvalidRequestError(_("Merging needs git 2.38 or newer.")) from error
        if error.status != 1 or not error.output:
            raise
        params = {
            "files": format_paths(error.output.splitlines()[1:]),
            "ask": f"#{ticket.pk} " + _("merge %s and resolve the conflicts") % branch,
        }
        raise InvalidRequestError(
            _("It conflicts in %(files)s. To have the worker fix that, send `%(ask)s`.") % params
        ) from None
