"""Rate limiting of sign-in attempts. Counted per client, not per account, to prevent an owner lockout."""

import math
import secrets
import threading
from collections import OrderedDict
from dataclasses import dataclass
from datetime import timedelta
from ipaddress import ip_network
from time import monotonic

from django.conf import settings
from django.http import HttpRequest, HttpResponse

MAX_ATTEMPTS = 5
WINDOW_SECONDS = 300
KNOWN_BROWSER_COOKIE = "superchat_browser"
KNOWN_BROWSER_MAX_AGE = timedelta(days=365)


@dataclass
class _Window:
    expires_at: float
    attempts: int = 0


_windows: OrderedDict[str, _Window] = OrderedDict()  # Oldest first.
_lock = threading.Lock()


def consume_attempt(request: HttpRequest) -> int:
    """Return 0, or the minutes to wait. Call before the password check, so that parallel attempts count."""
    client_key = _get_client_key(request)
    with _lock:
        now = monotonic()
        while _windows and next(iter(_windows.values())).expires_at <= now:
            _windows.popitem(last=False)
        window = _windows.setdefault(client_key, _Window(now + WINDOW_SECONDS))
        if window.attempts >= MAX_ATTEMPTS:
            return math.ceil((window.expires_at - now) / 60)
        window.attempts += 1
        return 0


def record_success(request: HttpRequest, response: HttpResponse) -> None:
    """Refund the attempt, and set a cookie that counts this browser separately from its IP address."""
    with _lock:
        if window := _windows.get(_get_client_key(request)):
            window.attempts -= 1
    response.set_signed_cookie(
        KNOWN_BROWSER_COOKIE,
        secrets.token_urlsafe(12),
        max_age=KNOWN_BROWSER_MAX_AGE,
        path=settings.SESSION_COOKIE_PATH,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )


def _get_client_key(request: HttpRequest) -> str:
    if browser_id := request.get_signed_cookie(
        KNOWN_BROWSER_COOKIE, default=None, max_age=KNOWN_BROWSER_MAX_AGE
    ):
        return browser_id
    address: str = request.META.get("REMOTE_ADDR", "").removeprefix("::ffff:")
    # Group IPv6 addresses by /64, since one subscriber controls the whole prefix.
    return str(ip_network((address.partition("%")[0], 64), strict=False)) if ":" in address else address
