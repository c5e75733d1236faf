"""The client for wechat-bro's WebSocket: one JSON object per frame, replies interleaved with events."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from django.utils.translation import gettext as _
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from bridges.platforms.wechat.payload import Payload
from bridges.transport import TransientError

MAX_FRAME_BYTES = 32 * 2**20
READY_TIMEOUT_SECONDS = 30.0
RESPONSE_TIMEOUT_SECONDS = 300.0


class DaemonConnection:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket

    async def send_command(self, command: str, **arguments: str) -> None:
        """Send `command` without waiting. Its reply is a later frame whose `id` equals `command`."""
        await self._socket.send(json.dumps({"cmd": command, "id": command, **arguments}))

    async def receive_frame(self) -> Payload:
        return Payload.parse(await self._socket.recv()) or Payload(None)

    async def call(self, command: str, timeout_seconds: float, **arguments: str) -> Payload:
        """Send `command` and return its reply, discarding the events that arrive before the reply."""
        try:
            async with asyncio.timeout(timeout_seconds):
                await self.send_command(command, **arguments)
                while (frame := await self.receive_frame()).get_text("id") != command:
                    pass
                return frame
        except TimeoutError:
            raise TransientError(_("wechat-bro does not answer. Its page may still be starting.")) from None


@asynccontextmanager
async def connect_to_daemon(url: str) -> AsyncIterator[DaemonConnection]:
    """Connect to the daemon at `url`. Raise `TransientError` if the connection fails or is lost."""
    connection_error = TransientError(
        _("Cannot reach wechat-bro at %s. Start it with `wechat-bro --daemon`.") % urlsplit(url).netloc
    )
    try:
        # With a bounded queue, a slow consumer would block keep-alive pings and lose events.
        socket = await connect(url, proxy=None, max_size=MAX_FRAME_BYTES, max_queue=None, close_timeout=1)
    except (OSError, WebSocketException) as error:
        raise connection_error from error
    try:
        yield DaemonConnection(socket)
    except WebSocketException as error:
        raise connection_error from error
    finally:
        await socket.close()


async def run_command(url: str, command: str, **arguments: str) -> Payload:
    """Run `command` on a separate connection, so that sending never depends on listening. Return the reply.

    The daemon executes a queued command even after the client disconnects. Therefore `daemon-status` first
    checks that its page is responsive, and `command` has a timeout of several minutes.
    """
    async with connect_to_daemon(url) as daemon:
        await daemon.call("daemon-status", READY_TIMEOUT_SECONDS)
        return await daemon.call(command, RESPONSE_TIMEOUT_SECONDS, **arguments)
