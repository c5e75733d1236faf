"""Reads and writes the counter rows, in raw SQL because every action calls these functions."""

from collections import defaultdict
from collections.abc import Mapping
from enum import StrEnum

from django.db import connection

CHANGE_NUMBER = "changes"
MESSAGE_COUNT = "message-count"
UNTAGGED_COUNT = "untagged-count"


class ChangeType(StrEnum):
    """The category of a change. Each value names a counter that holds its latest change number."""

    MESSAGES = "messages"
    TOPICS = "topics"
    ATTENTION = "attention"  # A message was read, or no longer needs the owner.
    DRAFTS = "drafts"  # The partial reply text of a running turn.
    RESET = "reset"  # Messages were deleted or updated in bulk, so clients must reload.
    ACCESS = "access"  # A user signed out, or a token was revoked.
    TICKETS = "tickets"  # A ticket or a decision.
    ASSESSMENTS = "assessments"  # A message awaits the orchestrator.
    QUEUE = "queue"  # A turn is queued.
    CONTROLS = "orders"  # A stop, merge or discard request, or the answer to an approval.
    PROGRESS = "progress"  # A turn from outside the panel started or ended.
    DELIVERIES = "outbox"
    CONFIG = "config"
    MODELS = "models"  # The model catalog or a model selection.
    TAGGING = "tagging"  # A run of the auto-tagger.
    CONNECTIONS = "connections"  # The connection state of a channel.


_UPSERT_SQL = (
    "INSERT INTO chat_counter (name, value) VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET value = "
)


def read_values() -> defaultdict[str, int]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT name, value FROM chat_counter")
        return defaultdict(int, cursor.fetchall())


def increment_values(amounts: Mapping[str, int]) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(_UPSERT_SQL + "chat_counter.value + excluded.value", list(amounts.items()))


def set_values(values: Mapping[str, int]) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(
            _UPSERT_SQL + "excluded.value", [(str(name), value) for name, value in values.items()]
        )
