"""Fixtures for each WeChat transport and its fake. A test module overrides `package` to select one."""

import pytest

from bridges.platforms.wechat import bro, filehelper, ilink
from tests.fakes.filehelper import FakeFileHelper
from tests.fakes.ilink import FakeILink
from tests.fakes.transport_context import RecordingContext
from tests.fakes.wechat_bro import FakeWeChatBro
from tests.support.wechat_transport import build_transport

FAKES = {ilink: FakeILink, filehelper: FakeFileHelper, bro: FakeWeChatBro}
INTERVAL_PATHS = ["ilink.login.POLL", "filehelper.login.POLL", "filehelper.media.CHUNK"]


@pytest.fixture(params=FAKES, ids=lambda package: package.SPEC.name)
def package(request):
    return request.param


@pytest.fixture
def wechat(package, settings, monkeypatch):
    for interval_path in INTERVAL_PATHS:
        monkeypatch.setattr(f"bridges.platforms.wechat.{interval_path}_INTERVAL_SECONDS", 0)
    with FAKES[package]() as fake:
        settings.ILINK_URL = settings.FILEHELPER_URL = fake.url
        yield fake


@pytest.fixture
def context(wechat):
    return RecordingContext(wechat.credentials)


@pytest.fixture
async def transport(package, wechat, context):
    transport = build_transport(package.SPEC, context, wechat.settings)
    yield transport
    await transport.close()
