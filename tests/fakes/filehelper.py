"""A fake of WeChat's File Transfer Helper web API. One server acts as login host, API host and file host."""

import hashlib
import itertools
import json
import time
from urllib.parse import unquote
from xml.etree import ElementTree

from aiohttp import web

from tests.fakes.wechat import FakeWeChat, encode_web_content

API_PATH = "/cgi-bin/mmwebwx-bin"
UIN = "2468"
USER_NAME = "@0a1b2c"
PASS_TICKET = "pass%2Bticket%2F1"
CHUNK_BYTES = 512 * 1024


def build_response(code=0, **fields):
    body = json.dumps({"BaseResponse": {"Ret": code, "ErrMsg": ""}, **fields}, ensure_ascii=False)
    return web.Response(body=body.encode(), content_type="text/plain")


def build_sync_key(position):
    return {"Count": 2, "List": [{"Key": 1, "Val": position}, {"Key": 2, "Val": 701}]}


class FakeFileHelper(FakeWeChat):
    """Point `FILEHELPER_URL` at `url`."""

    address = "filehelper"
    owner_id = UIN

    def __init__(self):
        super().__init__()
        self.settings = {"reply_prefix": ""}
        self.sid = "sid-0"
        self.skey = "@crypt_1"
        self.auth_cookie = "auth-0"
        self.expected_ticket = unquote(PASS_TICKET)
        self.api_url = None  # The API host that the login redirects to. None means this server.
        self.login_codes = []  # The response codes of the next login polls, one per poll.
        self.login_result = 0
        self.echoes = True
        self.deduplicates = True
        self.oldest_key = 0  # A sync request with a lower position is rejected.
        self.calls = []
        self.media = {}
        self._sign_out_code = 1101
        self._messages = []
        self._is_replaying = False
        self._sent_ids = {}
        self._chunks = {}
        self._ids = itertools.count(8100000000000000001)
        self._uuids = itertools.count(1)

    @property
    def credentials(self):
        cookie = f"wxsid={self.sid}; webwx_auth_ticket={self.auth_cookie}; webwx_data_ticket=data-ticket"
        login_fields = {"uin": UIN, "sid": self.sid, "skey": self.skey, "passTicket": PASS_TICKET}
        return login_fields | {
            "base": self.url,
            "appId": "wx_webfilehelper",
            "cookie": cookie,
            "deviceid": "1" * 15,
        }

    def scan(self):
        self.login_codes += [201, 200]

    def sign_out(self, code=1101):
        self._sign_out_code = code
        self.sid += "-next"

    def simulate_message(self, text, **fields):
        return self.add_message(1, Content=encode_web_content(text), **fields)

    def simulate_sticker(self):
        return self.add_message(47)

    def simulate_file(self, name, data):
        self.media[media_id := f"@media{len(self.media)}"] = data
        file_fields = {
            "FileName": encode_web_content(name),
            "FileSize": str(len(data)),
            "EncryFileName": "sealed",
        }
        return self.add_message(49, AppMsgType=6, MediaId=media_id, **file_fields)

    def simulate_image(self, data):
        self.media[message_id := str(next(self._ids))] = data
        return self.add_message(3, MsgId=message_id)

    def add_message(self, message_type, **fields):
        message = {"MsgId": str(next(self._ids)), "MsgType": message_type, "CreateTime": int(time.time())}
        message |= {"FromUserName": USER_NAME, "ToUserName": "filehelper", **fields}
        self._messages.append(message)
        return message["MsgId"]

    def replay(self):
        """Deliver every message again, echoes included."""
        self._is_replaying = True

    def build_application(self):
        application = web.Application(
            middlewares=[self.report_malformed_request, self._check_browser_request]
        )
        router = application.router
        router.add_get("/jslogin", self._handle_uuid_request)
        router.add_get(f"{API_PATH}/login", self._handle_login_status)
        router.add_get(f"{API_PATH}/webwxnewloginpage", self._handle_first_redirect)
        router.add_get("/landing", self._handle_second_redirect)
        router.add_get(f"{API_PATH}/synccheck", self._handle_sync_check)
        router.add_get(f"{API_PATH}/{{call:webwxgetmsgimg|webwxgetmedia}}", self._handle_download)
        router.add_post(f"{API_PATH}/webwxuploadmedia", self._handle_upload)
        router.add_post(f"{API_PATH}/{{call}}", self._handle_json_call)
        return application

    @web.middleware
    async def _check_browser_request(self, request, handler):
        self.require(request.headers.get("mmweb_appid") == "wx_webfilehelper", "no mmweb_appid header")
        self.require("Chrome/" in request.headers["User-Agent"], "not a desktop browser")
        self.calls.append(endpoint := request.path.rpartition("/")[2])
        failure = self.pop_failure(endpoint)
        return await handler(request) if failure is None else failure

    def _is_signed_in(self, request, sid):
        self.require(request.headers["Referer"] == f"{self.url}/", "wrong Referer")
        return sid == self.sid == request.cookies.get("wxsid") and "webwx_auth_ticket" in request.cookies

    async def _handle_uuid_request(self, request):
        self.require(request.query["appid"] == "wx_webfilehelper", "wrong app id")
        self.require(request.query["redirect_uri"].startswith(self.url), "redirect_uri is on another host")
        return web.Response(
            text=f'window.QRLogin.code = 200; window.QRLogin.uuid = "u{next(self._uuids)}==";'
        )

    async def _handle_login_status(self, request):
        self.require(
            request.query["uuid"].endswith("==") and abs(int(request.query["r"])) <= 2**31, "bad poll"
        )
        await self.wait_until(lambda: self.login_codes)
        script = f"window.code={(code := self.login_codes.pop(0))};"
        if code == 200:
            script += (
                f'\nwindow.redirect_uri="{self.api_url or self.url}{API_PATH}/webwxnewloginpage?ticket=t@1";'
            )
        return web.Response(text=script)

    async def _handle_first_redirect(self, request):
        self.require(dict(request.query) == {"ticket": "t@1", "fun": "new", "version": "v2"}, "bad landing")
        response = web.Response(status=302, headers={"Location": "/landing"})
        response.set_cookie("webwx_data_ticket", "data-ticket")
        return response

    async def _handle_second_redirect(self, request):
        response = web.Response(
            text=f"<error><ret>{self.login_result}</ret><skey><![CDATA[{self.skey}]]></skey><wxsid>{self.sid}"
            f"</wxsid><wxuin>{UIN}</wxuin><pass_ticket>{PASS_TICKET}</pass_ticket></error>"
        )
        response.set_cookie("wxsid", self.sid)
        response.set_cookie("webwx_auth_ticket", self.auth_cookie)
        return response

    async def _handle_sync_check(self, request):
        query = request.query
        self.require(query["uin"] == UIN and query["deviceid"] and query["mmweb_appid"], "bad synccheck")
        position = int(dict(pair.split("_") for pair in query["synckey"].split("|"))["1"])
        await self.wait_until(
            lambda: self._messages[position:] or self._is_replaying or query["sid"] != self.sid
        )
        code = 0 if self._is_signed_in(request, query["sid"]) else self._sign_out_code
        return web.Response(text=f'window.synccheck={{retcode:"{code}",selector:"2"}}')

    async def _handle_json_call(self, request):
        self.require(request.headers["Content-Type"] == "application/json;charset=UTF-8", "not JSON")
        raw_body = await request.read()
        body, endpoint = json.loads(raw_body), request.match_info["call"]
        self.require(
            json.dumps(body, ensure_ascii=False).encode().isascii() == raw_body.isascii(), "escaped text"
        )
        base_request = body["BaseRequest"]
        self.require(
            base_request["Uin"] == int(UIN) and len(base_request["DeviceID"]) == 15, "bad BaseRequest"
        )
        if (
            not self._is_signed_in(request, base_request["Sid"])
            or request.query["pass_ticket"] != self.expected_ticket
        ):
            return build_response(self._sign_out_code, SyncKey={"Count": 0, "List": []})
        if endpoint == "webwxinit":
            user = {"UserName": USER_NAME, "NickName": "小明"}
            response = build_response(User=user, SKey=self.skey, SyncKey=build_sync_key(len(self._messages)))
            response.set_cookie("webwx_auth_ticket", self.auth_cookie)
            return response
        self.require(base_request["Skey"] == self.skey, "an outdated skey")
        if endpoint == "webwxsync":
            return self._handle_sync(body["SyncKey"]["List"][0]["Val"])
        return await self._handle_send(request, endpoint, body["Msg"])

    def _handle_sync(self, position):
        if position < self.oldest_key:
            return build_response(1101, SyncKey={"Count": 0, "List": []})
        if self._is_replaying:
            position, self._is_replaying = 0, False
        batch = self._messages[position:]
        return build_response(AddMsgList=batch, SyncKey=build_sync_key(position + len(batch)))

    async def _handle_send(self, request, endpoint, message):
        self.require(
            (message["FromUserName"], message["ToUserName"]) == (USER_NAME, "filehelper"), "wrong chat"
        )
        local_id = message["LocalID"]
        self.require(local_id == message["ClientMsgId"] and local_id.isdigit(), "bad local id")
        if code := self.pop_rejection():
            return build_response(code, MsgID="")
        if not (self.deduplicates and local_id in self._sent_ids):
            message_type, echo_fields = self._accept_message(endpoint, message)
            self._sent_ids[local_id] = (
                self.add_message(message_type, **echo_fields) if self.echoes else str(next(self._ids))
            )
        await self.apply_response_failures(request.transport)
        return build_response(MsgID=self._sent_ids[local_id], LocalID=local_id)

    def _accept_message(self, endpoint, message):
        """Record the sent message, and return the MsgType and fields of its echo."""
        message_types = {"webwxsendmsg": 1, "webwxsendmsgimg": 3, "webwxsendappmsg": 6}
        self.require(message_types[endpoint] == message["Type"], "wrong message type")
        if endpoint == "webwxsendmsg":
            self.accept_text(message["Content"])
            return 1, {"Content": encode_web_content(message["Content"])}
        if endpoint == "webwxsendmsgimg":
            self.accept_file("image", self.media[message["MediaId"]], is_image=True)
            return 3, {"Content": "&lt;msg&gt;&lt;img/&gt;&lt;/msg&gt;"}
        xml = ElementTree.fromstring(message["Content"])
        data = self.media[xml.findtext("appattach/attachid")]
        self.require(xml.findtext("appattach/totallen") == str(len(data)), "wrong attachment size")
        self.accept_file(xml.findtext("title"), data)
        return 49, {"AppMsgType": 6, "FileName": encode_web_content(xml.findtext("title"))}

    async def _handle_upload(self, request):
        form = await request.post()
        upload_request = json.loads(form["uploadmediarequest"])
        if not self._is_signed_in(request, upload_request["BaseRequest"]["Sid"]):
            return build_response(self._sign_out_code)
        self.require(form["webwx_data_ticket"] == "data-ticket", "no data ticket")
        self.require(
            form["mediatype"] in ("pic", "doc") and int(form["size"]) == upload_request["TotalLen"],
            "bad upload",
        )
        with form["filename"].file as file:
            chunk = file.read()
        self.require(0 < len(chunk) <= CHUNK_BYTES, f"a chunk of {len(chunk)} bytes")
        chunk_index, md5 = int(form.get("chunk", 0)), upload_request["FileMd5"]
        chunks = self._chunks[md5] = [*(self._chunks[md5] if chunk_index else []), chunk]
        self.require(len(chunks) == chunk_index + 1, "chunks out of order")
        if len(chunks) < int(form.get("chunks", 1)):
            return build_response(MediaId="")
        self.require(hashlib.md5(data := b"".join(chunks)).hexdigest() == md5, "FileMd5 mismatch")
        self.media[media_id := f"@media{len(self.media)}"] = data
        return build_response(MediaId=media_id)

    async def _handle_download(self, request):
        query = request.query
        if request.match_info["call"] == "webwxgetmedia":
            self.require(
                (query["fromuser"], query["webwx_data_ticket"]) == (UIN, "data-ticket"), "bad download"
            )
        is_authorized = self._is_signed_in(request, self.sid)
        return web.Response(
            body=self.media.get(query.get("MsgID") or query["mediaid"], b"") if is_authorized else b""
        )
