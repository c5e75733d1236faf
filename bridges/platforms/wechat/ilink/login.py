"""Binding the bot to a WeChat account by QR code."""

import asyncio
from urllib.parse import urlsplit

from django.conf import settings

from bridges.platforms.wechat.ilink.api import ILinkApi
from bridges.platforms.wechat.payload import Payload
from bridges.platforms.wechat.replies import build_malformed_response_error
from bridges.platforms.wechat.scanning import wait_for_confirmation
from bridges.transport import TransientError, TransportContext

POLL_INTERVAL_SECONDS = 1.0


async def sign_in(api: ILinkApi, context: TransportContext) -> None:
    await wait_for_confirmation(lambda: _attempt_qr_login(api, context))


async def _attempt_qr_login(api: ILinkApi, context: TransportContext) -> bool:
    """Show one QR code and poll its status. Return True if confirmed, False if the code is invalidated."""
    saved_token = context.credentials.get("bot_token")
    qr_reply = await api.request_qr_code([saved_token] if saved_token else [])
    qr_code, qr_text = qr_reply.get_text("qrcode"), qr_reply.get_text("qrcode_img_content")
    if not (qr_code and qr_text):
        raise build_malformed_response_error()
    await context.show_qr(qr_text)

    base_url: str = settings.ILINK_URL
    pin = previous_status = ""
    while True:
        try:
            reply = await api.get_qr_status(base_url, qr_code, pin)
        except TransientError:
            reply = Payload({"status": "wait"})
        match status := reply.get_text("status"):
            case "confirmed":
                await _save_credentials(context, reply, base_url)
                return True
            case "binded_redirect":
                return bool(saved_token)
            case "expired" | "verify_code_blocked":
                return False
            case _ if "need_verifycode" in status:
                is_retry = bool(pin)
                pin = await context.request_pin(is_retry)
            case _ if status == previous_status:
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
            case "scaned":
                pin = ""
                await context.show_qr(qr_text, scanned=True)
            case "scaned_but_redirect" if host := reply.get_text("redirect_host"):
                base_url = f"{urlsplit(base_url).scheme}://{host}"
        previous_status = status


async def _save_credentials(context: TransportContext, reply: Payload, base_url: str) -> None:
    credentials = {
        "bot_token": reply.get_text("bot_token"),
        "bot_id": reply.get_text("ilink_bot_id"),
        "user_id": reply.get_text("ilink_user_id"),
        "base_url": reply.get_text("baseurl").rstrip("/") or base_url,
    }
    if not credentials["bot_token"]:
        raise build_malformed_response_error()
    await context.save_credentials(credentials)
