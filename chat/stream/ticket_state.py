"""Synchronizing a ticket's row with its turns and its directory."""

from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from chat.models import Approval, Ticket, Turn
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType

TICKET_STATE_BY_TURN_STATE: dict[str, Ticket.State] = {
    Turn.State.DONE: Ticket.State.DONE,
    Turn.State.FAILED: Ticket.State.FAILED,
    Turn.State.INTERRUPTED: Ticket.State.UNFINISHED,
}


def refresh_ticket(ticket_id: int | None) -> None:
    """Recompute the ticket's state. Call after any state change of its turns or approvals."""
    if not ticket_id:
        return
    ticket = Ticket.objects.get(pk=ticket_id)
    states = list(ticket.turns.order_by("ended_at").values_list("state", flat=True))
    changes: dict[str, object] = {"updated_at": timezone.now()}
    if Turn.State.RUNNING in states:
        has_pending_approval = Approval.objects.filter(
            state=Approval.State.PENDING, step__turn__ticket=ticket_id
        ).exists()
        changes["state"] = Ticket.State.NEEDS_YOU if has_pending_approval else Ticket.State.WORKING
    elif any(state in Turn.QUEUED for state in states):
        changes["state"] = Ticket.State.QUEUED
    else:
        last_state = states[-1] if states else ""
        changes["state"] = _get_idle_state(ticket, last_state)
        if _needs_cleanup(ticket, last_state):
            changes["operation"] = Ticket.Operation.CLEANUP
            record_change(ChangeType.CONTROLS)
    Ticket.objects.filter(pk=ticket_id).update(**changes)
    record_change(ChangeType.TICKETS, ChangeType.QUEUE)  # A worker slot may have been released.


def _get_idle_state(ticket: Ticket, last_state: str) -> str:
    if ticket.is_merged:
        return Ticket.State.MERGED
    if ticket.state == Ticket.State.DISCARDED:
        return ticket.state
    if last_state == Turn.State.DONE and find_unfinished_turns(ticket).exists():
        return Ticket.State.UNFINISHED
    return TICKET_STATE_BY_TURN_STATE.get(last_state, Ticket.State.STOPPED)


def _needs_cleanup(ticket: Ticket, last_state: str) -> bool:
    """Whether a follow-up to a merged ticket just ended, and may have changed nothing."""
    if ticket.operation or not ticket.has_directory or ticket.state not in Ticket.ACTIVE:
        return False
    # After a crash, nothing has inspected the directory yet.
    return ticket.is_merged or (last_state != Turn.State.DONE and ticket.merges.exists())


def find_unfinished_turns(ticket: Ticket) -> QuerySet[Turn]:
    """Return the turns that failed, were interrupted or were stopped since `closed_at`, oldest first.

    A stopped turn whose prompt was sent is superseded by a later message that the worker completed.
    """
    turns = ticket.turns.filter(state__in=Turn.RETRIABLE).order_by("pk")
    if ticket.closed_at:
        turns = turns.filter(ended_at__gt=ticket.closed_at)
    if last_done_message_at := ticket.turns.filter(state=Turn.State.DONE).aggregate(at=Max("message__at"))[
        "at"
    ]:
        turns = turns.exclude(Q(state=Turn.State.STOPPED, ended_at__lt=last_done_message_at) & ~Q(prompt=""))
    return turns


@action
def record_directory(ticket: Ticket, **fields: object) -> None:
    Ticket.objects.filter(pk=ticket.pk).update(**fields)
    vars(ticket).update(fields)
    record_change(ChangeType.TICKETS)
