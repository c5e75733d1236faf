"""Lenient access to JSON payloads that have no documented schema."""

import json
from datetime import UTC, datetime

from chat.utils.errors import MALFORMED_DATA_ERRORS
from chat.utils.text import sanitize_text


class Payload:
    """A JSON object in which a missing or mistyped field reads as empty."""

    def __init__(self, raw: object) -> None:
        self.raw = raw if isinstance(raw, dict) else {}

    @classmethod
    def parse(cls, source: str | bytes) -> Payload | None:
        try:
            raw = json.loads(source.decode(errors="replace") if isinstance(source, bytes) else source)
        except MALFORMED_DATA_ERRORS:
            return None
        return cls(raw) if isinstance(raw, dict) else None

    def __contains__(self, key: str) -> bool:
        return self.raw.get(key) is not None

    def get_text(self, key: str) -> str:
        """Return a string or integer field as a string, because ids arrive in either type."""
        value = self.raw.get(key)
        return sanitize_text(str(value)) if type(value) in (str, int) else ""

    def get_int(self, key: str) -> int:
        try:
            return int(self.get_text(key))
        except ValueError:
            return 0

    def get_bool(self, key: str) -> bool:
        return self.raw.get(key) is True

    def get_datetime(self, key: str, units_per_second: int = 1) -> datetime | None:
        try:
            return (
                datetime.fromtimestamp(self.get_int(key) / units_per_second, UTC)
                if self.get_int(key)
                else None
            )
        except OverflowError, OSError, ValueError:
            return None

    def get_object(self, key: str) -> Payload:
        return Payload(self.raw.get(key))

    def get_objects(self, key: str) -> list[Payload]:
        items = self.raw.get(key)
        return [Payload(item) for item in items] if isinstance(items, list) else []
