import json

import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile

from chat.inbound.actions import IncomingMessage, receive_message
from chat.models import Message, Place, Turn
from chat.utils import limits
from chat.utils.storage import store_file
from tests.support.stream import OWNER, send_message

API_PREFIX = "/super-chat/api/"


def get_message_texts(response):
    return [message["text"] for message in response.json()["messages"]]


def test_a_post_takes_topic_names_and_returns_ids_and_a_retry_is_a_duplicate(post, get):
    first_response = post("chat", text="@ui fix it", tags=["Web"], clientId="c-1").json()
    retry_response = post("chat", text="something else", clientId="c-1").json()
    topic_ids = {topic["name"]: topic["id"] for topic in first_response["topics"]}
    [message] = retry_response["messages"]
    assert (first_response["result"], retry_response["result"], first_response["topic"]["name"]) == (
        "stored",
        "duplicate",
        "Web",
    )
    assert message.items() >= {"id": "c-1", "role": "user", "text": "fix it", "via": "panel"}.items()
    assert message["tags"] == [topic_ids["Web"], topic_ids["ui"]]
    assert message["turn"]["state"] == "no-agent"
    assert get("health").json() == {"ok": True, "messages": 1, "topics": 2}


@pytest.mark.parametrize("view", ["all", "topic", "untagged"])
def test_pagination_skips_nothing_when_timestamps_are_equal(get, view):
    messages = [send_message(f"{number}", tags=["web"] * (number % 2)) for number in range(12)]
    Message.objects.update(at=messages[0].at)
    query = {
        "all": {},
        "topic": {"topic": messages[1].get_topics()[0].public_id},
        "untagged": {"untagged": 1},
    }[view]
    expected = [
        message.text
        for message in {"all": messages, "topic": messages[1::2], "untagged": messages[::2]}[view]
    ]

    page = get("chat", limit=4, **query)
    texts = get_message_texts(page)
    assert (texts, page.json()["hasNewer"], page.json()["untaggedCount"]) == (expected[-4:], False, 6)
    while page.json()["hasOlder"]:
        page = get("chat", limit=4, before=page.json()["olderCursor"], **query)
        texts = get_message_texts(page) + texts
    assert texts == expected
    next_page = get("chat", limit=2, after=page.json()["messages"][0]["id"], **query)
    assert (get_message_texts(next_page), next_page.json()["hasNewer"], next_page.json()["hasOlder"]) == (
        expected[1:3],
        True,
        True,
    )


def test_editing_tags_creates_topics_and_dispatches_nothing(post):
    message = send_message("hello")
    result = post("chat/tags", id=message.public_id, tags=["New", "new", "设计"]).json()
    assert (result["result"], result["untaggedCount"], Turn.objects.count()) == ("updated", 0, 1)
    assert sorted(topic["name"] for topic in result["topics"]) == ["New", "设计"]


def test_topics_are_found_or_created_and_renamed(post):
    web, ui = (post("topics", name=name).json()["topic"] for name in (" Web\n site ", "ui"))
    assert post("topics", name="web SITE").json()["topic"] == web
    assert post("topics/rename", id=ui["id"], name="UI").json()["topic"]["name"] == "UI"
    conflict_response = post("topics/rename", id=ui["id"], name="web site")
    assert (conflict_response.status_code, conflict_response.json()) == (
        400,
        {"error": "There is already a topic named “Web site”."},
    )


def test_cancel_and_retry_report_whether_they_changed_a_turn(post):
    untagged_message, tagged_message = send_message("one"), send_message("@web two")
    topic = tagged_message.get_topics()[0].public_id
    assert [post("chat/cancel", topic=topic).json()["cancelled"] for _ in range(2)] == [True, False]
    assert [
        post("chat/retry", id=message.public_id).json()["retried"]
        for message in (untagged_message, tagged_message)
    ] == [
        False,
        True,
    ]
    assert post("chat/cancel", id=untagged_message.public_id).json()["cancelled"]


