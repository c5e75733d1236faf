import asyncio
from datetime import timedelta

import pytest

from chat.machines.heartbeat import run_with_lease
from chat.models import Heartbeat
from chat.runtime.executors import run_in_database_thread
from chat.runtime.leases import is_holder_alive
from chat.runtime.supervisor import cancel_tasks
from tests.support.waiting import async_wait_until

pytestmark = pytest.mark.postgresql


@pytest.fixture
async def holders(transactional_db, monkeypatch):
    """The holder names under which a running service has held a lease."""
    monkeypatch.setattr("chat.machines.heartbeat.HEARTBEAT_INTERVAL_SECONDS", 0.05)
    names = []

    async def run_service(holder):
        names.append(holder)
        await asyncio.Future()

    task = asyncio.create_task(run_with_lease(run_service))
    await async_wait_until(lambda: names)
    yield names
    await cancel_tasks([task])


async def test_a_holder_declared_dead_restarts_even_within_the_grace_period_of_a_postgresql_restart(
    holders, settings
):
    def is_alive_with_expired_lease():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("chat.runtime.leases.LEASE_TIMEOUT", -timedelta(hours=1))
            return is_holder_alive(holders[0])

    settings.MACHINE_ID = "another"
    assert not await run_in_database_thread(is_alive_with_expired_lease)
    await async_wait_until(lambda: len(holders) == 2)


async def test_a_holder_keeps_an_expired_lease_that_no_other_process_revoked(holders, monkeypatch):
    monkeypatch.setattr("chat.runtime.leases.LEASE_TIMEOUT", timedelta(0))
    heartbeat_times = set()
    await async_wait_until(
        lambda: heartbeat_times.update(Heartbeat.objects.values_list("at")) or len(heartbeat_times) > 3
    )
    assert len(holders) == 1
