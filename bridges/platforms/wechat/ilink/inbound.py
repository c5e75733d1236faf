"""Converts an iLink message to an `Inbound`."""

import hashlib
import json
from functools import partial

from bridges.http import HttpClient
from bridges.platforms.wechat.content import UnsupportedContent
from bridges.platforms.wechat.ilink import build_conversation, media
from bridges.platforms.wechat.payload import Payload
from bridges.transport import Identity, Inbound, RemoteFile

BOT_MESSAGE_TYPE = 2
TEXT_ITEM, IMAGE_ITEM, VOICE_ITEM, FILE_ITEM, VIDEO_ITEM = 1, 2, 3, 4, 5


def is_from_user(message: Payload) -> bool:
    """Return False for bot messages, and for group messages, whose reply could only be sent as a DM."""
    return (
        message.get_int("message_type") != BOT_MESSAGE_TYPE
        and bool(message.get_text("from_user_id"))
        and not message.get_text("group_id")
    )


def parse_message(message: Payload, account_holder_id: str, http: HttpClient) -> Inbound:
    sender_id = message.get_text("from_user_id")
    items = message.get_objects("item_list")
    reference = next((item.get_object("ref_msg") for item in items if "ref_msg" in item), Payload(None))
    return Inbound(
        id=_get_message_id(message),
        conversation=build_conversation(sender_id),
        sender_id=sender_id,
        sender_name=sender_id.partition("@")[0],
        text="\n".join(filter(None, map(_get_item_text, items))),
        identity=Identity.ACCOUNT_HOLDER if sender_id == account_holder_id else Identity.VERIFIED,
        sent_at=message.get_datetime("create_time_ms", units_per_second=1000),
        quote=reference.get_text("partial_text")
        or _get_item_text(reference.get_object("message_item"))
        or reference.get_text("title"),
        quoted_id=reference.get_text("svr_id") or reference.get_object("message_item").get_text("msg_id"),
        match_quote_by_text=bool(reference.raw),
        files=[file for item in items if (file := _parse_attachment(item, http))],
        unsupported_content=next(
            filter(None, map(_describe_unsupported_content, items or [Payload(None)])), ""
        ),
    )


def _get_message_id(message: Payload) -> str:
    """Return the first id present, else a hash of `message`, so that a replay gets the same id."""
    candidate_ids = [
        message.get_text("message_id"),
        *(item.get_text("msg_id") for item in message.get_objects("item_list")),
    ]
    digest = hashlib.sha256(json.dumps(message.raw, sort_keys=True).encode()).hexdigest()
    return next(filter(None, candidate_ids), digest[:32])


def _get_item_text(item: Payload) -> str:
    return item.get_object("text_item").get_text("text") or item.get_object("voice_item").get_text("text")


def _parse_attachment(item: Payload, http: HttpClient) -> RemoteFile | None:
    item_type = item.get_int("type")
    if item_type == IMAGE_ITEM:
        body, name = item.get_object("image_item"), "image.jpg"
    elif item_type == VIDEO_ITEM:
        body, name = item.get_object("video_item"), "video.mp4"
    elif item_type == FILE_ITEM:
        body = item.get_object("file_item")
        name = body.get_text("file_name") or "file"
    else:
        return None
    return RemoteFile(name, body.get_int("len") or None, partial(media.download_file, http, body))


def _describe_unsupported_content(item: Payload) -> str:
    item_type = item.get_int("type")
    if _get_item_text(item) or item_type in (TEXT_ITEM, IMAGE_ITEM, FILE_ITEM, VIDEO_ITEM):
        return ""
    return str(UnsupportedContent.VOICE if item_type == VOICE_ITEM else UnsupportedContent.OTHER)
