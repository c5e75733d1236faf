"""Pages use the browser's or the selected language. Responses to a panel message use its language."""

import json

import pytest
import requests
from django.utils import translation
from websockets.sync.client import connect

from chat.inbound.actions import IncomingMessage, receive_message
from chat.models import Message, Place
from chat.stream.authors import Author
from chat.turns.actions import stop_turn
from tests.fakes.model import ScriptedFailure
from tests.support.installation import read_frames_until
from tests.support.service_harness import claim_next_turn, request_approval

CHINESE_HEADERS = {"Accept-Language": "zh-CN,zh;q=0.9,en;q=0.8"}


@pytest.fixture(autouse=True)
def restore_language():
    """The test client leaves its last request's language active."""
    with translation.override("en"):
        yield


@pytest.mark.parametrize(
    ("path", "english", "chinese"),
    [("/", "All messages", "全部消息"), ("/admin/", "Back to the panel", "返回面板")],
)
def test_a_page_uses_accept_language_until_a_language_is_selected(admin_client, path, english, chinese):
    assert english in admin_client.get(path).text
    page = admin_client.get(path, headers=CHINESE_HEADERS).text
    assert chinese in page
    assert 'name="language" value="en"' in page

    admin_client.post("/language/", {"language": "en"})
    assert english in admin_client.get(path, headers=CHINESE_HEADERS).text


def test_the_javascript_catalog_uses_the_request_language(admin_client):
    copy_code = json.dumps("复制代码")
    assert copy_code in admin_client.get("/translations.js", headers=CHINESE_HEADERS).text
    assert copy_code not in admin_client.get("/translations.js").text


def test_an_approval_request_uses_the_browser_language(admin_client, agent):
    admin_client.post("/super-chat/api/chat", {"text": "清理"}, "application/json", headers=CHINESE_HEADERS)
    with translation.override("en"):
        approval = request_approval(claim_next_turn())
    assert f"`全部同意{approval.pk}`" in approval.message.text


def test_a_place_without_a_language_gets_english_regardless_of_the_active_language(db):
    room = Place.objects.create(key="room", type="room", name="Room")
    message, _is_new = receive_message(IncomingMessage(room, Author("ada", owner=True), "hello"))
    with translation.override("zh-hans"):
        stop_turn(message.turns.get().pk)
    assert Message.objects.get(reply_to=message, role="agent").text == "Stopped."


def test_an_error_reply_uses_the_senders_language(installation, model):
    model.on("break", ScriptedFailure(400, "no"))
    token_headers = {"Authorization": f"Bearer {installation.token}"}

    def get_socket_errors(message_id, headers):
        url = f"ws://127.0.0.1:{installation.port}/super-chat/ws"
        with connect(url, additional_headers=token_headers | headers) as socket:
            socket.send(json.dumps({"type": "send", "text": " "}))
            validation_error = read_frames_until(socket, lambda frame: frame["type"] == "error")[-1]["error"]
            socket.send(json.dumps({"type": "send", "text": "break", "clientId": message_id}))
            return validation_error, installation.wait_for_reply(message_id)["text"]

    chinese = ("消息是空的。", "没有得到回复：模型接口返回 400：no")
    english = ("The message is empty.", "No answer: The model endpoint answered 400: no")
    assert get_socket_errors("a", CHINESE_HEADERS) == chinese
    assert get_socket_errors("b", {}) == english
    assert get_socket_errors("c", {"Cookie": "superchat_language=zh-hans"}) == chinese
    assert installation.wait_for_reply(installation.send("break"))["text"].startswith("No answer")

    body = {"text": "break", "clientId": "d"}
    requests.post(
        f"{installation.url}/super-chat/api/chat", json=body, headers=token_headers | CHINESE_HEADERS
    )
    assert installation.wait_for_reply("d")["text"].startswith("没有得到回复")
