"""File Transfer Helper's sync loop, and sending."""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from typing import Any

from django.utils.translation import gettext as _

from bridges.http import HttpClient
from bridges.platforms.wechat.content import is_image
from bridges.platforms.wechat.filehelper import login, media
from bridges.platforms.wechat.filehelper.inbound import (
    get_content_signature,
    get_message_signature,
    parse_message,
)
from bridges.platforms.wechat.filehelper.sent_messages import SentMessageTracker
from bridges.platforms.wechat.filehelper.session import (
    APP_ID,
    LONG_POLL_TIMEOUT_SECONDS,
    WebSession,
    check_return_code,
    get_inverted_timestamp,
    get_timestamp_ms,
    parse_script_value,
)
from bridges.platforms.wechat.payload import Payload
from bridges.platforms.wechat.render import render_markdown
from bridges.platforms.wechat.replies import (
    EMPTY_POLL_DELAY_SECONDS,
    INVALID_MESSAGE_STATUSES,
    WeChatApiError,
    block_delivery_on_api_error,
    build_malformed_response_error,
    is_poll_timeout,
    raise_as_upload_error,
)
from bridges.platforms.wechat.web import FILE_HELPER, MessageType, decode_content
from bridges.transport import (
    AuthenticationError,
    File,
    Outbound,
    PermanentError,
    Settings,
    TransientError,
    TransportContext,
)

CURSOR_NAME = "sync"
RATE_LIMIT_CODE = 1205


