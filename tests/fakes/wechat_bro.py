"""A fake of the wechat-bro daemon, with its newer or its older protocol."""

import asyncio
import itertools
import json
import re
import shutil
import tempfile
import time
from pathlib import Path

from aiohttp import web

from tests.fakes.wechat import FakeWeChat, encode_web_content

TYPE_NAMES = {1: "text", 3: "image", 34: "voice", 42: "card", 43: "video", 47: "emoticon", 48: "location"}
TYPE_NAMES |= {49: "app", 51: "status", 10000: "system"}
MARKUP_PATTERNS = [
    r"`[^`]+`",
    r"\*.+?\*",
    r"~~.+?~~",
    r"^#{1,3} .",
    r"^[-*>] .",
    r"^\d+\. .",
    r"^---+$",
    r'@"[^"]+"',
]


class FakeWeChatBro(FakeWeChat):
    """`simulate_message` simulates the owner in File Transfer Helper, or an incoming message in `chat`."""

    address = "filehelper"
    owner_id = "me"

    def __init__(self, uses_newer_protocol=True):
        super().__init__()
        self.uses_newer_protocol = uses_newer_protocol
        self.credentials = {}
        self.contacts = {"Alice": False, "Team": True}  # Maps each name to whether it is a group.
        self.is_logged_in = True
        self.is_page_ready = True  # While False, commands stay pending, even after a disconnect.
        self.next_error = None
        self.commands = []
        self.recipients = []  # The recipient of each send, in order.
        self.paths = []  # The temporary file of each file send.
        self.directory = None
        self._qr = None
        self._frames = []
        self._sockets = set()
        self._ids = itertools.count(8200000000000000001)

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="wechat-bro-"))
        (self.directory / "messages.jsonl").touch()
        return super().__enter__()

    def __exit__(self, *exception_info):
        shutil.rmtree(self.directory)
        super().__exit__(*exception_info)

    @property
    def settings(self):
        daemon_url = f"ws://127.0.0.1:{self.port}"
        return {"channel": "filehelper", "wechat_daemon": daemon_url, "data_folder": str(self.directory)}

    def sign_out(self):
        self.is_logged_in = False
        self.emit("logout", "phone")
        self.show_qr(408)

    def show_qr(self, code):
        self._qr = {"code": code, "url": f"{self.url}/qrcode/u1", "loginUrl": f"{self.url}/l/u1"}
        self.emit("scan", self._qr)

    def scan(self):
        self.show_qr(201)
        self.is_logged_in = True
        self.emit("login", {"name": "me", "NickName": "小明"})
        self.emit("contacts-ready", {"total": len(self.contacts)})

    def simulate_message(self, text, **fields):
        return self.add_message(1, Content=encode_web_content(text), **fields)

    def simulate_sticker(self, **fields):
        return self.add_message(47, summary=f"{self.url}/sticker.gif", **fields)

    def simulate_file(self, name, data, **fields):
        """Simulate an image message, because the daemon downloads only images and videos."""
        path = self.directory / "contacts" / "chat" / "download" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return self.add_message(3, summary=str(path), imageFile=str(path), **fields)

    def add_message(self, message_type, chat=None, summary="", **fields):
        """Emit a message. `summary` is the newer daemon's `content` field for a non-text message."""
        route = {"from": chat, "to": "me"} if chat else {"from": "me", "to": "filehelper"}
        data = (
            {"MsgId": str(next(self._ids)), "MsgType": message_type, "CreateTime": int(time.time())}
            | route
            | fields
        )
        if self.uses_newer_protocol and message_type != 1:
            retained_keys = ("MsgId", "from", "to", "sender", "mentions", "mentionMe", "voiceFile")
            simplified_fields = {
                "ts": data["CreateTime"],
                "type": TYPE_NAMES[message_type],
                "content": summary,
            }
            data = {key: data[key] for key in retained_keys if key in data} | simplified_fields
        if not (self.uses_newer_protocol and message_type in (49, 10000)):
            frame = {
                "event": f"message:{TYPE_NAMES[message_type]}",
                "data": data,
                "ts": time.time_ns() // 10**6,
            }
            self._frames.append(frame)
            with (self.directory / "messages.jsonl").open("a") as log_file:
                print(json.dumps(frame), file=log_file)
            self.broadcast(json.dumps(frame))
        return data["MsgId"]

    def replay(self):
        """Deliver every message again, with the alternative event name "message"."""
        for frame in self._frames:
            self.broadcast(json.dumps(frame | {"event": "message"}))

    def emit(self, event, data):
        self.broadcast(json.dumps({"event": event, "data": data, "ts": time.time_ns() // 10**6}))

    def broadcast(self, text):
        self.call(self._broadcast(text))

    async def _broadcast(self, text):
        sends = [socket.send_str(text) for socket in self._sockets]
        await asyncio.gather(*sends, return_exceptions=True)

    def build_application(self):
        application = web.Application(middlewares=[self.report_malformed_request])
        application.router.add_get("/{path:.*}", self._handle_socket)
        return application

    async def _handle_socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self._sockets.add(socket)
        try:
            await socket.send_json(
                {"event": "connected", "data": {"clientId": "c", "serverId": "wechat-bro"}}
            )
            async for frame in socket:
                command = json.loads(frame.data)
                self.commands.append(command["cmd"])
                response = await asyncio.shield(self._respond_when_ready(command))
                if command["cmd"].startswith("send-"):
                    await socket.send_json({"event": "heartbeat", "data": "heartbeat@browser"})
                    await self.apply_response_failures(request.transport)
                await socket.send_json({"id": command["id"], **response})
        except ConnectionError:
            pass
        finally:
            self._sockets.discard(socket)
        return socket

    async def _respond_when_ready(self, command):
        await self.wait_until(lambda: self.is_page_ready)
        status = {"loggedIn": self.is_logged_in, "contactsReady": self.is_logged_in}
        match command["cmd"], self.uses_newer_protocol:
            case ("daemon-status", True) | ("status", False):
                return {"ok": True, "data": status}
            case "barcode", True:
                return {"ok": True, "data": self._qr} if self._qr else {"ok": False, "error": "no QR code"}
            case "daemon-status" | "barcode", False:
                return {"ok": False, "error": f"Unknown command: {command['cmd']}"}
            case "get-contact", _:
                name = next(
                    (
                        contact_name
                        for contact_name in self.contacts
                        if contact_name.lower() == command["name"].lower()
                    ),
                    None,
                )
                return {"ok": True, "data": {"name": name, "isRoomContact": self.contacts.get(name)}}
            case "send-text" | "send-image" | "send-file", _:
                return self._handle_send(command)
        return self.require(False, f"{command['cmd']} is an unexpected command")

    def _handle_send(self, command):
        recipient, is_text = command["to"], command["cmd"] == "send-text"
        error, self.next_error = self.next_error, None
        if self.uses_newer_protocol and not self.is_logged_in:
            error = "login_required"
        elif recipient != "filehelper" and recipient not in self.contacts:
            error = f'Evaluation failed: Error: no contact found named "{recipient}"'
        if not is_text:
            self.paths.append(path := Path(command["path"]))
            self.require(path.stat().st_mode & 0o077 == 0, "a file that other users can read")
        if error:
            return {"ok": False, "error": error}
        if self.pop_rejection() or not self.is_logged_in:
            return {"ok": True, "data": False if is_text else {"sent": False, "to": recipient}}
        self.recipients.append(recipient)
        if is_text:
            matched_patterns = [
                pattern for pattern in MARKUP_PATTERNS if re.search(pattern, command["content"], re.MULTILINE)
            ]
            self.require(not matched_patterns, f"text that the daemon would restyle: {matched_patterns}")
            self.accept_text(command["content"])
            return {"ok": True, "data": True}
        self.accept_file(command["filename"], path.read_bytes(), is_image=command["cmd"] == "send-image")
        return {"ok": True, "data": {"sent": True, "to": recipient, "file": command["filename"]}}
