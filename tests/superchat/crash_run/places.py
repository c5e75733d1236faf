"""A client for each place of the crash run: it sends messages, injects errors and records the posts."""

import json
from contextlib import ExitStack, suppress
from functools import partial

from websockets.exceptions import ConnectionClosed

from tests.support.waiting import TIMEOUT_SECONDS


class PlaceClient:
    max_parts = 3
    deduplicates = True
    error_injectors = ()

    def __init__(self, name, weight):
        self.name, self.weight = name, weight
        self.sent_texts = []
        self.post_counts_at_kills = []  # The post count at each kill of the sending process.

    def simulate_message(self, text):
        self.sent_texts.append(text)
        self._write_text(text)

    def record_kill(self):
        self.post_counts_at_kills.append(len(self.posts))


class PanelSocketClient(PlaceClient, ExitStack):
    """A WebSocket client that resends a message only if it received no acknowledgement."""

    type = "panel"

    def __init__(self, installation, weight):
        PlaceClient.__init__(self, "panel", weight)
        ExitStack.__init__(self)
        self._installation = installation
        self._socket = None
        self._unacknowledged = []
        self.error_injectors = [
            lambda: self._socket and self.sent_texts and self._send_frame(self.sent_texts[0])
        ]

    def _write_text(self, text):
        self._unacknowledged.append(text)
        if self._socket:
            self._send_frame(text)

    def _send_frame(self, text):
        self._socket.send(json.dumps({"type": "send", "text": text, "clientId": text}))

    def record_kill(self):
        with suppress(ConnectionClosed):
            while True:
                frame = json.loads(self._socket.recv(TIMEOUT_SECONDS))
                assert frame["type"] != "error", frame
                if frame["type"] == "accepted" and frame["id"] in self._unacknowledged:
                    self._unacknowledged.remove(frame["id"])
        self.close()
        self._socket = None

    def connect(self):
        self._socket = self.enter_context(self._installation.socket())
        for text in self._unacknowledged:
            self._send_frame(text)


class DiscordClient(PlaceClient):
    type = "discord"

    def __init__(self, name, weight, discord, channel_id):
        super().__init__(name, weight)
        self._discord, self._channel_id, self._ids = discord, channel_id, []
        self.error_injectors = [
            discord.drop_next_response,
            discord.withhold_next_response,
            lambda: (discord.drop_next_response(), discord.expire_nonces()),
            partial(discord.reject_next, 429),
            partial(discord.reject_next, 502),
            discord.close_gateway,
            lambda: list(map(discord.replay, self._ids[-5:])),
        ]

    def _write_text(self, text):
        self._ids.append(self._discord.simulate_message(text, channel_id=self._channel_id))

    @property
    def posts(self):
        return self._discord.get_texts(self._channel_id)


class WeChatClient(PlaceClient):
    type = "wechat"
    max_parts = 2  # Near the end of iLink's quota, more parts would be sent as a file.

    def __init__(self, platform, weight, deduplicates, *extra_injectors):
        super().__init__(platform.name, weight)
        self.deduplicates = deduplicates
        self._write_text, self.posts = platform.simulate_message, platform.texts
        # The other transports detect from an ID or an echo whether a post with a lost response arrived.
        self.unconfirmed_sends = platform.unconfirmed_sends if platform.name == "wechat-bro" else ()
        self.error_injectors = [
            platform.drop_next_response,
            platform.withhold_next_response,
            platform.reject_next,
            platform.replay,
            *extra_injectors,
        ]


def build_places(installation, discord, ilink, filehelper, bro):
    """WeChat is rate-limited to one or two messages per second, so its places have lower weights."""
    rate_limit_response = {"status": 429, "headers": {"Retry-After": "1"}}
    filehelper.fake.deduplicates = False  # WeChat's deduplication is undocumented, so test both cases.
    return [
        PanelSocketClient(installation, 35),
        DiscordClient("discord-channel", 25, discord, discord.channel_id),
        DiscordClient("discord-dm", 15, discord, discord.open_dm()),
        WeChatClient(
            ilink,
            5,
            True,
            partial(ilink.fail_next, "sendmessage", **rate_limit_response),
            partial(ilink.fail_next, "getupdates", status=502),
        ),
        WeChatClient(
            filehelper,
            10,
            False,
            partial(filehelper.fail_next, "webwxsendmsg", **rate_limit_response),
            partial(filehelper.fail_next, "webwxsync", status=502),
        ),
        WeChatClient(bro, 10, False, partial(setattr, bro.fake, "next_error", "session_unavailable")),
    ]
