"""Converts a user's Discord message to an `Inbound`."""

import re
from collections.abc import Collection, Sequence
from contextlib import closing
from functools import partial

from django.utils.translation import gettext as _

from bridges.http import HttpClient
from bridges.platforms.discord.client import USER_AGENT
from bridges.platforms.discord.payloads import (
    DiscordAttachment,
    DiscordChannel,
    DiscordMessage,
    DiscordRole,
    DiscordUser,
    MessageContent,
    get_snowflake_time,
)
from bridges.transport import Conversation, Inbound, PermanentError, RemoteFile, TransientError

DOWNLOAD_TIMEOUT_SECONDS = 60

# Code spans match first, because Discord does not resolve mentions inside code.
_MENTION_PATTERN = re.compile(r"(?s:```.*?```)|`[^`]++`|<@[!&]?(\d+)>([ \t]?)")


def build_conversation(channel: DiscordChannel, user: DiscordUser) -> Conversation:
    if channel.is_dm:
        return Conversation(channel.id, user.name, group=False)
    return Conversation(channel.id, channel.name if channel.is_thread else f"#{channel.name}", group=True)


class InboundConverter:
    def __init__(self, author_ids: Collection[str], roles: Sequence[DiscordRole], mention_only: bool) -> None:
        """`author_ids` are the ids of the bot user and its webhook."""
        # Include the bot's role: Discord's mention picker lists it beside the bot, under the same name.
        self._bot_ids = {*author_ids, *(role.id for role in roles if role.bot_id in author_ids)}
        self._role_names = {role.id: role.name for role in roles}
        self._requires_mention = mention_only

    def build_inbound(self, message: DiscordMessage, channel: DiscordChannel) -> Inbound:
        forwarded_content, referenced_message = message.forwarded_content, message.referenced_message
        quoted_content = forwarded_content or (referenced_message.content if referenced_message else None)
        attachments = message.content.attachments + (
            forwarded_content.attachments if forwarded_content else ()
        )
        return Inbound(
            id=str(message.id),
            conversation=build_conversation(channel, message.author),
            sender_id=message.author.id,
            sender_name=message.author.name,
            text=self._resolve_mentions(message.content.text, message.content.mentions),
            sent_at=get_snowflake_time(message.id),
            quote=self._resolve_mentions(
                quoted_content.text or quoted_content.embedded_text, quoted_content.mentions
            )
            if quoted_content
            else "",
            quoted_id="" if forwarded_content else message.referenced_id,
            parent_address=channel.parent_id if channel.is_thread else "",
            thread_start_id=channel.id if channel.is_thread else "",
            files=[
                RemoteFile(file.name, file.size, partial(_download_attachment, file)) for file in attachments
            ],
            unsupported_content=_describe_unsupported_content(forwarded_content or message.content),
            is_addressed=channel.is_dm or not self._requires_mention or self._mentions_bot(message),
        )

    def _mentions_bot(self, message: DiscordMessage) -> bool:
        mentioned_ids = {match[1] for match in _MENTION_PATTERN.finditer(message.content.text)}
        if message.referenced_message:
            mentioned_ids.add(message.referenced_message.author.id)
        return not self._bot_ids.isdisjoint(mentioned_ids)

    def _resolve_mentions(self, text: str, mentions: Sequence[DiscordUser]) -> str:
        names = self._role_names | {user.id: user.name for user in mentions}

        def replace_mention(match: re.Match[str]) -> str:
            if match[1] in self._bot_ids:
                return ""
            if match[1] not in names:
                return match[0]
            # The quotes keep a name from being read as a topic tag.
            name = names[match[1]].replace('"', "'")
            return f'@"{name}"{match[2]}'

        return _MENTION_PATTERN.sub(replace_mention, text).strip()


def _describe_unsupported_content(content: MessageContent) -> str:
    if content.has_sticker:
        return _("a sticker")
    if content.has_poll:
        return _("a poll")
    if not (content.text or content.attachments or content.embedded_text):
        return _("an empty message (the bot may lack Message Content Intent)")
    return ""


async def _download_attachment(attachment: DiscordAttachment, max_bytes: int) -> bytes:
    # Use a separate HTTP session, so that the bot token is not sent to the file host.
    with closing(HttpClient()) as http:
        response = await http.request(
            "GET",
            attachment.url,
            timeout=DOWNLOAD_TIMEOUT_SECONDS,
            max_bytes=max_bytes,
            headers={"User-Agent": USER_AGENT},
        )
    if response.status_code == 429 or response.status_code >= 500:
        raise TransientError(_("Discord is having trouble (HTTP %d).") % response.status_code)
    if not response.ok:
        raise PermanentError(_("Discord no longer has it. Send it again."))
    return response.content
