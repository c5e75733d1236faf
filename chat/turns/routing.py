"""Routing a message to a session."""

from collections.abc import Sequence

from django.db.models import OuterRef, QuerySet, Subquery

from chat.models import Agent, Message, Place, Session, Topic, Turn
from chat.models.places import PANEL_TYPE, TERMINAL_TYPE
from chat.utils.compiled_queries import compiled_query, get_first

GENERAL_SCOPE = "general"
ATTACHED_KEY_PREFIX = "attached-"


def get_scope(place: Place, is_owner: bool) -> str:
    """The owner's private places share one scope. Every other sender or place uses a per-place scope."""
    return GENERAL_SCOPE if place.private and is_owner else f"place-{place.pk}"


def get_routing_topic(topics: Sequence[Topic], is_owner: bool) -> Topic | None:
    """The first tag, if it has an agent or a workspace of its own that the sender may select."""
    return topics[0] if topics and topics[0].has_own_session and (is_owner or topics[0].guests) else None


def resolve_message_session(message: Message, topics: Sequence[Topic]) -> Session:
    return resolve_session(message.place, not message.from_guest, topics, message.inherited_agent_id)


def resolve_session(
    place: Place, is_owner: bool, topics: Sequence[Topic], inherited_agent_id: int | None = None
) -> Session:
    topic = get_routing_topic(topics, is_owner)
    agent_id = (topic and topic.agent_id) or inherited_agent_id or place.agent_id
    agent_types = dict(list_agent_types())
    default_id = next(iter(agent_types), None)
    if (selected_id := agent_id or default_id) and agent_types.get(selected_id) == Agent.Type.ATTACHED:
        if _can_use_attached_agent(selected_id, place, is_owner, topic):
            return get_attached_session(selected_id)
        fallback_ids = (
            pk for pk in (place.agent_id, *agent_types) if pk and agent_types.get(pk) != Agent.Type.ATTACHED
        )
        agent_id = next(fallback_ids, None)
    if not topic and agent_id == default_id:
        agent_id = None  # Naming the default agent must not split the general session.
    key = scope = get_scope(place, is_owner)
    if topic:
        key += f"/topic-{topic.pk}"
    if agent_id:
        key += f"/agent-{agent_id}"
    defaults = {"scope": scope, "topic": topic, "agent_id": agent_id}
    return get_first(_find_sessions_by_key(key)) or Session.objects.create(key=key, **defaults)


@compiled_query
def list_agent_types() -> QuerySet[Agent, tuple[int, str]]:
    """The default agent is first."""
    return Agent.objects.values_list("pk", "type")


@compiled_query
def _find_sessions_by_key(key: str) -> QuerySet[Session]:
    return Session.objects.filter(key=key)


def _can_use_attached_agent(agent_id: int, place: Place, is_owner: bool, topic: Topic | None) -> bool:
    """An attached pi has one conversation, one directory and no permission checks."""
    if topic and topic.workspace and not topic.agent_id:
        return False
    return get_scope(place, is_owner) == GENERAL_SCOPE or place.agent_id == agent_id


def get_attached_session(agent_id: int, is_typed: bool = False) -> Session:
    """Turns typed in the terminal use a separate session, because pi starts them before reporting them."""
    key = f"{ATTACHED_KEY_PREFIX}{agent_id}{'/typed' if is_typed else ''}"
    return Session.objects.get_or_create(key=key, defaults={"scope": GENERAL_SCOPE, "agent_id": agent_id})[0]


def is_attached_session(session: Session) -> bool:
    return session.key.startswith(ATTACHED_KEY_PREFIX)


def find_terminal_reply_places() -> list[Place]:
    """The private channel that the owner last wrote from, or else the default one."""
    owner_messages = Message.objects.filter(place=OuterRef("pk"), role=Message.Role.USER, from_guest=False)
    channels = Place.objects.filter(private=True).exclude(type__in=(PANEL_TYPE, TERMINAL_TYPE))
    used_channels = channels.annotate(last=Subquery(owner_messages.order_by("-pk").values("pk")[:1])).filter(
        last__gt=0
    )
    return list(used_channels.order_by("-last")[:1] or Place.objects.filter(is_default=True))


def get_turn_workspace(turn: Turn, agent: Agent) -> str:
    return (turn.session.topic or turn.session).workspace or agent.workspace