def test_bad_requests_get_a_json_error(get, post, admin_client):
    topic_id = post("topics", name="web").json()["topic"]["id"]
    responses = [
        (400, get("chat", topic=topic_id, untagged=1)),
        (400, get("chat", limit="many")),
        (400, post("chat", text=["a"])),
        (400, post("chat", text="a", tags="web")),
        (400, post("chat", text="x" * 3_000_000)),
        (400, post("approvals", number=1, answer="maybe")),
        (400, admin_client.post(API_PREFIX + "chat", b"\xff{", content_type="application/json")),
        (404, get("chat", topic="tp-none")),
        (404, get("chat", before="none")),
        (404, post("chat", text="a", topic="tp-none")),
        (404, post("chat/tags", id="\ud800", tags=[])),
        (404, post("approvals", number=1, answer="allow")),
        (404, get("nothing")),
    ]
    assert [(status, list(response.json())) for status, response in responses] == [
        (response.status_code, ["error"]) for _, response in responses
    ]
    assert Message.objects.count() == 0


def test_a_file_is_always_served_as_a_download(get, admin_client):
    receive_message(
        IncomingMessage(Place.get_panel(), OWNER, "", files=[store_file('页"面.html', b"<script>")])
    )
    response = admin_client.get(get("chat").json()["messages"][0]["files"][0]["url"])
    assert response.content == b"<script>"
    assert response["Content-Disposition"].startswith("attachment;")
    assert "sandbox" in response["Content-Security-Policy"]


def test_files_are_stored_with_their_message_but_not_for_a_duplicate_or_rejected_request(
    admin_client, monkeypatch, settings, tmp_path
):
    def upload_files(*contents, **body):
        files = [SimpleUploadedFile(f"{number}.txt", content) for number, content in enumerate(contents)]
        return admin_client.post(
            API_PREFIX + "chat", {"json": json.dumps({"text": "", **body}), "files": files}
        ).json()

    settings.MEDIA_ROOT = tmp_path
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    assert [file["size"] for file in upload_files(b"a", b"bb", clientId="c")["message"]["files"]] == [1, 2]
    assert upload_files(b"a", b"bb", clientId="c")["result"] == "duplicate"
    assert "at most 1 MiB" in upload_files(bytes(2**20 + 1))["error"]
    assert "at most 10 files" in upload_files(*[b"a"] * 11)["error"]
    assert "8 tags" in upload_files(b"a", tags=list("abcdefghi"))["error"]
    assert len(default_storage.listdir("")[1]) == 2


def test_a_reply_quotes_its_parent_and_goes_to_the_parents_ticket(post):
    acknowledgement = post("chat", text="start a new worker to fix it").json()["messages"][-1]
    number = acknowledgement["ticket"]["number"]
    reply = post("chat", text="and this", replyTo=acknowledgement["id"]).json()["message"]
    assert (reply["quote"], reply["turn"]["ticket"]) == (acknowledgement["text"], number)
    assert post("chat", text="and that", ticket=number).json()["message"]["turn"]["ticket"] == number


def test_topics_are_merged_archived_and_deleted_without_losing_a_message(post, get):
    for text in ("@old one", "@new @old two", "@other @old three"):
        send_message(text)
    topic_ids = {topic["name"]: topic["id"] for topic in get("topics").json()["topics"]}
    assert (
        post("topics/merge", id=topic_ids["old"], into=topic_ids["new"]).json()["topic"]["messageCount"] == 3
    )
    tags = [message["tags"] for message in get("chat").json()["messages"]]
    assert tags == [[topic_ids["new"]], [topic_ids["new"]], [topic_ids["other"], topic_ids["new"]]]
    assert post("topics/archive", id=topic_ids["other"]).json()["topic"]["archived"]
    assert not post("chat", text="@other again").json()["topic"]["archived"]
    post("topics/delete", id=topic_ids["new"])
    assert get_message_texts(get("chat", untagged=1)) == ["one", "two"]
