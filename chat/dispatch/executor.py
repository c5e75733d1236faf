"""Runs the turns that one lease holder claims, with at most one task for each session."""

import asyncio
from collections.abc import Collection, Coroutine
from typing import Any

from chat.dispatch.actions import claim_turns, find_turns_to_stop
from chat.dispatch.jobs import TurnJob
from chat.dispatch.pool import DriverPool
from chat.dispatch.runner import TurnRunner
from chat.runtime import notifications
from chat.runtime.counters import ChangeType
from chat.runtime.supervisor import run_with_retry


class TurnExecutor:
    def __init__(self, holder: str, listener: notifications.Listener) -> None:
        self.holder = holder
        self.listener = listener
        self.pool = DriverPool()
        self.session_tasks: dict[int, asyncio.Task[None]] = {}
        self._runners: dict[int, TurnRunner] = {}  # By turn id.

    def reap_tasks(self) -> None:
        """Re-raises a task's error: if an outcome could not be stored, the service restarts and recovers."""
        for session_id in [session_id for session_id, task in self.session_tasks.items() if task.done()]:
            self.session_tasks.pop(session_id).result()

    async def stop_requested_turns(self) -> set[int]:
        """Stop the running turns that were stopped or deleted in the database, and return their ids."""
        turn_ids = await run_with_retry(find_turns_to_stop, list(self._runners)) if self._runners else set()
        for turn_id in turn_ids & self._runners.keys():
            self._runners[turn_id].stop()
        return turn_ids

    async def start_waiting_turns(
        self, skipped_session_ids: Collection[int] = (), only_held: bool = False
    ) -> None:
        busy_session_ids = {*self.session_tasks, *skipped_session_ids}
        for job in await run_with_retry(claim_turns, self.holder, busy_session_ids, only_held):
            runner = self._runners[job.turn.pk] = TurnRunner(self.adapt_job(job), self.pool)
            self.start_task(job.turn.session_id, self.execute_turn(runner), bool(job.turn.ticket))

    def start_task(
        self, session_id: int, coroutine: Coroutine[Any, Any, None], check_operations: bool = True
    ) -> None:
        """Set `check_operations` if a merge or discard may be waiting for this task to free the session."""
        self.session_tasks[session_id] = task = asyncio.create_task(coroutine)
        change_types = (ChangeType.QUEUE, ChangeType.CONTROLS) if check_operations else (ChangeType.QUEUE,)
        task.add_done_callback(lambda _task: self.listener.wake(*change_types))

    def adapt_job(self, job: TurnJob) -> TurnJob:
        return job

    async def execute_turn(self, runner: TurnRunner) -> None:
        try:
            await runner.execute()
        finally:
            del self._runners[runner.job.turn.pk]
            self.pool.mark_used(runner.job.turn.session_id)
