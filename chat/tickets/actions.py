"""Creating tickets, and assigning messages to them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from django.utils.text import Truncator
from django.utils.translation import gettext as _

from chat.catalog.lookup import find_model
from chat.models import Agent, Message, Permissions, Session, Ticket, Topic, Turn, WorkSettings
from chat.runtime.actions import action
from chat.stream.attention import set_needs_you
from chat.stream.authors import Author
from chat.stream.messages import bump_message_revision, post_notice
from chat.stream.ticket_state import refresh_ticket
from chat.tickets.operations import retry_ticket
from chat.tickets.visibility import strip_ticket_number
from chat.turns.actions import check_queue_capacity
from chat.turns.routing import get_routing_topic, get_scope
from chat.utils import limits
from chat.utils.errors import InvalidRequestError
from chat.utils.text import sanitize_text

MAX_TITLE_CHARACTERS = 60
_RETRY_REQUEST_PATTERN = re.compile(r"(continue|retry|try again|继续|重试)[\s.!。]*", re.IGNORECASE)


@dataclass(frozen=True)
class Subtask:
    title: str
    task: str = ""  # This worker's part of a split message. Empty if the message is not split.


@dataclass(frozen=True)
class WorkerConfig:
    agent: Agent | None
    workspace_source: Agent | Topic | None  # None means `agent`.
    topic: Topic | None  # The topic that selected the agent or the workspace.
    model: str = ""
    effort: str = ""
    note: str = ""


def choose_worker(message: Message, topics: Sequence[Topic], model_name: str = "") -> WorkerConfig:
    """Agent precedence: the topic's, the channel's, `WorkSettings.worker`, then the default agent."""
    settings, topic = WorkSettings.load(), get_routing_topic(topics, not message.from_guest)
    agents = {agent.pk: agent for agent in Agent.objects.filter_startable()}
    candidates = (topic and topic.agent_id, message.place_agent_id, settings.worker_id, *agents)
    agent = next((agents[pk] for pk in candidates if pk and pk in agents), None)
    if not agent and Agent.objects.exists():
        raise InvalidRequestError(
            _("A ticket needs an agent that Superchat can start, and an attached pi is not one.")
        )
    pinned_agent_id = candidates[0] or candidates[1]
    if pinned_agent_id and pinned_agent_id not in agents and not (topic and topic.workspace):
        raise InvalidRequestError(
            _("A ticket cannot use an attached pi's directory. Tag a topic that has its own workspace.")
        )
    # Selecting a model must not change the workspace.
    workspace_agent = next((agents[pk] for pk in (*candidates[:2], *agents) if pk and pk in agents), None)
    workspace_agent = workspace_agent if workspace_agent and workspace_agent.has_tools else None
    config = WorkerConfig(agent, topic if topic and topic.workspace else workspace_agent, topic)
    if model_name:
        choice = find_model(model_name, agent)
        if message.from_guest and choice.agent != agent:
            raise InvalidRequestError(_("Only the owner can start a worker on another agent's model."))
        if agent and pinned_agent_id and _has_more_permissions(choice.agent, agent):
            error = _("That model belongs to the agent %(other)s, which has more permissions than %(agent)s.")
            raise InvalidRequestError(error % {"other": choice.agent, "agent": agent})
        note = _("It uses %s.") % choice.label
        return replace(config, agent=choice.agent, model=choice.model, effort=choice.effort, note=note)
    if agent and agent.pk == (settings.worker_id or next(iter(agents))):
        return replace(config, model=settings.worker_model, effort=settings.worker_effort)
    return config


def _has_more_permissions(agent: Agent, other_agent: Agent) -> bool:
    levels = Permissions.values
    has_higher_level = levels.index(agent.permissions) > levels.index(other_agent.permissions)
    return agent.has_tools and other_agent.has_tools and has_higher_level


@action
def create_tickets(message: Message, subtasks: Sequence[Subtask], config: WorkerConfig) -> list[Ticket]:
    """Create a ticket with a session, a turn and an acknowledgement per subtask. Idempotent per message."""
    if tickets := list(message.opened_tickets.order_by("part")):
        return tickets
    if message.from_guest:
        guest_tickets = Ticket.objects.filter(guest_id=message.sender_id).exclude(state__in=Ticket.CLOSED)
        if guest_tickets.count() + len(subtasks) > limits.MAX_GUEST_TICKETS:
            template = _("A guest can have at most %d tickets that are not merged or discarded.")
            raise InvalidRequestError(template % limits.MAX_GUEST_TICKETS)
    source_owner = config.workspace_source or config.agent
    for part, subtask in enumerate(subtasks):
        ticket = Ticket.objects.create(
            title=Truncator(" ".join(sanitize_text(subtask.title[:500]).split())).chars(MAX_TITLE_CHARACTERS)
            or _("Ticket"),
            task=sanitize_text(subtask.task),
            opened_by=message,
            part=part,
            place=message.place,
            scope=get_scope(message.place, not message.from_guest),
            guest_id=message.sender_id if message.from_guest else "",
            agent=config.agent,
            model=config.model,
            effort=config.effort,
            source=source_owner.workspace if source_owner else "",
            source_setting=Ticket.format_source_setting(source_owner) if source_owner else "",
            routing_topic_id=config.topic.pk if config.topic else None,
        )
        Session.objects.create(key=ticket.session_key, scope=ticket.session_key, agent=config.agent)
        assign_to_ticket(message, ticket, is_only_ticket=len(subtasks) == 1)
        usage_hint = _("To follow up, start a message with `#%(n)d`. Later: `stop %(n)d` or `merge %(n)d`.")
        paragraphs = [
            ticket.task,
            " ".join(filter(None, [_("Accepted."), config.note, usage_hint % {"n": ticket.pk}])),
        ]
        post_notice(
            message.place, "\n\n".join(filter(None, paragraphs)), message, Message.Kind.TICKET, ticket
        )
        tickets.append(ticket)
    return tickets


def assign_to_ticket(message: Message, ticket: Ticket, is_only_ticket: bool = True) -> None:
    """Queue the message for the ticket's worker, which reopens a ticket that had ended."""
    _check_sender_access(message, ticket)
    _check_routing_topic(message, ticket)
    if _retry_if_requested(message, ticket):
        return
    session = Session.objects.get(key=ticket.session_key)
    check_queue_capacity(session)
    turn_fields = {
        "session": session,
        "context": session.context,
        "ticket": ticket,
        "state": Turn.State.WAITING,
    }
    if not message.turns.filter(state=Turn.State.ASSESSING).update(**turn_fields):
        Turn.objects.create(message=message, **turn_fields)
    if is_only_ticket:
        Message.objects.filter(pk=message.pk).update(ticket=ticket)
    bump_message_revision(message.pk)
    set_needs_you(ticket.messages.all(), False)
    refresh_ticket(ticket.pk)


