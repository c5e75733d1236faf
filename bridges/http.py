"""Blocking `requests` calls for async transports."""

import asyncio
import threading
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

import requests
from django.utils.translation import gettext as _

from bridges.transport import FileTooLargeError, TransientError
from chat.utils.languages import bind_language

MAX_RESPONSE_BYTES = 32 * 2**20  # Only file downloads can exceed this size.


class HttpClient:
    """Runs each request in a daemon thread, so a long poll neither exhausts a pool nor delays shutdown."""

    def __init__(self) -> None:
        self.session = requests.Session()
        # Without an `auth`, requests would replace the caller's Authorization header from ~/.netrc.
        self.session.auth = lambda request: request

    async def request(
        self,
        method: str,
        url: str,
        *,
        timeout: float = 15,
        max_bytes: int = MAX_RESPONSE_BYTES,
        **options: Any,
    ) -> requests.Response:
        """Return the response for any status. Raise `TransientError` from a network error."""
        future: Future[requests.Response] = Future()

        def run_request() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(self.send_blocking_request(method, url, timeout, max_bytes, **options))
                except Exception as error:
                    future.set_exception(error)

        threading.Thread(target=bind_language(run_request), daemon=True).start()
        return await asyncio.wrap_future(future)

    def send_blocking_request(
        self, method: str, url: str, timeout: float = 15, max_bytes: int = MAX_RESPONSE_BYTES, **options: Any
    ) -> requests.Response:
        try:
            with self.session.request(method, url, timeout=timeout, stream=True, **options) as response:
                body = bytearray()
                for chunk in response.iter_content(2**16):
                    body += chunk
                    if len(body) > max_bytes:
                        raise FileTooLargeError(max_bytes)
                response._content = bytes(body)
                return response
        except requests.RequestException as error:
            # Omit the text of `error`: it contains the URL, which can be a secret.
            params = {"host": urlsplit(url).hostname, "error": type(error).__name__}
            raise TransientError(_("Cannot reach %(host)s (%(error)s).") % params) from error

    def close(self) -> None:
        self.session.close()
