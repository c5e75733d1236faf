"""The two Discord transports: a bot, and a webhook that only sends."""

import asyncio
from contextlib import suppress

from bridges.platforms.discord.api import DiscordApi
from bridges.platforms.discord.errors import MissingAccessError, ThreadExistsError, UnknownResourceError
from bridges.platforms.discord.payloads import SILENT_FLAG
from bridges.platforms.discord.reader import ChannelReader
from bridges.platforms.discord.render import render_markdown
from bridges.platforms.discord.sender import (
    MessageSender,
    build_nonce_fields,
    build_text_body,
    send_by_webhook,
)
from bridges.platforms.discord.webhook import Webhook
from bridges.transport import (
    Conversation,
    Outbound,
    PermanentError,
    ReactionStatus,
    Settings,
    TransportContext,
)

_REACTION_EMOJI = {ReactionStatus.SEEN: "👀", ReactionStatus.DONE: "✅", ReactionStatus.FAILED: "❌"}
_SUPPRESS_EMBEDS_FLAG = 1 << 2


class WebhookTransport:
    render = staticmethod(render_markdown)

    def __init__(self, settings: Settings, context: TransportContext) -> None:
        self._webhook = Webhook(settings["webhook_url"])
        self._context = context

    async def listen(self) -> None:
        await self._context.report_connected((await self._webhook.get_info()).name)
        await asyncio.Event().wait()

    async def send(self, outbound: Outbound) -> str:
        return await send_by_webhook(self._webhook, outbound)

    async def close(self) -> None:
        self._webhook.close()


class BotTransport:
    render = staticmethod(render_markdown)

    def __init__(self, settings: Settings, context: TransportContext) -> None:
        self._reader = ChannelReader(settings, context)
        self._webhook = Webhook(url) if (url := settings["webhook_url"]) else None

    @property
    def _api(self) -> DiscordApi:
        return self._reader.bot.api

    @property
    def _sender(self) -> MessageSender:
        return MessageSender(self._api, self._webhook, has_buttons=self._reader.uses_gateway)

    async def listen(self) -> None:
        await self._reader.run(await self._sender.get_author_ids())

    async def send(self, outbound: Outbound) -> str:
        return await self._sender.send(outbound)

    async def set_reaction_status(
        self, address: str, remote_id: str, status: ReactionStatus, previous_status: ReactionStatus | None
    ) -> None:
        with suppress(UnknownResourceError):
            await self._api.set_reaction(address, remote_id, _REACTION_EMOJI[status], is_present=True)
            if previous_status and previous_status is not status:
                await self._api.set_reaction(
                    address, remote_id, _REACTION_EMOJI[previous_status], is_present=False
                )

    async def show_typing(self, address: str) -> None:
        await self._api.show_typing(address)

    async def show_preview(self, address: str, markdown: str, preview_id: str, nonce: str) -> str:
        # If the text exceeds one message, the preview shows the last part.
        body = build_text_body((render_markdown(markdown, ()) or ["…"])[-1])
        if not preview_id:
            return await self._api.create_message(
                address, {**body, **build_nonce_fields(nonce), "flags": SILENT_FLAG | _SUPPRESS_EMBEDS_FLAG}
            )
        with suppress(UnknownResourceError):  # A user deleted the preview, so do not repost it.
            await self._api.edit_message(address, preview_id, body)
        return preview_id

    async def remove_preview(self, address: str, preview_id: str) -> None:
        with suppress(UnknownResourceError):
            await self._api.delete_message(address, preview_id)

    async def open_thread(self, address: str, remote_id: str, name: str) -> Conversation:
        try:
            with suppress(ThreadExistsError):
                await self._api.start_thread(address, remote_id, name)
        except MissingAccessError as error:
            raise PermanentError(str(error)) from error
        return Conversation(remote_id, name, group=True)

    async def close(self) -> None:
        await self._reader.close()
        if self._webhook:
            self._webhook.close()
