"""Builds the WebSocket frames for the changes between two change numbers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from django.db import connection
from django.db.models import QuerySet

from chat.models import Message, Turn
from chat.runtime import counters
from chat.runtime.counters import ChangeType
from chat.serializers import (
    JsonObject,
    serialize_latest_tagging_run,
    serialize_stored_messages,
    serialize_topics,
)
from chat.utils.compiled_queries import compiled_query

MAX_REPLAY_MESSAGES = 1_000
BEGIN_SNAPSHOT_SQL = {
    "sqlite": "BEGIN",
    "postgresql": "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0",
}


def read_changes(after_change: int) -> tuple[Mapping[str, int], list[JsonObject]]:
    """Return the counters and the frames for changes since `after_change`. Messages may lack their HTML."""
    with open_snapshot():
        counter_values = counters.read_values()
        return counter_values, _build_change_frames(after_change, counter_values)


@contextmanager
def open_snapshot() -> Iterator[None]:
    """Open a read transaction with a consistent snapshot. `atomic` would take the write lock."""
    if connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute(BEGIN_SNAPSHOT_SQL[connection.vendor])
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def _build_change_frames(after_change: int, counter_values: Mapping[str, int]) -> list[JsonObject]:
    """A row stores only its latest `revision`, so it gets one frame however many times it changed."""
    if (
        after_change > counter_values[counters.CHANGE_NUMBER]
        or counter_values[ChangeType.RESET] > after_change
    ):
        return [{"type": "reset"}]
    frames: list[JsonObject] = []
    if counter_values[ChangeType.TOPICS] > after_change:
        frames += [{"type": "topic", "topic": topic} for topic in serialize_topics(after_change)]
    if counter_values[ChangeType.MESSAGES] > after_change:
        message_ids = _list_changed_message_ids(after_change)
        if len(message_ids) > MAX_REPLAY_MESSAGES:
            return [{"type": "reset"}]
        frames += [
            {"type": "message", "message": message} for message in serialize_stored_messages(message_ids)
        ]
    if counter_values[ChangeType.MODELS] > after_change:
        frames.append({"type": "models"})
    if counter_values[ChangeType.TAGGING] > after_change:
        frames.append({"type": "tagging", "tagging": serialize_latest_tagging_run()})
    if counter_values[ChangeType.TICKETS] > after_change:
        frames.append({"type": "tickets"})
    if counter_values[ChangeType.ATTENTION] > after_change:
        frames.append({"type": "attention"})
    if counter_values[ChangeType.CONNECTIONS] > after_change:
        frames.append({"type": "connections"})
    return frames


@compiled_query
def _list_changed_message_ids(after_change: int) -> QuerySet[Message, int]:
    # Ordering by `revision` makes PostgreSQL use that index regardless of its table statistics.
    messages = Message.objects.filter(revision__gt=after_change).order_by("revision")
    return messages.values_list("pk", flat=True)[: MAX_REPLAY_MESSAGES + 1]


def load_drafts() -> dict[str, tuple[str, str]]:
    """Map each running turn's `draft_id` to the public id of its request message and its draft text."""
    running_turns = Turn.objects.filter(state=Turn.State.RUNNING)
    return {
        draft_id: (request_id, text)
        for draft_id, request_id, text in running_turns.values_list("draft_id", "message__public_id", "draft")
    }
