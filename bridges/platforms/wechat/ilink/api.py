"""The iLink API client: headers, request envelope and error codes."""

import base64
import json
import secrets
from collections.abc import Container, Mapping
from typing import Any

import requests
from django.conf import settings
from django.utils.translation import gettext as _

from bridges.http import HttpClient
from bridges.platforms.wechat.payload import Payload
from bridges.platforms.wechat.replies import WeChatApiError, parse_json
from bridges.transport import AuthenticationError, TransientError, TransportContext

TOKEN_EXPIRED_CODE = -14
LONG_POLL_TIMEOUT_SECONDS = 35.0


class ILinkApi:
    def __init__(self, http: HttpClient, context: TransportContext, channel_version: str) -> None:
        self._http = http
        self._context = context
        self._base_info = {
            "channel_version": channel_version,
            "bot_agent": f"Superchat/{settings.SUPERCHAT_VERSION}",
        }
        major, minor, patch = map(int, channel_version.partition("/")[0].split("."))
        self._headers = {
            "iLink-App-Id": "bot",
            "iLink-App-ClientVersion": str(major * 65536 + minor * 256 + patch),
        }

    async def request_qr_code(self, saved_tokens: list[str]) -> Payload:
        url = f"{settings.ILINK_URL}/ilink/bot/get_bot_qrcode?bot_type=3"
        reply = parse_json(await self._post(url, {"local_token_list": saved_tokens}, {}, 15))
        if code := reply.get_int("ret") or reply.get_int("errcode"):
            reason = _(
                "WeChat gave no QR code (code %d). Try again, or raise the channel's protocol version."
            )
            raise TransientError(reason % code)
        return reply

    async def get_qr_status(self, base_url: str, qr_code: str, pin: str) -> Payload:
        response = await self._http.request(
            "GET",
            f"{base_url}/ilink/bot/get_qrcode_status",
            params={"qrcode": qr_code, "verify_code": pin or None},
            headers=self._headers,
            timeout=LONG_POLL_TIMEOUT_SECONDS,
        )
        return parse_json(response)

    async def call(
        self, path: str, body: Mapping[str, Any], timeout: float = 15, permanent_statuses: Container[int] = ()
    ) -> Payload:
        """POST `body` to `path`, authenticated with the saved bot token."""
        credentials = self._context.credentials
        if not credentials.get("bot_token"):
            raise _build_authentication_error()
        response = await self._post(
            f"{credentials.get('base_url') or settings.ILINK_URL}/ilink/bot/{path}",
            {**body, "base_info": self._base_info},
            {"Authorization": f"Bearer {credentials['bot_token']}"},
            timeout,
        )
        if response.status_code == 401:
            raise _build_authentication_error()
        return _check_response(parse_json(response, permanent_statuses))

    async def _post(
        self, url: str, body: Mapping[str, Any], authorization: Mapping[str, str], timeout: float
    ) -> requests.Response:
        headers = {
            **self._headers,
            **authorization,
            "Content-Type": "application/json",
            "AuthorizationType": "ilink_bot_token",
            "X-WECHAT-UIN": base64.b64encode(str(secrets.randbits(32)).encode()).decode(),
        }
        return await self._http.request("POST", url, data=json.dumps(body), headers=headers, timeout=timeout)


def _check_response(reply: Payload) -> Payload:
    ret, errcode = reply.get_int("ret"), reply.get_int("errcode")
    if TOKEN_EXPIRED_CODE in (ret, errcode):
        raise _build_authentication_error()
    if ret or errcode:
        raise WeChatApiError(ret or errcode)
    return reply


def _build_authentication_error() -> AuthenticationError:
    return AuthenticationError(
        _("The WeChat login has expired, or the account was bound to another bot. Scan a new QR code.")
    )
