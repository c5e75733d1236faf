"""Listening to one chat on a wechat-bro daemon, and sending to it."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from django.utils.translation import gettext as _

from bridges.platforms.wechat.bro import get_conversation, journal, state
from bridges.platforms.wechat.bro.daemon import connect_to_daemon, run_command
from bridges.platforms.wechat.bro.files import MediaReader, write_temporary_file
from bridges.platforms.wechat.bro.form import get_default_data_directory
from bridges.platforms.wechat.bro.inbound import is_message, parse_message
from bridges.platforms.wechat.bro.markup import is_markup_free, render_for_daemon
from bridges.platforms.wechat.content import is_image
from bridges.platforms.wechat.payload import Payload
from bridges.transport import (
    DeliveryBlockedError,
    File,
    Outbound,
    PermanentError,
    Settings,
    TransientError,
    TransportContext,
    TransportError,
)


class BroTransport:
    def __init__(self, settings: Settings, context: TransportContext) -> None:
        self._settings = settings
        self._context = context
        self._url: str = settings["wechat_daemon"]
        data_directory = Path(settings["data_folder"]).expanduser() if settings["data_folder"] else None
        self._data_directory = data_directory or get_default_data_directory(self._url)
        self._media = MediaReader(self._url, data_directory)
        self._cursor_name = f"journal:{settings['channel']}"

    async def listen(self) -> None:
        async with connect_to_daemon(self._url) as daemon:
            # Live events are queued during the backfill, so none is lost between the log and the socket.
            warning = await self._backfill(self._data_directory) if self._data_directory else ""
            daemon_state = state.DaemonState(daemon, self._context, self._settings["channel"], warning)
            await daemon_state.refresh()
            while True:
                frame = await daemon.receive_frame()
                if is_message(frame):
                    await self._receive_frame(frame)
                else:
                    await daemon_state.handle_frame(frame)

    def render(self, markdown: str, tags: Sequence[str]) -> list[str]:
        return render_for_daemon(markdown, tags)

    async def send(self, outbound: Outbound) -> str:
        content, recipient = outbound.content, outbound.address
        if isinstance(content, str) and not is_markup_free(content):
            content = File("message.txt", "text/plain", content.encode())
        if isinstance(content, str):
            reply = await run_command(self._url, "send-text", to=recipient, content=content)
        else:
            command = "send-image" if is_image(content) else "send-file"
            async with write_temporary_file(content) as path:
                reply = await run_command(self._url, command, to=recipient, path=path, filename=content.name)
        if not reply.get_bool("ok"):
            raise _build_send_error(reply.get_text("error"), recipient, isinstance(content, File))
        if reply.raw.get("data") is False or reply.get_object("data").raw.get("sent") is False:
            raise _build_blocked_error()
        return ""

    async def close(self) -> None:
        """No-op: each connection is closed by the call that opened it."""

    async def _backfill(self, data_directory: Path) -> str:
        """Receive the messages logged after the cursor. Return a warning if the log is unreadable."""
        if not self._context.cursors.get(self._cursor_name):
            await self._context.update_cursors({self._cursor_name: journal.get_current_cursor()})
        try:
            missed_frames = await asyncio.to_thread(
                journal.read_frames_after, data_directory, self._context.cursors[self._cursor_name]
            )
        except OSError:
            return (
                _("Cannot read messages.jsonl in %s, so missed messages are not recovered.") % data_directory
            )
        for frame in filter(is_message, missed_frames):
            await self._receive_frame(frame)
        return ""

    async def _receive_frame(self, frame: Payload) -> None:
        conversation = get_conversation(self._settings, self._context.credentials)
        if inbound := parse_message(
            frame.get_object("data"), conversation, self._settings["mention_only"], self._media
        ):
            cursors = (
                {self._cursor_name: journal.get_frame_cursor(frame)}
                if self._data_directory and frame.get_int("ts")
                else {}
            )
            await self._context.receive(replace(inbound, cursors=cursors))


def _build_send_error(error: str, recipient: str, is_file: bool) -> TransportError:
    """Map the daemon's `error`, without quoting it: an upload error can contain a URL with a ticket."""
    if "login_required" in error or "not logged in" in error:
        return TransientError(state.format_signed_out_error())
    if "session_unavailable" in error:
        return TransientError(state.format_unavailable_error())
    if "no contact found" in error or " matches " in error:
        return TransientError(state.format_unknown_name_error(recipient))
    if "File not found" in error:
        return PermanentError(_("wechat-bro cannot see our files. Run both as the same user on one machine."))
    if "Missing --" in error:
        return PermanentError(_("wechat-bro takes no empty message."))
    if is_file:
        return PermanentError(_("wechat-bro could not upload the file. Its uploads need IPv6; see its log."))
    return _build_blocked_error()


def _build_blocked_error() -> DeliveryBlockedError:
    return DeliveryBlockedError(
        _("wechat-bro's page did not take the message. Write anything in the chat to get it.")
    )
