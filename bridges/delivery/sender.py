"""The single path for a channel's sends: rate limited, and recorded even during shutdown."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext

from bridges.transport import Outbound, Transport
from chat.runtime.supervisor import run_with_retry

SHUTDOWN_TIMEOUT_SECONDS = 1.0


class RateLimitedSender:
    def __init__(self, pause_seconds: float) -> None:
        self._pause_seconds = pause_seconds
        self._lock = asyncio.Lock() if pause_seconds else nullcontext()
        self._next_send_at = 0.0
        self._pending_sends: set[asyncio.Task[None]] = set()

    async def send(
        self, transport: Transport, outbound: Outbound, record_result: Callable[[str], None]
    ) -> None:
        """Send `outbound` and pass its remote id to `record_result`, shielded from cancellation."""

        async def send_and_record() -> None:
            await run_with_retry(record_result, await transport.send(outbound))

        loop = asyncio.get_running_loop()
        async with self._lock:
            await asyncio.sleep(self._next_send_at - loop.time())
            task = asyncio.create_task(send_and_record())
            self._pending_sends.add(task)
            task.add_done_callback(self._on_send_done)
            try:
                await asyncio.shield(task)
            finally:
                self._next_send_at = loop.time() + self._pause_seconds

    async def wait_for_pending_sends(self, timeout_seconds: float | None = None) -> None:
        """Wait until the sends now in flight are recorded or have failed."""
        if self._pending_sends:
            await asyncio.wait(self._pending_sends, timeout=timeout_seconds)

    async def shutdown(self) -> None:
        """Let pending sends finish: a cancelled send has an unknown result, so its retry may duplicate it."""
        try:
            await self.wait_for_pending_sends(SHUTDOWN_TIMEOUT_SECONDS)
        finally:
            for task in self._pending_sends:
                task.cancel()

    def _on_send_done(self, task: asyncio.Task[None]) -> None:
        self._pending_sends.discard(task)
        if not task.cancelled():
            task.exception()  # Retrieve the exception, or asyncio logs its text if the caller was cancelled.
