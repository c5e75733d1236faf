"""Actions that import history into the stream, without creating turns or deliveries."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import Any

from django.db import connection
from django.db.models import Model

from chat.models import Attachment, FormerTopicName, Message, Place, Tag, Topic
from chat.models.places import PANEL_TYPE
from chat.models.stream import generate_topic_id
from chat.runtime import counters
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.stream.topics import find_topic_by_name, save_topic, validate_topic_name
from chat.transfer.records import MessageRecord, TopicRecord
from chat.utils.storage import StoredFile
from chat.utils.tag_parser import build_topic_key

MAX_TOPIC_ID_LENGTH = 64
MAX_MESSAGE_ID_LENGTH = 128


@dataclass
class ImportedMessage:
    record: MessageRecord
    topic_ids: Sequence[int]
    files: Sequence[StoredFile]
    is_new: bool = field(default=False, init=False)
    public_id: str = field(default="", init=False)


@dataclass(frozen=True)
class ImportedTopic:
    topic: Topic
    is_new: bool = False
    # The name had an agent or a workspace before the import, and now has neither.
    lacks_routing: bool = False


@action
def import_topic(record: TopicRecord) -> ImportedTopic:
    """Find or create the local topic for `record`. An existing topic is not modified."""
    name = validate_topic_name(record.name)
    same_id_topics = Topic.objects.filter(public_id=record.id)
    identical_topics = same_id_topics.filter(created_at=record.created_at)
    existing_former_name = FormerTopicName.objects.filter(key=build_topic_key(name)).first()
    if (
        topic := identical_topics.first()
        or find_topic_by_name(name)
        or (existing_former_name.topic if existing_former_name else None)
    ):
        return ImportedTopic(topic)
    is_id_available = len(record.id) <= MAX_TOPIC_ID_LENGTH and not same_id_topics.exists()
    topic = Topic(
        public_id=record.id if is_id_available else generate_topic_id(),
        name=name,
        instructions=record.instructions,
        archived=record.archived,
        guests=record.guests,
        merged_ids=record.merged_ids,
        created_at=record.created_at,
        updated_at=record.created_at,
    )
    save_topic(topic)
    for former_name in record.former_names:
        if not find_topic_by_name(former_name):
            FormerTopicName.objects.get_or_create(key=build_topic_key(former_name), defaults={"topic": topic})
    return ImportedTopic(
        topic, is_new=True, lacks_routing=record.own_session or existing_former_name is not None
    )


@action
def import_messages(messages: Sequence[ImportedMessage], remapped_ids: dict[str, str]) -> None:
    """Insert the new `messages` in order, and set `is_new` and `public_id` on all of them.

    `remapped_ids` maps conflicting ids to their replacements, across batches.
    """
    detector = _DuplicateDetector(messages, remapped_ids)
    new_messages = [message for message in messages if detector.register_message(message)]
    if not new_messages:
        return
    revision = record_change(ChangeType.MESSAGES, ChangeType.RESET)
    places = {
        place_key: _get_or_create_place(*place_key).pk
        for place_key in {(message.record.via, message.record.place) for message in new_messages}
    }
    _insert_rows(
        Message,
        [
            _build_message_row(message, places[message.record.via, message.record.place], revision)
            for message in new_messages
        ],
    )
    public_ids = {message.public_id for message in new_messages} | {
        message.record.reply_to for message in new_messages
    }
    pk_by_public_id = dict(Message.objects.filter(public_id__in=public_ids).values_list("public_id", "pk"))
    with connection.cursor() as cursor:
        cursor.executemany(
            "UPDATE chat_message SET reply_to_id = %s WHERE id = %s",
            [
                (pk_by_public_id[message.record.reply_to], pk_by_public_id[message.public_id])
                for message in new_messages
                if message.record.reply_to in pk_by_public_id and message.record.reply_to != message.public_id
            ],
        )
    Attachment.objects.bulk_create(
        Attachment(message_id=pk_by_public_id[message.public_id], **vars(file))
        for message in new_messages
        for file in message.files
    )
    _insert_tags(new_messages, pk_by_public_id)
    untagged_count = sum(not message.topic_ids for message in new_messages)
    counters.increment_values(
        {counters.MESSAGE_COUNT: len(new_messages), counters.UNTAGGED_COUNT: untagged_count}
    )


class _DuplicateDetector:
    """A duplicate has the same id, time and role. The text is not compared, since it can be edited."""

    def __init__(self, messages: Sequence[ImportedMessage], remapped_ids: dict[str, str]) -> None:
        self._remapped_ids = remapped_ids
        self._fingerprints = self._load_fingerprints([message.record.id for message in messages])

    def register_message(self, message: ImportedMessage) -> bool:
        record, public_id = message.record, message.record.id
        fingerprint = (record.at, str(record.role))
        record.reply_to = self._remapped_ids.get(record.reply_to, record.reply_to)
        self._remapped_ids.pop(record.id, None)
        if (
            self._fingerprints.get(public_id, fingerprint) != fingerprint
            or len(public_id) > MAX_MESSAGE_ID_LENGTH
        ):
            # Deterministic, so that a repeated import detects the duplicate.
            digest = sha256(f"{record.id} {record.at.isoformat()} {record.role}".encode()).hexdigest()
            public_id = self._remapped_ids[record.id] = f"imported-{digest[:32]}"
            self._fingerprints |= self._load_fingerprints([public_id])
        message.public_id, message.is_new = public_id, public_id not in self._fingerprints
        self._fingerprints[public_id] = fingerprint
        return message.is_new

    @staticmethod
    def _load_fingerprints(public_ids: list[str]) -> dict[str, tuple[datetime, str]]:
        rows = Message.objects.filter(public_id__in=public_ids).values_list("public_id", "at", "role")
        return {public_id: (at, role) for public_id, at, role in rows}


def _get_or_create_place(via: str, name: str) -> Place:
    """Never return a channel's place, so that an imported message cannot cause a delivery."""
    if via in (PANEL_TYPE, ""):
        return Place.get_panel()
    key = f"imported/{via}/{sha256(name.encode()).hexdigest()[:32]}"
    return Place.objects.get_or_create(key=key, defaults={"type": via, "name": name})[0]


