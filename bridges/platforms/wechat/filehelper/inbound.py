"""Converts a `webwxsync` message to an `Inbound`."""

from dataclasses import replace
from functools import partial

from bridges.platforms.wechat.content import is_image
from bridges.platforms.wechat.filehelper import media
from bridges.platforms.wechat.filehelper.session import WebSession
from bridges.platforms.wechat.payload import Payload
from bridges.platforms.wechat.web import (
    FILE_HELPER,
    UNSUPPORTED_CONTENT_BY_TYPE,
    MessageType,
    decode_content,
    split_quote,
)
from bridges.transport import File, Identity, Inbound, RemoteFile


def parse_message(message: Payload, session: WebSession, nickname: str) -> Inbound | None:
    """Return None for messages in other chats and for status events."""
    message_type = message.get_int("MsgType")
    if message.get_text("ToUserName") != FILE_HELPER.address or not message.get_text("MsgId"):
        return None
    inbound = Inbound(
        id=message.get_text("MsgId"),
        conversation=FILE_HELPER,
        sender_id=session["uin"],  # `FromUserName` changes with each login.
        sender_name=nickname,
        text="",
        identity=Identity.ACCOUNT_HOLDER,
        sent_at=message.get_datetime("CreateTime"),
    )
    title = decode_content(message.get_text("FileName"))
    if message_type == MessageType.TEXT:
        text, quote = split_quote(decode_content(message.get_text("Content")))
        return replace(inbound, text=text, quote=quote, match_quote_by_text=bool(quote))
    if message_type == MessageType.IMAGE:
        fetch = partial(media.download_image, session, message)
        return replace(inbound, files=[RemoteFile("image.jpg", None, fetch)])
    if message_type == MessageType.APP and message.get_int("AppMsgType") == media.ATTACHMENT_TYPE:
        fetch = partial(media.download_file, session, message)
        return replace(
            inbound, files=[RemoteFile(title or "file", message.get_int("FileSize") or None, fetch)]
        )
    if message_type == MessageType.APP and message.get_text("Url"):
        return replace(inbound, text=decode_content(message.get_text("Url")), quote=title)
    return (
        replace(inbound, unsupported_content=str(UNSUPPORTED_CONTENT_BY_TYPE[message_type]))
        if message_type in UNSUPPORTED_CONTENT_BY_TYPE
        else None
    )


def get_message_signature(message: Payload) -> str:
    """Return the signature of `message`. For an echo, it equals the sent content's signature."""
    message_type = message.get_int("MsgType")
    if message_type == MessageType.IMAGE:
        return f"{message_type}:"
    field_name = "FileName" if message_type == MessageType.APP else "Content"
    return f"{message_type}:{decode_content(message.get_text(field_name))}"


def get_content_signature(content: str | File) -> str:
    if isinstance(content, str):
        return f"{MessageType.TEXT}:{content}"
    return f"{MessageType.IMAGE}:" if is_image(content) else f"{MessageType.APP}:{content.name}"
