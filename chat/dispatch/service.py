"""Runs waiting turns: sequentially within a session, and concurrently across sessions."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from django.conf import settings

from chat.agents.takeover import kill_orphan_processes, prepare_takeover
from chat.dispatch.actions import get_session_holders, recover_sessions, release_session
from chat.dispatch.executor import TurnExecutor
from chat.machines.placement import claim_local_tickets
from chat.models import Ticket
from chat.runtime import notifications
from chat.runtime.counters import ChangeType
from chat.runtime.executors import run_in_database_thread, run_in_read_pool
from chat.runtime.supervisor import cancel_tasks, run_services, run_with_retry
from chat.tickets.operations import claim_operations
from chat.tickets.worker import execute_operation

IDLE_TIMEOUT_SECONDS = 600.0
MAINTENANCE_INTERVAL_SECONDS = 2.0
DRAIN_TIMEOUT_SECONDS = 2.0


async def run_dispatcher(
    background_services: Iterable[Callable[[str], Awaitable[None]]], holder: str
) -> None:
    """Run until cancelled. Each of `background_services` is started with the same lease `holder`."""
    if settings.IS_CLUSTERED:
        await run_in_read_pool(kill_orphan_processes)
    with notifications.subscribe(ChangeType.QUEUE, ChangeType.CONTROLS) as listener:
        dispatcher = _Dispatcher(holder, listener)
        background_task = asyncio.create_task(
            run_services(partial(service, holder) for service in background_services)
        )
        try:
            await dispatcher.run()
        finally:
            await cancel_tasks([background_task])
            await dispatcher.shutdown()


class _Dispatcher(TurnExecutor):
    async def run(self) -> None:
        next_maintenance_at, change_types = 0.0, {ChangeType.QUEUE, ChangeType.CONTROLS}
        while True:
            self.reap_tasks()
            if time.monotonic() >= next_maintenance_at:
                await self._recover_expired_leases()
                self._release_idle_sessions()
                if settings.IS_CLUSTERED:
                    change_types.add(
                        ChangeType.QUEUE
                    )  # The machine that a turn was deferred to may be offline.
                next_maintenance_at = time.monotonic() + MAINTENANCE_INTERVAL_SECONDS
            if ChangeType.CONTROLS in change_types:
                await self.stop_requested_turns()
                await self._start_operations()
            if ChangeType.QUEUE in change_types:
                await self.start_waiting_turns()
            change_types = await self.listener.wait(MAINTENANCE_INTERVAL_SECONDS)

    async def shutdown(self) -> None:
        if self.session_tasks:
            await asyncio.wait(self.session_tasks.values(), timeout=DRAIN_TIMEOUT_SECONDS)
        await cancel_tasks(self.session_tasks.values())
        await self.pool.close_all()
        await run_in_database_thread(recover_sessions, self.holder, crashed=False)

    async def _start_operations(self) -> None:
        if settings.IS_CLUSTERED:
            await run_with_retry(claim_local_tickets)
        tickets = await run_with_retry(claim_operations, self.holder, set(self.session_tasks))
        for session_id, ticket in tickets.items():
            self.start_task(session_id, self._execute_operation(session_id, ticket))

    async def _execute_operation(self, session_id: int, ticket: Ticket) -> None:
        await self.pool.close(session_id)
        await execute_operation(ticket)
        await self._release_idle_session(session_id)

    async def _recover_expired_leases(self) -> None:
        for other_holder in await run_in_read_pool(get_session_holders) - {self.holder}:
            if await run_in_read_pool(prepare_takeover, other_holder, self.holder):
                await run_with_retry(recover_sessions, other_holder, crashed=True)

    def _release_idle_sessions(self) -> None:
        for session_id in self.pool.find_idle_sessions(IDLE_TIMEOUT_SECONDS) - self.session_tasks.keys():
            self.start_task(session_id, self._release_idle_session(session_id))

    async def _release_idle_session(self, session_id: int) -> None:
        await self.pool.remove_session(session_id)
        await run_with_retry(release_session, session_id, self.holder)
