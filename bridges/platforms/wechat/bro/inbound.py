"""Converts a wechat-bro message event to an `Inbound`.

Events identify chats by display name, which can be spoofed. Raw Web WeChat fields take precedence.
"""

import re
from dataclasses import replace
from pathlib import PurePath

from bridges.platforms.wechat.bro.files import MediaReader
from bridges.platforms.wechat.bro.form import FILE_HELPER_NAMES, OWNER_ID
from bridges.platforms.wechat.payload import Payload
from bridges.platforms.wechat.web import (
    FILE_HELPER,
    UNSUPPORTED_CONTENT_BY_TYPE,
    MessageType,
    decode_content,
    split_quote,
)
from bridges.transport import Conversation, Identity, Inbound

# The daemon prefixes every message that it sends with this sequence.
WATERMARK = "\u200b\u200c\u200b\u200c"
UNKNOWN_SENDER_ID = "@unknown"
_SENDER_PREFIX_PATTERN = re.compile(r"(@[0-9a-f]+):(?:\n|<br\s*/?>)")
_MENTION_PATTERN = re.compile(r'@"([^"\n]+)" ?')
_PLACEHOLDER_PATTERN = re.compile(r"\[.*\]")


def is_message(frame: Payload) -> bool:
    return frame.get_text("event").partition(":")[0] == "message"


def parse_message(
    data: Payload, conversation: Conversation, mention_only: bool, media_reader: MediaReader
) -> Inbound | None:
    """Return None for other chats, the owner's messages to other users, and status events."""
    message_type, content = _get_message_type(data), data.get_text("Content")
    if not data.get_text("MsgId") or not _is_in_conversation(data, conversation):
        return None
    # Older daemons emit an event for a file that they sent. Only those events have a `ClientMsgId`.
    if message_type != MessageType.TEXT and data.get_text("ClientMsgId"):
        return None
    inbound = Inbound(
        id=data.get_text("MsgId"),
        conversation=conversation,
        sender_id=conversation.address,
        sender_name=conversation.name,
        text="",
        identity=Identity.NAME_ONLY,
        sent_at=data.get_datetime("CreateTime") or data.get_datetime("ts"),
    )
    if conversation == FILE_HELPER:
        inbound = replace(inbound, sender_id=OWNER_ID, sender_name=OWNER_ID, identity=Identity.ACCOUNT_HOLDER)
    elif conversation.group or data.get_text("sender") or data.get_bool("MMIsChatRoom"):
        prefix = None if data.get_text("sender") else _SENDER_PREFIX_PATTERN.match(content)
        content = content[prefix.end() :] if prefix else content
        inbound = replace(
            inbound,
            conversation=replace(conversation, group=True),
            sender_id=data.get_text("sender") or (prefix[1] if prefix else UNKNOWN_SENDER_ID),
            sender_name=data.get_text("sender") or UNKNOWN_SENDER_ID,
            is_addressed=not mention_only or data.get_bool("mentionMe"),
        )
    if message_type == MessageType.TEXT:
        text, quote = split_quote(decode_content(content))
        if WATERMARK in text or content.startswith(WATERMARK):  # Quoted text may hold the watermark too.
            return None
        text = _strip_mentions(text, data.raw.get("mentions"))
        return replace(inbound, text=text, quote=quote, match_quote_by_text=bool(quote))
    return _attach_media(inbound, message_type, data, media_reader)


def _get_message_type(data: Payload) -> int:
    """Newer daemons report non-text messages with a `type` name instead of the `MsgType` number."""
    if "type" in data:
        return MessageType.__members__.get(data.get_text("type").upper(), 0)
    return data.get_int("MsgType") or MessageType.TEXT


def _is_in_conversation(data: Payload, conversation: Conversation) -> bool:
    if conversation != FILE_HELPER:
        is_from_owner = data.get_bool("MMIsSend") or data.get_text("sender") == OWNER_ID
        return data.get_text("from") == conversation.address and not is_from_owner
    if data.get_text("from") != OWNER_ID or data.get_text("sender") or data.raw.get("MMIsSend") is False:
        return False
    if raw_recipient := data.get_text("ToUserName") or data.get_text("MMPeerUserName"):
        return raw_recipient == FILE_HELPER.address
    return data.get_text("to") in FILE_HELPER_NAMES


def _strip_mentions(text: str, mentioned_names: object) -> str:
    """Rewrite user mentions so that they do not parse as topic tags. Keep other `@"…"`: it may be code."""
    if not isinstance(mentioned_names, list):
        return text

    def rewrite_mention(mention: re.Match[str]) -> str:
        if mention[1] == OWNER_ID:
            return ""
        return f"{mention[1]} " if mention[1] in mentioned_names else mention[0]

    return _MENTION_PATTERN.sub(rewrite_mention, text).strip()


def _attach_media(
    inbound: Inbound, message_type: int, data: Payload, media_reader: MediaReader
) -> Inbound | None:
    # In the newer daemon `content` is a path, a transcript or a placeholder in brackets.
    summary = "" if _PLACEHOLDER_PATTERN.fullmatch(data.get_text("content")) else data.get_text("content")
    if message_type in (MessageType.IMAGE, MessageType.VIDEO, MessageType.MICROVIDEO):
        path = data.get_text("imageFile") or data.get_text("videoFile") or summary
        if PurePath(path).is_absolute():
            return replace(inbound, files=[media_reader.build_remote_file(path)])
    elif message_type == MessageType.VOICE:
        transcript = data.get_text("voiceText") or summary
        if transcript not in ("", data.get_text("voiceFile")):
            return replace(inbound, text=transcript)
    elif message_type == MessageType.APP and data.get_text("appUrl"):
        return replace(inbound, text=data.get_text("appUrl"), quote=data.get_text("appTitle"))
    return (
        replace(inbound, unsupported_content=str(UNSUPPORTED_CONTENT_BY_TYPE[message_type]))
        if message_type in UNSUPPORTED_CONTENT_BY_TYPE
        else None
    )