def _check_sender_access(message: Message, ticket: Ticket) -> None:
    topic_id = ticket.routing_topic_id
    if message.from_guest and topic_id and not Topic.objects.filter(pk=topic_id, guests=True).exists():
        raise InvalidRequestError(_("#%d works in a project that is not shared with guests.") % ticket.pk)


def _check_routing_topic(message: Message, ticket: Ticket) -> None:
    """A tag that selects one project must not be run by a ticket of another."""
    topic = get_routing_topic(message.get_topics(), not message.from_guest)
    if not topic or topic.pk == ticket.routing_topic_id:
        return
    if not (ticket.opened_by and topic in ticket.opened_by.get_topics()):
        error = _(
            "Nothing was run: ticket #%(n)d does not belong to `@%(topic)s`. "
            "Remove the tag, or leave out the ticket."
        )
        raise InvalidRequestError(error % {"n": ticket.pk, "topic": topic.name})


def _retry_if_requested(message: Message, ticket: Ticket) -> bool:
    """`#12 continue` retries unfinished turns, like the panel's Continue. Return False if there are none."""
    is_request = _RETRY_REQUEST_PATTERN.fullmatch(strip_ticket_number(message.text, ticket))
    if not is_request or message.has_files or message.turns.exists():
        return False
    try:
        retry_ticket(ticket, Author(message.sender_name, message.sender_id, owner=not message.from_guest))
    except InvalidRequestError:
        return False
    Message.objects.filter(pk=message.pk).update(ticket=ticket, kind=Message.Kind.CONTROL)
    bump_message_revision(message.pk)
    post_notice(message.place, _("Continuing with what is unfinished."), reply_to=message, ticket=ticket)
    return True
