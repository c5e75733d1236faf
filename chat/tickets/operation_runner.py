"""Executing a ticket's pending operation. Each step is idempotent, so an operation resumes after a crash.

These functions block and use the database, so they run on a worker thread.
"""

import logging
from contextlib import suppress
from dataclasses import dataclass, field

from django.utils.translation import gettext as _

from chat.models import Ticket
from chat.runtime.masking import get_masker
from chat.stream.ticket_state import record_directory
from chat.tickets.operations import finish_cleanup, finish_operation, record_merge
from chat.tickets.worktrees import directory, merging, removal
from chat.tickets.worktrees.errors import get_public_message
from chat.tickets.worktrees.output import list_output
from chat.tickets.worktrees.relocation import repair_ticket
from chat.tickets.worktrees.saved_diffs import save_diff
from chat.tickets.worktrees.snapshots import take_snapshot
from chat.utils.errors import MALFORMED_DATA_ERRORS, InvalidRequestError

logger = logging.getLogger(__name__)


@dataclass
class OperationReport:
    """The outcome in two versions: `private` for the owner, and `public` (no paths) for shared places."""

    private: list[str] = field(default_factory=list)
    public: list[str] = field(default_factory=list)

    def add(self, *sentences: str) -> None:
        self.private += sentences
        self.public += sentences

    def add_error(self, template: str, error: InvalidRequestError | OSError) -> None:
        self.private.append(template % error)
        self.public.append(template % get_public_message(error))


def apply_operation(ticket: Ticket) -> None:
    with directory.lock_directory(ticket):
        ticket.refresh_from_db()  # A previous lease holder may have executed the operation while stopping.
        if ticket.operation == Ticket.Operation.CLEANUP:
            finish_cleanup(ticket, is_removed=_remove_if_unchanged(ticket))
        elif ticket.operation:
            _merge_or_discard(ticket)
        ticket.refresh_from_db()
        save_diff(ticket)


def _merge_or_discard(ticket: Ticket) -> None:
    report, state, is_merge = OperationReport(), None, ticket.operation == Ticket.Operation.MERGE
    error_template = _("Not merged. %s") if is_merge else _("Not discarded. %s")
    try:
        state = _execute_merge(ticket, report) if is_merge else _execute_discard(ticket, report)
    except (InvalidRequestError, OSError) as error:
        report.add_error(error_template, error)
    except MALFORMED_DATA_ERRORS as error:
        # If the operation stayed pending, it would crash the dispatcher on every start.
        logger.exception("The operation of ticket %d failed.", ticket.pk)
        report.add(_("Superchat met an unexpected %s. Its log has more.") % type(error).__name__)
    mask = get_masker().mask
    finish_operation(ticket, mask(" ".join(report.private)), mask(" ".join(report.public)), state)


def _execute_merge(ticket: Ticket, report: OperationReport) -> Ticket.State | None:
    if not ticket.is_merged:
        _merge_changes(ticket)
    report.add(_("Merged into `%s`.") % ticket.merges.latest("pk").branch)
    if not ticket.has_directory:
        return Ticket.State.MERGED
    try:
        repair_ticket(ticket)
        if not removal.has_unmerged_work(ticket, including_output=False):
            _remove_merged_directory(ticket, report)
            return Ticket.State.MERGED
        report.add(_("Its directory stays, because it has newer changes."))
    except (InvalidRequestError, OSError) as error:
        report.add_error(_("Its directory stays until you merge again. %s"), error)
    record_directory(ticket, is_merged=False)
    return None


def _merge_changes(ticket: Ticket) -> None:
    repair_ticket(ticket)
    if not directory.get_ticket_directory(ticket).exists():
        directory.create_directory(ticket)
    if not ticket.reviewed_tree:
        with suppress(InvalidRequestError):  # `merge_ticket` raises a more specific error.
            record_directory(ticket, reviewed_tree=take_snapshot(ticket).tree)
    if result := merging.merge_ticket(ticket):
        record_merge(ticket, result.branch, result.commit, result.start_commit)
    elif ticket.merges.exists():
        record_directory(ticket, is_merged=True)
    elif list_output(ticket, take_snapshot(ticket)):
        raise InvalidRequestError(
            _(
                "The worker made only files that git ignores. "
                "Download them from its Changes tab in the panel. Discard keeps them too."
            )
        )
    else:
        raise InvalidRequestError(_("The worker changed nothing."))


def _execute_discard(ticket: Ticket, report: OperationReport) -> Ticket.State:
    details = OperationReport()
    try:
        repair_ticket(ticket)
    except InvalidRequestError as error:
        details.add_error(_("Its branch was not deleted. %s"), error)
        ticket.repository = ""  # The path may now hold an unrelated repository, which must not change.
    _archive_output(ticket, details)
    details.add(*removal.remove_directory(ticket, discard_commits=True))
    report.add(_("Discarded."), *([_("What was merged earlier stays.")] if ticket.merges.exists() else []))
    report.private += details.private
    report.public += details.public
    return Ticket.State.DISCARDED


def _remove_if_unchanged(ticket: Ticket) -> bool:
    try:
        with directory.lock_directory(ticket):
            repair_ticket(ticket)
            if removal.has_unmerged_work(ticket, including_output=True):
                return False
            _remove_merged_directory(ticket, OperationReport())
    except (InvalidRequestError, OSError) as error:
        logger.warning("Cannot remove the directory of merged ticket %d: %s", ticket.pk, error)
        return False
    return True


def _remove_merged_directory(ticket: Ticket, report: OperationReport) -> None:
    report.add(*removal.preserve_detached_commits(ticket))
    _archive_output(ticket, report)
    report.add(*removal.remove_directory(ticket, discard_commits=False))


def _archive_output(ticket: Ticket, report: OperationReport) -> None:
    if archive_directory := removal.archive_output(ticket):
        report.private.append(_("Files that are not in git were moved to `%s`.") % archive_directory)
        report.public.append(_("Files that are not in git were kept for the owner."))
