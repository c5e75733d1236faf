"""Cancelling the pending work of a restored database, which may have been executed after the backup."""

from collections.abc import Mapping

from django.contrib.sessions.models import Session as LoginSession
from django.db import DEFAULT_DB_ALIAS, connections
from django.utils import timezone
from django.utils.translation import gettext as _

from bridges.actions.senders import rotate_pairing_code
from bridges.models import Channel, Connection, PendingThread, Preview, Reaction
from chat.models import Catalog, Decision, Delivery, Session, TaggingRun, Ticket, Turn
from chat.runtime import counters
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.stream.deliveries import update_deliveries
from chat.turns.actions import TurnOutcome, end_turn
from superchat.backups.tables import advance_sequences
from superchat.models import FirstRunLink


def advance_numbering(last_change: int, last_ids: Mapping[str, int]) -> None:
    """Prevent reuse of approval and ticket numbers, and of change numbers that an open panel has seen."""
    counters.set_values(
        {counters.CHANGE_NUMBER: max(last_change, counters.read_values()[counters.CHANGE_NUMBER])}
    )
    advance_sequences(connections[DEFAULT_DB_ALIAS], last_ids)


@action
def cancel_pending_work() -> list[str]:
    """Cancelled turns and deliveries appear under "needs you", where they can be retried."""
    delivery_count = update_deliveries(
        Delivery.objects.filter(state__in=Delivery.OPEN),
        state=Delivery.State.FAILED,
        error=_("Restored from a backup. It may have been sent since, so it was not sent again."),
        ended_at=timezone.now(),
    )
    turns = list(Turn.objects.filter(state__in=Turn.OPEN).order_by("pk"))
    cause = _("Restored from a backup. This may have been done since, so it was not run again.")
    for turn in turns:
        end_turn(turn, TurnOutcome(Turn.State.FAILED, turn.draft, cause=cause))
    # Show those failures only in the panel: the channel may have received the real reply long ago.
    Delivery.objects.filter(state__in=Delivery.OPEN).delete()
    pending_decisions = Decision.objects.filter(kind=Decision.Kind.PENDING)
    pending_decisions.update(kind=Decision.Kind.FALLBACK, reason=cause, decided_at=timezone.now())
    # Keep CLEANUP: it is automatic, and removes only a directory with no unmerged work.
    operation_count = Ticket.objects.exclude(operation__in=["", Ticket.Operation.CLEANUP]).update(
        operation="", note=cause
    )
    TaggingRun.objects.filter(state=TaggingRun.State.RUNNING).update(state=TaggingRun.State.CANCELLED)
    for job_manager in (Preview.objects, Reaction.objects, PendingThread.objects):
        job_manager.all().delete()
    # With the old cursors, channels would refetch and execute every message sent after the backup.
    Connection.objects.update(cursors={}, holder="", is_login_requested=False)
    # Clear leases: a takeover kills the holder's agents, which may still be running in the original home.
    for lease_manager in (Session.objects, Decision.objects, TaggingRun.objects, Catalog.objects):
        lease_manager.update(holder="")
    LoginSession.objects.all().delete()
    # A pairing code that was unused in the backup may since have been posted in a shared room.
    for channel in Channel.objects.all():
        if channel.pairing_code:
            rotate_pairing_code(channel)
    FirstRunLink.objects.all().delete()
    record_change(ChangeType.RESET)
    if not (turns or delivery_count or operation_count):
        return []
    params = {"turns": len(turns), "unsent": delivery_count, "orders": operation_count}
    return [
        _("Not resumed: %(turns)d turns, %(unsent)d deliveries, %(orders)d merges or discards.") % params,
        _("They may have been done after the backup. Retry those that were not, in the panel or the admin."),
    ]
