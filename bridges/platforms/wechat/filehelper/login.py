"""QR code login for the File Transfer Helper web page."""

import asyncio
import html
import re
import secrets
from urllib.parse import parse_qs, urlsplit

from django.conf import settings
from django.utils.translation import gettext as _

from bridges.http import HttpClient
from bridges.platforms.wechat.filehelper.session import (
    API_PATH,
    APP_ID,
    LONG_POLL_TIMEOUT_SECONDS,
    PAGE_HEADERS,
    build_cookie_header,
    get_inverted_timestamp,
    get_timestamp_ms,
    parse_script_value,
)
from bridges.platforms.wechat.replies import build_malformed_response_error, check_http_status
from bridges.platforms.wechat.scanning import wait_for_confirmation
from bridges.transport import TransientError, TransportContext

POLL_INTERVAL_SECONDS = 1.5
CONFIRMED_CODE, SCANNED_CODE, EXPIRED_CODE, FAILED_CODE = "200", "201", "400", "500"


async def sign_in(http: HttpClient, context: TransportContext) -> dict[str, str]:
    """Return the credentials of a new login."""
    http.session.cookies.clear()
    return await _fetch_credentials(
        http, await wait_for_confirmation(lambda: _attempt_qr_login(http, context))
    )


def _get_base_url(tencent_host: str) -> str:
    """Return the URL of `tencent_host`, or `FILEHELPER_URL` if that setting points to a non-Tencent host."""
    base_url: str = settings.FILEHELPER_URL
    return f"https://{tencent_host}" if (urlsplit(base_url).hostname or "").endswith(".qq.com") else base_url


async def _attempt_qr_login(http: HttpClient, context: TransportContext) -> str:
    """Show one QR code and poll its status. Return the redirect URI, or "" if the code expires or fails."""
    landing_page_url = f"{_get_base_url('filehelper.weixin.qq.com')}{API_PATH}/webwxnewloginpage"
    params = {
        "appid": APP_ID,
        "redirect_uri": landing_page_url,
        "fun": "new",
        "lang": "zh_CN",
        "_": get_timestamp_ms(),
    }
    response = await http.request(
        "GET", f"{settings.FILEHELPER_URL}/jslogin", params=params, headers=PAGE_HEADERS
    )
    if not (uuid := parse_script_value(response, "uuid")):
        raise build_malformed_response_error()
    qr_text = f"{_get_base_url('login.weixin.qq.com')}/l/{uuid}"
    await context.show_qr(qr_text)

    previous_code = ""
    while True:
        code, redirect_uri = await _poll_login_status(http, uuid)
        if code in (CONFIRMED_CODE, EXPIRED_CODE, FAILED_CODE):
            return redirect_uri
        if code == SCANNED_CODE and code != previous_code:
            await context.show_qr(qr_text, scanned=True)
        else:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
        previous_code = code


async def _poll_login_status(http: HttpClient, uuid: str) -> tuple[str, str]:
    try:
        response = await http.request(
            "GET",
            f"{settings.FILEHELPER_URL}{API_PATH}/login",
            params={
                "loginicon": "true",
                "uuid": uuid,
                "tip": 0,
                "r": get_inverted_timestamp(),
                "_": get_timestamp_ms(),
            },
            headers=PAGE_HEADERS,
            timeout=LONG_POLL_TIMEOUT_SECONDS,
        )
        return parse_script_value(response, "code"), parse_script_value(response, "redirect_uri")
    except TransientError:
        return "", ""


async def _fetch_credentials(http: HttpClient, redirect_uri: str) -> dict[str, str]:
    redirect_url_parts = urlsplit(redirect_uri)
    default_params = {"fun": "new", "version": "v2"}
    params = {
        key: value for key, value in default_params.items() if key not in parse_qs(redirect_url_parts.query)
    }
    response = check_http_status(await http.request("GET", redirect_uri, params=params, headers=PAGE_HEADERS))
    xml = response.content.decode(errors="replace")
    if (code := _get_element_text(xml, "ret")) != "0":
        reason = _(
            "WeChat does not let this account sign in on the web (code %s). Use the iLink bot instead."
        )
        raise TransientError(reason % code[:10]) if code else build_malformed_response_error()
    credentials = {
        "base": f"{redirect_url_parts.scheme}://{redirect_url_parts.netloc}",
        "cookie": build_cookie_header(response),
        "uin": _get_element_text(xml, "wxuin"),
        "sid": _get_element_text(xml, "wxsid"),
        "skey": _get_element_text(xml, "skey"),
        "passTicket": _get_element_text(xml, "pass_ticket"),
        "deviceid": f"{secrets.randbelow(10**15):015}",
    }
    if not all(credentials.values()):
        raise build_malformed_response_error()
    return credentials


def _get_element_text(xml: str, name: str) -> str:
    match = re.search(rf"<{name}>(?:<!\[CDATA\[(.*?)\]\]>|(.*?))</{name}>", xml, re.DOTALL)
    return (match[1] or html.unescape(match[2] or "")).strip() if match else ""
