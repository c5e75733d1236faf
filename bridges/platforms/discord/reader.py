"""Reads one channel's conversations in order: from the Gateway while connected, otherwise by polling."""

import asyncio
import re
import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NoReturn

from django.utils.translation import gettext as _

from bridges.platforms.discord.bot import Bot
from bridges.platforms.discord.configuration import BotConfiguration, fetch_bot_configuration
from bridges.platforms.discord.cursors import Cursors
from bridges.platforms.discord.errors import (
    MissingAccessError,
    UnknownResourceError,
    format_unknown_channel_error,
)
from bridges.platforms.discord.gateway import GatewayState
from bridges.platforms.discord.inbound import InboundConverter
from bridges.platforms.discord.payloads import DiscordChannel, DiscordMessage
from bridges.transport import ConfigurationError, PermanentError, ReceiveStatus, Settings, TransportContext

CONFIGURATION_REFRESH_SECONDS = 60
LIVE_BACKFILL_INTERVAL_SECONDS = 60  # The Gateway does not guarantee delivery of every event.
MAX_QUEUED_MESSAGES = 1000
_ONLY_MENTIONS_PATTERN = re.compile(r"<@\d+>(?: <@\d+>)*")


class ChannelReader:
    _configuration: BotConfiguration
    _converter: InboundConverter
    _bot_ids: Collection[str]

    def __init__(self, settings: Settings, context: TransportContext) -> None:
        self.context = context
        self.cursors = Cursors(context)
        self.default_channel_id: str = settings["channel"]
        self.uses_gateway: bool = settings["gateway"]
        self.accepts_dms: bool = settings["direct_messages"]
        self._settings = settings
        self._started_ns = time.time_ns()
        self._message_queue: deque[DiscordMessage] = deque()
        self._wake_event = asyncio.Event()
        self._is_backfill_due = False
        self._error: ConfigurationError | None = None

    @cached_property
    def bot(self) -> Bot:
        return Bot.add_reader(self._settings["bot_token"], self)

    async def close(self) -> None:
        if bot := vars(self).pop("bot", None):
            await bot.remove_reader(self)

    def handles_channel(self, channel: DiscordChannel) -> bool:
        if channel.id == self.default_channel_id:
            return True
        has_own_reader = any(reader.default_channel_id == channel.id for reader in self.bot.readers)
        return channel.is_thread and channel.parent_id == self.default_channel_id and not has_own_reader

    def enqueue(self, message: DiscordMessage) -> None:
        if len(self._message_queue) >= MAX_QUEUED_MESSAGES:
            self._message_queue.clear()
            self._is_backfill_due = True
        self._message_queue.append(message)
        self._wake_event.set()

    def request_backfill(self) -> None:
        self._is_backfill_due = True
        self._wake_event.set()

    def fail(self, error: ConfigurationError) -> None:
        self._error = error
        self._wake_event.set()

    async def run(self, author_ids: Collection[str]) -> NoReturn:
        self._bot_ids = author_ids
        self._error, reported_warning, next_refresh_at = None, None, 0.0
        await self.cursors.initialize(self.default_channel_id, self.bot.api.get_snowflake(self._started_ns))
        if self.uses_gateway:
            self.bot.connect()
        while True:
            if is_refresh_due := time.monotonic() >= next_refresh_at:
                self._configuration = await fetch_bot_configuration(self.bot.api, self.default_channel_id)
                mention_only = self._settings["mention_only"]
                self._converter = InboundConverter(author_ids, self._configuration.roles, mention_only)
                next_refresh_at = time.monotonic() + CONFIGURATION_REFRESH_SECONDS
            await self._backfill(include_archived=is_refresh_due)
            if not self._error and reported_warning != (warning := self._build_warning()):
                await self.context.report_connected(self._configuration.bot_user.name, warning)
                reported_warning = warning
            await self._process_live_messages()

    def _build_warning(self) -> str:
        problems = self._configuration.problems
        if self.uses_gateway and self.bot.state is GatewayState.DOWN:
            problems.append(_("Discord's Gateway is down: messages are polled, and buttons do not work."))
        return " ".join(problems)

    async def _process_live_messages(self) -> None:
        """Process Gateway messages until a backfill is due. The backfill runs first to preserve order."""
        is_live = self.uses_gateway and self.bot.state is GatewayState.LIVE
        interval_seconds = LIVE_BACKFILL_INTERVAL_SECONDS if is_live else self._settings["poll_seconds"]
        deadline = time.monotonic() + interval_seconds
        while not self._error:
            if self._is_backfill_due or time.monotonic() >= deadline:
                return
            if self._message_queue:
                await self._handle_live_message(self._message_queue.popleft())
                continue
            self._wake_event.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline - time.monotonic()):
                    await self._wake_event.wait()
        raise self._error

    async def _handle_live_message(self, message: DiscordMessage) -> None:
        if not message.guild_id:
            await self._handle_message(message, DiscordChannel(message.channel_id))
        elif message.is_from_user and self.default_channel_id:
            with suppress(UnknownResourceError, MissingAccessError):
                channel = await self.bot.api.get_channel(message.channel_id)
                if self.handles_channel(channel):
                    await self._handle_message(message, channel)

    async def _backfill(self, include_archived: bool) -> None:
        self._is_backfill_due = False
        started_snowflake, default_channel = self.bot.api.get_snowflake(), self._configuration.channel
        if default_channel and not default_channel.is_forum:
            try:
                await self._read_conversation(default_channel)
            except UnknownResourceError as error:
                raise ConfigurationError(format_unknown_channel_error()) from error
        for channel in await self._list_updated_threads(include_archived) + await self._list_dm_channels():
            # One inaccessible thread must not stop the backfill of the others.
            with suppress(UnknownResourceError, MissingAccessError):
                await self._read_conversation(channel)
        await self.cursors.record_full_backfill(started_snowflake, self.default_channel_id)

    async def _list_updated_threads(self, include_archived: bool) -> list[DiscordChannel]:
        default_channel, threads = self._configuration.channel, []
        if default_channel and default_channel.has_threads:
            with suppress(UnknownResourceError, MissingAccessError):
                threads += await self.bot.api.list_active_threads(default_channel)
                threads += (
                    await self.bot.api.list_archived_threads(default_channel) if include_archived else []
                )
        return [
            thread
            for thread in threads
            if self.handles_channel(thread)
            and thread.last_message_id > self.cursors.get_backfill_start(thread.id)
        ]

    async def _list_dm_channels(self) -> list[DiscordChannel]:
        if not self.accepts_dms:
            return []
        # DMs can be polled only by user id. Before pairing, poll the application's owner, who likely pairs.
        user_ids = await self.context.get_allowed_sender_ids() or [self._configuration.application.owner_id]
        dm_channels = {user_id: await self.bot.api.open_dm(user_id) for user_id in user_ids if user_id}
        return [
            dm_channel
            for user_id, dm_channel in dm_channels.items()
            if dm_channel and await self.bot.find_dm_reader(user_id, dm_channel.id) is self
        ]

    async def _read_conversation(self, channel: DiscordChannel) -> None:
        async for page in self.bot.api.iterate_message_pages(
            channel.id, self.cursors.get_backfill_start(channel.id)
        ):
            for message in page:
                await self._handle_message(message, channel)
            await self.cursors.record_backfill(channel.id, page[-1].id)

    async def _handle_message(self, message: DiscordMessage, channel: DiscordChannel) -> None:
        if not message.is_from_user or self.cursors.is_handled(message.id):
            return
        cursors = self.cursors.build_cursor_update(channel.id, message.id)
        inbound = replace(self._converter.build_inbound(message, channel), cursors=cursors)
        if post_id := await self._find_post_before_mentions(message):
            inbound = replace(inbound, quoted_id=post_id, quote="")
        receive_status = await self.context.receive(inbound)
        self.cursors.record_handled_id(message.id)
        if channel.is_dm and receive_status is not ReceiveStatus.REFUSED:
            # Update every reader, so that the next reader of this user's DMs does not replay the message.
            for reader in self.bot.dm_readers:
                reader.cursors.record_handled_id(message.id)
                await reader.cursors.advance_cursor(channel.id, message.id)

    async def _find_post_before_mentions(self, message: DiscordMessage) -> str:
        """If `message` replies to an overflow message of mentions, return the id of the preceding post."""
        referenced_message = message.referenced_message
        if (
            referenced_message
            and referenced_message.author.id in self._bot_ids
            and _ONLY_MENTIONS_PATTERN.fullmatch(referenced_message.content.text)
        ):
            with suppress(PermanentError, MissingAccessError):
                for post in reversed(
                    await self.bot.api.list_messages(message.channel_id, before=referenced_message.id)
                ):
                    if post.author.id == referenced_message.author.id and not post.is_silent:
                        return str(post.id)
        return ""
