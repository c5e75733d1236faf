"""State shared by the channels that use one bot token: rate limits, Gateway connection and DM routing."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import aclosing
from typing import Any, ClassVar, Protocol

from bridges.platforms.discord.api import DiscordApi
from bridges.platforms.discord.buttons import ClickResponder, is_approval
from bridges.platforms.discord.cursors import Cursors
from bridges.platforms.discord.gateway import ALL_INTENTS, DM_INTENTS, Gateway, GatewayEvent, GatewayState
from bridges.platforms.discord.payloads import ButtonClick, DiscordChannel, DiscordMessage
from bridges.transport import ConfigurationError, TransportContext

logger = logging.getLogger(__name__)


class Subscriber(Protocol):
    """The interface that `Bot` requires of each channel's reader."""

    context: TransportContext
    cursors: Cursors
    default_channel_id: str
    uses_gateway: bool
    accepts_dms: bool

    def handles_channel(self, channel: DiscordChannel) -> bool: ...

    def enqueue(self, message: DiscordMessage) -> None: ...

    def request_backfill(self) -> None: ...

    def fail(self, error: ConfigurationError) -> None: ...


class Bot:
    _instances: ClassVar[dict[tuple[asyncio.AbstractEventLoop, str], Bot]] = {}

    def __init__(self, token: str) -> None:
        self.api = DiscordApi(token)
        self.readers: list[Subscriber] = []
        self.state = GatewayState.CONNECTING
        self._key = (asyncio.get_running_loop(), token)
        self._gateway = Gateway(self.api, token, self._on_event)
        self._connection: asyncio.Task[None] | None = None
        self._intents = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._dm_lock = asyncio.Lock()

    @classmethod
    def add_reader(cls, token: str, reader: Subscriber) -> Bot:
        key = (asyncio.get_running_loop(), token)
        if key not in cls._instances:
            cls._instances[key] = cls(token)
        cls._instances[key].readers.append(reader)
        return cls._instances[key]

    async def remove_reader(self, reader: Subscriber) -> None:
        self.readers.remove(reader)
        if not self.readers:
            del self._instances[self._key]
        if self._gateway_readers and self.state is GatewayState.DOWN:
            self.connect()
        elif not self._gateway_readers:
            self._intents = 0
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        if not self.readers:
            self.api.close()

    def connect(self) -> None:
        """Connect to the Gateway, unless it is already connected with every intent that the readers need."""
        # A bot that receives only DMs does not need the privileged Message Content intent.
        intents = (
            ALL_INTENTS if any(reader.default_channel_id for reader in self._gateway_readers) else DM_INTENTS
        )
        if intents & ~self._intents:
            self._intents, self.state = intents, GatewayState.CONNECTING
            self._connection = self._spawn_task(self._run_gateway(intents, previous_task=self._connection))

    async def find_dm_reader(self, user_id: str, address: str) -> Subscriber | None:
        """Select the single reader that receives the DMs of `user_id`."""
        if len(self.dm_readers) == 1:
            return self.dm_readers[0]
        sort_keys = {
            reader: (
                user_id not in await reader.context.get_allowed_sender_ids(),
                # Prefer the newest cursor: a channel that was disabled would replay handled messages.
                -reader.cursors.get_cursor(address),
                not reader.uses_gateway,
                int(reader.default_channel_id or 0),
            )
            for reader in self.dm_readers
        }
        return min(sort_keys, key=sort_keys.__getitem__, default=None)

    @property
    def dm_readers(self) -> list[Subscriber]:
        return [reader for reader in self.readers if reader.accepts_dms]

    @property
    def _gateway_readers(self) -> list[Subscriber]:
        return [reader for reader in self.readers if reader.uses_gateway]

    async def _run_gateway(self, intents: int, previous_task: asyncio.Task[None] | None) -> None:
        if previous_task:
            previous_task.cancel()
            await asyncio.wait([previous_task])
        try:
            await self._gateway.run(intents)
        except ConfigurationError as error:
            self._intents, self.state = 0, GatewayState.DOWN
            for reader in self._gateway_readers:
                # A DM-only reader does not need the rejected intent. It polls until the others are removed.
                if reader.default_channel_id or intents == DM_INTENTS:
                    reader.fail(error)
                else:
                    reader.request_backfill()

    def _on_event(self, event: GatewayEvent) -> None:
        if isinstance(event, GatewayState):
            self._change_state(event)
        elif isinstance(event, ButtonClick):
            if is_approval(event):
                self._spawn_task(self._route_click(event))
        elif event.guild_id:
            for reader in self._gateway_readers:
                reader.enqueue(event)
        elif event.is_from_user:
            self._spawn_task(self._route_dm(event))

    def _change_state(self, state: GatewayState) -> None:
        if state is not self.state:
            self.state = state
            for reader in self._gateway_readers:
                reader.request_backfill()

    async def _route_dm(self, message: DiscordMessage) -> None:
        async with self._dm_lock:
            reader = await self.find_dm_reader(message.author.id, message.channel_id)
            if reader and reader.uses_gateway:
                reader.enqueue(message)

    async def _route_click(self, click: ButtonClick) -> None:
        async with aclosing(ClickResponder(click)) as responder:
            if click.guild_id:
                channel = await self.api.get_channel(click.channel_id)
                reader = next(
                    (reader for reader in self._gateway_readers if reader.handles_channel(channel)), None
                )
            else:
                channel = DiscordChannel(click.channel_id)
                reader = await self.find_dm_reader(click.user.id, channel.id)
            if reader:
                await responder.forward_click(channel, reader.context)

    def _spawn_task(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("Could not handle a Discord event.", exc_info=error)