def _build_message_row(message: ImportedMessage, place_id: int, revision: int) -> dict[str, Any]:
    record = message.record
    return {
        "public_id": message.public_id,
        "role": str(record.role),
        "kind": record.kind,
        "text": record.text,
        "quote": record.quote,
        "at": connection.ops.adapt_datetimefield_value(record.at),
        "place_id": place_id,
        "sender_name": record.sender,
        "sender_id": record.sender_id,
        "from_guest": record.guest,
        "tagged": bool(message.topic_ids),
        "has_files": bool(message.files),
        "revision": revision,
    }


def _insert_tags(messages: Sequence[ImportedMessage], pk_by_public_id: Mapping[str, int]) -> None:
    timestamps_by_topic: dict[int, list[datetime]] = defaultdict(list)
    rows = []
    for message in messages:
        for position, topic_id in enumerate(message.topic_ids):
            timestamps_by_topic[topic_id].append(message.record.at)
            rows.append(
                {"message_id": pk_by_public_id[message.public_id], "topic_id": topic_id, "position": position}
            )
    _insert_rows(Tag, rows)
    revision, adapt_datetime = record_change(ChangeType.TOPICS), connection.ops.adapt_datetimefield_value
    max_function = "max" if connection.vendor == "sqlite" else "greatest"
    with connection.cursor() as cursor:
        cursor.executemany(
            "UPDATE chat_topic SET message_count = message_count + %s, "
            f"updated_at = {max_function}(updated_at, %s), revision = %s WHERE id = %s",
            [
                (len(timestamps), adapt_datetime(max(timestamps)), revision, pk)
                for pk, timestamps in timestamps_by_topic.items()
            ],
        )


def _insert_rows(model: type[Model], rows: Sequence[Mapping[str, Any]]) -> None:
    """Avoid `bulk_create`, which prepares every value in Python while the write lock is held."""
    fields = [model_field for model_field in model._meta.concrete_fields if not model_field.primary_key]
    defaults = {
        str(model_field.column): model_field.get_db_prep_save(model_field.get_default(), connection)
        for model_field in fields
    }
    columns = ", ".join(f'"{column}"' for column in defaults)
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {model._meta.db_table} ({columns}) VALUES ({', '.join(['%s'] * len(defaults))})",
            [tuple({**defaults, **row}.values()) for row in rows],
        )
