from collections.abc import Iterable
from datetime import datetime

from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from chat.models import FormerTopicName, Message, Session, Tag, Topic
from chat.runtime import counters
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.utils import limits
from chat.utils.compiled_queries import UpdateSpec, compiled_query, compiled_update, get_first, insert_row
from chat.utils.errors import InvalidRequestError
from chat.utils.tag_parser import build_topic_key, clean_topic_name
from chat.utils.text import sanitize_text


def validate_topic_name(name: str) -> str:
    name = clean_topic_name(sanitize_text(name))
    if not name:
        raise InvalidRequestError(_("A topic needs a name."))
    if len(name) > limits.MAX_TOPIC_NAME_CHARACTERS:
        raise InvalidRequestError(
            _("A topic's name can have at most %d characters.") % limits.MAX_TOPIC_NAME_CHARACTERS
        )
    return name


def validate_tag_names(names: Iterable[str]) -> list[str]:
    """Deduplicate `names` by topic key, keeping the first spelling."""
    names_by_key: dict[str, str] = {}
    for name in map(validate_topic_name, names):
        names_by_key.setdefault(build_topic_key(name), name)
        if len(names_by_key) > limits.MAX_TAGS:
            raise InvalidRequestError(_("A message can have at most %d tags.") % limits.MAX_TAGS)
    return list(names_by_key.values())


def check_name_is_unique(topic: Topic, name: str) -> None:
    if existing_topic := Topic.objects.filter(key=build_topic_key(name)).exclude(pk=topic.pk).first():
        raise InvalidRequestError(_("There is already a topic named “%s”.") % existing_topic.name)


@action
def find_or_create_topics(names: Iterable[str]) -> list[Topic]:
    return [find_topic_by_name(name) or _create_topic(name) for name in validate_tag_names(names)]


def find_topic_by_name(name: str) -> Topic | None:
    return get_first(_find_topics_by_key(build_topic_key(name)))


def get_current_name(name: str) -> str:
    """Return the new name of the renamed topic that `name` still selects, or else `name`."""
    former_names = FormerTopicName.objects.filter(key=build_topic_key(name))
    return former_names.values_list("topic__name", flat=True).first() or name


def _create_topic(name: str) -> Topic:
    save_topic(topic := Topic(name=name))
    return topic


@compiled_query
def _find_topics_by_key(key: str) -> QuerySet[Topic]:
    return Topic.objects.filter(key=key)


@action
def save_topic(topic: Topic) -> None:
    topic.name = validate_topic_name(topic.name)
    check_name_is_unique(topic, topic.name)
    topic.key = build_topic_key(topic.name)
    topic.revision = record_change(ChangeType.TOPICS)
    if stored_topic := topic.pk and Topic.objects.filter(pk=topic.pk).first():
        _record_former_name(stored_topic)
        if stored_topic.workspace and not topic.workspace:
            _detach_sessions(stored_topic)
    FormerTopicName.objects.filter(key=topic.key).delete()
    # Exclude the counters, which may have changed since `topic` was loaded.
    setting_fields = ["name", "key", "agent", "workspace", "instructions", "guests", "archived", "revision"]
    topic.save(update_fields=setting_fields if topic.pk else None)


@action
def delete_topic(topic: Topic) -> None:
    """The topic's messages are kept, without the tag."""
    other_tags = Tag.objects.filter(message__tags__topic=topic).exclude(topic=topic)
    single_tag_messages = Message.objects.filter(tags__topic=topic).exclude(
        pk__in=other_tags.values("message")
    )
    counters.increment_values({counters.UNTAGGED_COUNT: single_tag_messages.update(tagged=False)})
    _remove_topic(topic)
    record_change(ChangeType.RESET)


@action
def merge_topics(topic: Topic, target_topic: Topic) -> None:
    """Retag the messages of `topic` with `target_topic`, whose settings are unchanged."""
    if topic == target_topic:
        raise InvalidRequestError(_("Choose another topic to merge it into."))
    target_tags = Tag.objects.filter(topic=target_topic, message=OuterRef("message"))
    moved_count = Tag.objects.filter(topic=topic).exclude(Exists(target_tags)).update(topic=target_topic)
    for instance in (topic, target_topic):
        instance.refresh_from_db(fields=["merged_ids"])
    Topic.objects.filter(pk=target_topic.pk).update(
        merged_ids=[*target_topic.merged_ids, topic.public_id, *topic.merged_ids],
        message_count=F("message_count") + moved_count,
        updated_at=max(topic.updated_at, target_topic.updated_at),
        revision=record_change(ChangeType.TOPICS, ChangeType.RESET),
    )
    _remove_topic(topic)


def _remove_topic(topic: Topic) -> None:
    _record_former_name(topic)
    _detach_sessions(topic)
    topic.delete()


def _record_former_name(topic: Topic) -> None:
    if topic.has_own_session:
        FormerTopicName.objects.update_or_create(key=topic.key, defaults={"topic": topic})


def _detach_sessions(topic: Topic) -> None:
    """Pin the workspace for queued and retried turns, and change the key so that new turns do not match."""
    for session in Session.objects.filter(topic=topic):
        key = f"{session.key}/detached-{session.pk}"
        Session.objects.filter(pk=session.pk).update(key=key, topic=None, workspace=topic.workspace)


def attach_tags(message: Message, topics: list[Topic]) -> None:
    for position, topic in enumerate(topics):
        insert_row(Tag(message_id=message.pk, topic_id=topic.pk, position=position))
    _increment_message_counts(
        [topic.pk for topic in topics], timezone.now(), record_change(ChangeType.TOPICS)
    )


@compiled_update
def _increment_message_counts(topic_ids: list[int], now: datetime, revision: int) -> UpdateSpec:
    values = {
        "message_count": F("message_count") + 1,
        "updated_at": now,
        "archived": False,
        "revision": revision,
    }
    return Topic.objects.filter(pk__in=topic_ids), values


def detach_tags(message: Message) -> None:
    Topic.objects.filter(tags__message=message).update(
        message_count=F("message_count") - 1, revision=record_change(ChangeType.TOPICS)
    )
    message.tags.all().delete()
