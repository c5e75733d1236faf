"""Reading dsh-super-chat's `chat.sqlite` and `chat.json`."""

import json
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from django.utils.translation import gettext as _

from chat.models import Message
from chat.transfer.records import ImportItem, MessageRecord, TopicRecord, parse_record
from chat.utils.errors import InvalidRequestError
from chat.utils.text import sanitize_text

MAX_COPY_ATTEMPTS = 3
TOPICS_SQL = "SELECT id, name, created_at AS createdAt FROM topic ORDER BY rowid"
MESSAGES_SQL = """
    SELECT *, (
        SELECT json_group_array(json_array(CAST(ordinal AS INTEGER), topic_id))
        FROM message_topic WHERE message_id = message.id
    ) AS tags
    FROM message ORDER BY seq
"""


def read_sqlite(path: Path) -> Iterator[ImportItem]:
    """Read a copy, because SQLite creates files next to a WAL database even when only reading."""
    with TemporaryDirectory(prefix="superchat-") as directory:
        try:
            with closing(sqlite3.connect(_copy_with_wal(path.resolve(), Path(directory)))) as database:
                yield from _link_replies(_read_rows(database))
        except sqlite3.Error as error:
            raise InvalidRequestError(
                _("It is not a valid chat.sqlite of dsh-super-chat: %s.") % error
            ) from error


def read_json(path: Path) -> Iterator[ImportItem]:
    try:
        chat = json.loads(path.read_bytes())
    except UnicodeError as error:
        raise InvalidRequestError(_("It is not UTF-8 text. Save it as UTF-8.")) from error
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(_("It is not valid JSON: %s.") % error) from error
    # Detect the version from the structure, since `version` may be missing or a string.
    match chat:
        case {"messages": list(rows)}:
            topics = chat.get("topics") or []
        case {"messages": dict(conversations)} if all(
            type(value) is list for value in conversations.values()
        ):
            yield from _merge_conversations(conversations)
            return
        case _:
            raise InvalidRequestError(
                _("It is not a chat.sqlite or chat.json of dsh-super-chat, nor our own export.")
            )
    if not isinstance(topics, list):
        raise InvalidRequestError(_("%s must be a list.") % "topics")
    for number, row in enumerate(topics, 1):
        yield parse_record(TopicRecord, row, f"topics #{number}")
    yield from _merge_conversations({"messages": rows})


def _copy_with_wal(source: Path, directory: Path) -> Path:
    """Retry if the main file changes: a checkpoint between the two copies would lose rows."""
    wal_path = Path(f"{source}-wal")
    for attempt in range(MAX_COPY_ATTEMPTS):
        copy_path, initial_mtime = directory / f"{attempt}.sqlite", source.stat().st_mtime_ns
        shutil.copyfile(source, copy_path)
        if wal_path.exists():
            shutil.copyfile(wal_path, f"{copy_path}-wal")
        if source.stat().st_mtime_ns == initial_mtime:
            return copy_path
    raise InvalidRequestError(_("It keeps changing. Stop dsh-super-chat first."))


def _read_rows(database: sqlite3.Connection) -> Iterator[ImportItem]:
    database.row_factory = sqlite3.Row
    database.text_factory = lambda data: data.decode(errors="replace")
    topics = database.execute(TOPICS_SQL).fetchall()
    messages = database.execute(MESSAGES_SQL)
    for row in topics:
        yield parse_record(TopicRecord, dict(row), f"topic {row['id']}")
    for row in messages:
        tags = [topic_id for _ordinal, topic_id in sorted(json.loads(row["tags"]))]
        yield parse_record(MessageRecord, dict(row) | {"tags": tags}, f"seq {row['seq']}")


def _merge_conversations(conversations: dict[str, list[object]]) -> Iterator[ImportItem]:
    """Link replies within each conversation, then merge all conversations by time."""
    messages: list[MessageRecord] = []
    for name, rows in conversations.items():
        conversation_messages = []
        for number, row in enumerate(rows, 1):
            if isinstance(
                item := parse_record(MessageRecord, row, f"{sanitize_text(name)} #{number}"), MessageRecord
            ):
                conversation_messages.append(item)
            else:
                yield item
        conversation_messages.sort(key=lambda message: message.at)
        messages += [item for item in _link_replies(conversation_messages) if isinstance(item, MessageRecord)]
    yield from sorted(messages, key=lambda message: message.at)


def _link_replies(items: Iterable[ImportItem]) -> Iterator[ImportItem]:
    """dsh-super-chat stores no `reply_to`, so use the nearest preceding user message."""
    last_user_message: MessageRecord | None = None
    for item in items:
        if isinstance(item, MessageRecord):
            if item.role == Message.Role.USER:
                last_user_message = item
            elif last_user_message:
                item.reply_to = last_user_message.id
                if "via" not in item.model_fields_set:
                    item.via = last_user_message.via
        yield item
