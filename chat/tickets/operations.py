"""Stopping, retrying, merging and discarding a ticket."""

import re
from collections.abc import Collection

from django.conf import settings
from django.utils import timezone
from django.utils.translation import gettext as _

from chat.models import Place, Session, Ticket, Turn
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.stream.attention import set_needs_you
from chat.stream.authors import Author
from chat.stream.messages import post_notice
from chat.stream.ticket_state import find_unfinished_turns, record_directory, refresh_ticket
from chat.tickets.visibility import get_visible_tickets
from chat.turns.actions import retry_turn, stop_turn
from chat.utils.errors import InvalidRequestError, NotFoundError
from chat.utils.text import sanitize_text

# A follow-up recreates the directory at the same path, from the repository's current state.
CLEARED_DIRECTORY_FIELDS = {"branch": "", "has_directory": False, "is_prepared": False}


def find_ticket(number: int, place: Place, author: Author) -> Ticket:
    if ticket := get_visible_tickets(place, author.owner).filter(pk=number).first():
        return ticket
    raise NotFoundError(_("There is no ticket #%d here.") % number)


@action
def stop_ticket(ticket: Ticket, author: Author) -> list[Turn]:
    """Stop the ticket's running and queued turns. A guest can stop only their own turns."""
    turns = ticket.turns.filter(state__in=Turn.OPEN).select_related("message").order_by("pk")
    if not turns:
        raise InvalidRequestError(_("#%d is not running.") % ticket.pk)
    if not (stopped_turns := [turn for turn in turns if author.can_stop(turn.message)]):
        raise InvalidRequestError(_("A guest can stop only their own work."))
    for turn in stopped_turns:
        stop_turn(turn.pk)
    return stopped_turns


@action
def retry_ticket(ticket: Ticket, author: Author) -> None:
    """Requeue the ticket's unfinished turns in their original order. A guest retries only their own."""
    ticket.refresh_from_db()
    turns = [
        turn
        for turn in find_unfinished_turns(ticket).select_related("message")
        if author.can_stop(turn.message)
    ]
    if not turns:
        raise InvalidRequestError(_("#%d has nothing to retry.") % ticket.pk)
    for turn in turns:
        retry_turn(turn.pk)


@action
def request_merge(ticket: Ticket, author: Author, place: Place, reviewed_tree: str = "") -> None:
    """The dispatch service merges, and posts the result to `place`. `reviewed_tree` is the diff's tree."""
    ticket.refresh_from_db()
    if not (author.owner or author.approver):
        raise InvalidRequestError(_("Only the owner or an approver can merge."))
    if ticket.state == Ticket.State.MERGED:
        raise InvalidRequestError(_("#%d is already merged.") % ticket.pk)
    if ticket.state in Ticket.ACTIVE:
        raise InvalidRequestError(_("#%d is still at work. Wait for it, or stop it first.") % ticket.pk)
    if not (ticket.has_directory and ticket.repository):
        raise InvalidRequestError(_("#%d has no branch to merge.") % ticket.pk)
    if not re.fullmatch("([0-9a-f]{40}|[0-9a-f]{64})?", reviewed_tree):
        raise InvalidRequestError(_("tree must be the value that tickets/diff returned."))
    _request_operation(ticket, Ticket.Operation.MERGE, place, reviewed_tree)


@action
def request_discard(ticket: Ticket, place: Place) -> None:
    """Request deletion of the ticket's directory, branch and unmerged changes. Output files are archived."""
    ticket.refresh_from_db()
    if ticket.state not in Ticket.CLOSED:
        _request_operation(ticket, Ticket.Operation.DISCARD, place)
        for turn_id in list(ticket.turns.filter(state__in=Turn.OPEN).values_list("pk", flat=True)):
            stop_turn(turn_id)


def _request_operation(
    ticket: Ticket, operation: Ticket.Operation, place: Place, reviewed_tree: str = ""
) -> None:
    if ticket.operation not in ("", Ticket.Operation.CLEANUP, operation):
        raise InvalidRequestError(_("#%d is being merged or discarded.") % ticket.pk)
    if ticket.operation != operation:
        values = {
            "operation": operation,
            "operation_place": place,
            "reviewed_tree": reviewed_tree,
            "note": "",
        }
        Ticket.objects.filter(pk=ticket.pk).update(**values)
        record_change(ChangeType.TICKETS, ChangeType.CONTROLS)


def claim_operations(holder: str, busy_session_ids: Collection[int]) -> dict[int, Ticket]:
    """Lease the sessions of tickets that have a pending operation. Return the tickets by session id."""
    return (
        _claim_operations(holder, busy_session_ids)
        if Ticket.objects.filter(operation__gt="").exists()
        else {}
    )


@action
def _claim_operations(holder: str, busy_session_ids: Collection[int]) -> dict[int, Ticket]:
    tickets_by_session = {}
    for ticket in Ticket.objects.filter(operation__gt="").select_related("operation_place"):
        session = Session.objects.get(key=ticket.session_key)
        is_remote = settings.IS_CLUSTERED and session.machine_id not in (None, settings.MACHINE_ID)
        if session.holder in ("", holder) and not is_remote and session.pk not in busy_session_ids:
            Session.objects.filter(pk=session.pk).update(holder=holder)
            tickets_by_session[session.pk] = ticket
    return tickets_by_session


@action
def record_merge(ticket: Ticket, branch: str, commit: str, start_commit: str) -> None:
    """Call before removing the directory, so that a resumed operation does not look for changes in it."""
    ticket.merges.get_or_create(commit=commit, defaults={"branch": branch, "start_commit": start_commit})
    record_directory(ticket, is_merged=True, base_branch=branch)


@action
def finish_operation(ticket: Ticket, note: str, public_note: str, closed_state: Ticket.State | None) -> None:
    """`public_note` replaces `note` in the notice if `operation_place` is not private."""
    assert ticket.operation_place
    changes: dict[str, object] = {"operation": "", "note": sanitize_text(note), "reviewed_tree": ""}
    if closed_state:
        changes |= CLEARED_DIRECTORY_FIELDS | {
            "state": closed_state,
            "is_merged": closed_state == Ticket.State.MERGED,
        }
        changes |= {"closed_at": timezone.now(), "allow_all": False}
        set_needs_you(ticket.messages.all(), False)
    Ticket.objects.filter(pk=ticket.pk).update(**changes)
    post_notice(
        ticket.operation_place, note if ticket.operation_place.private else public_note, ticket=ticket
    )
    refresh_ticket(ticket.pk)


@action
def finish_cleanup(ticket: Ticket, is_removed: bool) -> None:
    """A merge or discard that was requested during the cleanup stays pending."""
    changes = CLEARED_DIRECTORY_FIELDS | {"allow_all": False} if is_removed else {}
    Ticket.objects.filter(pk=ticket.pk).update(is_merged=is_removed, **changes)
    refresh_ticket(ticket.pk)
    Ticket.objects.filter(pk=ticket.pk, operation=Ticket.Operation.CLEANUP).update(operation="")
