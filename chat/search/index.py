"""Updates the search index asynchronously from the change feed, so that storing a message never waits."""

import asyncio
from collections import defaultdict
from typing import Any

from django.db import connection

from chat.models import Attachment, Message
from chat.runtime import counters, notifications
from chat.runtime.actions import action
from chat.runtime.counters import ChangeType
from chat.runtime.executors import run_in_index_thread
from chat.search.engines import get_engine
from chat.search.words import tokenize_text

INDEXED_CHANGE_COUNTER = "search-indexed"  # The counter that holds the last indexed change number.
BATCH_SIZE = 500
INDEX_DELAY_SECONDS = 5.0


async def run_indexer(holder: str) -> None:
    with notifications.subscribe(ChangeType.MESSAGES, ChangeType.RESET) as listener:
        while True:
            await asyncio.sleep(INDEX_DELAY_SECONDS)
            while await run_in_index_thread(index_next_batch):
                pass
            await listener.wait()


def index_pending_messages() -> None:
    while index_next_batch():
        pass


def index_next_batch() -> bool:
    """Index the next batch of changed messages. Returns False if there were none."""
    pending_messages = Message.objects.filter(
        revision__gt=counters.read_values()[INDEXED_CHANGE_COUNTER]
    ).order_by("revision")
    if not (revisions := list(pending_messages.values_list("revision", flat=True)[:BATCH_SIZE])):
        return False
    batch = pending_messages.filter(revision__lte=revisions[-1])
    file_names = defaultdict(list)
    for pk, name in Attachment.objects.filter(message__in=batch.values("pk")).values_list("message", "name"):
        file_names[pk].append(name)
    rows = [
        (*get_engine().build_columns(tokenize_text(" ".join([text, *file_names[pk]]))), pk, revision)
        for pk, revision, text in batch.values_list("pk", "revision", "text")
    ]
    _store_rows(rows, revisions[-1])
    return True


@action
def _store_rows(rows: list[tuple[Any, ...]], change_number: int) -> None:
    """Skips the row of a message that was updated or deleted after it was read."""
    with connection.cursor() as cursor:
        cursor.executemany(get_engine().UPSERT_SQL, rows)
    counters.set_values(
        {INDEXED_CHANGE_COUNTER: max(change_number, counters.read_values()[INDEXED_CHANGE_COUNTER])}
    )


def delete_from_index(message_id: int) -> None:
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM chat_search WHERE rowid = %s", [message_id])
