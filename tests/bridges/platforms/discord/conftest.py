import asyncio

import pytest

from bridges.platforms.discord import gateway
from tests.fakes.discord import FakeDiscord
from tests.support.discord_transport import TransportHarness


@pytest.fixture
def discord(settings, monkeypatch):
    monkeypatch.setattr(gateway, "IDENTIFY_BACKOFF_SECONDS", (0.01, 0.05))
    monkeypatch.setattr(gateway, "RECONNECT_BACKOFF_SECONDS", (0.01, 0.05))
    with FakeDiscord() as fake:
        settings.DISCORD_API_URL = fake.api_url
        yield fake


@pytest.fixture
async def build_channel(discord):
    """A factory for a TransportHarness that is not yet listening."""
    channels = []

    def build(context=None, **settings):
        channels.append(TransportHarness(discord, context, settings))
        return channels[-1]

    yield build
    await asyncio.gather(*(channel.stop() for channel in channels))


@pytest.fixture
def start_gateway_channel(build_channel):
    """A factory that starts a Gateway channel. A one-hour poll interval rules out delivery by polling."""
    return lambda context=None, **settings: build_channel(
        context, **{"poll_seconds": 3600, **settings}
    ).start()


@pytest.fixture(params=["polling", "gateway"])
def start_channel(request, build_channel, start_gateway_channel):
    """A factory that starts a channel, parametrized over polling and Gateway mode."""
    if request.param == "gateway":
        return start_gateway_channel
    return lambda context=None, **settings: build_channel(context, gateway=False, **settings).start()
