"""Authenticated requests that emulate the File Transfer Helper web page.

The credentials have the keys of dsh-super-chat's creds.json:
`base`, `cookie`, `uin`, `sid`, `skey`, `passTicket` and `deviceid`.
"""

import asyncio
import json
import re
import time
from collections.abc import Container, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from django.utils.translation import gettext as _

from bridges.http import HttpClient
from bridges.platforms.wechat.payload import Payload
from bridges.platforms.wechat.replies import (
    WeChatApiError,
    build_malformed_response_error,
    check_http_status,
    parse_json,
)
from bridges.transport import AuthenticationError, TransportContext

APP_ID = "wx_webfilehelper"
API_PATH = "/cgi-bin/mmwebwx-bin"
LONG_POLL_TIMEOUT_SECONDS = 45.0
PAGE_HEADERS = {
    "mmweb_appid": APP_ID,
    "User-Agent": "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/131.0.0.0 Safari/537.36",
}
FILE_HOSTS = {"szfilehelper": "file.wx2.qq.com", "cmfilehelper": "file.wx8.qq.com"}


def get_timestamp_ms() -> int:
    return time.time_ns() // 1_000_000


def get_inverted_timestamp() -> int:
    """JavaScript's `~Date.now()`."""
    return (~get_timestamp_ms() + 2**31) % 2**32 - 2**31


def parse_script_value(response: requests.Response, name: str) -> str:
    """Some replies are a line of JavaScript, with or without quotes around its values."""
    script = check_http_status(response).content.decode(errors="replace")
    match = re.search(rf'\b{name}\s*[=:]\s*(?:"([^"]*)"|(-?\d+))', script)
    return (match[1] or match[2] or "") if match else ""


def build_cookie_header(response: requests.Response, previous_header: str = "") -> str:
    cookies = _parse_cookies(previous_header)
    for hop_response in (*response.history, response):
        cookies |= {cookie.name: cookie.value or "" for cookie in hop_response.cookies}
    return "; ".join(f"{name}={value}" for name, value in cookies.items())


def get_file_base_url(api_base_url: str) -> str:
    """Return the base URL for file transfers. A non-Tencent API host serves its own files."""
    host = urlsplit(api_base_url).hostname or ""
    if not host.endswith(".qq.com"):
        return api_base_url
    return f"https://{FILE_HOSTS.get(host.partition('.')[0], 'file.wx.qq.com')}"


class WebSession:
    def __init__(self, http: HttpClient, context: TransportContext) -> None:
        self._http = http
        self._context = context
        self._save_lock = asyncio.Lock()
        self._should_encode_ticket_twice = False
        self._user_names: dict[str, str] = {}  # Keyed by `sid`, because `UserName` changes with each login.

    def __getitem__(self, key: str) -> str:
        if not self._context.credentials.get(key):
            raise AuthenticationError(_("WeChat is not signed in. Scan a new QR code."))
        return str(self._context.credentials[key])

    @property
    def base_request(self) -> dict[str, Any]:
        return {
            "Uin": int(self["uin"]),
            "Sid": self["sid"],
            "Skey": self["skey"],
            "DeviceID": self["deviceid"],
        }

    @property
    def pass_ticket(self) -> str:
        """The ticket, decoded by default: it is stored percent-encoded, and `requests` encodes it again."""
        return self["passTicket"] if self._should_encode_ticket_twice else unquote(self["passTicket"])

    @property
    def data_ticket(self) -> str:
        return _parse_cookies(self["cookie"]).get("webwx_data_ticket", "")

    async def get_user_name(self) -> str:
        if self["sid"] not in self._user_names:
            await self.resume()
        return self._user_names[self["sid"]]

    async def resume(self) -> Payload:
        """Validate the saved login. Return the `webwxinit` reply, with the account and a new sync key."""
        sid = self["sid"]
        try:
            reply = await self._initialize_session()
        except AuthenticationError:
            # Known clients encode the ticket differently, and the wrong encoding returns a logout code.
            self._should_encode_ticket_twice = not self._should_encode_ticket_twice
            reply = await self._initialize_session()
        if not reply.get_object("User").get_text("UserName"):
            raise build_malformed_response_error()
        self._user_names[sid] = reply.get_object("User").get_text("UserName")
        async with self._save_lock:
            await self._update_credential(sid, "skey", reply.get_text("SKey"))
        return reply

    async def post(
        self,
        endpoint: str,
        params: Mapping[str, Any],
        body: Mapping[str, Any],
        permanent_statuses: Container[int] = (),
    ) -> Payload:
        response = await self.request(
            "POST",
            endpoint,
            params={**params, "pass_ticket": self.pass_ticket},
            data=json.dumps({"BaseRequest": self.base_request, **body}, ensure_ascii=False).encode(),
            content_type="application/json;charset=UTF-8",
        )
        return parse_response(response, permanent_statuses)

    async def request(
        self,
        method: str,
        endpoint: str,
        *,
        use_file_host: bool = False,
        content_type: str = "",
        **options: Any,
    ) -> requests.Response:
        sid, base_url = self["sid"], self["base"].rstrip("/")
        headers = {**PAGE_HEADERS, "Referer": f"{base_url}/", "Cookie": self["cookie"]}
        if content_type:
            headers["Content-Type"] = content_type
        url = f"{get_file_base_url(base_url) if use_file_host else base_url}{API_PATH}/{endpoint}"
        response = await self._http.request(method, url, headers=headers, **options)
        if response.cookies:
            async with self._save_lock:
                cookies = build_cookie_header(response, self._context.credentials.get("cookie", ""))
                await self._update_credential(sid, "cookie", cookies)
        return response

    async def _initialize_session(self) -> Payload:
        return await self.post("webwxinit", {"r": get_inverted_timestamp(), "lang": "zh_CN"}, {})

    async def _update_credential(self, sid: str, key: str, value: str) -> None:
        """Save `value` only if `sid` is current, so that a late reply cannot restore a deleted login."""
        credentials = self._context.credentials
        if credentials.get("sid") == sid and value not in ("", credentials.get(key)):
            await self._context.save_credentials({**credentials, key: value})


def parse_response(response: requests.Response, permanent_statuses: Container[int] = ()) -> Payload:
    reply = parse_json(response, permanent_statuses)
    if "Ret" not in reply.get_object("BaseResponse"):
        raise build_malformed_response_error()
    check_return_code(reply.get_object("BaseResponse").get_int("Ret"))
    return reply


def check_return_code(code: int) -> None:
    logout_reasons = {
        1100: _("The WeChat login was ended from the phone. Scan a new QR code."),
        1101: _("The WeChat account signed in on the web elsewhere. Scan a new QR code."),
        1102: _("The WeChat login has expired. Scan a new QR code."),
    }
    if code in logout_reasons:
        raise AuthenticationError(logout_reasons[code])
    if code:
        raise WeChatApiError(code)


def _parse_cookies(header: str) -> dict[str, str]:
    pairs = (pair.strip().partition("=") for pair in header.split(";"))
    return {name: value for name, _equals, value in pairs if name}
