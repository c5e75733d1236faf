"""Dataclasses for the subset of Discord's JSON payloads that the bridge uses."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, Self

Json = Mapping[str, Any]

SILENT_FLAG = 1 << 12
_EPOCH_NS = 1_420_070_400 * 10**9
_USER_MESSAGE_TYPES = (0, 19)
_MESSAGE_CONTENT_FLAGS = 1 << 18 | 1 << 19
_BUTTON_INTERACTION_TYPE = 3


def build_snowflake(time_ns: int) -> int:
    """Return the snowflake id that separates messages created before `time_ns` from later messages."""
    return ((time_ns - _EPOCH_NS) << 22) // 10**6


def get_snowflake_time(message_id: int) -> datetime:
    return datetime.fromtimestamp((message_id >> 22) / 1000 + _EPOCH_NS / 10**9, UTC)


@dataclass(frozen=True)
class DiscordUser:
    id: str
    name: str
    is_bot: bool

    @classmethod
    def parse(cls, data: Json) -> Self:
        return cls(data["id"], data.get("global_name") or data.get("username", ""), bool(data.get("bot")))


@dataclass(frozen=True)
class Application:
    id: str
    owner_id: str
    has_message_content_intent: bool

    @classmethod
    def parse(cls, data: Json) -> Self:
        owner_id = (data.get("team") or {}).get("owner_user_id") or (data.get("owner") or {}).get("id", "")
        return cls(data["id"], owner_id, bool(data.get("flags", 0) & _MESSAGE_CONTENT_FLAGS))


@dataclass(frozen=True)
class DiscordRole:
    id: str
    name: str
    permissions: int
    bot_id: str

    @classmethod
    def parse(cls, data: Json) -> Self:
        bot_id = (data.get("tags") or {}).get("bot_id", "")
        return cls(data["id"], data["name"], int(data["permissions"]), bot_id)


def parse_member_roles(data: Json) -> frozenset[str]:
    return frozenset(data["roles"])


@dataclass(frozen=True)
class PermissionOverwrite:
    """A channel-level override of the permissions of one role or member."""

    id: str
    allow: int
    deny: int

    @classmethod
    def parse(cls, data: Json) -> Self:
        return cls(data["id"], int(data["allow"]), int(data["deny"]))


@dataclass(frozen=True)
class DiscordChannel:
    id: str
    type: int = 1
    name: str = ""
    guild_id: str = ""
    parent_id: str = ""
    last_message_id: int = 0
    overwrites: tuple[PermissionOverwrite, ...] = ()

    @classmethod
    def parse(cls, data: Json) -> Self:
        return cls(
            id=data["id"],
            type=data["type"],
            name=data.get("name") or "",
            guild_id=data.get("guild_id") or "",
            parent_id=data.get("parent_id") or "",
            last_message_id=int(data.get("last_message_id") or 0),
            overwrites=tuple(map(PermissionOverwrite.parse, data.get("permission_overwrites") or ())),
        )

    @property
    def is_dm(self) -> bool:
        return self.type == 1

    @property
    def is_thread(self) -> bool:
        return self.type in (10, 11, 12)

    @property
    def is_forum(self) -> bool:
        return self.type in (15, 16)

    @property
    def has_threads(self) -> bool:
        return self.is_forum or self.type in (0, 5)


def parse_threads(data: Json) -> list[DiscordChannel]:
    return [DiscordChannel.parse(thread) for thread in data["threads"]]


@dataclass(frozen=True)
class DiscordAttachment:
    name: str
    size: int
    url: str

    @classmethod
    def parse(cls, data: Json) -> Self:
        # If Discord sanitized `filename`, `title` is the original name without its extension.
        name, extension = data.get("title") or data["filename"], PurePath(data["filename"]).suffix
        return cls(name.removesuffix(extension) + extension, data["size"], data["url"])


@dataclass(frozen=True)
class MessageContent:
    """A message's content fields, which are also the only fields in a forwarded message's snapshot."""

    text: str
    embedded_text: str
    mentions: tuple[DiscordUser, ...]
    attachments: tuple[DiscordAttachment, ...]
    has_sticker: bool
    has_poll: bool

    @classmethod
    def parse(cls, data: Json) -> Self:
        embed_texts = (
            embed.get(key) for embed in data.get("embeds") or () for key in ("title", "description")
        )
        return cls(
            text=data.get("content") or "",
            embedded_text="\n".join(filter(None, embed_texts)),
            mentions=tuple(map(DiscordUser.parse, data.get("mentions") or ())),
            attachments=tuple(map(DiscordAttachment.parse, data.get("attachments") or ())),
            has_sticker=bool(data.get("sticker_items")),
            has_poll=bool(data.get("poll")),
        )


@dataclass(frozen=True)
class DiscordMessage:
    id: int
    channel_id: str
    guild_id: str  # Set only in Gateway events, and never for DMs.
    author: DiscordUser
    is_from_user: bool
    is_silent: bool
    content: MessageContent
    forwarded_content: MessageContent | None
    referenced_id: str
    referenced_message: DiscordMessage | None

    @classmethod
    def parse(cls, data: Json) -> Self:
        author = DiscordUser.parse(data["author"])
        snapshots, referenced_data = data.get("message_snapshots"), data.get("referenced_message")
        is_automated = author.is_bot or data.get("webhook_id")
        return cls(
            id=int(data["id"]),
            channel_id=data["channel_id"],
            guild_id=data.get("guild_id") or "",
            author=author,
            is_from_user=data.get("type", 0) in _USER_MESSAGE_TYPES and not is_automated,
            is_silent=bool(data.get("flags", 0) & SILENT_FLAG),
            content=MessageContent.parse(data),
            forwarded_content=MessageContent.parse(snapshots[0]["message"]) if snapshots else None,
            referenced_id=(data.get("message_reference") or {}).get("message_id", ""),
            referenced_message=cls.parse(referenced_data) if referenced_data else None,
        )


def parse_posted_id(data: Json) -> str:
    return str(data["id"])


@dataclass(frozen=True)
class ButtonClick:
    id: str
    token: str
    application_id: str
    channel_id: str
    guild_id: str
    user: DiscordUser
    custom_id: str
    message_id: str

    @classmethod
    def parse(cls, data: Json) -> Self | None:
        """Return None if the interaction is not a button click."""
        if data["type"] != _BUTTON_INTERACTION_TYPE:
            return None
        return cls(
            id=data["id"],
            token=data["token"],
            application_id=data["application_id"],
            channel_id=data["channel_id"],
            guild_id=data.get("guild_id") or "",
            user=DiscordUser.parse((data.get("member") or data)["user"]),
            custom_id=data["data"]["custom_id"],
            message_id=(data.get("message") or {}).get("id", ""),
        )


@dataclass(frozen=True)
class WebhookInfo:
    id: str = ""
    name: str = ""
    channel_id: str = ""

    @classmethod
    def parse(cls, data: Json) -> Self:
        return cls(data.get("id", ""), data.get("name") or "", data.get("channel_id") or "")


@dataclass(frozen=True)
class GatewayInfo:
    url: str
    remaining_identify_count: int
    seconds_to_reset: float

    @classmethod
    def parse(cls, data: Json) -> Self:
        limit = data["session_start_limit"]
        return cls(data["url"], limit["remaining"], limit["reset_after"] / 1000)
