"""Tracks the daemon's login state, for both the older and the newer protocol version."""

from django.utils.translation import gettext as _

from bridges.platforms.wechat.bro.daemon import DaemonConnection
from bridges.platforms.wechat.payload import Payload
from bridges.platforms.wechat.web import FILE_HELPER
from bridges.transport import TransportContext

SCANNED_CODES = (200, 201)


def format_signed_out_error() -> str:
    return _("wechat-bro is signed out of WeChat. Scan its QR code.")


def format_unavailable_error() -> str:
    return _("wechat-bro's page is asleep or recovering. Messages wait until it is back.")


def format_unknown_name_error(name: str) -> str:
    return (
        _("WeChat has no chat named %s, or several. Correct the name, or give the contact an alias.") % name
    )


class DaemonState:
    """Sends commands without awaiting replies: a starting daemon can emit QR codes for minutes first."""

    def __init__(
        self, daemon: DaemonConnection, context: TransportContext, chat_name: str, warning: str
    ) -> None:
        self._daemon = daemon
        self._context = context
        self._chat_name = chat_name
        self._persistent_warning = warning
        self._is_showing_qr = False

    async def refresh(self) -> None:
        await self._daemon.send_command("daemon-status")

    async def handle_frame(self, frame: Payload) -> None:
        data, is_ok = frame.get_object("data"), frame.get_bool("ok")
        match frame.get_text("event") or frame.get_text("id"):
            case "daemon-status" if "Unknown command" in frame.get_text("error"):
                await self._daemon.send_command("status")
            case "daemon-status" | "status":
                await self._on_status(data)
            case "scan" | "barcode" if data.get_text("loginUrl"):
                self._is_showing_qr = True
                await self._context.show_qr(
                    data.get_text("loginUrl"), scanned=data.get_int("code") in SCANNED_CODES
                )
            case "logout" | "barcode" if not self._is_showing_qr:
                await self._report_connected(format_signed_out_error())
            case "login":
                await self._report_connected()
            case "contacts-ready":
                await self._request_contact()
            case "lifecycle":
                await self._on_lifecycle(data.get_text("state"))
            case "get-contact" if is_ok:
                await self._on_contact(data)

    async def _on_status(self, status: Payload) -> None:
        if status.raw.get("loggedIn") is False:
            await self._daemon.send_command("barcode")
            return
        await self._report_connected()
        if status.get_bool("contactsReady"):
            await self._request_contact()

    async def _on_lifecycle(self, state: str) -> None:
        if state == "login_required":
            await self._daemon.send_command("barcode")
        else:
            await self._report_connected("" if state == "authenticated" else format_unavailable_error())

    async def _request_contact(self) -> None:
        if self._chat_name != FILE_HELPER.address:
            await self._daemon.send_command("get-contact", name=self._chat_name)

    async def _on_contact(self, contact: Payload) -> None:
        name = self._chat_name
        # The look-up ignores letter case, but events and sends do not.
        if contact.get_text("name") != name:
            await self._report_connected(format_unknown_name_error(name))
            return
        credentials = {"group": name} if contact.get_bool("isRoomContact") else {}
        if credentials != self._context.credentials:
            await self._context.save_credentials(credentials)
        await self._report_connected()

    async def _report_connected(self, warning: str = "") -> None:
        self._is_showing_qr = False
        await self._context.report_connected("wechat-bro", warning or self._persistent_warning)
