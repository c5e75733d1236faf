"""Keyset pagination of the message stream."""

from typing import Any

from django.db.models import Q, QuerySet

from chat.api.requests import Number, RequestSchema, Text
from chat.models import Agent, Message, Tag, Ticket, Topic, Turn, WorkSettings
from chat.runtime import counters
from chat.serializers import JsonObject, serialize_messages, serialize_topics

DEFAULT_PAGE_SIZE = 50
MAX_PAGE_SIZE = 200


class PageRequest(RequestSchema):
    before: Text = ""
    limit: Number = DEFAULT_PAGE_SIZE

    @property
    def page_size(self) -> int:
        return max(1, min(self.limit, MAX_PAGE_SIZE))


def get_message_page(
    topic: Topic | None = None,
    untagged: bool = False,
    before: Message | None = None,
    after: Message | None = None,
    limit: int = DEFAULT_PAGE_SIZE,
    ticket: Ticket | None = None,
) -> JsonObject:
    # Read the counters first: a client that replays from this change number may get duplicates, but no gaps.
    counter_values = counters.read_values()
    # Each view is paginated with an index-only scan, so its cost does not grow with the stream.
    entries: QuerySet[Any] = Message.objects.filter(tagged=False) if untagged else Message.objects.all()
    id_field = "pk"
    if topic:
        entries, id_field = Tag.objects.filter(topic=topic), "message_id"
    if ticket:
        entries = Message.objects.filter(Q(ticket=ticket) | Q(pk=ticket.opened_by_id or 0))
    message_ids = entries.values_list(id_field, flat=True)
    if after:
        page_ids = list(message_ids.filter(**{f"{id_field}__gt": after.pk}).order_by(id_field)[: limit + 1])
        has_older = message_ids.filter(**{f"{id_field}__lte": after.pk}).exists()
        has_newer = len(page_ids) > limit
    else:
        older_ids = message_ids.filter(**{f"{id_field}__lt": before.pk}) if before else message_ids
        page_ids = list(older_ids.order_by(f"-{id_field}")[: limit + 1])
        has_older = len(page_ids) > limit
        has_newer = bool(before and message_ids.filter(**{f"{id_field}__gte": before.pk}).exists())
    messages = serialize_messages(page_ids[:limit])
    topics = serialize_topics()
    active_turns = Turn.objects.filter(
        state__in=(Turn.State.ASSESSING, Turn.State.WAITING, Turn.State.RUNNING)
    )
    result: JsonObject = {
        "topics": topics,
        "messages": messages,
        "hasOlder": has_older,
        "hasNewer": has_newer,
        "untaggedCount": counter_values[counters.UNTAGGED_COUNT],
        "mode": "superagent" if WorkSettings.load().orchestrator_id else "session",
        "busy": (active_turns.filter(topic.build_message_filter()) if topic else active_turns).exists(),
        "hasAgent": Agent.objects.exists(),
        "change": counter_values[counters.CHANGE_NUMBER],
    }
    if has_older and messages:
        result["olderCursor"] = messages[0]["id"]
    return result | build_topic_response(topics, topic) if topic else result


def build_topic_response(topics: list[JsonObject], topic: Topic) -> JsonObject:
    return {"topic": next((item for item in topics if item["id"] == topic.public_id), None), "topics": topics}
