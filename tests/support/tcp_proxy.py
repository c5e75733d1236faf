"""A TCP proxy that can drop its connections or stall them without closing them."""

import asyncio
import contextlib

from tests.fakes.loopback import LoopbackServer


class TcpProxy(LoopbackServer):
    """`stop_listening()` drops all connections, and `start_listening()` accepts connections again."""

    def __init__(self, server_port):
        super().__init__()
        self._server_port = server_port
        self._listener = None
        self._relays = set()
        self._stalled_relays = set()

    def stall_sockets(self):
        """Stop forwarding data on the currently open WebSockets, without closing them."""
        self._stalled_relays |= {relay for relay in tuple(self._relays) if relay.get_name() == "socket"}

    def should_forward(self, relay, data):
        """Return whether to forward `data`. Raising ConnectionError drops only the connection of `relay`."""
        if data.startswith(b"HTTP/1.1 101"):
            relay.set_name("socket")
        return relay not in self._stalled_relays

    async def _listen(self):
        self._listener = await asyncio.start_server(self._handle_connection, "127.0.0.1", self.port)

    async def _close(self):
        self._listener.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays)

    async def _handle_connection(self, client_reader, client_writer):
        self._relays.add(relay := asyncio.current_task())
        with contextlib.closing(client_writer), contextlib.suppress(asyncio.CancelledError, ConnectionError):
            server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._server_port)
            await asyncio.gather(
                self._forward_bytes(relay, client_reader, server_writer),
                self._forward_bytes(relay, server_reader, client_writer),
            )
        self._relays.discard(relay)

    async def _forward_bytes(self, relay, reader, writer):
        with contextlib.closing(writer):
            while data := await reader.read(2**16):
                if self.should_forward(relay, data):
                    writer.write(data)
