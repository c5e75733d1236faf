"""The HTTP client for Discord: headers, rate limits, error mapping and body encoding."""

import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import PurePath
from typing import Any

import requests
from django.conf import settings
from django.utils.translation import gettext as _

from bridges.http import HttpClient
from bridges.platforms.discord.errors import ErrorResponse
from bridges.platforms.discord.limits import RateLimiter, Route
from bridges.platforms.discord.payloads import Json
from bridges.transport import File, TransientError, TransportError
from chat.runtime.masking import Masker
from chat.utils.errors import MALFORMED_DATA_ERRORS

USER_AGENT = f"DiscordBot (superchat, {settings.SUPERCHAT_VERSION})"
UPLOAD_TIMEOUT_SECONDS = 120
_SAFE_STEM_PATTERN = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9_.-]*[A-Za-z0-9])?")


class RestClient:
    def __init__(
        self, base_url: str, build_error: Callable[[ErrorResponse], TransportError], token: str = ""
    ) -> None:
        self.clock_offset_ns = 0  # Discord's clock minus the local clock.
        self._base_url = base_url
        self._build_error = build_error
        self._masker = Masker([token, base_url.rpartition("/")[2]])  # A webhook's URL ends in its token.
        self._rate_limiter = RateLimiter()
        self._http = HttpClient()
        self._http.session.headers["User-Agent"] = USER_AGENT
        if token:
            self._http.session.headers["Authorization"] = f"Bot {token}"

    async def get[Parsed](self, path: str, parse: Callable[[Any], Parsed], **query: str | int) -> Parsed:
        return parse_response(await self.request("GET", path, params=query), parse)

    async def request(
        self, method: str, path: str, body: Json | None = None, file: File | None = None, **options: Any
    ) -> requests.Response:
        options |= _build_upload_options(body or {}, file) if file else {"json": body}
        route = Route(method, path)
        async with self._rate_limiter.acquire(route):
            started_ns = time.time_ns()
            response = await self._http.request(method, self._base_url + path, **options)
            self._update_clock_offset(response, started_ns)
            self._rate_limiter.record_headers(route, response.headers)
            if response.ok:
                return response
            error_response = ErrorResponse.parse(response, self._masker)
            self._rate_limiter.record_error_response(route, error_response)
        raise self._build_error(error_response)

    def _update_clock_offset(self, response: requests.Response, started_ns: int) -> None:
        """`Date` has 1-second resolution. Use offset 0 if it is in the possible range, else the minimum."""
        with suppress(KeyError, ValueError):
            server_time_ns = int(parsedate_to_datetime(response.headers["Date"]).timestamp()) * 10**9
            min_offset_ns, max_offset_ns = (
                server_time_ns - time.time_ns(),
                server_time_ns + 10**9 - started_ns,
            )
            self.clock_offset_ns = 0 if min_offset_ns <= 0 <= max_offset_ns else min_offset_ns

    def close(self) -> None:
        self._http.close()


def parse_response[Parsed](response: requests.Response, parse: Callable[[Any], Parsed]) -> Parsed:
    try:
        return parse(response.json())
    except MALFORMED_DATA_ERRORS as error:
        raise TransientError(_("The answer did not come from Discord. A proxy may be in the way.")) from error


def _build_upload_options(body: Json, file: File) -> dict[str, Any]:
    attachment = {"id": "0", "filename": file.name}
    if not _SAFE_STEM_PATTERN.fullmatch(stem := PurePath(file.name).stem):
        attachment["title"] = stem  # Discord shows `title` in place of the sanitized file name.
    payload = {**body, "attachments": [attachment]}
    parts = {
        "payload_json": (None, json.dumps(payload), "application/json"),
        "files[0]": (file.name, file.data, file.content_type),
    }
    return {"files": parts, "timeout": UPLOAD_TIMEOUT_SECONDS}
