"""Creating, stopping, retrying and ending turns."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, Min, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from chat.models import Agent, Message, Place, Session, Topic, Turn, WorkSettings
from chat.models.stream import generate_message_id
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.stream.attention import set_needs_you
from chat.stream.authors import Author
from chat.stream.messages import append_message, bump_message_revision, post_notice, queue_deliveries
from chat.stream.ticket_state import refresh_ticket
from chat.turns.approvals import end_open_steps
from chat.turns.routing import (
    find_terminal_reply_places,
    get_routing_topic,
    get_scope,
    list_agent_types,
    resolve_message_session,
    resolve_session,
)
from chat.utils import limits
from chat.utils.compiled_queries import compiled_query, insert_row, update_row
from chat.utils.errors import InvalidRequestError
from chat.utils.storage import StoredFile


@dataclass(frozen=True)
class TurnOutcome:
    state: Turn.State
    text: str = ""  # The agent's complete or partial reply.
    html: str = ""
    cause: str = ""
    files: Sequence[StoredFile] = ()
    is_retriable: bool = True  # Whether to tell the sender how to retry a failure.


@compiled_query
def _count_queued_turns(session_id: int) -> QuerySet[Turn, int]:
    queued_turns = Turn.objects.filter(state__in=Turn.QUEUED, session=session_id).values("state")
    counts: QuerySet[Turn, int] = queued_turns.annotate(count=Count("pk")).values_list("count", flat=True)
    return counts


@compiled_query
def _find_settings_with_orchestrator() -> QuerySet[WorkSettings, int]:
    return WorkSettings.objects.filter(orchestrator__isnull=False).values_list("pk", flat=True)


@compiled_query
def _list_mirror_places() -> QuerySet[Place]:
    return Place.objects.filter(mirror=True)


def check_queue_capacity(session: Session) -> None:
    if sum(_count_queued_turns(session.pk)) >= limits.MAX_QUEUED_TURNS:
        raise InvalidRequestError(
            _("%s messages are already waiting here, which is the limit. Send this one later.")
            % f"{limits.MAX_QUEUED_TURNS:,}"
        )


def create_turn(message: Message, topics: list[Topic]) -> Turn:
    """Queue a turn in the message's session. With an orchestrator, the turn starts as ASSESSING."""
    session = resolve_message_session(message, topics)
    check_queue_capacity(session)
    agent_types = dict(list_agent_types())
    is_attached = agent_types.get(session.agent_id or next(iter(agent_types), 0)) == Agent.Type.ATTACHED
    needs_assessment = not is_attached and bool(_find_settings_with_orchestrator())
    state = Turn.State.ASSESSING if needs_assessment else Turn.State.WAITING
    turn = insert_row(Turn(message=message, session=session, context=session.context, state=state))
    if not agent_types:
        mark_waiting_for_agent(turn)
    elif not needs_assessment:
        record_change(ChangeType.QUEUE)
    return turn


def mark_waiting_for_agent(turn: Turn, reason: str = "") -> None:
    """The panel shows the state on each message. Any other place gets one notice per `reason`."""
    place = turn.message.place
    is_notified = Turn.objects.filter(
        state=Turn.State.NO_AGENT, message__place=place, activity=reason
    ).exists()
    Turn.objects.filter(pk=turn.pk).update(state=Turn.State.NO_AGENT, activity=reason)
    bump_message_revision(turn.message_id)
    if not is_notified and not place.is_panel:
        with place.override_language():
            text = _("No agent is set up yet. Messages are kept, and answered once the owner adds one.")
        post_notice(place, reason or text, reply_to=turn.message)


def end_turn(turn: Turn, outcome: TurnOutcome, **turn_fields: object) -> None:
    """Store `outcome` as the turn's reply, and queue its deliveries."""
    message = turn.message
    is_done = outcome.state == Turn.State.DONE
    with message.place.override_language():
        text = outcome.text if is_done else _describe_outcome(turn, outcome)
    reply = Message(
        public_id=turn.draft_id or generate_message_id(),
        role=Message.Role.AGENT,
        kind=_get_reply_kind(turn, outcome.state),
        text=text,
        html=outcome.html,
        place=message.place,
        sender_name=turn.agent_name,
        reply_to=message,
        ticket=turn.ticket,
        needs_you=_needs_attention(turn, outcome),
    )
    append_message(reply, message.get_topics(), outcome.files)
    if not message.place.is_terminal:
        queue_deliveries(reply, _list_mirror_places() if message.place.is_panel else [message.place])
    elif is_done:
        queue_deliveries(reply, find_terminal_reply_places())
    clear_run_state(turn, state=outcome.state, reply=reply, ended_at=timezone.now(), **turn_fields)


