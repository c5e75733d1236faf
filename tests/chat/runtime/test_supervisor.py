import asyncio

from chat.runtime.supervisor import supervise_service


async def test_a_service_whose_task_group_fails_is_restarted(monkeypatch):
    monkeypatch.setattr("chat.runtime.supervisor.RESTART_DELAY_SECONDS", 0)
    runs = []

    async def raise_error():
        raise ValueError

    async def run_service():
        runs.append(len(runs))
        if len(runs) == 3:
            supervisor_task.cancel()
        async with asyncio.TaskGroup() as group:
            group.create_task(raise_error())

    supervisor_task = asyncio.create_task(supervise_service(run_service))
    await asyncio.wait([supervisor_task])
    assert runs == [0, 1, 2]
