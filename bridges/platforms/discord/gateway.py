"""The Discord Gateway client: a WebSocket that delivers a bot's messages and button clicks."""

import asyncio
import json
import logging
import random
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any, NoReturn

from django.utils.translation import gettext as _
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from bridges.platforms.discord.api import DiscordApi
from bridges.platforms.discord.errors import build_invalid_token_error, format_missing_intent_error
from bridges.platforms.discord.payloads import ButtonClick, DiscordMessage
from bridges.transport import ConfigurationError, PermanentError, TransientError
from chat.utils.errors import MALFORMED_DATA_ERRORS

logger = logging.getLogger(__name__)

GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1 << 0, 1 << 9, 1 << 12, 1 << 15
DM_INTENTS = GUILDS | DIRECT_MESSAGES
ALL_INTENTS = DM_INTENTS | GUILD_MESSAGES | MESSAGE_CONTENT

# Discord resets the token after 1,000 Identify frames in a day. One every five minutes is 288 a day.
IDENTIFY_BACKOFF_SECONDS = (5.0, 300.0)
MIN_REMAINING_IDENTIFIES = 50
RECONNECT_BACKOFF_SECONDS = (0.25, 60.0)
MIN_STABLE_SECONDS = 300
HELLO_TIMEOUT_SECONDS = 15
MAX_RESUME_ATTEMPTS = 5

_RESUMABLE_CLOSE_CODE, _NORMAL_CLOSE_CODE = 4000, 1000  # Close codes that this client sends.
_SESSION_LOST_CLOSE_CODES = (4007, 4009)
_FATAL_CLOSE_CODES = (4010, 4011, 4012, 4013)


class Opcode(IntEnum):
    DISPATCH = 0
    HEARTBEAT = 1
    IDENTIFY = 2
    RESUME = 6
    RECONNECT = 7
    INVALID_SESSION = 9
    HELLO = 10
    HEARTBEAT_ACK = 11


class GatewayState(Enum):
    CONNECTING = auto()
    LIVE = auto()
    DOWN = auto()


GatewayEvent = DiscordMessage | ButtonClick | GatewayState


@dataclass
class GatewaySession:
    id: str
    resume_url: str
    failed_resume_count: int = 0


class Backoff:
    """Exponential backoff: the first attempt is immediate, and each delay doubles up to `max_seconds`."""

    def __init__(self, min_seconds: float, max_seconds: float) -> None:
        self._min_seconds, self._max_seconds = min_seconds, max_seconds
        self.reset()

    def reset(self) -> None:
        self._delay_seconds, self._next_attempt_at = self._min_seconds, 0.0

    async def wait(self) -> None:
        await asyncio.sleep(self._next_attempt_at - time.monotonic())

    def record_attempt(self) -> None:
        self._next_attempt_at = time.monotonic() + self._delay_seconds
        self._delay_seconds = min(self._delay_seconds * 2, self._max_seconds)


