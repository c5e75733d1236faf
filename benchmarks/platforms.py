"""The fake Discord and WeChat servers, and helpers that configure a channel for each."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from aiohttp import web

from benchmarks.instant_model import REPLY
from tests.fakes.discord import FakeDiscord
from tests.fakes.discord.front import API_PREFIX
from tests.fakes.discord.rules import build_json_response
from tests.fakes.discord.server import on_server_loop
from tests.fakes.filehelper import FakeFileHelper
from tests.fakes.ilink import FakeILink
from tests.fakes.wechat import FakeWeChat
from tests.fakes.wechat_bro import FakeWeChatBro
from tests.support.installation import Installation, build_discord_entry
from tests.support.waiting import wait_until

WECHAT_FAKES = {"ilink": FakeILink, "filehelper": FakeFileHelper, "wechat-bro": FakeWeChatBro}


class BenchmarkDiscord(FakeDiscord):
    has_commands = False  # nanobot registers its slash commands once it is ready.

    def build_application(self) -> web.Application:
        application = super().build_application()
        application.router.add_put(
            f"{API_PREFIX}/applications/{self.bot_id}/commands", self._register_commands
        )
        return application

    async def _register_commands(self, request: web.Request) -> web.Response:
        self.has_commands = True
        return build_json_response([])

    @on_server_loop
    def _send_greeting(self, channel_id: str) -> float:
        self.gateway.publish_message(self.guild_state.add_message(channel_id, self.user_id, "hello"))
        return time.monotonic()  # The gateway sends the event as soon as this method returns.

    def time_reply(self, in_room: bool = False) -> float:
        """Return the seconds from a message (a DM unless `in_room`) to the request with the full reply."""
        self.calls.clear()
        start_time = self._send_greeting(self.channel_id if in_room else self.open_dm())
        reply_calls = wait_until(
            lambda: [call for call in list(self.calls) if REPLY in call.body.get("content", "")]
        )
        return reply_calls[0].at - start_time


@contextmanager
def run_fast_discord() -> Iterator[BenchmarkDiscord]:
    """Yield a fake Discord with no effective rate limit and no schema validation of requests."""
    with patch("tests.fakes.discord.front.check_schema", lambda *_: None), BenchmarkDiscord() as discord:
        discord.limit_rate(10**6, 1)
        yield discord


def add_discord(installation: Installation, discord: BenchmarkDiscord, **overrides: Any) -> None:
    installation.env["SUPERCHAT_DISCORD_API_URL"] = discord.api_url
    installation.configure(channels=[build_discord_entry(discord, **{"gateway": True, **overrides})])


def add_wechat(installation: Installation, transport: str, wechat: FakeWeChat) -> None:
    entry = {"id": transport, "name": transport, "type": "wechat", "transport": transport}
    if isinstance(wechat, FakeWeChatBro):
        entry |= {"wechatDaemon": wechat.settings["wechat_daemon"], "dataFolder": str(wechat.directory)}
    else:
        installation.env[f"SUPERCHAT_{transport.upper()}_URL"] = wechat.url
        wechat.scan()
    installation.configure(channels=[entry])


def connect_channels(installation: Installation) -> None:
    for channel in installation.get("channels")["channels"]:
        if channel["type"] == "wechat":
            installation.post("wechat/start", id=channel["id"])
    wait_until(lambda: all(channel["ok"] for channel in installation.get("channels")["channels"]))
