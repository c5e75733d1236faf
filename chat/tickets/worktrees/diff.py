"""Computing the diff of a ticket. All functions block."""

from itertools import islice
from pathlib import Path

from chat.models import Ticket, TicketMerge
from chat.runtime.masking import get_masker
from chat.serializers import JsonObject
from chat.tickets.worktrees.directory import get_ticket_directory, has_branch
from chat.tickets.worktrees.downloads import OutputFile, list_output_files
from chat.tickets.worktrees.git import list_records, run_git
from chat.tickets.worktrees.relocation import repair_ticket
from chat.tickets.worktrees.snapshots import WorktreeSnapshot, find_merge_base, take_snapshot
from chat.utils.errors import InvalidRequestError
from chat.utils.text import sanitize_text

MAX_PATCH_CHARACTERS = 500_000
MAX_LISTED_FILES = 500


def compute_diff(ticket: Ticket, merge: TicketMerge | None = None) -> JsonObject:
    """Return the unmerged changes, committed or not, or else the latest merge. Outside git, the file names.

    If `merge` is given, return the changes of that merge.
    """
    snapshot = inspect_ticket(ticket)
    output_files = list(islice(list_output_files(ticket, snapshot), MAX_LISTED_FILES + 1))
    files, patch, repository = [], "", Path(ticket.repository)
    if not ticket.repository:
        files = [{"path": file.name} for file in output_files if not file.archive_directory]
    elif snapshot and not merge:
        files, patch = _diff_trees(snapshot.worktree, snapshot.start, snapshot.tree)
    elif ticket.has_directory and not merge and has_branch(repository, ticket.branch):
        # The ticket's directory is missing.
        ref = f"refs/heads/{ticket.branch}"
        files, patch = _diff_trees(repository, find_merge_base(repository, ticket, ref), ref)
    if not files and (merge := merge or ticket.merges.order_by("pk").last()):
        files, patch = _diff_trees(repository, merge.start_commit or f"{merge.commit}^", merge.commit)
    return _serialize_diff(files, patch, output_files) | {
        "tree": snapshot.tree if snapshot else "",
        "merge": merge.pk if merge else None,
    }


def inspect_ticket(ticket: Ticket) -> WorktreeSnapshot | None:
    """Repair the ticket's paths after a move, and return a snapshot of its worktree if it has one."""
    try:
        repair_ticket(ticket)
    except InvalidRequestError:
        if ticket.has_directory or ticket.merges.exists():
            raise
    has_worktree = ticket.has_directory and ticket.repository and get_ticket_directory(ticket).exists()
    return take_snapshot(ticket) if has_worktree else None


def _diff_trees(directory: Path, start: str, end: str) -> tuple[list[JsonObject], str]:
    files: list[JsonObject] = []
    for line in list_records(directory, "diff-tree", "-r", "--numstat", start, end):
        added_lines, removed_lines, path = line.split("\t", 2)
        files.append(
            {"path": path}
            | ({} if added_lines == "-" else {"added": int(added_lines), "removed": int(removed_lines)})
        )
    return files, run_git(directory, "diff-tree", "-r", "--patch", start, end)


def _serialize_diff(files: list[JsonObject], patch: str, output_files: list[OutputFile]) -> JsonObject:
    mask = get_masker().mask
    patch = mask(patch)  # Mask before truncating, or part of a secret could remain.
    return {
        "files": [file | {"path": sanitize_text(mask(file["path"]))} for file in files[:MAX_LISTED_FILES]],
        "patch": sanitize_text(patch[:MAX_PATCH_CHARACTERS]),
        "output": [
            {
                "path": sanitize_text(mask(file.name)),
                "size": file.size,
                "keptIn": sanitize_text(str(file.archive_directory or "")),
                "url": file.build_url(),
            }
            for file in output_files[:MAX_LISTED_FILES]
        ],
        "truncated": max(len(files), len(output_files)) > MAX_LISTED_FILES
        or len(patch) > MAX_PATCH_CHARACTERS,
    }
