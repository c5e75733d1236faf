"""Sends one part of a delivery to Discord, without duplicating an earlier attempt."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from bridges.platforms.discord.api import DiscordApi
from bridges.platforms.discord.buttons import build_approval_buttons
from bridges.platforms.discord.errors import MissingAccessError, MissingPermissionError, ReplyForbiddenError
from bridges.platforms.discord.payloads import DiscordChannel, DiscordMessage, Json
from bridges.platforms.discord.render import MAX_MESSAGE_CHARACTERS
from bridges.platforms.discord.webhook import WEBHOOK_ADDRESS, Webhook
from bridges.transport import File, Outbound, PermanentError, TransientError, TransportError, UploadError

_TRAILING_MENTIONS_PATTERN = re.compile(r"(\s*<@\d+>)*\s*\Z")


def build_text_body(text: str, ping_user_ids: Sequence[str] = ()) -> dict[str, Any]:
    """Build a message body. Without `allowed_mentions`, Discord would notify everyone `text` mentions."""
    return {
        "content": text,
        "allowed_mentions": {"parse": [], **({"users": list(ping_user_ids)} if ping_user_ids else {})},
    }


def build_nonce_fields(nonce: str) -> Json:
    return {"nonce": nonce, "enforce_nonce": True}


async def send_by_webhook(webhook: Webhook, outbound: Outbound, thread_id: str = "") -> str:
    body, overflow_body = _build_bodies(outbound, mention_ids=outbound.ping)
    message_id = await webhook.create_message(body, _get_file(outbound), thread_id)
    if overflow_body:
        with suppress(TransportError):
            await webhook.create_message(overflow_body, None, thread_id)
    return message_id


class MessageSender:
    def __init__(self, api: DiscordApi, webhook: Webhook | None, has_buttons: bool) -> None:
        self._api, self._webhook, self._has_buttons = api, webhook, has_buttons

    async def send(self, outbound: Outbound) -> str:
        try:
            return await self._send_part(outbound)
        except TransientError as error:
            # Text needs neither the Attach Files permission nor an upload, so a file must not block it.
            if _get_file(outbound) and isinstance(error, MissingPermissionError):
                raise PermanentError(str(error)) from error
            if _get_file(outbound) and error.seconds is None:
                raise UploadError(str(error)) from error
            raise

    async def _send_part(self, outbound: Outbound) -> str:
        if self._webhook and outbound.address == WEBHOOK_ADDRESS:
            return await send_by_webhook(self._webhook, outbound)
        if outbound.may_be_duplicate and (previous_id := await self._find_previous_attempt(outbound)):
            return previous_id
        approval = outbound.approval if self._has_buttons else None
        if self._webhook and approval is None:
            channel, webhook_channel_id = (
                await self._api.get_channel(outbound.address),
                await self._webhook.get_channel_id(),
            )
            if channel.id == webhook_channel_id:
                return await send_by_webhook(self._webhook, outbound)
            if channel.is_thread and channel.parent_id == webhook_channel_id:
                return await send_by_webhook(self._webhook, outbound, channel.id)
        try:
            return await self._send_as_bot(outbound, approval, outbound.reply_to)
        except ReplyForbiddenError:
            return await self._send_as_bot(outbound, approval, reply_to="")

    async def get_author_ids(self) -> set[str]:
        """Return the author ids of this channel's own messages: the bot user and the webhook."""
        webhook_id = (await self._webhook.get_info()).id if self._webhook else ""
        return {(await self._api.get_current_user()).id, webhook_id} - {""}

    async def _send_as_bot(self, outbound: Outbound, approval: int | None, reply_to: str) -> str:
        mention_ids, replied_user_id = list(outbound.ping), ""
        if mention_ids:
            channel = await self._api.get_channel(outbound.address)
            replied_user_id = await self._get_author_id(channel, reply_to)
            # Omit redundant mentions: a DM always notifies, and a reply notifies the replied user.
            mention_ids = (
                [] if channel.is_dm else [user_id for user_id in mention_ids if user_id != replied_user_id]
            )
        body, overflow_body = _build_bodies(outbound, mention_ids)
        if reply_to:
            body["message_reference"] = {"message_id": reply_to, "fail_if_not_exists": False}
            body["allowed_mentions"]["replied_user"] = replied_user_id in outbound.ping
        if approval is not None:
            body["components"] = build_approval_buttons(approval)
        message_id = await self._api.create_message(
            outbound.address, {**body, **build_nonce_fields(outbound.nonce)}, _get_file(outbound)
        )
        if overflow_body:
            nonce = hashlib.sha256(outbound.nonce.encode()).hexdigest()[:25]
            with suppress(TransportError):
                await self._api.create_message(
                    outbound.address, {**overflow_body, **build_nonce_fields(nonce)}
                )
        return message_id

    async def _get_author_id(self, channel: DiscordChannel, message_id: str) -> str:
        if message_id and not channel.is_dm:
            with suppress(PermanentError, MissingAccessError):
                return (await self._api.get_message(channel.id, message_id)).author.id
        return ""

    async def _find_previous_attempt(self, outbound: Outbound) -> str:
        """Search the history for `outbound`: nonces expire within minutes, and webhooks support none."""
        author_ids = await self.get_author_ids()
        after_id = max(int(remote_id or 0) for remote_id in (outbound.last_sent_id, outbound.reply_to))
        if after_id:
            pages = [page async for page in self._api.iterate_message_pages(outbound.address, after_id)]
        else:
            pages = [await self._api.list_messages(outbound.address)]
        own_messages = (message for page in pages for message in page if message.author.id in author_ids)
        return next((str(message.id) for message in own_messages if _matches_outbound(message, outbound)), "")


def _matches_outbound(message: DiscordMessage, outbound: Outbound) -> bool:
    # Skip previews (silent messages): a preview can have the reply's text, but will be deleted.
    if message.is_silent or message.referenced_id not in ("", outbound.reply_to):
        return False
    if isinstance(outbound.content, File):
        # Discord rewrites file names, so only the size can be compared.
        return [file.size for file in message.content.attachments] == [len(outbound.content.data)]
    posted_text, expected_text = (
        _TRAILING_MENTIONS_PATTERN.sub("", text) for text in (message.content.text, outbound.content)
    )
    return bool(message.content.text) and posted_text.strip() == expected_text.strip()


def _get_file(outbound: Outbound) -> File | None:
    return outbound.content if isinstance(outbound.content, File) else None


def _build_bodies(outbound: Outbound, mention_ids: Sequence[str]) -> tuple[dict[str, Any], Json | None]:
    """Return the body with the mentions appended, and a second body for mentions that do not fit."""
    text = "" if isinstance(outbound.content, File) else outbound.content
    mentions = " ".join(f"<@{user_id}>" for user_id in mention_ids if f"<@{user_id}>" not in text)
    combined_text = "\n".join(filter(None, (text, mentions)))
    if len(combined_text) <= MAX_MESSAGE_CHARACTERS or not mentions:
        return build_text_body(combined_text, outbound.ping), None
    return build_text_body(text, outbound.ping), build_text_body(mentions, outbound.ping)
