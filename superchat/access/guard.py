"""The outermost ASGI layer. It checks Host and Origin, since Django's middleware never sees a WebSocket."""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from django.conf import settings
from django.http.request import split_domain_port, validate_host
from django.utils.http import parse_header_parameters

from chat.utils.errors import MALFORMED_DATA_ERRORS
from superchat.access.identity import authenticate_headers, decode_headers
from superchat.access.proxy import apply_proxy_headers

Application = Callable[[Any, Any, Any], Awaitable[None]]


def guard_application(application: Application) -> Application:
    async def handle_connection(
        scope: dict[str, Any], receive: Any, send: Callable[[Any], Awaitable[None]]
    ) -> None:
        headers = decode_headers(scope["headers"])
        scope = apply_proxy_headers(scope, headers)
        scheme = "https" if scope.get("scheme") in ("https", "wss") else "http"
        error_message = _get_host_or_origin_error(scheme, headers.get("host", ""), headers.get("origin"))
        if scope["type"] == "websocket":
            if error_message:
                return await send({"type": "websocket.close"})
            scope["authenticate"] = partial(authenticate_headers, headers, allow_cookie="origin" in headers)
        elif error_message:
            return await reject_request(send, 403, error_message)
        elif not _is_valid_content_type(headers.get("content-type", "")):
            return await reject_request(send, 400, "The Content-Type is malformed.")
        return await application(scope, receive, send)

    return handle_connection


async def reject_request(send: Any, status: int, reason: str) -> None:
    json_type = (b"content-type", b"application/json")
    await send({"type": "http.response.start", "status": status, "headers": [json_type]})
    await send({"type": "http.response.body", "body": json.dumps({"error": reason}).encode()})


async def reject_socket(scope: Any, receive: Any, send: Any) -> None:
    await send({"type": "websocket.close"})


def _is_valid_content_type(content_type: str) -> bool:
    """Django parses Content-Type before its exception handlers are active."""
    try:
        parse_header_parameters(content_type)
    except MALFORMED_DATA_ERRORS:
        return False
    return True


def _get_host_or_origin_error(scheme: str, host: str, origin: str | None) -> str:
    domain, _port = split_domain_port(host)
    if not (domain and validate_host(domain, settings.ALLOWED_HOSTS)):
        return "Unknown Host. To use this address, set SUPERCHAT_PUBLIC_URL to it."
    # Compare the port too: an agent's development server on the same host is a different origin.
    if origin is not None and origin not in (f"{scheme}://{host}", *settings.CSRF_TRUSTED_ORIGINS):
        return "Foreign Origin. If this address is Superchat's own, set SUPERCHAT_PUBLIC_URL to it."
    return ""
