"""Superchat's export format: JSON Lines with a header, then one object per topic and message."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from django.utils.translation import gettext as _

from chat.transfer.records import (
    ImportItem,
    MessageRecord,
    SkippedItem,
    TopicRecord,
    normalize_keyword,
    parse_record,
)
from chat.utils.errors import InvalidRequestError

HEADER_TYPE = "superchat-export"
FORMAT_VERSION = 1
# JSON allows these inside a string, and some editors and readers break lines at them.
LINE_BREAK_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}


def serialize_records(records: Iterable[TopicRecord | MessageRecord], message_count: int) -> Iterator[str]:
    yield _encode_line({"type": HEADER_TYPE, "version": FORMAT_VERSION, "messages": message_count})
    for record in records:
        fields = record.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        yield _encode_line({"type": "topic" if isinstance(record, TopicRecord) else "message", **fields})


def read_jsonl(path: Path) -> Iterator[ImportItem]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from _parse_lines(
                (line_number, line) for line_number, line in enumerate(file, 1) if line.strip()
            )
    except UnicodeError as error:
        raise InvalidRequestError(_("It is not UTF-8 text. Save it as UTF-8.")) from error


def _encode_line(row: dict[str, object]) -> str:
    return json.dumps(row, ensure_ascii=False).translate(LINE_BREAK_ESCAPES) + "\n"


def _parse_lines(lines: Iterable[tuple[int, str]]) -> Iterator[ImportItem]:
    expected_count, message_count, has_header = 0, 0, False
    for line_number, line in lines:
        location = _("line %d") % line_number
        try:
            row = json.loads(line)
        except ValueError, RecursionError:
            row = None
        if isinstance(row, dict):
            row["type"] = normalize_keyword(row.get("type"))
        match row:
            case {"type": row_type, "version": version} if row_type == HEADER_TYPE:
                if version not in (FORMAT_VERSION, str(FORMAT_VERSION)):
                    raise InvalidRequestError(
                        _("It is an export of version %s. Upgrade Superchat to read it.") % version
                    )
                has_header = True
                expected_count += count if isinstance(count := row.get("messages"), int) else 0
            case _ if not has_header:
                raise InvalidRequestError(
                    _("Its first line is not the header that export_chat writes, one object a line.")
                )
            case {"type": "topic"}:
                yield parse_record(TopicRecord, row, location)
            case {"type": "message"}:
                message_count += 1
                yield parse_record(MessageRecord, row, location)
            case None:
                yield SkippedItem(_("It is not valid JSON"), location)
            case _:
                yield SkippedItem(_("It is neither a topic nor a message"), location)
    if message_count < expected_count:
        params = {"found": message_count, "promised": expected_count}
        yield SkippedItem(
            _("The file may be cut short"), _("%(found)d of its %(promised)d messages") % params
        )
