"""Rejects a request body while it is received. Daphne would buffer it all before the application runs."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from io import BytesIO
from typing import IO, Any

from daphne.http_protocol import HTTPFactory, WebRequest
from daphne.server import twisted_loop
from django.utils.translation import gettext as _

from chat.runtime.executors import run_in_database_thread
from chat.runtime.storage_errors import describe_failed_write
from chat.utils import limits
from superchat.access.guard import Application
from superchat.access.identity import authenticate_headers, decode_headers

MAX_BODY_BYTES = limits.MAX_FILES * limits.MAX_FILE_BYTES + 4 * 2**20  # A message with all its files.
MAX_ANONYMOUS_BODY_BYTES = 64 * 2**10
LINGER_SECONDS = 5
CHUNK_BYTES = 2**18


class BoundedRequest(WebRequest):  # type: ignore[misc]
    content: IO[bytes]
    _size = 0
    _is_rejected = False
    _is_complete = False
    _authentication_task: asyncio.Task[None] | None = None

    def gotLength(self, length: int | None) -> None:
        self.content = BytesIO()
        with self._reject_on_disk_error():
            super().gotLength(length)
        self._parsePOSTFormSubmission = False  # Twisted would needlessly parse uploads in memory.
        self._check_size(length or 0)

    def handleContentChunk(self, data: bytes) -> None:
        self._size += len(data)
        self._check_size(self._size)  # A chunked body declares no length.
        if not self._is_rejected:
            with self._reject_on_disk_error():
                super().handleContentChunk(data)
                self.content.flush()

    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        self._is_complete = True
        if self._size:  # Django treats a form without Content-Length as empty.
            self.requestHeaders.setRawHeaders(b"Content-Length", [b"%d" % self._size])
        if not self._is_rejected:
            super().requestReceived(command, path, version)

    def detach_large_body(self) -> IO[bytes] | None:
        """Detach Twisted's temporary file, which Daphne would otherwise read fully into memory."""
        if self._size <= CHUNK_BYTES:
            return None
        body, self.content = self.content, BytesIO()
        return body

    @contextmanager
    def _reject_on_disk_error(self) -> Iterator[None]:
        """Twisted spools a large body to a temporary file, which can raise OSError."""
        try:
            yield
        except OSError as error:
            with suppress(OSError):
                self.content.close()
            self._reject_request(HTTPStatus.SERVICE_UNAVAILABLE, describe_failed_write(error))

    def _check_size(self, size: int) -> None:
        if self._is_rejected:
            return
        if size > MAX_BODY_BYTES:
            reason = _("A request can have at most %d MiB.") % (MAX_BODY_BYTES // 2**20)
            parts = (
                reason,
                limits.describe_message_limit(),
                limits.describe_file_count_limit(),
                limits.describe_file_size_limit(),
            )
            self._reject_request(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, " ".join(parts))
        elif size > MAX_ANONYMOUS_BODY_BYTES and not self._authentication_task:
            self.transport.pauseProducing()
            self._authentication_task = twisted_loop.create_task(
                self._resume_if_authenticated(self.transport)
            )

    async def _resume_if_authenticated(self, transport: Any) -> None:
        pairs = ((name, value) for name, values in self.requestHeaders.getAllRawHeaders() for value in values)
        try:
            author = await run_in_database_thread(authenticate_headers, decode_headers(pairs))
        except BaseException:
            transport.abortConnection()
            raise
        # A request that completed in the meantime has reached the application, which responds to it.
        if not (author or self._is_complete or self._is_rejected) and self.channel:
            self._reject_request(HTTPStatus.UNAUTHORIZED, _("Sign in, or send a valid token."))
        transport.resumeProducing()

    def _reject_request(self, status: HTTPStatus, reason: str) -> None:
        self._is_rejected = True
        self.requestHeaders.removeHeader(b"Expect")  # Otherwise Twisted sends 100 Continue.
        body = json.dumps({"error": reason})
        header_text = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close"
        self.transport.write(
            f"HTTP/1.1 {status.value} {status.phrase}\r\n{header_text}\r\n\r\n{body}".encode()
        )
        # Closing with unread data resets the connection, and the client may not receive the response.
        self.channel.dataReceived = lambda data: None
        twisted_loop.call_later(LINGER_SECONDS, self.transport.abortConnection)


class BoundedFactory(HTTPFactory):  # type: ignore[misc]
    def buildProtocol(self, addr: Any) -> Any:
        protocol = super().buildProtocol(addr)
        protocol.requestFactory = BoundedRequest
        return protocol


def stream_spooled_body(application: Application) -> Application:
    """Pass `scope["spooled_body"]` to `application` in chunks. Daphne then sends the final empty chunk."""

    async def handle_connection(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if not (body := scope.pop("spooled_body", None)):
            return await application(scope, receive, send)

        async def receive_chunk() -> Any:
            await asyncio.sleep(0)  # Yield to other requests.
            if chunk := body.read(CHUNK_BYTES):
                return {"type": "http.request", "body": chunk, "more_body": True}
            return await receive()

        with body:
            return await application(scope, receive_chunk, send)

    return handle_connection
