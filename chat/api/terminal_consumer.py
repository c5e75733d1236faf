"""The WebSocket consumer that the pi extension connects to."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from channels.consumer import get_handler_name
from channels.generic.websocket import AsyncWebsocketConsumer

from chat.api.stream_consumer import CLOSE_UNAUTHENTICATED
from chat.attached.actions import is_attached, receive_terminal_message, resume_turn
from chat.attached.connection import Exchange, Frame, TerminalConnection
from chat.attached.service import get_or_create_connection
from chat.runtime import notifications
from chat.runtime.counters import ChangeType
from chat.runtime.executors import run_in_read_pool
from chat.runtime.supervisor import cancel_tasks, run_with_retry
from chat.stream.authors import Author

CLOSE_UNKNOWN_AGENT = 4404
MAX_CHUNK_CHARACTERS = 2**20


class TerminalConsumer(AsyncWebsocketConsumer):
    """Expects `authenticate` in its scope, as `StreamConsumer` does."""

    _connection: TerminalConnection | None = None
    _access_task: asyncio.Task[None] | None = None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self._authenticate: Callable[[], Author | None] = scope["authenticate"]
        self._send_lock = asyncio.Lock()
        try:
            await super().__call__(scope, receive, send)
        finally:
            if self._connection and self._connection.has_socket(self):
                self._connection.detach_socket()
            await cancel_tasks(filter(None, [self._access_task]))

    async def dispatch(self, message: dict[str, Any]) -> None:
        await getattr(self, get_handler_name(message))(message)  # As in `StreamConsumer`.

    async def connect(self) -> None:
        self._is_authenticated = bool(await run_in_read_pool(self._authenticate))
        # Node cannot distinguish a rejected handshake from an unreachable server, but exposes a close code.
        await self.accept()
        if not self._is_authenticated:
            await self.close(CLOSE_UNAUTHENTICATED)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        frame = None
        with suppress(ValueError, RecursionError):
            frame = json.loads(text_data or "") if self._is_authenticated else None
        if self._connection and self._connection.has_socket(self):
            await self._handle_frame(self._connection, frame)
        elif not self._connection:
            await self._handle_hello(frame)

    async def websocket_oversized(self, event: object) -> None:
        await self.close()

    async def send_frame(self, frame: Frame) -> None:
        text = json.dumps(frame) + "\n"

        async def send_chunks() -> None:
            async with self._send_lock:
                for start in range(0, len(text), MAX_CHUNK_CHARACTERS):
                    await self.send(text[start : start + MAX_CHUNK_CHARACTERS])

        await asyncio.shield(send_chunks())

    async def _handle_hello(self, frame: Any) -> None:
        match frame:
            case {"type": "hello", "agent": int(agent_id), "client": str(client), "cwd": str(cwd)} if client:
                if close_code := await run_in_read_pool(self._get_close_code, agent_id):
                    await self.close(close_code)
                    return
                self._connection = get_or_create_connection(agent_id)
                self._access_task = asyncio.create_task(self._watch_access(self._connection))
                await self._connection.attach_socket(self, client, Path(cwd), bool(frame.get("takeOver")))
            case _ if self._is_authenticated:
                await self.close()

    async def _handle_frame(self, connection: TerminalConnection, frame: object) -> None:
        match frame:
            case {"type": "event", "id": str(exchange_id), "index": int(index), "event": dict(event)}:
                if index == 0 and exchange_id not in connection.exchanges:
                    await _register_exchange(connection, exchange_id, event)
                connection.add_event(exchange_id, index, event)
            case {"type": "busy"}:
                connection.notify_activity()
            case {"type": "ping"}:
                await self.send_frame({"type": "pong"})
            case {"type": "quit"}:
                connection.disconnect("quit")

    async def _watch_access(self, connection: TerminalConnection) -> None:
        with notifications.subscribe(ChangeType.ACCESS, ChangeType.CONFIG) as listener:
            while not (close_code := await run_in_read_pool(self._get_close_code, connection.agent_id)):
                await listener.wait()
        if connection.has_socket(self):
            connection.disconnect("lost")
        await self.close(close_code)

    def _get_close_code(self, agent_id: int) -> int | None:
        if not self._authenticate():
            return CLOSE_UNAUTHENTICATED
        return None if is_attached(agent_id) else CLOSE_UNKNOWN_AGENT


async def _register_exchange(connection: TerminalConnection, exchange_id: str, first_event: Frame) -> None:
    """Register an exchange that began in the terminal, or on an earlier connection."""
    connection.exchanges[exchange_id] = Exchange()  # Must exist before its turn can be claimed.
    if first_event.get("type") == "typed":
        await run_with_retry(
            receive_terminal_message,
            connection.agent_id,
            exchange_id,
            str(first_event.get("text")),
            bool(first_event.get("steers")),
        )
    if not await run_with_retry(resume_turn, connection.agent_id, exchange_id):
        await connection.delete_exchange(exchange_id, abort=True)