def clear_run_state(turn: Turn, **changes: object) -> None:
    """Reset the fields that apply only to a running turn."""
    if turn.step_count:
        end_open_steps(turn)
    cleared_fields = dict.fromkeys(("draft_id", "draft", "activity", "skipped_machine_ids"), "")
    update_row(turn, stop_requested=False, allow_all=False, **cleared_fields, **changes)
    bump_message_revision(turn.message_id)
    refresh_ticket(turn.ticket_id)
    if not turn.message.place.is_panel:
        record_change(ChangeType.PROGRESS)


def _needs_attention(turn: Turn, outcome: TurnOutcome) -> bool:
    if outcome.state != Turn.State.DONE:
        return outcome.state != Turn.State.STOPPED
    return bool(turn.ticket_id) and outcome.text.rstrip(" \n*_").endswith(("?", "？"))


def _get_reply_kind(turn: Turn, state: Turn.State) -> str:
    if state == Turn.State.DONE:
        return Message.Kind.RETRY if turn.epoch > 1 else ""
    return Message.Kind.STOPPED if state == Turn.State.STOPPED else Message.Kind.ERROR


def _describe_continuation(turn: Turn) -> str:
    message = turn.message
    if turn.ticket_id:
        return _("Send `#%d continue`, and it carries on in the same session.") % turn.ticket_id
    if message.inherited_agent_id or get_routing_topic(message.get_topics(), not message.from_guest):
        return _("Reply to this message to tell it to continue. A new message goes to another session.")
    return _("Tell it to continue, and it carries on in the same session.")


def _describe_outcome(turn: Turn, outcome: TurnOutcome) -> str:
    if outcome.state == Turn.State.STOPPED:
        paragraphs = [_("Stopped.")]
    elif outcome.state == Turn.State.INTERRUPTED:
        paragraphs = [
            _("A restart interrupted this. The agent may already have acted, so it was not run again."),
            _describe_continuation(turn),
        ]
    else:
        paragraphs = [_("No answer: %s") % outcome.cause]
        if outcome.is_retriable and turn.ticket_id:
            paragraphs.append(
                _("To retry, send `#%d try again` or press Retry in the panel.") % turn.ticket_id
            )
        elif outcome.is_retriable and not (turn.message.place.is_panel or turn.message.place.is_terminal):
            paragraphs.append(_("To retry, send the message again or press Retry in the panel."))
    if outcome.text.strip():
        paragraphs += ["---", outcome.text]
    return "\n\n".join(paragraphs)


@action
def stop_turn(turn_id: int) -> bool:
    turn = Turn.objects.select_related("message__place").filter(pk=turn_id, state__in=Turn.OPEN).first()
    if not turn:
        return False
    if turn.state == Turn.State.RUNNING:
        # The lease holder stops the agent before ending the turn, so that turns never overlap.
        Turn.objects.filter(pk=turn.pk).update(stop_requested=True)
        end_open_steps(turn)
        bump_message_revision(turn.message_id)
        record_change(ChangeType.CONTROLS)
    else:
        end_turn(turn, TurnOutcome(Turn.State.STOPPED))
    return True


@action
def stop_current_turns(place: Place, author: Author, topic: Topic | None = None) -> list[Turn]:
    """Stop the running turns that `author` controls, or else each session's next turn. Tickets are exempt."""
    turn_filter = Q(message__place=place)
    if author.owner:
        turn_filter |= Q(session__scope=get_scope(place, is_owner=True))
    else:
        turn_filter &= Q(message__from_guest=True, message__sender_id=author.id)
    if topic:
        turn_filter &= Q(topic.build_message_filter())
    turns = Turn.objects.filter(turn_filter, ticket=None).select_related("message")
    running_turns = turns.filter(state=Turn.State.RUNNING)
    queued_turns = turns.filter(state__in=Turn.QUEUED).values("session").annotate(first=Min("pk"))
    current_turns = list(running_turns) or list(turns.filter(pk__in=queued_turns.values("first")))
    for turn in current_turns:
        stop_turn(turn.pk)
    return current_turns


@action
def retry_turn(turn_id: int) -> bool:
    """Requeue a failed, stopped or interrupted turn. Its earlier outcome stays in the stream."""
    if not (turn := Turn.objects.filter(pk=turn_id, state__in=Turn.RETRIABLE).first()):
        return False
    Turn.objects.filter(pk=turn.pk).update(
        state=Turn.State.WAITING, crash_count=0, ended_at=None, context=turn.session.context
    )
    bump_message_revision(turn.message_id)
    set_needs_you(Message.objects.filter(pk=turn.reply_id or 0), False)
    refresh_ticket(turn.ticket_id)
    record_change(ChangeType.QUEUE)
    return True


def start_new_chat(place: Place, author: Author, topics: list[Topic]) -> None:
    """Replace the sessions' contexts. Turns that are already queued keep their original context."""
    if topics:
        sessions = [resolve_session(place, author.owner, topics)]
    else:
        sessions = list(Session.objects.filter(scope=get_scope(place, author.owner)))
    for session in sessions:
        Session.objects.filter(pk=session.pk).update(context=uuid.uuid4())
