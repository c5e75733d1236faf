"""The actions that a connection to an attached pi runs."""

from django.utils.translation import gettext as _

from chat.agents.actions import requeue_turns
from chat.dispatch.actions import recover_sessions
from chat.models import Agent, Message, Place, Session, Turn
from chat.models.places import TERMINAL_TYPE
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.runtime.leases import is_holder_alive
from chat.runtime.masking import get_masker
from chat.stream.messages import append_message
from chat.turns.actions import retry_turn
from chat.turns.routing import ATTACHED_KEY_PREFIX, get_attached_session
from chat.utils import limits
from chat.utils.text import sanitize_text


def is_attached(agent_id: int) -> bool:
    return Agent.objects.filter(pk=agent_id, type=Agent.Type.ATTACHED).exists()


@action
def acquire_terminal_sessions(
    agent_id: int, holder: str, terminal: str, take_over: bool = False
) -> int | None:
    """Lease the agent's sessions and requeue their turns. Returns the chat session's id, None if denied."""
    if not is_attached(agent_id):
        return None
    sessions = [get_attached_session(agent_id), get_attached_session(agent_id, is_typed=True)]
    terminal = sanitize_text(terminal)
    for other_holder in {session.holder for session in sessions} - {"", holder}:
        # The same terminal may have reconnected through another web process.
        if (is_alive := is_holder_alive(other_holder)) and not (
            take_over or terminal == sessions[0].terminal
        ):
            return None
        recover_sessions(other_holder, crashed=not is_alive)
    leased_sessions = Session.objects.filter(pk__in=[session.pk for session in sessions])
    leased_sessions.update(holder=holder, agent=agent_id, terminal=terminal)
    requeue_turns(Turn.objects.filter(session__in=sessions))
    return sessions[0].pk


def is_session_holder(session_id: int, holder: str) -> bool:
    return Session.objects.filter(pk=session_id, holder=holder).exists()


@action
def receive_terminal_message(agent_id: int, message_id: str, text: str, steers: bool) -> None:
    """Idempotently store a message typed in the terminal. If it `steers` a running turn, create no turn."""
    agent = Agent.objects.filter(pk=agent_id).first()
    if not agent or Message.objects.filter(public_id=message_id).exists():
        return
    place_fields = {"type": TERMINAL_TYPE, "name": agent.name, "private": True}
    place = Place.objects.update_or_create(key=f"{TERMINAL_TYPE}:{agent_id}", defaults=place_fields)[0]
    text = get_masker().mask(text)
    if len(text) > limits.MAX_MESSAGE_CHARACTERS:
        text = text[: limits.MAX_MESSAGE_CHARACTERS] + "\n\n" + _("(The rest is only in the terminal.)")
    message = append_message(
        Message(public_id=message_id, role=Message.Role.USER, text=text, place=place), []
    )
    if not steers:
        session = get_attached_session(agent_id, is_typed=True)
        Turn.objects.create(message=message, session=session, context=session.context)
        record_change(ChangeType.QUEUE)


@action
def resume_turn(agent_id: int, message_id: str) -> bool:
    """Return whether a turn will consume the terminal's events for `message_id`.

    pi keeps running through a server restart or a lost connection, so a turn that ended that way is retried.
    """
    attached_turns = Turn.objects.filter(
        session__agent=agent_id, session__key__startswith=ATTACHED_KEY_PREFIX
    )
    if not (turn := attached_turns.filter(message__public_id=message_id).first()):
        return False
    if turn.state in (Turn.State.INTERRUPTED, Turn.State.FAILED):
        return retry_turn(turn.pk)
    return turn.state in Turn.OPEN
