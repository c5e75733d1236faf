"""Relays change notifications and reply deltas between processes through Redis.

Delivery is best-effort: every process also polls the counters and reads the saved drafts.
"""

import asyncio
import logging
import uuid
from contextlib import suppress
from typing import Any

from channels.layers import channel_layers
from django.conf import settings
from django.utils.crypto import salted_hmac

from chat.feed.hub import get_hub
from chat.runtime import notifications
from chat.runtime.counters import ChangeType
from chat.runtime.supervisor import raise_if_cancelled, unwrap_exception_group
from chat.serializers import JsonObject

logger = logging.getLogger(__name__)

LAYER_ALIAS = "relay"  # Not "default", to which Channels subscribes every consumer.
PING_INTERVAL_SECONDS = 2.0
READ_TIMEOUT_SECONDS = 6.0
RETRY_DELAY_SECONDS = 1.0


async def run_relay() -> None:
    """Run until cancelled."""
    if not settings.REDIS_URL:
        await asyncio.Future()
    has_warned = False
    while True:
        connection = _RedisConnection()
        try:
            # A separate task, for the same reason as in `supervise_service`.
            await asyncio.create_task(connection.run())
        except Exception as error:
            if connection.has_connected or not has_warned:
                cause = str(unwrap_exception_group(error)) or "No response."
                logger.warning("Cannot reach Redis, and falls back to polling: %s", cause)
            has_warned = True
        await asyncio.sleep(RETRY_DELAY_SECONDS)


class _RedisConnection:
    def __init__(self) -> None:
        self.has_connected = False
        self._layer: Any = channel_layers.make_backend(LAYER_ALIAS)
        # Derived from `SECRET_KEY`, so installations that share a Redis server use different groups.
        self._group = (
            "superchat-" + salted_hmac("chat.feed.relay", "group", algorithm="sha256").hexdigest()[:16]
        )
        self._name = uuid.uuid4().hex
        self._send_queue: list[JsonObject] = []
        self._send_event = asyncio.Event()
        self._deltas: asyncio.Queue[JsonObject] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()

    async def run(self) -> None:
        hub = get_hub()
        try:
            channel = await asyncio.wait_for(self._layer.new_channel(), READ_TIMEOUT_SECONDS)
            await asyncio.wait_for(self._layer.group_add(self._group, channel), READ_TIMEOUT_SECONDS)
            raise_if_cancelled()
            self.has_connected = True
            logger.info("Connected to Redis.")
            notifications.publish_remote, hub.publish_remote = self._publish_notification, self._publish_item
            async with asyncio.TaskGroup() as group:
                group.create_task(self._send_batches())
                group.create_task(self._receive_batches(channel))
                group.create_task(self._apply_deltas())
        finally:
            notifications.publish_remote = hub.publish_remote = None
            with suppress(Exception):
                await asyncio.wait_for(self._layer.flush(), RETRY_DELAY_SECONDS)

    def _publish_notification(self, change_types: list[str], change_number: int) -> None:
        self._loop.call_soon_threadsafe(
            self._publish_item,
            {"type": "notification", "change_types": change_types, "number": change_number},
        )

    def _publish_item(self, item: JsonObject) -> None:
        self._send_queue.append(item)
        self._send_event.set()

    async def _send_batches(self) -> None:
        """When idle, send an empty batch as a ping: receiving it back resets the read timeout."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._send_event.wait(), PING_INTERVAL_SECONDS)
            self._send_event.clear()
            batch, self._send_queue = self._send_queue, []
            await self._layer.group_send(self._group, {"from": self._name, "items": batch})
            raise_if_cancelled()

    async def _receive_batches(self, channel: str) -> None:
        while True:
            batch = await asyncio.wait_for(self._layer.receive(channel), READ_TIMEOUT_SECONDS)
            raise_if_cancelled()
            for item in batch["items"] if batch["from"] != self._name else ():
                if item["type"] == "notification":
                    notifications.notify_local(
                        [change_type for change_type in ChangeType if change_type in item["change_types"]],
                        item["number"],
                    )
                else:
                    self._deltas.put_nowait(item)

    async def _apply_deltas(self) -> None:
        """Separate from `_receive_batches`, because applying a delta may wait for the database."""
        while True:
            await get_hub().apply_remote_delta(await self._deltas.get())
