"""Rate limits, and the failures that a test injects."""

import math
import re
import time
from dataclasses import dataclass

from aiohttp import web

from tests.fakes.discord.rules import build_json_response

POST_PATTERN = r"POST /(channels/\d+/messages|webhooks/\d+/[^/]+)$"
DEFAULT_ERROR_CODES = {403: 50013, 404: 10003, 400: 50035}


def build_rate_limit_response(retry_after, is_global=False):
    headers = {"Retry-After": str(math.ceil(retry_after)), "Via": "1.1 fake"}
    headers["X-RateLimit-Scope"] = "global" if is_global else "user"
    if is_global:
        headers["X-RateLimit-Global"] = "true"
    body = {"message": "You are being rate limited.", "retry_after": retry_after, "global": is_global}
    return build_json_response(body, 429, headers)


@dataclass
class InjectedFailure:
    matching: str = POST_PATTERN
    after: int = 0
    times: float = 1
    status: int | None = None  # None handles the request, then aborts the connection before responding.
    is_withheld: bool = False  # With no status: never respond, and keep the connection open.
    code: int | None = None
    retry_after: float = 0.05
    is_global: bool = False
    message: str = "Failure injected by the test"
    html: bool = False  # Respond with an HTML page, like Cloudflare.

    def should_trigger(self, request_line):
        if self.times <= 0 or not re.search(self.matching, request_line):
            return False
        if self.after:
            self.after -= 1
            return False
        self.times -= 1
        return True

    def build_response(self):
        if self.html:
            headers = {"Retry-After": str(math.ceil(self.retry_after))} if self.status == 429 else {}
            return web.Response(status=self.status, text="<h1>No</h1>", headers=headers)
        if self.status == 429:
            return build_rate_limit_response(self.retry_after, self.is_global)
        code = DEFAULT_ERROR_CODES.get(self.status, 0) if self.code is None else self.code
        return build_json_response({"code": code, "message": self.message}, self.status)


class RateLimitBuckets:
    def __init__(self):
        self.size, self.seconds = 1000, 1.0
        self.overrun_count = 0
        self.windows = {}

    def acquire(self, route, major_parameter):
        """Return the rate-limit headers, and a 429 response if the bucket is exhausted (otherwise None)."""
        # Adding and removing a reaction share a bucket on Discord.
        bucket = "reactions" if "/reactions/" in route else re.sub(r"\W+", "-", route)
        now = time.monotonic()
        request_count, reset_at = self.windows.get((bucket, major_parameter), (0, 0))
        if reset_at <= now:
            request_count, reset_at = 0, now + self.seconds
        self.windows[bucket, major_parameter] = (request_count + 1, reset_at)
        reset_seconds = math.ceil((reset_at - now) * 1000) / 1000
        headers = {
            "X-RateLimit-Bucket": bucket,
            "X-RateLimit-Limit": str(self.size),
            "X-RateLimit-Remaining": str(max(self.size - request_count - 1, 0)),
            "X-RateLimit-Reset": str(time.time() + reset_seconds),
            "X-RateLimit-Reset-After": str(reset_seconds),
        }
        if request_count < self.size:
            return headers, None
        self.overrun_count += 1
        return headers, build_rate_limit_response(reset_seconds)
