"""The base class of every fake: a real HTTP server on a loopback port, in its own thread."""

import asyncio
import threading

from aiohttp import web

from tests.support.waiting import reserve_port


class LoopbackServer:
    """A context manager. Protocol errors are collected in `violations`, which must be empty on exit."""

    def __init__(self):
        self.port = reserve_port()
        self.violations = []
        self._runner = None
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)

    def build_application(self):
        raise NotImplementedError

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def call(self, coroutine):
        """Run a coroutine on the server's loop and return its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(30)

    def start_listening(self):
        """Accept connections on `port`, which stays the same across restarts."""
        self.call(self._listen())

    def stop_listening(self):
        """Drop every connection and refuse new ones."""
        self.call(self._close())

    async def _listen(self):
        self._runner = web.AppRunner(
            self.build_application(), shutdown_timeout=0.01, handler_cancellation=True
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()

    async def _close(self):
        if self._runner:
            runner, self._runner = self._runner, None
            # asyncio neither serves nor closes a connection that it accepts just as its server closes.
            for site in runner.sites:
                self.loop.remove_reader(site._server.sockets[0].fileno())
            await asyncio.sleep(0.01)
            await runner.cleanup()

    def __enter__(self):
        self._thread.start()
        self.start_listening()
        return self

    def __exit__(self, *_):
        self.stop_listening()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()
        assert self.violations == []
