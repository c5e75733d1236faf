"""Defers a turn for an attached pi until that pi is connected and allowed to run the turn."""

from django.utils.translation import gettext as _

from chat.dispatch.claim_checks import fail_unclaimed_turn, reroute_turn
from chat.models import Agent, Session, Turn
from chat.runtime.actions import record_change
from chat.runtime.counters import ChangeType
from chat.turns.actions import mark_waiting_for_agent
from chat.turns.routing import is_attached_session


def defer_attached_turn(turn: Turn, agent: Agent) -> bool:
    """Reroute, fail or defer `turn` before its claim. Returns False if it may run or involves no attached pi.

    Routing is evaluated again, because agents and channels can change while a message is queued.
    """
    session, message = turn.session, turn.message
    is_terminal_session = is_attached_session(session)
    is_attached_agent = agent.type == Agent.Type.ATTACHED
    if not (is_terminal_session or is_attached_agent):
        return False
    if not (turn.ticket_id or message.place.is_terminal) and reroute_turn(turn):
        return True
    if turn.ticket_id and not session.agent_id and (worker_agent := Agent.objects.filter_startable().first()):
        # The ticket was created before any agent existed.
        Session.objects.filter(pk=session.pk).update(agent=worker_agent)
    elif is_terminal_session and message.from_guest:
        with message.place.override_language():
            fail_unclaimed_turn(
                turn, _("An attached pi does not answer guests, because it never asks for approval.")
            )
    elif is_terminal_session and is_attached_agent and session.agent_id and session.holder:
        return False
    else:
        with message.place.override_language():
            mark_waiting_for_agent(
                turn, _describe_missing_terminal() if is_terminal_session else _describe_missing_agent()
            )
    record_change(ChangeType.QUEUE)
    return True


def _describe_missing_terminal() -> str:
    return _("pi is not attached. Messages are kept, and answered once it is open in a terminal.")


def _describe_missing_agent() -> str:
    return _("No agent may answer here yet. Messages are kept, and answered once the owner adds another.")
