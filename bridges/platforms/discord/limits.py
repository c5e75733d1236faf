"""Client-side enforcement of Discord's rate limits."""

import asyncio
import re
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from bridges.platforms.discord.errors import ErrorResponse, build_rate_limit_error
from bridges.transport import MAX_RETRY_AFTER_SECONDS

MAX_REQUESTS_PER_SECOND = 50
MAX_WAIT_SECONDS = 10  # A longer wait raises `TransientError`, so that the core shows the reason.

_MAJOR_ID_PATTERN = re.compile(r"^/(?:channels|guilds)/(\d+)")
_PARAMETER_PATTERN = re.compile(r"\d+|(?<=/reactions/)[^/]+")


class Route:
    """Discord rate-limits each method and path template separately, per channel or guild (`major_id`)."""

    def __init__(self, method: str, path: str) -> None:
        self.kind = f"{method} {_PARAMETER_PATTERN.sub('*', path)}"
        self.major_id = match[1] if (match := _MAJOR_ID_PATTERN.match(path)) else ""


class RateLimiter:
    def __init__(self) -> None:
        self._bucket_names: dict[str, str] = {}
        self._locks: defaultdict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._bucket_reset_times: dict[tuple[str, str], float] = {}
        self._global_reset_at = 0.0
        self._request_times: deque[float] = deque(maxlen=MAX_REQUESTS_PER_SECOND)

    @asynccontextmanager
    async def acquire(self, route: Route) -> AsyncIterator[None]:
        """Wait for capacity. One request per bucket is in flight, since its response updates the limit."""
        async with self._locks[self._get_bucket_key(route)]:
            while (wait_seconds := self._get_next_request_time(route) - time.monotonic()) > 0:
                if wait_seconds > MAX_WAIT_SECONDS:
                    raise build_rate_limit_error(wait_seconds)
                await asyncio.sleep(wait_seconds)
            self._request_times.append(time.monotonic())
            yield

    def record_headers(self, route: Route, headers: Mapping[str, str]) -> None:
        if bucket_name := headers.get("X-RateLimit-Bucket"):
            self._bucket_names[route.kind] = bucket_name
        if headers.get("X-RateLimit-Remaining") == "0":
            reset_after_seconds = float(headers.get("X-RateLimit-Reset-After", 1))
            self._bucket_reset_times[self._get_bucket_key(route)] = time.monotonic() + min(
                MAX_RETRY_AFTER_SECONDS, reset_after_seconds
            )

    def record_error_response(self, route: Route, error_response: ErrorResponse) -> None:
        reset_at = time.monotonic() + min(MAX_RETRY_AFTER_SECONDS, error_response.retry_after or 0)
        if error_response.is_global:
            self._global_reset_at = reset_at
        elif error_response.status == 429:
            self._bucket_reset_times[self._get_bucket_key(route)] = reset_at

    def _get_bucket_key(self, route: Route) -> tuple[str, str]:
        return self._bucket_names.get(route.kind, route.kind), route.major_id

    def _get_next_request_time(self, route: Route) -> float:
        next_request_at = (
            self._request_times[0] + 1 if len(self._request_times) == MAX_REQUESTS_PER_SECOND else 0
        )
        return max(
            self._bucket_reset_times.get(self._get_bucket_key(route), 0),
            self._global_reset_at,
            next_request_at,
        )
