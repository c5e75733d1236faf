"""Exporting the whole stream, with configured secrets masked."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from django.db.models import F
from django.utils.translation import gettext as _

from chat.models import Attachment, FormerTopicName, Message, Tag, Topic
from chat.models.places import PANEL_TYPE
from chat.runtime.masking import get_masker
from chat.transfer.records import FileRecord, MessageRecord, TopicRecord
from chat.utils.storage import read_file

BATCH_SIZE = 500


class Exporter:
    """Use inside one database snapshot, so that every tag and reply references an exported record."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._masker = get_masker()
        self.message_count = Message.objects.count()

    def iter_records(self) -> Iterator[TopicRecord | MessageRecord]:
        former_names = defaultdict(list)
        for topic_id, key in FormerTopicName.objects.order_by("pk").values_list("topic", "key"):
            former_names[topic_id].append(self._masker.mask(key))
        for topic in Topic.objects.order_by("pk"):
            yield TopicRecord(
                id=topic.public_id,
                name=self._masker.mask(topic.name),
                created_at=topic.created_at,
                instructions=self._masker.mask(topic.instructions),
                archived=topic.archived,
                guests=topic.guests,
                own_session=topic.has_own_session,
                former_names=former_names[topic.pk],
                merged_ids=topic.merged_ids,
            )
        rows = Message.objects.order_by("pk").values(
            *("pk", "public_id", "role", "kind", "at", "text", "quote"),
            *("sender_name", "sender_id", "from_guest"),
            via=F("place__type"),
            place_name=F("place__name"),
            reply_to_public_id=F("reply_to__public_id"),
        )
        last_pk = 0
        while page := list(rows.filter(pk__gt=last_pk)[:BATCH_SIZE]):
            last_pk = page[-1]["pk"]
            yield from self._build_message_records(page)

    def _build_message_records(self, page: list[Any]) -> Iterator[MessageRecord]:
        range_filter = {"message__gte": page[0]["pk"], "message__lte": page[-1]["pk"]}
        tags, files = defaultdict(list), defaultdict(list)
        for pk, topic_id in Tag.objects.filter(**range_filter).values_list("message", "topic__public_id"):
            tags[pk].append(topic_id)
        for file in Attachment.objects.filter(**range_filter):
            files[file.message_id].append(file)
        for row in page:
            yield MessageRecord(
                id=row["public_id"],
                role=row["role"],
                kind=row["kind"],
                at=row["at"],
                via=row["via"],
                place="" if row["via"] == PANEL_TYPE else self._masker.mask(row["place_name"]),
                sender=self._masker.mask(row["sender_name"]),
                sender_id=row["sender_id"],
                guest=row["from_guest"],
                reply_to=row["reply_to_public_id"] or "",
                tags=tags[row["pk"]],
                quote=self._masker.mask(row["quote"]),
                text=self._masker.mask(row["text"]),
                files=list(self._build_file_records(files[row["pk"]], row["public_id"])),
            )

    def _build_file_records(self, attachments: list[Attachment], message_id: str) -> Iterator[FileRecord]:
        for attachment in attachments:
            try:
                data = self._masker.mask_bytes(read_file(attachment.key))
            except FileNotFoundError:
                params = {"name": attachment.name, "id": message_id}
                self._warn(_("The file %(name)s of message %(id)s is missing from the home.") % params)
            else:
                # Skip validation, which would decode the bytes as Base64.
                yield FileRecord.model_construct(name=self._masker.mask(attachment.name), data=data)
