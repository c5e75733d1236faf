"""Reading a ticket's diff from any machine. All functions block."""

import json
from contextlib import suppress

from django.conf import settings
from django.utils.translation import gettext as _

from chat.models import Machine, SavedDiff, Ticket, TicketMerge
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.serializers import JsonObject
from chat.stream.ticket_state import record_directory
from chat.tickets.worktrees import diff
from chat.tickets.worktrees.removal import has_unmerged_work
from chat.utils.errors import InvalidRequestError

EMPTY_DIFF: JsonObject = {
    "files": [],
    "patch": "",
    "output": [],
    "truncated": False,
    "tree": "",
    "merge": None,
}


def get_ticket_diff(ticket: Ticket, merge: TicketMerge | None = None) -> JsonObject:
    """Compute the diff if the ticket is local. Otherwise return the diff saved by its machine."""
    if not _find_other_machine(ticket):
        return diff.compute_diff(ticket, merge)
    saved_diff = SavedDiff.objects.filter(ticket=ticket).first()
    diff_data = EMPTY_DIFF | (json.loads(saved_diff.diff_json) if saved_diff else {})
    if merge and merge.pk != diff_data["merge"]:
        check_ticket_is_local(ticket)
    if ticket.state == Ticket.State.DISCARDED and not diff_data["merge"]:
        diff_data |= {"files": [], "patch": ""}
    return diff_data | {"output": [file | {"url": ""} for file in diff_data["output"]]}


def check_ticket_is_local(ticket: Ticket) -> None:
    if machine := _find_other_machine(ticket):
        raise InvalidRequestError(
            _("That is on the machine %s, and only a panel that it serves can show it.") % machine
        )


def _find_other_machine(ticket: Ticket) -> Machine | None:
    if not settings.IS_CLUSTERED:
        return None
    return Machine.objects.filter(sessions__key=ticket.session_key).exclude(pk=settings.MACHINE_ID).first()


def record_turn_changes(ticket: Ticket) -> None:
    """Call before storing the outcome of each of the ticket's turns."""
    if ticket.has_directory and ticket.merges.exists():
        record_directory(ticket, is_merged=not has_unmerged_work(ticket, including_output=True))
    save_diff(ticket)


def save_diff(ticket: Ticket) -> None:
    if settings.IS_CLUSTERED:
        # A worker can corrupt its worktree, which must not prevent its reply from being stored.
        with suppress(InvalidRequestError, OSError):
            _store_diff(ticket, json.dumps(get_ticket_diff(ticket)))


@action
def _store_diff(ticket: Ticket, diff_json: str) -> None:
    SavedDiff.objects.update_or_create(ticket=ticket, defaults={"diff_json": diff_json})
    record_change(ChangeType.TICKETS)