class FileHelperTransport:
    def __init__(self, settings: Settings, context: TransportContext) -> None:
        self._context = context
        self._prefix = f"{settings['reply_prefix']} ".lstrip()
        self._http = HttpClient()
        self._session = WebSession(self._http, context)
        self._tracker = SentMessageTracker(context)

    async def sign_in(self) -> None:
        credentials = await login.sign_in(self._http, self._context)
        await self._context.update_cursors({CURSOR_NAME: ""})
        await self._context.save_credentials(credentials)

    async def listen(self) -> None:
        init_reply = await self._session.resume()
        nickname = decode_content(init_reply.get_object("User").get_text("NickName"))
        await self._context.report_connected(
            nickname, await self._backfill(_get_sync_key(init_reply), nickname)
        )
        while True:
            await self._wait_for_updates()
            if not await self._sync_messages(nickname):
                await asyncio.sleep(EMPTY_POLL_DELAY_SECONDS)

    def render(self, markdown: str, tags: Sequence[str]) -> list[str]:
        parts = render_markdown(markdown, tags)
        return [self._prefix + part for part in parts[:1]] + parts[1:]

    async def send(self, outbound: Outbound) -> str:
        with block_delivery_on_api_error():
            try:
                return await self._send_message(outbound)
            except WeChatApiError as error:
                if error.code == RATE_LIMIT_CODE:
                    raise _build_rate_limit_error() from None
                raise

    async def close(self) -> None:
        self._http.close()

    async def _backfill(self, new_sync_key: str, nickname: str) -> str:
        """Resume from the saved sync key, or from `new_sync_key` if WeChat rejects it. Return a warning."""
        warning = ""
        if self._context.cursors.get(CURSOR_NAME):
            try:
                await self._sync_messages(nickname)
                return ""
            except WeChatApiError, AuthenticationError:
                warning = _("Messages written while the bridge was away may be missing. Send them again.")
        if not new_sync_key:
            raise build_malformed_response_error()
        await self._context.update_cursors({CURSOR_NAME: new_sync_key})
        return warning

    async def _wait_for_updates(self) -> None:
        self._tracker.has_backlog = False
        try:
            while not await self._poll_for_updates():
                await asyncio.sleep(EMPTY_POLL_DELAY_SECONDS)
        finally:
            self._tracker.has_backlog = True

    async def _poll_for_updates(self) -> bool:
        params = {key: self._session[key] for key in ("skey", "sid", "uin", "deviceid")}
        params |= {
            "r": str(get_timestamp_ms()),
            "synckey": self._context.cursors[CURSOR_NAME],
            "mmweb_appid": APP_ID,
        }
        try:
            response = await self._session.request(
                "GET", "synccheck", params=params, timeout=LONG_POLL_TIMEOUT_SECONDS
            )
        except TransientError as error:
            if is_poll_timeout(error):
                return False
            raise
        sync_status = Payload({name: parse_script_value(response, name) for name in ("retcode", "selector")})
        if not sync_status.get_text("retcode"):
            raise build_malformed_response_error()
        check_return_code(sync_status.get_int("retcode"))
        return sync_status.get_int("selector") != 0

    async def _sync_messages(self, nickname: str) -> bool:
        """Pass new messages to the core, and return whether the reply contained any message."""
        sync_key = self._context.cursors[CURSOR_NAME]
        pairs = [pair.split("_") for pair in sync_key.split("|") if pair]
        entries = [{"Key": int(name), "Val": int(value)} for name, value in pairs]
        reply = await self._session.post(
            "webwxsync",
            {"sid": self._session["sid"], "skey": self._session["skey"]},
            {"SyncKey": {"Count": len(entries), "List": entries}, "rr": get_inverted_timestamp()},
        )
        messages = reply.get_objects("AddMsgList")
        for message in messages:
            inbound = parse_message(message, self._session, nickname)
            created_at = message.get_int("CreateTime") or time.time()
            if inbound and not await self._tracker.is_echo(
                inbound.id, get_message_signature(message), created_at
            ):
                await self._context.receive(inbound)
        if _get_sync_key(reply) not in ("", sync_key):
            await self._context.update_cursors({CURSOR_NAME: _get_sync_key(reply)})
        return bool(messages)

    async def _send_message(self, outbound: Outbound) -> str:
        if message_id := self._tracker.find_previous_attempt(outbound.nonce):
            return message_id
        endpoint, fields = await self._prepare_content(outbound.content)
        # 17 digits like the web page's ids, but derived from the nonce so that WeChat can deduplicate.
        local_id = str(10**16 + int(hashlib.sha256(outbound.nonce.encode()).hexdigest(), 16) % 10**16)
        message = {
            **fields,
            "FromUserName": await self._session.get_user_name(),
            "ToUserName": FILE_HELPER.address,
            "LocalID": local_id,
            "ClientMsgId": local_id,
        }
        params = {"lang": "zh_CN"} if isinstance(outbound.content, str) else {"fun": "async", "f": "json"}

        async def post_message() -> str:
            reply = await self._session.post(
                endpoint, params, {"Msg": message, "Scene": 0}, INVALID_MESSAGE_STATUSES
            )
            return reply.get_text("MsgID")

        return await self._tracker.send_and_track(
            get_content_signature(outbound.content), outbound.nonce, post_message
        )

    async def _prepare_content(self, content: str | File) -> tuple[str, dict[str, Any]]:
        """Upload `content` if it is a file. Return the endpoint that sends it, and its message fields."""
        if isinstance(content, str):
            return "webwxsendmsg", {"Type": MessageType.TEXT, "Content": content}
        with raise_as_upload_error():
            try:
                media_id = await media.upload_file(self._session, content)
            except WeChatApiError as error:
                if error.code == RATE_LIMIT_CODE:
                    raise _build_rate_limit_error() from None
                raise PermanentError(_("WeChat does not take this file (code %d).") % error.code) from None
        if is_image(content):
            return "webwxsendmsgimg", {"Type": MessageType.IMAGE, "MediaId": media_id, "Content": ""}
        return "webwxsendappmsg", {
            "Type": media.ATTACHMENT_TYPE,
            "Content": media.build_attachment_xml(content, media_id),
        }


def _build_rate_limit_error() -> TransientError:
    return TransientError(_("WeChat asks us to send more slowly."), seconds=60)


def _get_sync_key(reply: Payload) -> str:
    entries = reply.get_object("SyncKey").get_objects("List")
    return "|".join(f"{entry.get_int('Key')}_{entry.get_int('Val')}" for entry in entries)
