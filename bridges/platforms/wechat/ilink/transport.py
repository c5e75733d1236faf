"""The iLink long poll, and sending."""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any

from bridges.http import HttpClient
from bridges.platforms.wechat.ilink import login, media
from bridges.platforms.wechat.ilink.api import LONG_POLL_TIMEOUT_SECONDS, ILinkApi
from bridges.platforms.wechat.ilink.inbound import BOT_MESSAGE_TYPE, TEXT_ITEM, is_from_user, parse_message
from bridges.platforms.wechat.ilink.markup import ILinkRenderer
from bridges.platforms.wechat.payload import Payload
from bridges.platforms.wechat.render import render_markdown
from bridges.platforms.wechat.replies import (
    EMPTY_POLL_DELAY_SECONDS,
    INVALID_MESSAGE_STATUSES,
    WeChatApiError,
    block_delivery_on_api_error,
    is_poll_timeout,
    raise_as_upload_error,
)
from bridges.transport import File, Outbound, Settings, TransientError, TransportContext

FINISHED_STATE = 2
TYPING_STATUS = 1
QUOTA_CODE = -2
MAX_POLL_SECONDS = 300


class ILinkTransport:
    def __init__(self, settings: Settings, context: TransportContext) -> None:
        self._context = context
        self._http = HttpClient()
        self._api = ILinkApi(self._http, context, settings["channel_version"])
        self._poll_seconds = LONG_POLL_TIMEOUT_SECONDS
        self._typing_tickets: dict[str, str] = {}

    async def sign_in(self) -> None:
        await login.sign_in(self._api, self._context)

    async def listen(self) -> None:
        bot_id = self._context.credentials.get("bot_id", "")
        # A cursor is valid only for the bot that it was issued to.
        cursor_name = f"updates:{bot_id}"
        is_connected = await self._notify_start()
        if is_connected:
            await self._context.report_connected(bot_id)
        while True:
            cursor = self._context.cursors.get(cursor_name, "")
            batch = await self._poll_updates(cursor)
            if not is_connected:
                is_connected = True
                await self._context.report_connected(bot_id)
            await self._receive_messages(list(filter(is_from_user, batch.get_objects("msgs"))))
            if batch.get_text("get_updates_buf") not in ("", cursor):
                await self._context.update_cursors({cursor_name: batch.get_text("get_updates_buf")})
            if not batch.get_objects("msgs"):
                await asyncio.sleep(EMPTY_POLL_DELAY_SECONDS)

    def render(self, markdown: str, tags: Sequence[str]) -> list[str]:
        return render_markdown(markdown, tags, renderer=ILinkRenderer())

    async def send(self, outbound: Outbound) -> str:
        is_file = isinstance(outbound.content, File)
        with raise_as_upload_error() if is_file else nullcontext(), block_delivery_on_api_error(QUOTA_CODE):
            message = {
                "from_user_id": "",
                "to_user_id": outbound.address,
                "client_id": outbound.nonce,
                "message_type": BOT_MESSAGE_TYPE,
                "message_state": FINISHED_STATE,
                "item_list": [await self._build_item(outbound)],
                **self._get_context_token_fields(outbound.address),
            }
            reply = await self._api.call(
                "sendmessage", {"msg": message}, permanent_statuses=INVALID_MESSAGE_STATUSES
            )
        return reply.get_text("message_id")

    async def show_typing(self, address: str) -> None:
        user_fields = {"ilink_user_id": address}
        # The ticket is cached again only on success, so the next call replaces a rejected ticket.
        ticket = self._typing_tickets.pop(address, "")
        with suppress(WeChatApiError):
            if not ticket:
                config = await self._api.call(
                    "getconfig", user_fields | self._get_context_token_fields(address), timeout=10
                )
                ticket = config.get_text("typing_ticket")
            if ticket:
                await self._api.call(
                    "sendtyping", {**user_fields, "typing_ticket": ticket, "status": TYPING_STATUS}, 10
                )
                self._typing_tickets[address] = ticket

    async def close(self) -> None:
        self._http.close()

    async def _notify_start(self) -> bool:
        """Return whether WeChat confirmed the login. If False, the first poll validates the login."""
        try:
            await self._api.call("msg/notifystart", {}, timeout=10)
        except TransientError:
            return False
        return True

    async def _poll_updates(self, cursor: str) -> Payload:
        try:
            batch = await self._api.call("getupdates", {"get_updates_buf": cursor}, self._poll_seconds)
        except TransientError as error:
            if is_poll_timeout(error):
                # Increase the timeout: if the suggested value is below the round-trip time, every poll fails.
                self._poll_seconds = max(
                    self._poll_seconds, min(self._poll_seconds * 2, LONG_POLL_TIMEOUT_SECONDS)
                )
                return Payload(None)
            raise
        if (timeout_ms := batch.get_int("longpolling_timeout_ms")) > 0:
            self._poll_seconds = min(timeout_ms, MAX_POLL_SECONDS * 1000) / 1000
        return batch

    async def _receive_messages(self, messages: Sequence[Payload]) -> None:
        credentials = self._context.credentials
        saved_tokens = credentials.get("context_tokens", {})
        tokens = saved_tokens | {
            message.get_text("from_user_id"): message.get_text("context_token")
            for message in messages
            if message.get_text("context_token")
        }
        # Save the tokens before `receive`: the reply needs its token even after an immediate restart.
        if tokens != saved_tokens:
            await self._context.save_credentials({**credentials, "context_tokens": tokens})
        for message in messages:
            await self._context.receive(parse_message(message, credentials.get("user_id", ""), self._http))

    async def _build_item(self, outbound: Outbound) -> dict[str, Any]:
        if isinstance(outbound.content, File):
            return await media.upload_file(self._http, self._api, outbound.address, outbound.content)
        return {"type": TEXT_ITEM, "text_item": {"text": outbound.content}}

    def _get_context_token_fields(self, address: str) -> dict[str, str]:
        token = self._context.credentials.get("context_tokens", {}).get(address)
        return {"context_token": token} if token else {}
