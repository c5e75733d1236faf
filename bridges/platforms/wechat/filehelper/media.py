"""Upload and download of files and images."""

import asyncio
import hashlib
import json
from email.utils import formatdate
from pathlib import PurePath
from xml.sax.saxutils import escape

from django.utils.translation import gettext as _

from bridges.platforms.wechat.content import is_image
from bridges.platforms.wechat.filehelper.session import APP_ID, WebSession, get_timestamp_ms, parse_response
from bridges.platforms.wechat.payload import Payload
from bridges.platforms.wechat.replies import (
    INVALID_MESSAGE_STATUSES,
    UNAVAILABLE_FILE_STATUSES,
    build_malformed_response_error,
    check_http_status,
)
from bridges.platforms.wechat.web import FILE_HELPER
from bridges.transport import File, PermanentError

ATTACHMENT_TYPE = 6
CHUNK_BYTES = 512 * 1024
CHUNK_INTERVAL_SECONDS = 1.2
TRANSFER_TIMEOUT_SECONDS = 120


async def download_image(session: WebSession, message: Payload, max_bytes: int) -> bytes:
    params = {"MsgID": message.get_text("MsgId"), "skey": session["skey"]}
    return await _download_media(session, "webwxgetmsgimg", params, max_bytes, use_file_host=False)


async def download_file(session: WebSession, message: Payload, max_bytes: int) -> bytes:
    params = {
        "sender": message.get_text("FromUserName"),
        "mediaid": message.get_text("MediaId"),
        "encryfilename": message.get_text("EncryFileName"),
        "fromuser": session["uin"],
        "pass_ticket": session.pass_ticket,
        "webwx_data_ticket": session.data_ticket,
        "sid": session["sid"],
    }
    return await _download_media(session, "webwxgetmedia", params, max_bytes, use_file_host=True)


async def _download_media(
    session: WebSession, endpoint: str, params: dict[str, str], max_bytes: int, use_file_host: bool
) -> bytes:
    response = await session.request(
        "GET",
        endpoint,
        use_file_host=use_file_host,
        params=params | {"mmweb_appid": APP_ID},
        timeout=TRANSFER_TIMEOUT_SECONDS,
        max_bytes=max_bytes,
    )
    if not check_http_status(response, UNAVAILABLE_FILE_STATUSES).content:
        raise PermanentError(_("WeChat no longer has it. Send it again."))
    return response.content


async def upload_file(session: WebSession, file: File) -> str:
    """Return the file's `MediaId`."""
    if not file.data:
        raise PermanentError(_("WeChat takes no empty files."))
    size = len(file.data)
    request = {
        "UploadType": 2,
        "FromUserName": await session.get_user_name(),
        "ToUserName": FILE_HELPER.address,
        "BaseRequest": session.base_request,
        "ClientMediaId": get_timestamp_ms(),
        "TotalLen": size,
        "StartPos": 0,
        "DataLen": size,
        "MediaType": 4,
        "FileMd5": hashlib.md5(file.data, usedforsecurity=False).hexdigest(),
    }
    fields = {
        "name": file.name,
        "type": file.content_type,
        "lastModifiedDate": formatdate(usegmt=True),
        "size": size,
        "mediatype": "pic" if is_image(file) else "doc",
        "uploadmediarequest": json.dumps(request),
        "webwx_data_ticket": session.data_ticket,
        "pass_ticket": session.pass_ticket,
    }
    chunk_offsets = range(0, size, CHUNK_BYTES)
    for chunk_index, offset in enumerate(chunk_offsets):
        if chunk_index:
            await asyncio.sleep(CHUNK_INTERVAL_SECONDS)
        response = await session.request(
            "POST",
            "webwxuploadmedia",
            use_file_host=True,
            params={"f": "json"},
            data=fields
            | ({"chunks": len(chunk_offsets), "chunk": chunk_index} if len(chunk_offsets) > 1 else {}),
            files={"filename": (file.name, file.data[offset : offset + CHUNK_BYTES], file.content_type)},
            timeout=TRANSFER_TIMEOUT_SECONDS,
        )
        media_id = parse_response(response, INVALID_MESSAGE_STATUSES).get_text("MediaId")
    if not media_id:
        raise build_malformed_response_error()
    return media_id


def build_attachment_xml(file: File, media_id: str) -> str:
    extension = PurePath(file.name).suffix.removeprefix(".")
    return (
        f'<appmsg appid="wxeb7ec651dd0aefa9" sdkver=""><title>{escape(file.name)}</title><des></des>'
        f"<action></action><type>{ATTACHMENT_TYPE}</type><content></content><url></url><lowurl></lowurl>"
        f"<appattach><totallen>{len(file.data)}</totallen><attachid>{escape(media_id)}</attachid>"
        f"<fileext>{escape(extension)}</fileext></appattach><extinfo></extinfo></appmsg>"
    )
