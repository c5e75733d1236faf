"""Daphne, with Superchat's services on its event loop."""

import asyncio
import gc
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import psutil
from autobahn.exception import Disconnected
from daphne.endpoints import build_endpoint_description_strings
from daphne.http_protocol import WebRequest
from daphne.server import Server, twisted_loop
from django.conf import settings
from django.core.exceptions import RequestAborted
from django.core.management.base import CommandError
from twisted.internet import defer

from chat.runtime.supervisor import Service, cancel_tasks, run_services, start_shutdown_watchdog
from superchat.access.guard import reject_socket
from superchat.asgi import application
from superchat.first_run.link import get_first_run_path
from superchat.server.request_body import BoundedFactory, stream_spooled_body
from superchat.server.websocket import BoundedSocket

WILDCARD_ADDRESSES = ("0.0.0.0", "::")
REQUEST_DRAIN_TIMEOUT_SECONDS = 2


def run_server(host: str, port: int, services: Sequence[Service], write_line: Callable[[str], None]) -> None:
    """Return after SIGINT or SIGTERM, once the services have shut down."""
    host = host.strip("[]")
    settings.ALLOWED_HOSTS += _list_allowed_hosts(host)
    server = _Server(host, port, services)
    first_run_path = get_first_run_path()

    def print_urls(listener: Any) -> None:
        url_host = "127.0.0.1" if host in WILDCARD_ADDRESSES else _format_url_host(host)
        direct_url = f"http://{url_host}:{listener.getHost().port}"
        url = settings.PUBLIC_URL or direct_url
        write_line(f"Superchat is running at {url}/")
        if url != direct_url:
            write_line(f"It listens on {direct_url}/")
        if first_run_path:
            write_line(f"Open this one-time link to set it up: {url}{first_run_path}")

    server.on_listening = print_urls
    gc.freeze()  # Exclude imported objects from garbage collection, whose full scans would delay replies.
    server.run()
    if server.listen_error_message:
        raise CommandError(
            f"Cannot listen on {_format_url_host(host)}:{port}: {server.listen_error_message}. "
            "Choose another address or port."
        )


class _Server(Server):  # type: ignore[misc]
    on_listening: Callable[[Any], None]
    listen_error_message = ""
    _is_stopping = False

    def __init__(self, host: str, port: int, services: Sequence[Service]) -> None:
        self._services = services
        super().__init__(
            stream_spooled_body(self._handle_connection),
            endpoints=build_endpoint_description_strings(host=host, port=port),
            signal_handlers=threading.current_thread() is threading.main_thread(),
            # Daphne buffers without limit, so drop a stalled client. It resumes from the change feed.
            ping_interval=10,
            ping_timeout=20,
            websocket_timeout=-1,
            websocket_max_message_size=0,  # `BoundedSocket` limits input. These also limit output.
            websocket_max_frame_size=0,
        )

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> Any:
        if scope["type"] == "http":
            scope["spooled_body"] = protocol.detach_large_body()
        return super().create_application(protocol, scope)

    async def handle_reply(self, protocol: Any, message: Any) -> None:
        # Daphne drops what is sent to a closed socket, but raises for one that is still closing.
        with suppress(Disconnected):
            await super().handle_reply(protocol, message)

    def listen_success(self, listener: Any) -> None:
        listener.factory = BoundedFactory(self)  # Nothing has connected yet.
        listener.factory.doStart()
        self.ws_factory.protocol = BoundedSocket
        twisted_loop.set_exception_handler(_handle_loop_exception)
        self._services_task = twisted_loop.create_task(run_services(self._services))
        # Disable Nagle's algorithm, which delays small frames. Accepted connections inherit the option.
        listener.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.on_listening(listener)

    async def _handle_connection(self, scope: Any, receive: Any, send: Any) -> None:
        if not self._is_stopping:
            await application(scope, receive, send)
        elif scope["type"] == "websocket":
            await reject_socket(scope, receive, send)
        else:
            await send({"type": "http.response.start", "status": 503, "headers": []})
            await send({"type": "http.response.body"})

    def kill_all_applications(self) -> defer.Deferred[None]:
        """Daphne calls this before it stops the loop. A request left in flight then would block the exit."""
        self._is_stopping = True
        start_shutdown_watchdog()
        return defer.Deferred.fromFuture(twisted_loop.create_task(self._shutdown()))

    async def _shutdown(self) -> None:
        await cancel_tasks([self._services_task])
        tasks = {protocol: state.get("application_instance") for protocol, state in self.connections.items()}
        if requests := [
            task for protocol, task in tasks.items() if task and isinstance(protocol, WebRequest)
        ]:
            await asyncio.wait(requests, timeout=REQUEST_DRAIN_TIMEOUT_SECONDS)
        await cancel_tasks(filter(None, tasks.values()))

    def listen_error(self, failure: Any) -> None:
        cause = getattr(failure.value, "socketError", failure.value)
        self.listen_error_message = getattr(cause, "strerror", None) or str(cause)
        self.stop()


def _handle_loop_exception(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Ignore `RequestAborted`, which Django never retrieves if a client disconnects during cancellation."""
    if not isinstance(context.get("exception"), RequestAborted):
        loop.default_exception_handler(context)


def _list_allowed_hosts(host: str) -> list[str]:
    if host not in WILDCARD_ADDRESSES:
        return [_format_url_host(host)]
    addresses = [address for interface in psutil.net_if_addrs().values() for address in interface]
    return [
        _format_url_host(address.address)
        for address in addresses
        if address.family in (socket.AF_INET, socket.AF_INET6)
    ]


def _format_url_host(host: str) -> str:
    return f"[{host}]" if ":" in host else host
