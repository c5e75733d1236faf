"""Resolving an incoming message's tags to topics, without selecting a workspace by accident."""

from collections.abc import Sequence

from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from chat.models import Agent, FormerTopicName, Message, Place, Session, Topic
from chat.stream.topics import find_or_create_topics, find_topic_by_name, validate_tag_names
from chat.turns.routing import GENERAL_SCOPE, get_routing_topic, get_scope, is_attached_session
from chat.utils import limits
from chat.utils.compiled_queries import compiled_query
from chat.utils.errors import InvalidRequestError
from chat.utils.tag_parser import build_topic_key, extract_tags, is_similar_key


def parse_tags(text: str) -> tuple[str, list[str]]:
    """Return the body and the tag names of `text`, in which any saved topic name can be a tag."""
    return extract_tags(text, [*_get_topic_names(), *_get_former_keys()] if "@" in text else ())


@compiled_query
def _get_topic_names() -> QuerySet[Topic, str]:
    return Topic.objects.values_list("name", flat=True)


@compiled_query
def _get_former_keys() -> QuerySet[FormerTopicName, str]:
    return FormerTopicName.objects.values_list("key", flat=True)


def resolve_tags(names: Sequence[str], is_owner: bool) -> list[Topic]:
    """Return the distinct topics for `names`. Raise `InvalidRequestError` for a typo or deleted topic."""
    topics = (
        find_topic_by_name(name) or _resolve_unknown_name(name, is_owner)
        for name in validate_tag_names(names)
    )
    return list(dict.fromkeys(filter(None, topics)))


def _resolve_unknown_name(name: str, is_owner: bool) -> Topic | None:
    """Return None if the result or error would reveal an unshared topic to a guest."""
    key = build_topic_key(name)
    if former_name := FormerTopicName.objects.filter(key=key).select_related("topic").first():
        if not (is_owner or (former_name.topic and former_name.topic.guests)):
            return None
        if former_name.topic:
            return former_name.topic
        template = _(
            "Nothing was run: the topic `@%s` no longer exists, and it had its own agent or workspace. "
            "To use the name again, add it as a topic in the panel."
        )
        raise InvalidRequestError(template % name)
    routed_topics = Topic.objects.filter(Q(agent__isnull=False) | Q(workspace__gt="")).order_by("-updated_at")
    if similar_topic := next((topic for topic in routed_topics if is_similar_key(key, topic.key)), None):
        if not (is_owner or similar_topic.guests):
            return None
        template = _(
            "Nothing was run: there is no topic `@%(name)s`. Did you mean `@%(similar)s`? "
            "If not, add it as a topic in the panel first."
        )
        raise InvalidRequestError(template % {"name": name, "similar": similar_topic.name})
    return find_or_create_topics([name])[0]


def inherit_topics(
    topics: list[Topic], replied_message: Message, place: Place, is_owner: bool
) -> list[Topic]:
    """Return the topics of a reply to `replied_message`. `topics` are the reply's explicit tags."""
    if get_routing_topic(topics, is_owner):
        return topics
    inherited_topics = replied_message.get_topics()
    if session := _find_conversation_session(replied_message):
        if session.has_lost_topic and not get_routing_topic(inherited_topics, is_owner):
            raise InvalidRequestError(
                _(
                    "Nothing was run: this replies to a conversation whose topic or workspace no longer "
                    "exists. Tag the topic that you mean, or send it as a new message."
                )
            )
        if not (place.is_panel or session.has_lost_topic):
            # Only the panel shows tags, so a tag added later must not change a channel's session.
            plain_topics = [topic for topic in inherited_topics if not topic.has_own_session]
            routing_topic = session.topic
            if is_attached_session(session):  # It serves every topic that names its agent.
                routing_topic = next(
                    (topic for topic in inherited_topics if topic.agent_id == session.agent_id), None
                )
            inherited_topics = [routing_topic, *plain_topics] if routing_topic else plain_topics
    added_topics = [topic for topic in topics if topic not in inherited_topics[:1]]
    retained_topics = [topic for topic in inherited_topics if topic not in added_topics][
        : max(1, limits.MAX_TAGS - len(added_topics))
    ]
    return list(dict.fromkeys([*retained_topics, *added_topics]))[: limits.MAX_TAGS]


def find_inherited_agent_id(replied_message: Message, place: Place, is_owner: bool) -> int | None:
    """Return the agent that answered `replied_message` in another place, if the owner replies in private."""
    session = _find_conversation_session(replied_message)
    if not session or get_scope(place, is_owner) != GENERAL_SCOPE:
        return None
    if session.deleted_agent_name:
        error = _("This was meant for the agent %s, which has been deleted. Send it as a new message.")
        raise InvalidRequestError(error % session.deleted_agent_name)
    if replied_message.place_id != place.pk:
        return session.agent_id or Agent.objects.values_list("pk", flat=True).first()
    # Within one place, only a conversation that already inherited its agent passes it on.
    request = replied_message.reply_to or replied_message
    return session.agent_id if request.inherited_agent_id else None


def _find_conversation_session(message: Message) -> Session | None:
    """Return the session that handled `message`, or the message that it answers. Tickets are excluded."""
    request = message if message.role == Message.Role.USER else message.reply_to
    turn = request.turns.filter(ticket=None).select_related("session__topic").first() if request else None
    return turn.session if turn else None


def predict_topic_names(names: Sequence[str], replied_message: Message | None, place: Place) -> list[str]:
    """Return the topics that the owner's message with the tags `names` would get. Stores nothing."""
    topics = []
    for index, name in enumerate(names):
        saved_topic = find_topic_by_name(name)
        former_name = (
            None if saved_topic else FormerTopicName.objects.filter(key=build_topic_key(name)).first()
        )
        # An unsaved topic needs a `pk` to be hashable.
        topics.append(saved_topic or (former_name and former_name.topic) or Topic(pk=-1 - index, name=name))
    if replied_message and replied_message.ticket:
        topics = topics or (
            replied_message.ticket.opened_by.get_topics() if replied_message.ticket.opened_by else []
        )
    elif replied_message:
        topics = inherit_topics(topics, replied_message, place, is_owner=True)
    return list({build_topic_key(topic.name): topic.name for topic in topics}.values())
