"""The in-process state of the terminal that serves an attached agent."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from chat.dispatch.jobs import TurnJob

RECONNECT_TIMEOUT_SECONDS = 20.0
CLOSE_STANDBY = 4409
CLOSE_RECONNECT = 1000

Frame = Mapping[str, Any]


class Socket(Protocol):
    async def send_frame(self, frame: Frame) -> None: ...

    async def close(self, code: int) -> None: ...


@dataclass
class Exchange:
    """One prompt and pi's events for it, keyed by the public id of the request message."""

    events: list[Frame] = field(default_factory=list)
    prompt: Frame | None = None


class TerminalConnection:
    """Outlives its sockets, so that a turn continues after the terminal reconnects."""

    def __init__(self, agent_id: int) -> None:
        self.agent_id = agent_id
        self.client = ""  # The id of the pi process. Empty while none is connected.
        self.cwd = Path()
        self.is_takeover = False  # The terminal requested to replace any other terminal.
        self.is_serving = False  # The socket is open and has been sent the `serving` frame.
        self.exchanges: dict[str, Exchange] = {}
        self.jobs: dict[str, TurnJob] = {}  # The running jobs, by context id.
        self.wake: Callable[[], None] = lambda: None  # Wakes the executor of this agent's turns.
        self._socket: Socket | None = None
        self._detached_at = 0.0
        self._activity_event = asyncio.Event()

    @property
    def pending_socket(self) -> Socket | None:
        """The socket that is open but has not been sent the `serving` frame."""
        return None if self.is_serving else self._socket

    def has_socket(self, socket: Socket) -> bool:
        return self._socket is socket

    async def attach_socket(self, socket: Socket, client: str, cwd: Path, take_over: bool) -> None:
        """If another socket is open, close one of the two with `CLOSE_STANDBY`."""
        old_socket = self._socket
        if client != self.client:
            if old_socket and not take_over:
                return await socket.close(CLOSE_STANDBY)
            self.disconnect("replaced" if old_socket else "lost")
        self._socket, self.client, self.cwd, self.is_serving = socket, client, cwd, False
        self.is_takeover = take_over
        self.wake()
        return await old_socket.close(CLOSE_STANDBY) if old_socket else None

    async def start_serving(self) -> None:
        """Send `serving` and any unacknowledged prompts. The terminal then resends its retained events."""
        if self.pending_socket:
            self.is_serving = True
            unacknowledged_prompts = [
                exchange.prompt
                for exchange in self.exchanges.values()
                if exchange.prompt and not exchange.events
            ]
            for frame in ({"type": "serving"}, *unacknowledged_prompts):
                await self.send(frame)

    async def reject_socket(self, socket: Socket) -> None:
        if self.has_socket(socket):
            self.disconnect("replaced")
            await socket.close(CLOSE_STANDBY)

    async def reset(self) -> None:
        """Call after losing the lease. A terminal that is still running reconnects and resends its events."""
        self.exchanges.clear()
        if self.is_serving and (socket := self._socket):
            self.disconnect("lost")
            await socket.close(CLOSE_RECONNECT)

    def detach_socket(self) -> None:
        self._socket, self.is_serving, self._detached_at = None, False, time.monotonic()

    def disconnect_if_timed_out(self) -> None:
        if (
            self.client
            and not self._socket
            and time.monotonic() - self._detached_at > RECONNECT_TIMEOUT_SECONDS
        ):
            self.disconnect("lost")

    def disconnect(self, reason: str) -> None:
        self.detach_socket()
        self.client = ""
        for exchange in self.exchanges.values():
            exchange.events.append({"type": "end", "how": reason})  # The driver stops at the first `end`.
            exchange.prompt = None
        self.wake()
        self.notify_activity()

    async def send(self, frame: Frame) -> None:
        if self._socket and self.is_serving:
            await self._socket.send_frame(frame)

    def add_event(self, exchange_id: str, index: int, event: Frame) -> None:
        if (exchange := self.exchanges.get(exchange_id)) and index == len(exchange.events):
            exchange.events.append(event)
            self.notify_activity()

    async def delete_exchange(self, exchange_id: str, abort: bool) -> None:
        self.exchanges.pop(exchange_id, None)
        await self.send({"type": "forget", "id": exchange_id, "abort": abort})

    def notify_activity(self) -> None:
        activity_event, self._activity_event = self._activity_event, asyncio.Event()
        activity_event.set()

    async def wait_for_activity(self) -> None:
        """Wait for the next event, `busy` frame or disconnection."""
        await self._activity_event.wait()


terminal_connections: dict[int, TerminalConnection] = {}  # By agent id.
