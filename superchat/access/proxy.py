"""Reverse proxy support: a request's path prefix, scheme and client address."""

from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

from django.conf import settings

# These paths never include the prefix, even if the prefix is also `/super-chat`.
UNPREFIXED_PATHS = ("/super-chat/api/", "/super-chat/ws", "/super-chat/attached")


def apply_proxy_headers(scope: Mapping[str, Any], headers: Mapping[str, str]) -> dict[str, Any]:
    scope = {**scope, "root_path": settings.PATH_PREFIX, "path": _add_path_prefix(scope["path"])}
    if scope.get("client") and _is_trusted_proxy(scope["client"][0]):
        # Only the last entry was added by the trusted proxy. The client can forge the others.
        client_address = headers.get("x-forwarded-for", "").rpartition(",")[2].strip()
        if _is_ip_address(client_address):
            scope["client"] = [client_address, 0]
        if headers.get("x-forwarded-proto") == "https":
            scope["scheme"] = "https" if scope["type"] == "http" else "wss"
    return scope


def _add_path_prefix(path: str) -> str:
    """The prefix is optional in requests, so that local scripts need not know it."""
    prefix: str = settings.PATH_PREFIX
    if path == prefix:
        return f"{prefix}/"
    return path if path.startswith(f"{prefix}/") and not path.startswith(UNPREFIXED_PATHS) else prefix + path


def _is_trusted_proxy(peer_address: str) -> bool:
    return any(
        ip_address(peer_address.removeprefix("::ffff:")) in network for network in settings.TRUSTED_PROXIES
    )


def _is_ip_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True
