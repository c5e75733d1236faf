"""Reads the change feed once per process, encodes each frame once, and fans it out to the sockets."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import Context
from typing import Protocol

from chat.feed.live import LiveReply
from chat.feed.replay import load_drafts, read_changes
from chat.models import Agent
from chat.runtime import counters, notifications
from chat.runtime.counters import ChangeType
from chat.runtime.executors import run_in_database_thread, run_in_read_pool
from chat.runtime.supervisor import run_services
from chat.serializers import JsonObject, add_html, filter_unrendered_messages

PREVIEW_INTERVAL_SECONDS = 0.08
BROADCAST_CHANGE_TYPES = (
    ChangeType.MESSAGES,
    ChangeType.TOPICS,
    ChangeType.ATTENTION,
    ChangeType.TICKETS,
    ChangeType.RESET,
    ChangeType.DRAFTS,
    ChangeType.ACCESS,
    ChangeType.CONFIG,
    ChangeType.CONNECTIONS,
    ChangeType.MODELS,
    ChangeType.TAGGING,
)


class Subscriber(Protocol):
    needs_html: bool

    async def send_encoded(self, frame: str) -> None:
        """Send `frame` without waiting for the client to read it."""

    def check_access(self) -> None:
        """Close the socket if its session or token is no longer valid."""


def encode_frame(frame: JsonObject) -> str:
    return json.dumps(frame, separators=(",", ":"))


async def _render_messages(frames: list[JsonObject]) -> None:
    if messages := filter_unrendered_messages(frame["message"] for frame in frames if "message" in frame):
        await run_in_read_pool(add_html, messages)


class Hub:
    """Broadcasts frames to one event loop's subscribers. Runs no task while there are none."""

    def __init__(self) -> None:
        self.publish_remote: Callable[[JsonObject], None] | None = None  # Set while the relay is connected.
        self._subscribers: set[Subscriber] = set()
        self._replies: dict[str, LiveReply] = {}
        self._task: asyncio.Task[None] | None = None
        self._counters: Mapping[str, int] | None = None
        self._has_agent = False
        self._read_lock = asyncio.Lock()
        self._write_event = asyncio.Event()

    async def subscribe(self, subscriber: Subscriber, after_change: int) -> None:
        """Replay the changes since change number `after_change` to `subscriber`, then send new changes."""
        async with self._read_lock:
            counter_values, frames = await run_in_read_pool(read_changes, after_change)
            await _render_messages(frames)
            if not self._subscribers:
                self._counters = counter_values
                self._has_agent = await run_in_read_pool(Agent.objects.exists)
                await self._sync_drafts()
                self._task = asyncio.create_task(
                    run_services([self._watch_changes, self._broadcast_previews]), context=Context()
                )
            for reply in self._replies.values():
                frames += reply.build_replay_frames(subscriber.needs_html)
            self._subscribers.add(subscriber)
            self._write_event.set()
            await self._send_frames([*frames, self._build_synced_frame(counter_values)], [subscriber])

    def unsubscribe(self, subscriber: Subscriber) -> None:
        self._subscribers.discard(subscriber)
        if self._task and not self._subscribers:
            self._task.cancel()
            self._task = None

    @contextmanager
    def stream_reply(self, reply_id: str, request_id: str) -> Iterator[LiveReply]:
        self._replies[reply_id] = reply = LiveReply(reply_id, request_id, is_local=True)
        try:
            yield reply
        finally:
            del self._replies[reply_id]

    async def write(self, reply: LiveReply, text: str, reset: bool = False) -> None:
        frame = reply.write(text, reset)
        if reply.is_local and self.publish_remote:
            self.publish_remote(frame)
        await self._send_frames([frame], self._subscribers)
        self._write_event.set()

    async def apply_remote_delta(self, delta: JsonObject) -> None:
        """Broadcast another process's `delta`. After a gap, deltas are buffered until the draft fills it."""
        async with self._read_lock:
            if not self._subscribers:
                return
            if delta["offset"] == 0 and delta["id"] not in self._replies:
                # A client must receive a message before its reply's deltas, and none after the stored reply.
                await self._broadcast_changes()
                await self._sync_drafts()
            if not (reply := self._replies.get(delta["id"])) or reply.is_local:
                return
            if delta.get("reset"):
                await self.write(reply, delta["text"], reset=True)
            else:
                reply.buffer_chunk(delta["offset"], delta["text"])
                await self._write_buffered_chunks(reply)

    async def _write_buffered_chunks(self, reply: LiveReply) -> None:
        while text := reply.pop_next_chunk():
            await self.write(reply, text)

    async def sync_to_change(self, change_number: int) -> None:
        """Return once every change up to `change_number` has been sent to the subscribers."""
        if self._is_behind(change_number):
            async with self._read_lock:
                if self._is_behind(change_number):
                    await self._broadcast_changes()

    def _is_behind(self, change_number: int) -> bool:
        return bool(
            self._subscribers and self._counters and self._counters[counters.CHANGE_NUMBER] < change_number
        )

    async def _watch_changes(self) -> None:
        with notifications.subscribe(*BROADCAST_CHANGE_TYPES) as listener:
            while True:
                async with self._read_lock:
                    await self._broadcast_changes()
                await listener.wait()

    async def _broadcast_changes(self) -> None:
        assert self._counters is not None
        after_change = self._counters[counters.CHANGE_NUMBER]
        # This small query follows every write. On another thread it would contend with writes for the GIL.
        counter_values, frames = await run_in_database_thread(read_changes, after_change)
        await _render_messages(frames)
        changed_types = {
            change_type
            for change_type in BROADCAST_CHANGE_TYPES
            if counter_values[change_type] > after_change
        }
        if ChangeType.CONFIG in changed_types:
            self._has_agent = await run_in_read_pool(Agent.objects.exists)
        if ChangeType.ACCESS in changed_types:
            for subscriber in self._subscribers:
                subscriber.check_access()
        self._counters = counter_values
        if frames or ChangeType.CONFIG in changed_types:
            await self._send_frames([*frames, self._build_synced_frame(counter_values)], self._subscribers)
        if ChangeType.DRAFTS in changed_types or not all(reply.is_local for reply in self._replies.values()):
            await self._sync_drafts()

    async def _sync_drafts(self) -> None:
        local_reply_ids = {reply_id for reply_id, reply in self._replies.items() if reply.is_local}
        drafts = await run_in_read_pool(load_drafts)
        self._replies = {
            reply_id: reply
            for reply_id, reply in self._replies.items()
            if reply.is_local or reply_id in drafts
        }
        for reply_id in drafts.keys() - local_reply_ids:
            request_id, text = drafts[reply_id]
            reply = self._replies.setdefault(reply_id, LiveReply(reply_id, request_id, is_local=False))
            if not reply.is_local and not (published_text := reply.text).startswith(text):
                await self.write(
                    reply, text.removeprefix(published_text), reset=not text.startswith(published_text)
                )
                await self._write_buffered_chunks(reply)

    async def _broadcast_previews(self) -> None:
        while True:
            await self._write_event.wait()
            self._write_event.clear()
            if not any(subscriber.needs_html for subscriber in self._subscribers):
                continue
            for reply_id, reply in list(self._replies.items()):
                if (
                    reply.needs_preview
                    and (frame := await reply.render_next_preview())
                    and reply_id in self._replies
                ):
                    await self._send_frames(
                        [frame], (subscriber for subscriber in self._subscribers if subscriber.needs_html)
                    )
                if reply.needs_preview:
                    self._write_event.set()
            await asyncio.sleep(PREVIEW_INTERVAL_SECONDS)

    def _build_synced_frame(self, counter_values: Mapping[str, int]) -> JsonObject:
        return {
            "type": "synced",
            "change": counter_values[counters.CHANGE_NUMBER],
            "untaggedCount": counter_values[counters.UNTAGGED_COUNT],
            "hasAgent": self._has_agent,
        }

    async def _send_frames(self, frames: list[JsonObject], subscribers: Iterable[Subscriber]) -> None:
        if subscribers := list(subscribers):
            for frame in map(encode_frame, frames):
                for subscriber in subscribers:
                    await subscriber.send_encoded(frame)


_hubs: defaultdict[asyncio.AbstractEventLoop, Hub] = defaultdict(Hub)


def get_hub() -> Hub:
    return _hubs[asyncio.get_running_loop()]
