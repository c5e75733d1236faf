"""Checks that run just before a turn is claimed, because settings can change while it is queued."""

from django.utils.translation import gettext as _

from chat.models import Agent, Turn
from chat.runtime.actions import record_change
from chat.runtime.counters import ChangeType
from chat.stream.messages import bump_message_revision
from chat.turns.actions import TurnOutcome, end_turn
from chat.turns.routing import resolve_message_session
from chat.utils.text import escape_markdown


def fail_if_agent_deleted(turn: Turn) -> bool:
    """Fail `turn` instead of reassigning it, because another agent has another workspace and permissions."""
    if agent_name := turn.session.deleted_agent_name:
        with turn.message.place.override_language():
            cause = _("This was meant for the agent %s, which has been deleted. Send it as a new message.")
        fail_unclaimed_turn(turn, cause % escape_markdown(agent_name))
    return bool(agent_name)


def fail_unclaimed_turn(turn: Turn, cause: str) -> None:
    end_turn(turn, TurnOutcome(Turn.State.FAILED, cause=cause, is_retriable=False))
    record_change(ChangeType.QUEUE)


def reroute_if_outdated(turn: Turn, agent: Agent) -> bool:
    """Reroute `turn` if its topic now excludes its guest, or if `agent` is no longer its place's agent."""
    session, message = turn.session, turn.message
    if turn.ticket_id or session.has_lost_topic:
        return False
    if session.topic:
        is_outdated = message.from_guest and not session.topic.guests
    else:
        is_outdated = not session.agent_id and message.place_agent_id not in (None, agent.pk)
    return is_outdated and reroute_turn(turn)


def reroute_turn(turn: Turn) -> bool:
    """Move `turn` to the session that its message resolves to now. Returns whether the session changed."""
    message = turn.message
    session = resolve_message_session(message, message.get_topics())
    if session == turn.session:
        return False
    Turn.objects.filter(pk=turn.pk).update(session=session, context=session.context)
    bump_message_revision(message.pk)
    record_change(ChangeType.QUEUE)
    return True


def describe_disabled_agent(turn: Turn, agent: Agent) -> str:
    with turn.message.place.override_language():
        text = _("The agent %s is disabled. Messages are kept, and answered once the owner enables it.")
    return text % escape_markdown(agent.name)
