"""A long history, inserted directly into SQLite, because running a million turns would take hours."""

import random
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from tests.support.installation import Installation

TOPIC_COUNT = 1_000
WORDS = ["deploy", "header", "footer", "cache", "login", "branch", "review", "query", "首页", "设计", "发布"]
SEED_ROWS_SCRIPT = """
message = Message.objects.get()
Delivery.objects.create(message=message, place=Place.objects.get(type="discord"), state="sent")
Decision.objects.create(message=message, kind="answer", reason="A question.")
Ticket.objects.create(title="Mend the header", place=message.place, state="merged")
"""
INDEX_SCRIPT = """
from chat.search.index import index_next_batch
while index_next_batch():
    pass
"""


def populate_database(installation: Installation, message_count: int) -> None:
    """Insert questions with their decisions and turns, and replies with their deliveries to a Discord room.

    `installation` must have a Discord room and no agent. Half of the messages are tagged, and a tenth of
    the tagged ones with `topic1`. One question in five has opened a ticket.
    """
    installation.start().send("@first hello")
    installation.stop()
    installation.run("shell", "--command", SEED_ROWS_SCRIPT)
    with closing(sqlite3.connect(installation.home / "superchat.sqlite3")) as database, database:
        database.row_factory = sqlite3.Row
        _copy_first_rows(database, message_count)
    installation.run("shell", "--command", INDEX_SCRIPT, timeout=None)


def _copy_first_rows(database: sqlite3.Connection, message_count: int) -> None:
    rng = random.Random(0)
    question_ids = range(1, message_count, 2)
    topic_by_message = {
        pk: 1 if pk % 40 == 1 else rng.randint(1, TOPIC_COUNT) for pk in question_ids if pk % 4 == 1
    }
    topic_by_message |= {pk + 1: topic_id for pk, topic_id in topic_by_message.items()}

    def build_message_row(pk: int) -> dict[str, Any]:
        text = f"{' '.join(rng.choices(WORDS, k=12))} ref{pk}"
        reply_fields = {"role": "agent", "reply_to_id": pk - 1, "html": f"<p>{text}</p>", "unread": True}
        fields = {
            "id": pk,
            "public_id": f"m{pk}",
            "text": text,
            "tagged": pk in topic_by_message,
            "revision": pk,
        }
        return fields if pk % 2 else fields | reply_fields

    topic_names = ((pk, f"topic{pk}") for pk in range(1, TOPIC_COUNT + 1))
    turn_fields = {"state": "done", "prompt": "a prompt"}
    tables = {
        "chat_topic": ({"id": pk, "public_id": name, "name": name, "key": name} for pk, name in topic_names),
        "chat_message": map(build_message_row, range(1, message_count + 1)),
        "chat_tag": (
            {"id": pk, "message_id": pk, "topic_id": topic_id} for pk, topic_id in topic_by_message.items()
        ),
        "chat_turn": ({"id": pk, "message_id": pk, "reply_id": pk + 1, **turn_fields} for pk in question_ids),
        "chat_decision": ({"id": pk, "message_id": pk} for pk in question_ids),
        "chat_delivery": ({"id": pk, "message_id": pk + 1} for pk in question_ids),
        "chat_ticket": ({"id": pk, "opened_by_id": pk} for pk in question_ids[::5]),
    }
    for table, rows in tables.items():
        _insert_copies(database, table, rows)
    counters = {
        "changes": message_count,
        "message-count": message_count,
        "untagged-count": message_count - len(topic_by_message),
    }
    database.executemany("INSERT OR REPLACE INTO chat_counter VALUES (?, ?)", counters.items())


def _insert_copies(database: sqlite3.Connection, table: str, rows: Iterable[dict[str, Any]]) -> None:
    """Insert one copy of the first row of `table` for each item of `rows`, which overrides its columns."""
    template = dict(database.execute(f"SELECT * FROM {table} ORDER BY id").fetchone())
    columns = ", ".join(f'"{name}"' for name in template)
    statement = f"INSERT OR REPLACE INTO {table} ({columns}) VALUES ({', '.join('?' * len(template))})"
    database.executemany(statement, (tuple((template | row).values()) for row in rows))
