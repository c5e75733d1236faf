"""A fake of Tencent's iLink bot API and its CDN."""

import asyncio
import base64
import hashlib
import itertools
import os
import time

from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.fakes.wechat import FakeWeChat

OWNER_ID = "owner@im.wechat"
BOT_ID = "superchat@im.bot"
EXPIRED_RESPONSE = {"errcode": -14, "errmsg": "session timeout"}


def encrypt_bytes(data, key):
    padding = 16 - len(data) % 16
    return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(data + bytes([padding]) * padding)


def decrypt_bytes(data, key):
    padded_data = Cipher(algorithms.AES(key), modes.ECB()).decryptor().update(data)
    return padded_data[: -padded_data[-1]]


class FakeILink(FakeWeChat):
    """Point `ILINK_URL` at `url`. The fake starts with a valid context token and the full send quota."""

    address = owner_id = OWNER_ID
    rejection_code = -2

    def __init__(self):
        super().__init__()
        self.settings = {"channel_version": "2.4.9"}
        self.token = "ilink-token-0"
        self.quota = self.remaining_quota = 10
        self.poll_timeout_ms = 35000
        self.full_urls = True  # If False, the client must build CDN URLs from their parameters.
        self.login_statuses = []  # The responses to the next status polls, one per poll.
        self.pin = None
        self.calls = []  # (path, body)
        self.typing = []
        self.cdn = {}
        self._messages = []
        self._is_replaying = False
        self._context_tokens = {"context-0"}
        self._sent_ids = {}
        self._uploads = {}
        self._ids = itertools.count(7400000000000000001)
        self._qr_codes = itertools.count(1)

    @property
    def credentials(self):
        tokens = {OWNER_ID: "context-0"}
        account = {"bot_token": self.token, "bot_id": BOT_ID, "user_id": OWNER_ID, "base_url": self.url}
        return account | {"context_tokens": tokens}

    def get_request_bodies(self, path):
        return [body for request_path, body in self.calls if request_path == path]

    def scan(self, pin=None):
        self.pin = pin
        self.login_statuses += [*(["need_verifycode"] if pin else []), "scaned", "confirmed"]

    def sign_out(self):
        self.token += "-next"

    def simulate_message(self, text, **fields):
        return self.simulate_item({"type": 1, "text_item": {"text": text}}, **fields)

    def simulate_sticker(self):
        """iLink does not deliver stickers, so simulate a voice message without a transcript."""
        return self.simulate_item({"type": 3, "voice_item": {"playtime": 900}})

    def simulate_file(self, name, data):
        key = os.urandom(16)
        media = self.store_blob(encrypt_bytes(data, key)) | {
            "aes_key": base64.b64encode(key.hex().encode()).decode()
        }
        return self.simulate_item(
            {"type": 4, "file_item": {"media": media, "file_name": name, "len": str(len(data))}}
        )

    def simulate_item(self, item, **fields):
        message_id = next(self._ids)
        self._context_tokens.add(context_token := f"context-{message_id}")
        self.remaining_quota = self.quota
        message = {
            "message_id": message_id,
            "from_user_id": OWNER_ID,
            "to_user_id": BOT_ID,
            "message_type": 1,
        }
        message |= {
            "create_time_ms": int(time.time() * 1000),
            "context_token": context_token,
            "item_list": [item],
        }
        self._messages.append(message | fields)
        return str(message_id)

    def replay(self):
        """Deliver every message again."""
        self._is_replaying = True

    def store_blob(self, data):
        self.cdn[reference := f"blob+{len(self.cdn)}/=="] = data
        full_url = f"{self.url}/c2c/download?encrypted_query_param={reference.replace('+', '%2B')}"
        return {"encrypt_query_param": reference, "encrypt_type": 1} | (
            {"full_url": full_url} if self.full_urls else {}
        )

    def build_application(self):
        application = web.Application(
            client_max_size=100 * 2**20, middlewares=[self.report_malformed_request]
        )
        application.router.add_post("/ilink/bot/get_bot_qrcode", self._handle_qr_code_request)
        application.router.add_get("/ilink/bot/get_qrcode_status", self._handle_qr_status)
        application.router.add_post("/ilink/bot/{path:.+}", self._handle_bot_call)
        application.router.add_get("/c2c/download", self._handle_download)
        application.router.add_post("/c2c/upload", self._handle_upload)
        return application

    def _check_headers(self, request):
        headers = request.headers
        self.require(headers.get("iLink-App-Id") == "bot", "no app id")
        self.require(int(headers.get("iLink-App-ClientVersion", 0)) >= 2 * 65536, "client version too old")
        if request.method == "POST":
            self.require(headers.get("Content-Type") == "application/json", "not JSON")
            self.require(headers.get("AuthorizationType") == "ilink_bot_token", "no authorization type")
            uin = base64.b64decode(headers.get("X-WECHAT-UIN", ""))
            self.require(uin.isdigit() and int(uin) < 2**32, "X-WECHAT-UIN is not a uint32")

    async def _handle_qr_code_request(self, request):
        self._check_headers(request)
        self.require(request.query.get("bot_type") == "3", "wrong bot type")
        self.require("Authorization" not in request.headers, "a token on a login call")
        self.calls.append(("get_bot_qrcode", await request.json()))
        if (failure := self.pop_failure("get_bot_qrcode")) is not None:
            return failure
        code = f"qr-{next(self._qr_codes)}"
        return web.json_response({"qrcode": code, "qrcode_img_content": f"{self.url}/q/{code}"})

    async def _handle_qr_status(self, request):
        self._check_headers(request)
        self.calls.append(("get_qrcode_status", dict(request.query)))
        await self.wait_until(lambda: self.login_statuses)
        if "need_verifycode" in str(self.login_statuses[0]) and request.query.get("verify_code") == self.pin:
            self.login_statuses.pop(0)
        status = self.login_statuses[0]
        if "need_verifycode" not in str(status):
            self.login_statuses.pop(0)
        if status == "confirmed":
            account = {"bot_token": self.token, "ilink_bot_id": BOT_ID, "ilink_user_id": OWNER_ID}
            return web.json_response({"status": status, "baseurl": self.url, **account})
        return web.json_response(status if isinstance(status, dict) else {"status": status})

    async def _handle_bot_call(self, request):
        self._check_headers(request)
        path, body = request.match_info["path"], await request.json()
        self.require({"channel_version", "bot_agent"} <= set(body.get("base_info", ())), "no base_info")
        self.calls.append((path, body))
        if (failure := self.pop_failure(path)) is not None:
            return failure
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return web.json_response(EXPIRED_RESPONSE)
        handler = getattr(self, f"_on_{path.removeprefix('msg/')}", None)
        self.require(handler, f"unknown call {path}")
        return web.json_response(await handler(request, body))

    async def _on_notifystart(self, request, body):
        return {"ret": 0}

    async def _on_getupdates(self, request, body):
        token, start_index = self.token, int(body["get_updates_buf"].removeprefix("after-") or 0)
        await self.wait_until(
            lambda: self._messages[start_index:] or self._is_replaying or self.token != token
        )
        if self.token != token:
            return EXPIRED_RESPONSE
        if self._is_replaying:
            start_index, self._is_replaying = 0, False
        batch = self._messages[start_index:]
        cursor = f"after-{start_index + len(batch)}"
        return {"msgs": batch, "get_updates_buf": cursor, "longpolling_timeout_ms": self.poll_timeout_ms}

    async def _on_sendmessage(self, request, body):
        message = body["msg"]
        envelope = [message.get(key) for key in ("from_user_id", "message_type", "message_state")]
        self.require(envelope == ["", 2, 2] and message.get("client_id"), f"bad envelope {envelope}")
        self.require(message.get("to_user_id", "").endswith("@im.wechat"), "no recipient")
        self.require(len(message["item_list"]) == 1, "item_list must have exactly one item")
        if message["client_id"] not in self._sent_ids:
            if code := self.pop_rejection():
                return {"ret": code}
            if not self.remaining_quota or message.get("context_token") not in self._context_tokens:
                return {"ret": -2, "errmsg": "prepare failed"}
            self.remaining_quota -= 1
            self._accept_message(message["item_list"][0])
            self._sent_ids[message["client_id"]] = next(self._ids)
        await self.apply_response_failures(request.transport)
        return {"message_id": self._sent_ids[message["client_id"]]}

    def _accept_message(self, item):
        if item["type"] == 1:
            return self.accept_text(item["text_item"]["text"])
        self.require(item["type"] in (2, 4), "an item that a bot cannot send")
        body = item["image_item" if item["type"] == 2 else "file_item"]
        upload = self._uploads[body["media"]["encrypt_query_param"]]
        self.require(
            base64.b64decode(body["media"]["aes_key"]) == upload["aeskey"].encode(), "key is not hex"
        )
        self.require(body["media"]["encrypt_type"] == 1, "not marked as encrypted")
        if item["type"] == 2:
            self.require(
                (upload["media_type"], body["mid_size"]) == (1, upload["filesize"]), "bad image item"
            )
            return self.accept_file("image", upload["data"], is_image=True)
        self.require((upload["media_type"], body["len"]) == (3, str(upload["rawsize"])), "bad file item")
        return self.accept_file(body["file_name"], upload["data"])

    async def _on_getconfig(self, request, body):
        return (
            {"ret": 0, "typing_ticket": "ticket"}
            if body.get("context_token") in self._context_tokens
            else {"ret": -4}
        )

    async def _on_sendtyping(self, request, body):
        self.require(body["typing_ticket"] == "ticket" and body["status"] in (1, 2), "bad typing call")
        self.typing.append(body["ilink_user_id"])
        return {}

    async def _on_getuploadurl(self, request, body):
        self.require(body["filesize"] == (body["rawsize"] // 16 + 1) * 16, "wrong encrypted size")
        self.require(len(body["filekey"]) == len(body["aeskey"]) == 32 and body["no_need_thumb"], "bad keys")
        self._uploads[key := body["filekey"]] = body
        full_url = f"{self.url}/c2c/upload?encrypted_query_param=up%2B{key}&filekey={key}"
        return {"upload_full_url": full_url} if self.full_urls else {"upload_param": f"up+{key}"}

    async def _handle_upload(self, request):
        self.require("Authorization" not in request.headers, "the bot's token went to the CDN")
        self.require(request.content_type == "application/octet-stream", "wrong upload type")
        key, encrypted_data = request.query["filekey"], await request.read()
        self.require(request.query["encrypted_query_param"] == f"up+{key}", "wrong upload parameter")
        if (failure := self.pop_failure("upload")) is not None:
            return failure
        upload = self._uploads[key]
        self.require(len(encrypted_data) == upload["filesize"], "filesize mismatch")
        upload["data"] = await asyncio.to_thread(
            decrypt_bytes, encrypted_data, bytes.fromhex(upload["aeskey"])
        )
        self.require(hashlib.md5(upload["data"]).hexdigest() == upload["rawfilemd5"], "rawfilemd5 mismatch")
        return web.Response(headers={"x-encrypted-param": key})

    async def _handle_download(self, request):
        self.require("Authorization" not in request.headers, "the bot's token went to the CDN")
        data = self.cdn.get(request.query["encrypted_query_param"])
        return web.Response(status=404) if data is None else web.Response(body=data)
