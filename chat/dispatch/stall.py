"""Detects a turn whose agent has emitted no event for `STALL_TIMEOUT_SECONDS`."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from chat.dispatch.actions import report_stall
from chat.models import Turn
from chat.runtime.supervisor import run_with_retry

STALL_TIMEOUT_SECONDS = 300.0


class StallDetector:
    def __init__(self) -> None:
        self._last_progress_at = monotonic()
        self._pause_count = 0

    def record_progress(self) -> None:
        self._last_progress_at = monotonic()

    @contextmanager
    def pause(self) -> Iterator[None]:
        self._pause_count += 1
        try:
            yield
        finally:
            self._pause_count -= 1
            self.record_progress()

    async def report_first_stall(self, turn: Turn) -> None:
        while (remaining_seconds := self._get_remaining_seconds()) > 0:
            await asyncio.sleep(remaining_seconds)
        await run_with_retry(report_stall, turn, round(STALL_TIMEOUT_SECONDS / 60))

    def _get_remaining_seconds(self) -> float:
        return (
            STALL_TIMEOUT_SECONDS
            if self._pause_count
            else self._last_progress_at + STALL_TIMEOUT_SECONDS - monotonic()
        )
