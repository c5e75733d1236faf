"""Schemas of exported topics and messages. dsh-super-chat's rows use a subset of the fields."""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

from django.utils import timezone
from django.utils.translation import gettext as _
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel

from chat.models import Message
from chat.models.places import PANEL_TYPE
from chat.utils.text import normalize_unicode, sanitize_text


def _coerce_text(value: object) -> object:
    return sanitize_text(value) if isinstance(value, str) else value


def _coerce_id(value: object) -> object:
    return str(value) if type(value) is int else _coerce_text(value)


def normalize_keyword(value: object) -> object:
    """Normalize the case, width and surrounding whitespace of a role, a kind or a platform."""
    return normalize_unicode(sanitize_text(value)).strip().lower() if isinstance(value, str) else value


def _parse_timestamp(value: object) -> datetime:
    """Accept only ISO 8601, since other formats are ambiguous. A naive timestamp is UTC."""
    try:
        timestamp = value if isinstance(value, datetime) else datetime.fromisoformat(str(value).strip())
        return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        raise ValueError(_("write it like 2026-01-31T09:30:00Z")) from None


def _decode_base64(value: object) -> object:
    """Decode strictly, because the default decoder silently drops invalid characters."""
    return b64decode("".join(value.split()), validate=True) if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_coerce_text)]
Name = Annotated[str, Field(max_length=200), BeforeValidator(_coerce_id)]
Id = Annotated[str, Field(min_length=1), BeforeValidator(_coerce_id)]
Timestamp = Annotated[datetime, BeforeValidator(_parse_timestamp)]


class Record(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_null_fields(cls, row: Any) -> Any:
        return (
            {key: value for key, value in row.items() if value is not None} if isinstance(row, dict) else row
        )


class TopicRecord(Record):
    id: Id
    name: Id
    created_at: Timestamp = Field(default_factory=timezone.now)
    instructions: Text = ""
    archived: bool = False
    guests: bool = False
    own_session: bool = False  # The topic had an agent or workspace, which an import must not set.
    former_names: list[Id] = []
    merged_ids: list[Id] = []


class FileRecord(Record):
    name: Text
    data: Annotated[bytes, BeforeValidator(_decode_base64), PlainSerializer(b64encode)]


class MessageRecord(Record):
    id: Id
    role: Annotated[Message.Role, BeforeValidator(normalize_keyword)]
    kind: Annotated[str, Field(max_length=16), BeforeValidator(normalize_keyword)] = ""
    at: Timestamp
    via: Annotated[str, Field(max_length=32), BeforeValidator(normalize_keyword)] = PANEL_TYPE
    place: Text = ""
    sender: Name = ""
    sender_id: Name = ""
    guest: bool = False
    reply_to: Annotated[str, BeforeValidator(_coerce_id)] = ""
    tags: list[Id] = []
    quote: Text = ""
    text: Text
    files: list[FileRecord] = []


@dataclass(frozen=True)
class SkippedItem:
    reason: str
    location: str


ImportItem = TopicRecord | MessageRecord | SkippedItem


def parse_record[R: Record](record_class: type[R], row: object, location: str) -> R | SkippedItem:
    try:
        return record_class.model_validate(row)
    except ValidationError as error:
        first_error = error.errors()[0]
        if not first_error["loc"]:
            return SkippedItem(_("It is not an object"), location)
        cause = first_error["msg"].removeprefix("Value error, ")
        return SkippedItem(
            _("Bad “%(key)s” (%(cause)s)") % {"key": first_error["loc"][0], "cause": cause}, location
        )
