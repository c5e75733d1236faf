import asyncio
from contextlib import suppress
from unittest.mock import AsyncMock

import pytest

from chat.feed import relay


@pytest.mark.parametrize("method_name", ["group_add", "group_send", "receive"])
async def test_the_relay_stops_although_the_client_suppresses_its_cancellation(
    method_name, settings, monkeypatch
):
    layer, call_started = AsyncMock(), asyncio.Event()

    async def wait_forever(*_):
        await asyncio.Future()

    async def suppress_first_cancellation(*_):
        if call_started.is_set():
            await wait_forever()
        call_started.set()
        with suppress(asyncio.CancelledError):
            await wait_forever()
        return {"from": "another", "items": []}

    layer.receive = wait_forever
    setattr(layer, method_name, suppress_first_cancellation)
    settings.REDIS_URL = "redis://127.0.0.1:9"
    monkeypatch.setattr(relay.channel_layers, "make_backend", lambda name: layer)
    monkeypatch.setattr(relay, "PING_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(relay, "READ_TIMEOUT_SECONDS", 600)
    relay_task = asyncio.create_task(relay.run_relay())
    await call_started.wait()
    relay_task.cancel()
    await asyncio.wait([relay_task], timeout=5)
    assert relay_task.cancelled()
