"""Session placement: a session is pinned to the first machine that has its directory."""

import os

from django.conf import settings
from django.utils.translation import gettext as _

from chat.agents.actions import requeue_turns
from chat.agents.config import get_default_workspace
from chat.machines.actions import register_machine, resume_sessions_locally
from chat.models import Agent, Heartbeat, Machine, Session, Ticket, Turn
from chat.runtime.actions import record_change
from chat.runtime.counters import ChangeType
from chat.runtime.leases import has_live_heartbeat
from chat.tickets.worktrees.directory import get_ticket_directory
from chat.turns.actions import mark_waiting_for_agent
from chat.turns.routing import get_turn_workspace
from chat.utils.text import escape_markdown


def try_place_locally(turn: Turn, agent: Agent) -> bool:
    """Call before claiming `turn`. If no machine has the directory, the last one runs it and fails."""
    if not settings.IS_CLUSTERED or agent.type in (Agent.Type.MODEL, Agent.Type.ATTACHED):
        return True
    local_machine_id, session_query = settings.MACHINE_ID, Session.objects.filter(pk=turn.session_id)
    if turn.session.machine_id not in (None, local_machine_id):
        _defer_to_machines([*Machine.objects.filter(pk=turn.session.machine_id)], turn)
        return False
    skipped_ids = {*turn.skipped_machine_ids.split(), local_machine_id}
    remaining_machines = (
        Machine.objects.filter(is_dispatcher=True).exclude(pk__in=skipped_ids).order_by("name")
    )
    if _has_local_directory(turn, agent) or not remaining_machines:
        if turn.session.machine_id:
            return True
        session_query.update(machine=register_machine())
        # Earlier turns may be deferred to an offline machine, and must run first.
        earlier_turns = Turn.objects.filter(
            session=turn.session_id, state=Turn.State.NO_AGENT, pk__lt=turn.pk
        )
        if has_earlier_turns := earlier_turns.exists():
            requeue_turns(earlier_turns)
        return not has_earlier_turns
    if local_machine_id not in turn.skipped_machine_ids or turn.session.machine_id:
        Turn.objects.filter(pk=turn.pk).update(skipped_machine_ids=" ".join(skipped_ids))
        session_query.update(machine=None)
        record_change(ChangeType.QUEUE)
    _defer_to_machines([*remaining_machines], turn)
    return False


def claim_local_tickets() -> None:
    """Claim a deleted machine's tickets with local directories: a merge or diff has no turn to place."""
    unplaced_tickets = Ticket.objects.filter(has_directory=True, turns__session__machine=None).distinct()
    if keys := [ticket.session_key for ticket in unplaced_tickets if get_ticket_directory(ticket).is_dir()]:
        resume_sessions_locally(keys)


def _has_local_directory(turn: Turn, agent: Agent) -> bool:
    ticket = turn.ticket
    if ticket and ticket.has_directory:
        directory = str(get_ticket_directory(ticket))
    else:
        is_pinned = ticket and (ticket.source or ticket.source_setting)
        directory = (ticket.source if ticket and is_pinned else get_turn_workspace(turn, agent)) or str(
            get_default_workspace()
        )
    # Unlike `Path` methods, these never raise for an unknown user or an unreadable directory.
    return os.path.isdir(os.path.expanduser(directory))  # noqa: PTH111, PTH112


def _defer_to_machines(machines: list[Machine], turn: Turn) -> None:
    if Session.objects.filter(pk=turn.session_id, holder__gt="").update(holder=""):
        record_change(ChangeType.QUEUE)
    if has_live_heartbeat(Heartbeat.objects.filter(is_dispatcher=True, machine__in=machines)):
        return
    names = ", ".join(escape_markdown(machine.name) for machine in machines)
    with turn.message.place.override_language():
        reason = _("This waits for the machine %s, which is not running. Messages are kept.") % names
        mark_waiting_for_agent(turn, reason)
    record_change(ChangeType.QUEUE)
