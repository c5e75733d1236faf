"""Receiving a user message."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from chat.inbound.controls import execute_control
from chat.inbound.tag_resolution import find_inherited_agent_id, inherit_topics, parse_tags, resolve_tags
from chat.models import Message, Place, Ticket, Topic, Turn
from chat.models.stream import MESSAGE_ID_PREFIX, generate_message_id
from chat.runtime.actions import action
from chat.stream.authors import Author
from chat.stream.messages import append_message
from chat.tickets.actions import Subtask, assign_to_ticket, choose_worker, create_tickets
from chat.tickets.orchestrator.actions import queue_for_assessment
from chat.tickets.request_parser import parse_worker_request
from chat.tickets.visibility import find_referenced_ticket, strip_ticket_number
from chat.turns.actions import create_turn
from chat.turns.routing import get_routing_topic
from chat.utils import limits
from chat.utils.compiled_queries import UpdateSpec, compiled_query, compiled_update, get_first
from chat.utils.control_parser import ControlType, parse_control
from chat.utils.errors import InvalidRequestError
from chat.utils.storage import StoredFile
from chat.utils.text import sanitize_text

CLIENT_ID_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}")


@dataclass(frozen=True)
class IncomingMessage:
    place: Place
    author: Author
    text: str
    tags: Sequence[str] = ()
    client_id: str = ""  # Idempotency key, which becomes the message's `public_id`.
    external_id: str = ""  # Idempotency key that is unique within `place`.
    sent_at: datetime | None = None
    quote: str = ""
    replied_message: Message | None = None  # Must be visible to `place`. Its tags are inherited.
    ticket_number: int | None = None  # From the replied message, or from the panel's ticket page.
    files: Sequence[StoredFile] = ()
    language: str | None = None  # Stored as `place.language`, for later notices.


@action
def receive_message(incoming: IncomingMessage) -> tuple[Message, bool]:
    """Store a message and create its turn or execute its control. Return `(message, created)`.

    Raises `InvalidRequestError`, in which case nothing is stored.
    """
    if duplicate := find_duplicate_message(incoming.place, incoming.client_id, incoming.external_id):
        if duplicate.role != Message.Role.USER or duplicate.place_id != incoming.place.pk:
            raise InvalidRequestError(_("clientId is already the id of another message."))
        return duplicate, False
    if incoming.language:
        incoming.place.language = incoming.language
        _set_language(incoming.place.pk, incoming.language)
    with incoming.place.override_language():
        sent_at = incoming.sent_at or timezone.now()
        _check_limits(incoming, sent_at)
        text, inline_tags = parse_tags(incoming.text)
        ticket = find_referenced_ticket(incoming.place, incoming.author.owner, text, incoming.ticket_number)
        control = None if incoming.files else parse_control(strip_ticket_number(text, ticket))
        topics = resolve_tags([*incoming.tags, *inline_tags], incoming.author.owner)
        inherited_agent_id = None
        if ticket:
            topics = topics or (ticket.opened_by.get_topics() if ticket.opened_by else [])
        elif incoming.replied_message and (not control or control.type is ControlType.NEW_CHAT):
            if not get_routing_topic(topics, incoming.author.owner):
                inherited_agent_id = find_inherited_agent_id(
                    incoming.replied_message, incoming.place, incoming.author.owner
                )
            topics = inherit_topics(topics, incoming.replied_message, incoming.place, incoming.author.owner)
        message = Message(
            public_id=incoming.client_id or generate_message_id(),
            role=Message.Role.USER,
            kind=Message.Kind.CONTROL if control else "",
            text=text,
            quote=sanitize_text(incoming.quote),
            at=sent_at,
            place=incoming.place,
            external_id=incoming.external_id,
            sender_name=sanitize_text(incoming.author.name)[:200],
            sender_id=incoming.author.id,
            from_guest=not incoming.author.owner,
            inherited_agent_id=inherited_agent_id,
        )
        append_message(message, topics, incoming.files)
        if control:
            execute_control(control, message, incoming.author, topics, ticket)
        else:
            _route_message(message, topics, ticket)
    return message, True


def find_duplicate_message(place: Place, client_id: str = "", external_id: str = "") -> Message | None:
    if client_id:
        return get_first(_find_messages_by_public_id(client_id))
    return get_first(_find_messages_by_external_id(place.pk, external_id)) if external_id else None


@compiled_query
def _find_messages_by_public_id(public_id: str) -> QuerySet[Message]:
    return Message.objects.filter(public_id=public_id)


@compiled_query
def _find_messages_by_external_id(place_id: int, external_id: str) -> QuerySet[Message]:
    # The last condition lets the database use the partial index.
    return Message.objects.filter(place=place_id, external_id=external_id, external_id__gt="")


@compiled_query
def _find_turns_by_draft_id(draft_id: str) -> QuerySet[Turn, int]:
    return Turn.objects.filter(state=Turn.State.RUNNING, draft_id=draft_id).values_list("pk", flat=True)


@compiled_update
def _set_language(place_id: int, language: str) -> UpdateSpec:
    return Place.objects.filter(pk=place_id).exclude(language=language), {"language": language}


def _check_limits(incoming: IncomingMessage, sent_at: datetime) -> None:
    if incoming.client_id and not CLIENT_ID_PATTERN.fullmatch(incoming.client_id):
        raise InvalidRequestError(
            _("clientId must be up to 128 letters, digits, - or _, and start with a letter or digit.")
        )
    if incoming.client_id.startswith(MESSAGE_ID_PREFIX) and _find_turns_by_draft_id(incoming.client_id):
        raise InvalidRequestError(_("clientId is already the id of another message."))
    if not (incoming.text.strip() or incoming.quote or incoming.files):
        raise InvalidRequestError(_("The message is empty."))
    if len(incoming.text) > limits.MAX_MESSAGE_CHARACTERS:
        raise InvalidRequestError(limits.describe_message_limit())
    limits.check_file_count(len(incoming.files))
    if not incoming.author.owner:
        last_minute = (sent_at - timedelta(minutes=1), sent_at)
        recent_messages = Message.objects.filter(
            from_guest=True, sender_id=incoming.author.id, at__range=last_minute
        )
        if recent_messages.count() >= limits.MAX_GUEST_MESSAGES_PER_MINUTE:
            raise InvalidRequestError(
                _("A guest can send at most %d messages a minute.") % limits.MAX_GUEST_MESSAGES_PER_MINUTE
            )


def _route_message(message: Message, topics: list[Topic], ticket: Ticket | None) -> None:
    """Ticket references and explicit worker requests are routed without an orchestrator call."""
    if ticket:
        assign_to_ticket(message, ticket)
    elif request := parse_worker_request(message.text):
        worker = choose_worker(message, topics, request.model_name)
        create_tickets(message, [Subtask(request.task or message.text)], worker)
    elif create_turn(message, topics).state == Turn.State.ASSESSING:
        queue_for_assessment(message, topics)
