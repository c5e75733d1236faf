"""Caches one driver for each session that this process has leased."""

import asyncio
import time
from dataclasses import dataclass

from chat.agents import get_driver_class
from chat.agents.driver import Driver, DriverConfig
from chat.runtime.executors import run_in_read_pool


@dataclass
class _PoolEntry:
    config: DriverConfig | None
    driver: Driver


class DriverPool:
    def __init__(self) -> None:
        self._entries: dict[int, _PoolEntry] = {}
        self._last_used_at: dict[int, float] = {}

    async def get_driver(self, session_id: int, config: DriverConfig) -> Driver:
        if (entry := self._entries.get(session_id)) and entry.config == config:
            return entry.driver
        await self.close(session_id)
        driver = (await run_in_read_pool(get_driver_class, config.type))(config)
        self._entries[session_id] = _PoolEntry(config, driver)
        return driver

    def mark_used(self, session_id: int) -> None:
        self._last_used_at[session_id] = time.monotonic()

    def find_idle_sessions(self, idle_seconds: float) -> set[int]:
        return {
            session_id
            for session_id, last_used_at in self._last_used_at.items()
            if time.monotonic() - last_used_at >= idle_seconds
        }

    async def close(self, session_id: int) -> None:
        if entry := self._entries.get(session_id):
            # The entry stays until the driver has closed, so that a cancelled `close` can be retried.
            entry.config = None
            await entry.driver.close()
            self._entries.pop(session_id, None)

    async def remove_session(self, session_id: int) -> None:
        await self.close(session_id)
        self._last_used_at.pop(session_id, None)

    async def close_all(self) -> None:
        await asyncio.gather(*map(self.close, list(self._entries)), return_exceptions=True)
