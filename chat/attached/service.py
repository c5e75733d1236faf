"""Runs an attached agent's turns in the web process that has its socket, not in the dispatcher."""

import asyncio
from contextvars import Context
from dataclasses import replace
from functools import partial
from pathlib import Path

from chat.agents.driver import DriverConfig
from chat.attached.actions import acquire_terminal_sessions, is_session_holder
from chat.attached.connection import TerminalConnection, terminal_connections
from chat.dispatch.actions import recover_sessions
from chat.dispatch.executor import TurnExecutor
from chat.dispatch.jobs import TurnJob
from chat.dispatch.runner import TurnRunner
from chat.machines.heartbeat import run_with_lease
from chat.runtime import notifications
from chat.runtime.counters import ChangeType
from chat.runtime.executors import run_in_database_thread
from chat.runtime.supervisor import cancel_tasks, run_with_retry, supervise_service

MAINTENANCE_INTERVAL_SECONDS = 1.0

_tasks: list[asyncio.Task[None]] = []


def get_or_create_connection(agent_id: int) -> TerminalConnection:
    if agent_id not in terminal_connections:
        connection = terminal_connections[agent_id] = TerminalConnection(agent_id)
        service = supervise_service(lambda: run_with_lease(partial(_serve_connection, connection)))
        _tasks.append(asyncio.create_task(service, context=Context()))
    return terminal_connections[agent_id]


async def run_terminal_connections() -> None:
    """Run with the web server until cancelled, then recover the turns that terminals were running."""
    try:
        await asyncio.Future()
    finally:
        await cancel_tasks(_tasks)
        _tasks.clear()
        terminal_connections.clear()


async def _serve_connection(connection: TerminalConnection, holder: str) -> None:
    with notifications.subscribe(ChangeType.QUEUE, ChangeType.CONTROLS) as listener:
        connection.wake = listener.wake
        executor = _TerminalExecutor(connection, holder, listener)
        try:
            while not await executor.is_replaced():
                await executor.dispatch_turns()
                await listener.wait(MAINTENANCE_INTERVAL_SECONDS if connection.client else None)
        finally:
            await cancel_tasks(executor.session_tasks.values())
            await connection.reset()
            await run_in_database_thread(recover_sessions, holder, crashed=False)


class _TerminalJob(TurnJob):
    async def prepare_driver_config(self) -> DriverConfig:
        config = await super().prepare_driver_config()
        return replace(config, workspace=Path(self.workspace).resolve())


class _TerminalExecutor(TurnExecutor):
    def __init__(self, connection: TerminalConnection, holder: str, listener: notifications.Listener) -> None:
        super().__init__(holder, listener)
        self._connection = connection
        self._stopped_turn_ids: set[int] = set()
        self._chat_session_id: int | None = None  # Set while the sessions are leased.

    async def is_replaced(self) -> bool:
        """Return whether a terminal connected to another web process, which took over the lease."""
        return self._chat_session_id is not None and not await run_with_retry(
            is_session_holder, self._chat_session_id, self.holder
        )

    async def dispatch_turns(self) -> None:
        connection = self._connection
        self.reap_tasks()
        connection.disconnect_if_timed_out()
        if (pending_socket := connection.pending_socket) and not self._chat_session_id:
            arguments = (connection.agent_id, self.holder, connection.client, connection.is_takeover)
            self._chat_session_id = await run_with_retry(acquire_terminal_sessions, *arguments)
            if not self._chat_session_id:
                await connection.reject_socket(pending_socket)
        if not self._chat_session_id:
            return
        await connection.start_serving()
        self._stopped_turn_ids = await self.stop_requested_turns()
        # Turns typed in the terminal still start after pi disconnects, to consume their buffered events.
        await self.start_waiting_turns(
            [] if connection.is_serving else [self._chat_session_id], only_held=True
        )
        if not connection.client and not self.session_tasks:
            self._chat_session_id = None
            connection.exchanges.clear()
            await run_with_retry(recover_sessions, self.holder, crashed=False)

    def adapt_job(self, job: TurnJob) -> TurnJob:
        return replace(_TerminalJob(**vars(job)), workspace=str(self._connection.cwd))

    async def execute_turn(self, runner: TurnRunner) -> None:
        connection, turn = self._connection, runner.job.turn
        connection.jobs[turn.context.hex] = runner.job
        try:
            await super().execute_turn(runner)
        finally:
            del connection.jobs[turn.context.hex]
        # An error in Superchat must not abort a run that the user started in the terminal.
        should_abort = turn.pk in self._stopped_turn_ids or not turn.message.place.is_terminal
        await connection.delete_exchange(turn.message.public_id, should_abort)