class Gateway:
    def __init__(self, api: DiscordApi, token: str, emit: Callable[[GatewayEvent], None]) -> None:
        self._api, self._token, self._emit = api, token, emit
        self._session: GatewaySession | None = None
        self._sequence: int | None = None
        self._identify_backoff = Backoff(*IDENTIFY_BACKOFF_SECONDS)
        self._reconnect_backoff = Backoff(*RECONNECT_BACKOFF_SECONDS)

    async def run(self, intents: int) -> NoReturn:
        """Stay connected until cancelled. Raise `ConfigurationError` if reconnecting cannot succeed."""
        self._session = None
        while True:
            await self._reconnect_backoff.wait()
            try:
                await self._connect(intents)
            except ConnectionClosed as error:
                self._handle_close_code(error.rcvd.code if error.rcvd else None)
            except (OSError, WebSocketException, TransientError, PermanentError) as error:
                logger.debug("The Discord Gateway is unreachable: %s", error)
            except (*MALFORMED_DATA_ERRORS, ImportError) as error:
                # Drop the session, because resuming would replay the malformed frame.
                # `ImportError` means that the package for a SOCKS proxy is not installed.
                logger.warning("The Discord Gateway failed: %r", error)
                self._session = None
            self._emit(GatewayState.DOWN)

    def _handle_close_code(self, code: int | None) -> None:
        if code == 4004:
            raise build_invalid_token_error()
        if code == 4014:
            raise ConfigurationError(format_missing_intent_error())
        if code in _FATAL_CLOSE_CODES:
            reason = _(
                "Discord refuses the Gateway connection (code %d). Turn off Real time for this channel."
            )
            raise ConfigurationError(reason % code)
        if code in _SESSION_LOST_CLOSE_CODES:
            self._session = None

    async def _connect(self, intents: int) -> None:
        self._reconnect_backoff.record_attempt()
        url = f"{(await self._get_next_url()).rstrip('/')}/?v=10&encoding=json"
        socket = await connect(
            url, open_timeout=HELLO_TIMEOUT_SECONDS, close_timeout=1, ping_interval=None, max_size=2**26
        )
        opened_at, close_code = time.monotonic(), _RESUMABLE_CLOSE_CODE
        try:
            hello_frame = json.loads(await asyncio.wait_for(socket.recv(), HELLO_TIMEOUT_SECONDS))
            if hello_frame["op"] == Opcode.HELLO:
                await self._identify_or_resume(socket, intents)
                await self._run_receive_loop(socket, hello_frame["d"]["heartbeat_interval"] / 1000)
        except asyncio.CancelledError:
            close_code = _NORMAL_CLOSE_CODE
            raise
        finally:
            # Reset by uptime, not on READY: a connection can repeatedly fail right after READY.
            if time.monotonic() - opened_at > MIN_STABLE_SECONDS:
                self._identify_backoff.reset()
                self._reconnect_backoff.reset()
            await socket.close(close_code)

    async def _get_next_url(self) -> str:
        if self._session and self._session.failed_resume_count < MAX_RESUME_ATTEMPTS:
            self._session.failed_resume_count += 1
            return self._session.resume_url
        self._session = self._sequence = None
        await self._identify_backoff.wait()
        while (info := await self._api.get_gateway()).remaining_identify_count <= MIN_REMAINING_IDENTIFIES:
            self._emit(GatewayState.DOWN)
            await asyncio.sleep(max(info.seconds_to_reset, IDENTIFY_BACKOFF_SECONDS[0]))
        return info.url

    async def _identify_or_resume(self, socket: ClientConnection, intents: int) -> None:
        if self._session:
            resume_payload = {"token": self._token, "session_id": self._session.id, "seq": self._sequence}
            await _send_frame(socket, Opcode.RESUME, resume_payload)
        else:
            self._identify_backoff.record_attempt()
            properties = {"os": sys.platform, "browser": "superchat", "device": "superchat"}
            await _send_frame(
                socket, Opcode.IDENTIFY, {"token": self._token, "intents": intents, "properties": properties}
            )

    async def _run_receive_loop(self, socket: ClientConnection, heartbeat_interval: float) -> None:
        """Dispatch frames and send heartbeats. Return when a reconnect is required."""
        next_heartbeat_at, is_acknowledged = time.monotonic() + heartbeat_interval * random.random(), True
        while True:
            if time.monotonic() >= next_heartbeat_at:
                if not is_acknowledged:
                    return
                await _send_frame(socket, Opcode.HEARTBEAT, self._sequence)
                next_heartbeat_at, is_acknowledged = time.monotonic() + heartbeat_interval, False
            try:
                async with asyncio.timeout(next_heartbeat_at - time.monotonic()):
                    frame = json.loads(await socket.recv())
            except TimeoutError:
                continue
            match frame["op"]:
                case Opcode.DISPATCH:
                    self._sequence = frame["s"]
                    self._dispatch_event(frame["t"], frame["d"])
                case Opcode.HEARTBEAT:
                    await _send_frame(socket, Opcode.HEARTBEAT, self._sequence)
                case Opcode.HEARTBEAT_ACK:
                    is_acknowledged = True
                case Opcode.INVALID_SESSION if not frame["d"]:
                    self._session = None
                    return
                case Opcode.INVALID_SESSION | Opcode.RECONNECT:
                    return

    def _dispatch_event(self, event_name: str, data: Any) -> None:
        if event_name == "READY":
            self._session = GatewaySession(data["session_id"], data["resume_gateway_url"])
            self._emit(GatewayState.LIVE)
        elif event_name == "RESUMED" and self._session:
            self._session.failed_resume_count = 0
            self._emit(GatewayState.LIVE)
        elif event_name == "MESSAGE_CREATE":
            self._emit(DiscordMessage.parse(data))
        elif event_name == "INTERACTION_CREATE" and (click := ButtonClick.parse(data)):
            self._emit(click)


async def _send_frame(socket: ClientConnection, opcode: Opcode, data: object) -> None:
    await socket.send(json.dumps({"op": opcode, "d": data}))
